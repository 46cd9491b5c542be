//! Rotary position embedding.

use super::{
    Float,
    copy::{converted, copy_into},
    dyn_tensor::DynTensor,
    formula::{Builder, Function},
    layout::{Dims, replaced},
    op::Op,
    storage::Storage,
};
use crate::{
    Context, Tensor,
    error::{Result, ensure, error},
};

/// Which two elements of a head rotate together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RotaryLayout {
    /// Neighbours, as in the RoFormer paper and llama.cpp's files of Llama.
    Interleaved,
    /// One from each half, as in GPT-NeoX and `transformers`.
    Halves,
}

/// The rotations for some positions, which all layers of a model can share.
#[derive(Clone, Debug)]
pub struct Rotary {
    /// `f32` of shape `[2, positions…, size]`: what the first and the second of a pair each
    /// contribute to an element. Those of the first are the cosine and the sine.
    pub(super) turns: DynTensor,
    layout: RotaryLayout,
}

impl Rotary {
    /// Queues the work of finding them. At position `p`, pair `i` of a head turns by
    /// `p * frequencies[i]` radians, a product that is rounded to `f32`. In a graph, each replay
    /// reads the positions anew.
    ///
    /// # Errors
    /// If `frequencies` is no vector or is empty, or the device lacks memory.
    #[track_caller]
    pub fn new(
        ctx: &Context,
        positions: &Tensor<u32>,
        frequencies: &Tensor<f32>,
        layout: RotaryLayout,
    ) -> Result<Self> {
        let (positions, frequencies) = (positions.untyped(), frequencies.untyped());
        let &[pairs @ (1..)] = frequencies.shape() else {
            return Err(error!(
                InvalidArgument,
                "rotary: frequencies of shape {:?} are not a vector with one for each pair",
                frequencies.shape()
            ));
        };
        let shape = [&[2], positions.shape(), &[2 * pairs]].concat();
        let rotary = Self { turns: DynTensor::uninit(ctx, Storage::F32, &shape)?, layout };
        let inputs = [Some(positions), Some(frequencies)];
        let op = Op::new(ctx, &"rotary", &inputs, &rotary.turns);

        let (terms, out) = (Builder::default(), rotary.in_pairs(&rotary.turns)?);
        let positions = positions.with(positions.layout.repeated(positions.rank(), &[1, 1]));
        let angle = terms.read(&positions).cast(Storage::F32) * terms.read(frequencies);
        let (from, to) =
            (terms.coordinate(out.shape(), 0), terms.coordinate(out.shape(), out.rank() - 2));
        let sine = angle.apply(Function::Sin);
        let across = from.below(to).select(sine, sine.apply(Function::Neg));
        from.with(Function::Eq, to).select(angle.apply(Function::Cos), across).store(&op, &out)?;
        Ok(rotary)
    }

    /// The elements of a head that rotate.
    pub(super) fn size(&self) -> usize {
        self.turns.shape()[self.turns.rank() - 1]
    }

    pub(super) fn positions(&self) -> &[usize] {
        &self.turns.shape()[1..self.turns.rank() - 1]
    }

    /// How far apart the two of a pair are.
    pub(super) fn partner(&self) -> usize {
        if self.layout == RotaryLayout::Halves { self.size() / 2 } else { 1 }
    }

    /// `heads` with its last axis as `[2, pairs]`.
    fn in_pairs(&self, heads: &DynTensor) -> Result<DynTensor> {
        let (axis, pairs) = (heads.rank() - 1, self.size() / 2);
        if self.layout == RotaryLayout::Halves {
            return heads.reshape(&replaced(heads.shape(), axis, &[2, pairs]));
        }
        let split = heads.reshape(&replaced(heads.shape(), axis, &[pairs, 2]))?;
        Ok(split.with(split.layout.transpose(axis, axis + 1)?))
    }

    /// Both are `[positions…, heads, size]`, and share no element.
    pub(super) fn apply(&self, op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
        let (terms, x, wide) = (Builder::default(), self.in_pairs(x)?, x.storage.widened());
        let share = |from: usize| -> Result<_> {
            let turns = self.turns.select(0, from)?;
            let turns = self.in_pairs(&turns.with_unit_axis(turns.rank() - 1))?;
            let own = x.slice(x.rank() - 2, from..from + 1)?;
            Ok(terms.read(&own).cast(wide) * terms.read(&turns).cast(wide))
        };
        (share(0)? + share(1)?).store(op, &self.in_pairs(out)?)
    }
}

/// A rotary embedding, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Rotate<'a, T: Float> {
    x: &'a Tensor<T>,
    rotary: &'a Rotary,
}

/// Rotates each head of `x`, which has shape `[…, heads, size]`. The positions broadcast to the
/// leading axes. Where a head has more elements than the pairs, the later ones stay as they are.
#[doc(alias = "rope")]
pub fn rotate<'a, T: Float>(x: &'a Tensor<T>, rotary: &'a Rotary) -> Rotate<'a, T> {
    Rotate { x, rotary }
}

runnable!(Rotate<Float>);

impl<T: Float> Rotate<'_, T> {
    fn name(&self) -> &'static str {
        "rotate"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x.untyped())]
    }

    fn shape(&self) -> Result<Dims> {
        let (shape, positions, size) =
            (self.x.shape(), self.rotary.positions(), self.rotary.size());
        let fits = |leading: &[usize]| {
            let mut pairs = positions.iter().rev().zip(leading.iter().rev());
            positions.len() <= leading.len() && pairs.all(|(own, other)| own == other || *own == 1)
        };
        ensure!(
            matches!(shape, [leading @ .., _, last] if *last >= size && fits(leading)),
            InvalidArgument,
            "shape {shape:?} is not [positions, heads, size] for positions of shape {positions:?} \
             and a size of at least {size}"
        );
        Ok(shape.into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let (x, axis, size) = (self.x.untyped(), out.rank() - 1, self.rotary.size());
        out.check_same_or_apart(x)?;
        let (mut pairs, rest) = (x.slice(axis, 0..size)?, size..x.shape()[axis]);
        if out.is_same_view(x) {
            pairs = converted(op, &pairs, x.storage)?;
        } else {
            copy_into(op, &x.slice(axis, rest.clone())?, &out.slice(axis, rest)?)?;
        }
        self.rotary.apply(op, &pairs, &out.slice(axis, 0..size)?)
    }
}
