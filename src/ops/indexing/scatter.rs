//! Slices or elements, replaced or added to by index.
//!
//! Atomics would leave the order of repeated indices to chance. So the indices are sorted, which
//! makes each a run, and only the last of a run writes.

use super::Selection;
use crate::{
    Result, Tensor,
    error::{ensure, error},
    ops::{
        Element,
        copy::{copy_into, reshaped},
        dyn_tensor::DynTensor,
        formula::{Builder, Offsets},
        layout::{Dims, replaced},
        op::Op,
        reduce::refuse_booleans,
        scan::segmented_sums,
        sort::sorted_with_indices,
        storage::Storage,
    },
};

/// A tensor with some elements replaced or added to, ready to run.
///
/// `run` makes a new tensor. To work in place, give the same tensor to `run_into`. An index past
/// the end is passed over.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Scatter<'a, T: Element> {
    x: &'a Tensor<T>,
    selection: Selection<'a>,
    values: &'a DynTensor,
    adds: bool,
    unique: bool,
}

/// `x`, with `values` in the rows that [`gather`](super::gather) would pick. They broadcast to that
/// shape. Of repeated indices, the last in row-major order counts.
#[doc(alias("index_copy", "index_put"))]
pub fn scatter<'a, T: Element>(
    x: &'a Tensor<T>,
    indices: &'a Tensor<u32>,
    values: &'a Tensor<T>,
) -> Scatter<'a, T> {
    let selection = Selection { indices: indices.untyped(), axis: 0, by_element: false };
    Scatter { x, selection, values: values.untyped(), adds: false, unique: false }
}

/// `x`, with `values` in the elements that [`gather_along`](super::gather_along) would pick. They
/// broadcast to that shape. Of repeated indices, the last counts.
#[doc(alias("put_along_axis", "scatter_elements"))]
pub fn scatter_along<'a, T: Element>(
    x: &'a Tensor<T>,
    indices: &'a Tensor<u32>,
    values: &'a Tensor<T>,
    axis: usize,
) -> Scatter<'a, T> {
    let selection = Selection { indices: indices.untyped(), axis, by_element: true };
    Scatter { selection, ..scatter(x, indices, values) }
}

/// `x`, with `values` added to the rows that [`gather`](super::gather) would pick. They broadcast
/// to that shape. The values of a repeated index are summed in a fixed order, and rounded once.
#[doc(alias("scatter_add", "bincount", "segment_sum"))]
pub fn index_add<'a, T: Element>(
    x: &'a Tensor<T>,
    indices: &'a Tensor<u32>,
    values: &'a Tensor<T>,
) -> Scatter<'a, T> {
    Scatter { adds: true, ..scatter(x, indices, values) }
}

runnable!(Scatter<Element>);

impl<T: Element> Scatter<'_, T> {
    /// Has the indices count along `axis`.
    pub fn axis(mut self, axis: usize) -> Self {
        self.selection.axis = axis;
        self
    }

    /// Promises that no index is repeated, which saves sorting them. If one is after all, the
    /// elements that it selects get unspecified values.
    pub fn unique(self, unique: bool) -> Self {
        Self { unique, ..self }
    }

    fn name(&self) -> &'static str {
        match (self.adds, self.selection.by_element) {
            (true, _) => "index_add",
            (false, true) => "scatter_along",
            (false, false) => "scatter",
        }
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.x.untyped()), Some(self.selection.indices), Some(self.values)]
    }

    fn shape(&self) -> Result<Dims> {
        let (x, Selection { indices, axis, by_element }) = (self.x.untyped(), self.selection);
        let selected = self.selection.shape(x)?;
        ensure!(
            !by_element || replaced(&selected, axis, &[x.shape()[axis]])[..] == *x.shape(),
            InvalidArgument,
            "indices of shape {:?} reach past shape {:?} along another axis than {axis}",
            indices.shape(),
            x.shape()
        );
        self.values.layout.broadcast(&selected).map_err(|_| {
            error!(
                InvalidArgument,
                "the values have shape {:?}, but indices of shape {:?} select {selected:?} of {:?}",
                self.values.shape(),
                indices.shape(),
                x.shape()
            )
        })?;
        if self.adds {
            refuse_booleans(x.storage)?;
        }
        Ok(x.shape().into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let (x, Selection { indices, axis, by_element }) = (self.x.untyped(), self.selection);
        out.check_same_or_apart(x)?;
        out.check_apart(indices)?;
        out.check_apart(self.values)?;
        if !out.is_same_view(x) {
            copy_into(op, x, out)?;
        }
        if out.is_empty() || indices.is_empty() {
            return Ok(());
        }
        let values = self.values.broadcast(&self.selection.shape(x)?)?;
        if self.adds {
            return self.add(op, &values, out);
        }
        // Repeats are sought among all the indices, or in each of their rows along the axis.
        let (rows, along) = match by_element {
            true => (indices.clone(), axis),
            false => (reshaped(op, indices, &[indices.layout.len()])?, 0),
        };
        if self.unique || rows.shape()[along] == 1 {
            return self.selection.scatter(op, &values, out);
        }
        let (sorted, order) = sorted_with_indices(op, &rows, along)?;
        let last = op.temporary(Storage::U32, rows.shape())?;
        let unsorted = Selection { indices: &order, axis: along, by_element: true };
        unsorted.scatter(op, &last_of_runs(op, &sorted, along)?, &last)?;
        let indices = &last.reshape(indices.shape())?;
        Selection { indices, ..self.selection }.scatter(op, &values, out)
    }

    fn add(&self, op: &Op, values: &DynTensor, out: &DynTensor) -> Result<()> {
        let Selection { indices, axis, .. } = self.selection;
        let count = indices.layout.len();
        let shape = replaced(out.shape(), axis, &[count]);
        let (mut indices, mut sums) =
            (reshaped(op, indices, &[count])?, reshaped(op, values, &shape)?);
        let totals = op.temporary(out.storage, &shape)?;
        let rows = |indices| Selection { indices, axis, by_element: false };
        let order;
        if !self.unique && count > 1 {
            (indices, order) = sorted_with_indices(op, &indices, 0)?;
            rows(&order).gather(op, &sums, &totals)?;
            sums = segmented_sums(op, &totals, axis, &indices)?;
            indices = last_of_runs(op, &indices, 0)?;
        }
        rows(&indices).gather(op, out, &totals)?;
        let (terms, wide) = (Builder::default(), out.storage.widened());
        (terms.read(&totals).cast(wide) + terms.read(&sums).cast(wide)).store(op, &totals)?;
        rows(&indices).scatter(op, &totals, out)
    }
}

/// Sorted indices, with all but the last of each run replaced by one that is past any end.
fn last_of_runs(op: &Op, sorted: &DynTensor, axis: usize) -> Result<DynTensor> {
    let (last, stride) = (sorted.shape()[axis] - 1, sorted.layout.stride(axis));
    let terms = Builder::default();
    let offsets = Offsets { step: stride, last: last * stride };
    let row = terms.table(&sorted.slice(axis, 0..1)?, offsets);
    let (place, last) = (terms.coordinate(sorted.shape(), axis), terms.word(last));
    let next = row((place + terms.literal(1)).min(last) * terms.word(stride));
    // In a sorted row, the next is greater unless it is equal.
    let own = terms.read(sorted);
    let goes_on = place.below(last).select(next, terms.literal(u32::MAX));
    own.below(goes_on).select(own, terms.literal(u32::MAX)).evaluate(op, sorted.shape())
}
