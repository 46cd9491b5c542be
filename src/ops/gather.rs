//! Rows picked by index.

use super::{
    Element,
    call::{Item, check_length, for_each_piece},
    dyn_tensor::DynTensor,
    elementwise::{ElementwiseKernel, Table, fill_with},
    function::Function,
    layout::Dims,
    op::Op,
    walk::{MAX_AXES, Walk},
};
use crate::{Result, Tensor};

/// A look-up of rows, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Gather<'a, T: Element> {
    table: &'a Tensor<T>,
    indices: &'a DynTensor,
}

/// The rows `table[index]`, for each of `indices`. The result's shape is that of `indices`, and
/// then that of a row. An index past the last row gives zeros.
#[doc(alias("embedding", "index_select"))]
pub fn gather<'a, T: Element>(table: &'a Tensor<T>, indices: &'a Tensor<u32>) -> Gather<'a, T> {
    Gather { table, indices: indices.untyped() }
}

runnable!(Gather<Element>);

impl<T: Element> Gather<'_, T> {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 2] {
        [Some(self.table.untyped()), Some(self.indices)]
    }

    fn shape(&self) -> Result<Dims> {
        self.table.untyped().layout.size(0)?;
        Ok(self.indices.shape().iter().chain(&self.table.shape()[1..]).copied().collect())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        record(op, self.table.untyped(), self.indices, out)
    }
}

fn record(op: &Op, source: &DynTensor, indices: &DynTensor, out: &DynTensor) -> Result<()> {
    out.check_apart(source)?;
    out.check_apart(indices)?;
    if source.is_empty() || out.is_empty() {
        return fill_with(op, 0, out);
    }
    let rows = source.shape()[0];
    check_length(rows)?;
    let table = Table { rows, stride: if rows > 1 { source.layout.strides[0] } else { 0 } };

    let first_row = source.layout.without(0);
    let mut picks = indices.layout.clone();
    picks.shape = out.shape().into();
    picks.strides.resize(out.layout.rank(), 0);
    let walk = Walk::new(out.shape(), [Some(&first_row), Some(&picks), Some(&out.layout)]);
    let tensors = [Some(source), Some(indices), Some(out)];
    let kernel = ElementwiseKernel { function: Function::Gather, constants: [0; 2], table };
    let item = Item { noun: "table", spans: table.spans() };
    for_each_piece(op, walk, tensors, item, MAX_AXES + 1, |piece| kernel.record(op, piece, tensors))
}
