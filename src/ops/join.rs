//! Tensors side by side, and borders around them.

use super::{
    Element,
    call::check_length,
    copy::{copy_into, fill_with},
    dyn_tensor::DynTensor,
    formula::{Builder, Offsets},
    layout::{Dims, replaced},
    op::Op,
};
use crate::{
    Result, Tensor,
    error::{ensure, error},
};

/// A concatenation, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Concat<'a, T: Element> {
    parts: Vec<&'a Tensor<T>>,
    axis: usize,
}

/// `parts` one after the other along `axis`. Their other axes must have the same sizes.
///
/// A part that already is its own place in the output of `run_into` is left alone.
#[doc(alias("cat", "concatenate"))]
pub fn concat<'a, T: Element>(
    parts: impl IntoIterator<Item = &'a Tensor<T>>,
    axis: usize,
) -> Concat<'a, T> {
    Concat { parts: parts.into_iter().collect(), axis }
}

runnable!(Concat<Element>);

impl<T: Element> Concat<'_, T> {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn inputs(&self) -> Vec<Option<&DynTensor>> {
        self.parts.iter().map(|part| Some(part.untyped())).collect()
    }

    fn shape(&self) -> Result<Dims> {
        let Self { parts, axis } = self;
        let first = parts.first().ok_or_else(|| error!(InvalidArgument, "there is no tensor"))?;
        let mut total = 0usize;
        for part in parts {
            let size = part.untyped().layout.size(*axis)?;
            ensure!(
                replaced(first.shape(), *axis, &[size])[..] == *part.shape(),
                InvalidArgument,
                "shapes {:?} and {:?} differ other than along axis {axis}",
                first.shape(),
                part.shape()
            );
            total = total.saturating_add(size);
        }
        Ok(replaced(first.shape(), *axis, &[total]))
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let (mut copies, mut start) = (Vec::new(), 0);
        for part in self.parts.iter().map(|part| part.untyped()) {
            let end = start + part.shape()[self.axis];
            let place = out.slice(self.axis, start..end)?;
            if !place.is_same_view(part) {
                out.check_apart(part)?;
                copies.push((part, place));
            }
            start = end;
        }
        copies.iter().try_for_each(|(part, place)| copy_into(op, part, place))
    }
}

/// What a [`pad`] puts in the border.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Border<T> {
    /// One value.
    Constant(T),
    /// The nearest element: `a a | a b c | c c`.
    Edge,
    /// The mirror image, without the edge: `c b | a b c | b a`. It must be narrower than the axis.
    Reflect,
}

/// A padding, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Pad<'a, T: Element> {
    x: &'a Tensor<T>,
    widths: Vec<[usize; 2]>,
    border: Border<T>,
}

/// `x` within a border of zeros. `widths` has the elements before and after along each of the last
/// axes, in the order of those axes.
pub fn pad<'a, T: Element>(x: &'a Tensor<T>, widths: &[[usize; 2]]) -> Pad<'a, T> {
    Pad { x, widths: widths.to_vec(), border: Border::Constant(T::zeroed()) }
}

runnable!(Pad<Element>);

impl<T: Element> Pad<'_, T> {
    /// Fills the border with this, in place of zeros.
    pub fn border(self, border: Border<T>) -> Self {
        Self { border, ..self }
    }

    fn name(&self) -> &'static str {
        "pad"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x.untyped())]
    }

    /// Each axis that grows, with its widths.
    fn axes(&self) -> impl Iterator<Item = (usize, [usize; 2])> {
        let first = self.x.shape().len() - self.widths.len();
        (first..).zip(self.widths.iter().copied()).filter(|&(_, widths)| widths != [0, 0])
    }

    fn shape(&self) -> Result<Dims> {
        let (old, widths) = (self.x.shape(), &self.widths);
        ensure!(
            widths.len() <= old.len(),
            InvalidArgument,
            "the widths {widths:?} are for more axes than shape {old:?} has"
        );
        let mut shape = Dims::from_slice(old);
        for (axis, [before, after]) in self.axes() {
            let least = match self.border {
                Border::Constant(_) => 0,
                Border::Edge => 1,
                Border::Reflect => before.max(after).saturating_add(1),
            };
            ensure!(
                old[axis] >= least,
                InvalidArgument,
                "the border {:?} with widths {widths:?} needs {least} elements along axis {axis} \
                 of shape {old:?}",
                self.border
            );
            shape[axis] = old[axis].saturating_add(before).saturating_add(after);
        }
        Ok(shape)
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let x = self.x.untyped();
        out.check_apart(x)?;
        let Border::Constant(value) = self.border else { return self.look_up(op, out) };
        let mut inside = out.clone();
        for (axis, [before, _]) in self.axes() {
            inside = inside.slice(axis, before..before + x.shape()[axis])?;
        }
        fill_with(op, value.to_register(), out)?;
        copy_into(op, x, &inside)
    }

    /// Computes where in `x` each element of the result comes from.
    fn look_up(&self, op: &Op, out: &DynTensor) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let (x, terms) = (self.x.untyped(), Builder::default());
        let (mut first, mut offset) = (x.as_bits(), terms.literal(0));
        for (axis, [before, _]) in self.axes() {
            check_length(out.shape()[axis])?;
            let at = terms.coordinate(out.shape(), axis);
            let (before, last) = (terms.word(before), terms.word(x.shape()[axis] - 1));
            let place = match self.border {
                Border::Reflect => {
                    let distance = at.max(before) - at.min(before);
                    distance.min(last + last - distance)
                }
                _ => (at.max(before) - before).min(last),
            };
            offset = offset + place * terms.word(x.layout.stride(axis));
            first = first.slice(axis, 0..1)?;
        }
        let offsets = Offsets { step: 1, last: x.layout.span() - first.layout.span() };
        terms.table(&first, offsets)(offset).store(op, &out.as_bits())
    }
}
