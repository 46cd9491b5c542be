//! Sums and extremes, of everything or along one axis.

use std::marker::PhantomData;

use super::{
    Element, Float,
    call::{Call, Item, check_length, for_each_piece},
    dyn_tensor::DynTensor,
    elementwise::{contiguous, fill_with},
    kernel::{Source, workgroup_size},
    layout::{Dims, Layout},
    op::Op,
    walk::{Axis, FIRST, MAX_AXES, RESULT, Walk},
};
use crate::{Result, Tensor, error::ensure};

/// The numbers are those of `reduce.comp`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reduction {
    Sum,
    Min,
    Max,
    Argmax,
}

/// A reduction with a result of type `T`, ready to run. It covers every element, and gives the
/// shape `[]`, unless [`axis`](Self::axis) is set.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Reduce<'a, T: Element> {
    name: &'static str,
    kind: Reduction,
    is_mean: bool,
    x: &'a DynTensor,
    axis: Option<usize>,
    result: PhantomData<T>,
}

/// The sum. Integers wrap. The sum of nothing is 0.
pub fn sum<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("sum", Reduction::Sum, x.untyped())
}

/// The mean. The mean of nothing is NaN.
pub fn mean<T: Float>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce { is_mean: true, ..Reduce::new("mean", Reduction::Sum, x.untyped()) }
}

/// The least element, or NaN if there is one. There must be an element.
pub fn min<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("min", Reduction::Min, x.untyped())
}

/// The greatest element, or NaN if there is one. There must be an element.
pub fn max<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("max", Reduction::Max, x.untyped())
}

/// The index of the first element that is the [`max`]: along the axis, or else in row-major order.
pub fn argmax<T: Element>(x: &Tensor<T>) -> Reduce<'_, u32> {
    Reduce::new("argmax", Reduction::Argmax, x.untyped())
}

runnable!(Reduce<Element>);

impl<'a, T: Element> Reduce<'a, T> {
    fn new(name: &'static str, kind: Reduction, x: &'a DynTensor) -> Self {
        Self { name, kind, is_mean: false, x, axis: None, result: PhantomData }
    }

    /// Reduces along `axis` alone. The result lacks that axis.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn length(&self) -> Result<usize> {
        self.axis.map_or(Ok(self.x.layout.len()), |axis| self.x.layout.size(axis))
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x)]
    }

    fn shape(&self) -> Result<Dims> {
        ensure!(
            self.length()? > 0 || self.kind == Reduction::Sum,
            InvalidArgument,
            "shape {:?} has no elements to choose from",
            self.x.shape()
        );
        Ok(self.axis.map(|axis| self.x.layout.without(axis).shape).unwrap_or_default())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        out.check_apart(self.x)?;
        if self.x.is_empty() {
            return fill_with(op, if self.is_mean { f32::NAN.to_bits() } else { 0 }, out);
        }
        let length = self.length()?;
        check_length(length)?;
        let divisor = if self.is_mean { length as f32 } else { 1.0 };
        let pass = Pass { kind: self.kind, divisor, reads_pairs: false };
        if let Some(axis) = self.axis {
            return pass.record(op, self.x, axis, out);
        }
        let x = match self.x.layout.reshape(&[length]) {
            Ok(flat) => self.x.with(flat),
            Err(_) => contiguous(op, self.x)?.with(Layout::contiguous(&[length])?),
        };
        pass.record(op, &x, 0, out)
    }
}

const WORKGROUP: usize = 256;
/// The quads that a lane loads in one step.
const QUADS: usize = 4;
/// Rows are cut into parts until there are this many workgroups, enough to fill a large GPU,
const GROUPS: usize = 2048;
/// but a lane takes at least this many steps,
const MIN_STEPS: usize = 4;
/// and at most this many, which bounds the rounding error of its sum.
const MAX_STEPS: usize = 64;
/// Teams that lie side by side across strided rows.
const NEIGHBOURS: usize = 32;

/// How rows are shared among teams.
struct Partition {
    workgroup: usize,
    lanes: usize,
    interleaved: bool,
    parts: usize,
    part_length: usize,
}

