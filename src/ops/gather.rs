//! Rows picked by index.

use super::{
    Element,
    elementwise::{Rows, Table, fill_with},
    function::Function,
    launch::{check_length, split},
    layout::Dims,
    view::View,
    walk::{MAX_AXES, Walk},
};
use crate::{Context, Result, Tensor};

/// A look-up of rows, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Gather<'a, T: Element> {
    table: &'a Tensor<T>,
    indices: &'a View,
}

/// The rows `table[index]`, for each of `indices`. The result's shape is that of `indices`, and
/// then that of a row. An index past the last row gives zeros.
pub fn gather<'a, T: Element>(table: &'a Tensor<T>, indices: &'a Tensor<u32>) -> Gather<'a, T> {
    Gather { table, indices: indices.view() }
}

runnable!(Gather<Element>);

impl<T: Element> Gather<'_, T> {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn shape(&self) -> Result<Dims> {
        self.table.view().layout.size(0)?;
        Ok(self.indices.shape().iter().chain(&self.table.shape()[1..]).copied().collect())
    }

    fn record(&self, ctx: &Context, out: &View) -> Result<()> {
        record(ctx, &self.table.view().as_bits(), self.indices, &out.as_bits())
    }
}

fn record(ctx: &Context, source: &View, indices: &View, out: &View) -> Result<()> {
    out.check_apart(source)?;
    out.check_apart(indices)?;
    if source.is_empty() || out.is_empty() {
        return fill_with(ctx, 0, out);
    }
    let rows = source.shape()[0];
    check_length(rows)?;
    let table = Table { rows, stride: if rows > 1 { source.layout.strides[0] } else { 0 } };

    let first_row = source.layout.without(0).broadcast(out.shape())?;
    let mut picks = indices.layout.clone();
    picks.shape = out.shape().into();
    picks.strides.resize(out.layout.rank(), 0);
    let walk = Walk::new(Some(&first_row), Some(&picks), &out.layout);
    let views = [Some(source), Some(indices), Some(out)];
    let kernel = Rows { function: Function::Gather, constants: [0; 2], table };
    let mut pieces = split(ctx, walk, views, table.spans(), MAX_AXES + 1)?.into_iter();
    pieces.try_for_each(|piece| kernel.record(ctx, piece, views))
}
