//! Sums and extremes, of everything or along one axis.

use std::marker::PhantomData;

use super::{
    Element, Float,
    elementwise::{contiguous, fill_with},
    launch::{Launch, check_length, split, workgroup_size},
    layout::{Dims, Layout},
    view::View,
    walk::{Axis, FIRST, MAX_AXES, Walk},
};
use crate::{Context, Result, Tensor, error::ensure};

/// The numbers are those of `reduce.comp`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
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
    kind: Kind,
    is_mean: bool,
    x: &'a View,
    axis: Option<usize>,
    result: PhantomData<T>,
}

/// The sum. Integers wrap. The sum of nothing is 0.
pub fn sum<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("sum", Kind::Sum, x.view())
}

/// The mean. The mean of nothing is NaN.
pub fn mean<T: Float>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce { is_mean: true, ..Reduce::new("mean", Kind::Sum, x.view()) }
}

/// The least element, or NaN if there is one. There must be an element.
pub fn min<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("min", Kind::Min, x.view())
}

/// The greatest element, or NaN if there is one. There must be an element.
pub fn max<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("max", Kind::Max, x.view())
}

/// The index of the first element that is the [`max`]: along the axis, or else in row-major order.
pub fn argmax<T: Element>(x: &Tensor<T>) -> Reduce<'_, u32> {
    Reduce::new("argmax", Kind::Argmax, x.view())
}

runnable!(Reduce<Element>);

impl<'a, T: Element> Reduce<'a, T> {
    fn new(name: &'static str, kind: Kind, x: &'a View) -> Self {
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

    fn shape(&self) -> Result<Dims> {
        ensure!(
            self.length()? > 0 || self.kind == Kind::Sum,
            InvalidArgument,
            "shape {:?} has no elements to choose from",
            self.x.shape()
        );
        Ok(self.axis.map(|axis| self.x.layout.without(axis).shape).unwrap_or_default())
    }

    fn record(&self, ctx: &Context, out: &View) -> Result<()> {
        out.check_apart(self.x)?;
        if self.x.is_empty() {
            return fill_with(ctx, if self.is_mean { f32::NAN.to_bits() } else { 0 }, out);
        }
        let length = self.length()?;
        check_length(length)?;
        let divisor = if self.is_mean { length as f32 } else { 1.0 };
        let pass = Pass { kind: self.kind, divisor, reads_pairs: false };
        if let Some(axis) = self.axis {
            return pass.record(ctx, self.x, axis, out);
        }
        let x = match self.x.layout.reshape(&[length]) {
            Ok(flat) => self.x.with(flat),
            Err(_) => contiguous(ctx, self.x)?.with(Layout::contiguous(&[length])?),
        };
        pass.record(ctx, &x, 0, out)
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
struct Plan {
    workgroup: usize,
    lanes: usize,
    interleaved: bool,
    parts: usize,
    part_length: usize,
}

impl Plan {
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
    kind: Kind,
    divisor: f32,
    reads_pairs: bool,
}

impl Pass {
    fn record(self, ctx: &Context, x: &View, axis: usize, out: &View) -> Result<()> {
        let size = x.shape()[axis];
        let row = Axis { size, strides: [if size > 1 { x.layout.strides[axis] } else { 0 }, 0, 0] };
        let workgroup = workgroup_size(ctx.physical_device().limits(), WORKGROUP);
        let plan = Plan::new(out.layout.len(), &row, workgroup);
        let rows = x.with(x.layout.without(axis));
        if plan.parts == 1 {
            return self.dispatch(ctx, &plan, &rows, &row, out, 1);
        }

        let pairs = self.kind == Kind::Argmax;
        let (rank, words) = (out.layout.rank(), 1 + usize::from(pairs));
        let shape = [out.shape(), &[plan.parts, words]].concat();
        let partial = View::unwritten(ctx, x.storage.widened(), &shape)?;
        let partial = partial.with(partial.layout.without(rank + 1));
        let first_parts = partial.with(partial.layout.without(rank));
        Self { divisor: 1.0, ..self }.dispatch(ctx, &plan, &rows, &row, &first_parts, words)?;
        Self { reads_pairs: pairs, ..self }.record(ctx, &partial, rank, out)
    }

    /// `rows` and `out` are the first element of each row. Each part gives `words` elements.
    fn dispatch(
        self,
        ctx: &Context,
        plan: &Plan,
        rows: &View,
        row: &Axis,
        out: &View,
        words: usize,
    ) -> Result<()> {
        let views = [Some(rows), None, Some(out)];
        let spans = [row.spans()[FIRST] + usize::from(self.reads_pairs), 0, plan.parts * words];
        let walk = Walk::new(Some(&rows.layout), None, &out.layout);
        for piece in split(ctx, walk, views, spans, MAX_AXES)? {
            let mut launch = Launch::new(ctx, &piece, views, spans)?;
            let reads_quads = launch.has_quads(FIRST, row, 0);
            launch
                .set_aligned(FIRST, reads_quads)
                .constant("WORKGROUP", plan.workgroup)
                .constant("LANES", plan.lanes)
                .constant("INTERLEAVED", plan.interleaved)
                .constant("QUADS", QUADS)
                .constant("KIND", self.kind as u32)
                .constant("READS_PAIRS", self.reads_pairs)
                .constant("WRITES_PAIRS", words == 2);
            let groups = piece.count().div_ceil(plan.workgroup / plan.lanes) * plan.parts;
            launch.run(&launch.variant("reduce"), groups, |dispatch| {
                dispatch
                    .push("row_length", row.size)
                    .push("stride", row.strides[FIRST])
                    .push("parts", plan.parts)
                    .push("part_length", plan.part_length)
                    .push("divisor", self.divisor);
            })?;
        }
        Ok(())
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
            let plan = Plan::new(rows, &Axis { size, strides: [stride, 0, 0] }, 128);
            prop_assert!(plan.parts * plan.part_length >= size);
            prop_assert!(plan.parts <= size.div_ceil(64));
            prop_assert!(plan.part_length.is_multiple_of(plan.lanes * 4 * QUADS));
        }
    }
}
