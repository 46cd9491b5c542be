//! Resizing. Places in the source are exact fractions, so no size suffers from rounding.

use super::planes;
use crate::{
    Result, Tensor,
    error::ensure,
    ops::{
        Element, Float,
        dyn_tensor::DynTensor,
        formula::{Builder, Offsets, Term},
        layout::Dims,
        op::Op,
    },
};

/// A resizing of the last two axes, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Resize<'a, T: Element> {
    x: &'a Tensor<T>,
    size: [usize; 2],
    is_bilinear: bool,
    align_corners: bool,
}

/// `x` with `size` as its height and width. Element `i` along either is the source's element
/// `i · old / new`, rounded down, as in PyTorch's mode `nearest`.
#[doc(alias("interpolate", "upsample"))]
pub fn resize_nearest<T: Element>(x: &Tensor<T>, size: [usize; 2]) -> Resize<'_, T> {
    Resize { x, size, is_bilinear: false, align_corners: false }
}

/// `x` with `size` as its height and width, interpolated between the four elements around the place
/// `(i + ½) · old / new - ½`. It does not smooth what it shrinks.
#[doc(alias("interpolate", "upsample"))]
pub fn resize_bilinear<T: Float>(x: &Tensor<T>, size: [usize; 2]) -> Resize<'_, T> {
    Resize { is_bilinear: true, ..resize_nearest(x, size) }
}

runnable!(Resize<Element>);

/// Element `i` of the result is at `(i · step + start - back) / scale` in the source, or at zero if
/// that is negative.
struct Mapping {
    step: usize,
    start: usize,
    back: usize,
    scale: usize,
}

impl<T: Element> Resize<'_, T> {
    /// Whether the first and last elements keep their places, so that element `i` is at
    /// `i · (old - 1) / (new - 1)`. [`resize_nearest`] then takes the nearest to that.
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }

    fn name(&self) -> &'static str {
        if self.is_bilinear { "resize_bilinear" } else { "resize_nearest" }
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x.untyped())]
    }

    fn shape(&self) -> Result<Dims> {
        let (shape, size) = (self.x.shape(), self.size);
        let (others, plane) = planes(shape)?;
        ensure!(
            !plane.contains(&0) || size.contains(&0),
            InvalidArgument,
            "shape {shape:?} has no elements to fill a size of {size:?} with"
        );
        ensure!(
            (0..2).all(|axis| plane[axis].saturating_mul(size[axis]) < 1 << 30),
            LimitExceeded,
            "cannot resize shape {shape:?} to {size:?}: an old size times the new must be below \
             2^30"
        );
        Ok(others.iter().copied().chain(size).collect())
    }

    fn mapping(&self, old: usize, new: usize) -> Mapping {
        let gaps = (new - 1).max(1);
        let (step, start, back, scale) = match (self.align_corners, self.is_bilinear) {
            (false, false) => (old, 0, 0, new),
            (false, true) => (2 * old, old, new, 2 * new),
            (true, false) => (2 * (old - 1), gaps, 0, 2 * gaps),
            (true, true) => (old - 1, 0, 0, gaps),
        };
        Mapping { step, start, back, scale }
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let x = self.x.untyped();
        out.check_apart(x)?;
        if out.is_empty() {
            return Ok(());
        }
        let (terms, down, wide) = (Builder::default(), x.rank() - 2, x.storage.widened());
        // Along each axis: the offsets of the two neighbours, and the share of the second.
        let [rows, columns] = [down, down + 1].map(|axis| {
            let (old, stride) = (x.shape()[axis], terms.word(x.layout.stride(axis)));
            let Mapping { step, start, back, scale } = self.mapping(old, out.shape()[axis]);
            let [step, start, back, scale] = [step, start, back, scale].map(|it| terms.word(it));
            let place = (terms.coordinate(out.shape(), axis) * step + start).max(back) - back;
            let before = place / scale;
            let after = (before + terms.literal(1)).min(terms.word(old - 1));
            let share = (place - before * scale).cast(wide) / scale.cast(wide);
            ([before * stride, after * stride], share)
        });

        let first = x.slice(down, 0..1)?.slice(down + 1, 0..1)?;
        let offsets = Offsets { step: 1, last: x.layout.span() - first.layout.span() };
        if !self.is_bilinear {
            let nearest = terms.table(&first.as_bits(), offsets)(rows.0[0] + columns.0[0]);
            return nearest.store(op, &out.as_bits());
        }
        let (element, one) = (terms.table(&first, offsets), terms.number(wide, 1.0));
        let rest = one - columns.1;
        let line =
            |row| blend(columns.0.map(|column| element(row + column).cast(wide)), rest, columns.1);
        blend(rows.0.map(line), one - rows.1, rows.1).store(op, out)
    }
}

fn blend<'b>([a, b]: [Term<'b>; 2], share_of_a: Term<'b>, share_of_b: Term<'b>) -> Term<'b> {
    a * share_of_a + b * share_of_b
}