impl Partition {
    fn new(rows: usize, row: &Axis, workgroup: usize) -> Self {
        let interleaved = rows > 1 && row.strides[FIRST] > 1;
        let teams = if interleaved { rows.min(NEIGHBOURS).next_power_of_two() } else { 1 };
        let lanes = row.size.div_ceil(4 * QUADS).next_power_of_two().min(workgroup / teams);
        let step = lanes * 4 * QUADS;
        let steps = row.size.div_ceil(step);
        let wanted_parts = GROUPS.div_ceil(rows.div_ceil(workgroup / lanes));
        let part_length = steps.div_ceil(wanted_parts).clamp(MIN_STEPS, MAX_STEPS) * step;
        Self { workgroup, lanes, interleaved, parts: row.size.div_ceil(part_length), part_length }
    }
}

/// One pass of `reduce.comp`, and those that finish its work.
#[derive(Clone, Copy)]
struct Pass {
    kind: Reduction,
    divisor: f32,
    reads_pairs: bool,
}

impl Pass {
    fn record(self, op: &Op, x: &DynTensor, axis: usize, out: &DynTensor) -> Result<()> {
        let size = x.shape()[axis];
        let row = Axis { size, strides: [if size > 1 { x.layout.strides[axis] } else { 0 }, 0, 0] };
        let workgroup = workgroup_size(op.ctx.physical_device().limits(), WORKGROUP);
        let partition = Partition::new(out.layout.len(), &row, workgroup);
        let rows = x.with(x.layout.without(axis));
        if partition.parts == 1 {
            return self.dispatch(op, &partition, &rows, &row, out, 1);
        }

        let pairs =
            self.kind == Reduction::Argmax || (self.kind == Reduction::Sum && x.storage.is_float());
        let (rank, words) = (out.layout.rank(), 1 + usize::from(pairs));
        let shape = [out.shape(), &[partition.parts, words]].concat();
        let partial = DynTensor::uninit(op.ctx, x.storage.widened(), &shape)?;
        let partial = partial.with(partial.layout.without(rank + 1));
        let first_parts = partial.with(partial.layout.without(rank));
        Self { divisor: 1.0, ..self }.dispatch(op, &partition, &rows, &row, &first_parts, words)?;
        Self { reads_pairs: pairs, ..self }.record(op, &partial, rank, out)
    }

    /// `rows` and `out` are the first element of each row. Each part gives `words` elements.
    fn dispatch(
        self,
        op: &Op,
        partition: &Partition,
        rows: &DynTensor,
        row: &Axis,
        out: &DynTensor,
        words: usize,
    ) -> Result<()> {
        let tensors = [Some(rows), None, Some(out)];
        let spans =
            [row.spans()[FIRST] + usize::from(self.reads_pairs), 0, partition.parts * words];
        let walk = Walk::new(out.shape(), [Some(&rows.layout), None, Some(&out.layout)]);
        for_each_piece(op, walk, tensors, Item { noun: "row", spans }, MAX_AXES, |piece| {
            let mut call = Call::new(op, Source::Reduce, piece, tensors, spans)?;
            // A pair may hold an index, or an overflowed sum beside one that has not overflowed. So
            // pairs are exempt from the check for non-finite values.
            if self.reads_pairs {
                call.exempt(FIRST);
            }
            if words == 2 {
                call.exempt(RESULT);
            }
            let reads_quads = call.has_quads(FIRST, row, 0);
            call.set_aligned(FIRST, reads_quads)
                .constant("WORKGROUP", partition.workgroup)
                .constant("LANES", partition.lanes)
                .constant("INTERLEAVED", partition.interleaved)
                .constant("QUADS", QUADS)
                .constant("KIND", self.kind as usize)
                .constant("READS_PAIRS", self.reads_pairs)
                .constant("WRITES_PAIRS", words == 2);
            let groups =
                piece.count().div_ceil(partition.workgroup / partition.lanes) * partition.parts;
            let divisor = self.divisor.to_bits() as usize;
            call.run(
                groups,
                &[row.size, row.strides[FIRST], partition.parts, partition.part_length, divisor],
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn parts_cover_the_row_and_shrink_it(
            rows in 1..100_000usize,
            size in (0..31u32, 1..1usize << 31).prop_map(|(shift, size)| (size >> shift).max(1)),
            stride in 0..3usize,
        ) {
            let partition = Partition::new(rows, &Axis { size, strides: [stride, 0, 0] }, 128);
            prop_assert!(partition.parts * partition.part_length >= size);
            prop_assert!(partition.parts <= size.div_ceil(64));
            prop_assert!(partition.part_length.is_multiple_of(partition.lanes * 4 * QUADS));
        }
    }
}
