//! Slices or elements, picked by index.

use super::Selection;
use crate::{
    Result, Tensor,
    ops::{Element, dyn_tensor::DynTensor, layout::Dims, op::Op},
};

/// A look-up, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Gather<'a, T: Element> {
    table: &'a Tensor<T>,
    selection: Selection<'a>,
}

/// The rows `table[index]`, for each of `indices`. The result has the axes of `indices` in place of
/// the table's first. An index past the last row gives zeros.
#[doc(alias("embedding", "index_select", "take"))]
pub fn gather<'a, T: Element>(table: &'a Tensor<T>, indices: &'a Tensor<u32>) -> Gather<'a, T> {
    Gather {
        table,
        selection: Selection { indices: indices.untyped(), axis: 0, by_element: false },
    }
}

/// One element of `x` for each of `indices`, which gives its place along `axis`: for the axis 1,
/// `result[i, j] = x[i, indices[i, j]]`. Both have the same number of axes, and the others
/// broadcast. An index past the end gives zero.
#[doc(alias("take_along_axis", "gather_elements"))]
pub fn gather_along<'a, T: Element>(
    x: &'a Tensor<T>,
    indices: &'a Tensor<u32>,
    axis: usize,
) -> Gather<'a, T> {
    Gather { table: x, selection: Selection { indices: indices.untyped(), axis, by_element: true } }
}

runnable!(Gather<Element>);

impl<T: Element> Gather<'_, T> {
    /// Has the indices count along `axis`.
    pub fn axis(mut self, axis: usize) -> Self {
        self.selection.axis = axis;
        self
    }

    fn name(&self) -> &'static str {
        if self.selection.by_element { "gather_along" } else { "gather" }
    }

    fn inputs(&self) -> [Option<&DynTensor>; 2] {
        [Some(self.table.untyped()), Some(self.selection.indices)]
    }

    fn shape(&self) -> Result<Dims> {
        self.selection.shape(self.table.untyped())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.inputs().into_iter().flatten().try_for_each(|input| out.check_apart(input))?;
        self.selection.gather(op, self.table.untyped(), out)
    }
}
