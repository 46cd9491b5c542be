//! Group norm. Its rows are few and long, so it is made of reductions, which share a row among
//! workgroups.

use crate::{
    Result, Tensor,
    error::ensure,
    ops::{
        Float,
        copy::reshaped,
        dyn_tensor::DynTensor,
        formula::{Builder, Function},
        layout::{Dims, replaced},
        op::Op,
        reduce::Moments,
    },
};

/// A group norm, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct GroupNorm<'a, T: Float> {
    x: &'a Tensor<T>,
    groups: usize,
    epsilon: f32,
    weight: Option<&'a DynTensor>,
    bias: Option<&'a DynTensor>,
}

/// `(x - mean) / sqrt(variance + epsilon)` for `x` of shape `[batch, channels, …]`, over each of
/// `groups` runs of channels and all the later axes.
#[doc(alias = "instance_norm")]
pub fn group_norm<T: Float>(x: &Tensor<T>, groups: usize, epsilon: f32) -> GroupNorm<'_, T> {
    GroupNorm { x, groups, epsilon, weight: None, bias: None }
}

runnable!(GroupNorm<Float>);

impl<'a, T: Float> GroupNorm<'a, T> {
    /// Multiplies each normalised channel by its element of the vector `weight`.
    pub fn weight(self, weight: &'a Tensor<impl Float>) -> Self {
        Self { weight: Some(weight.untyped()), ..self }
    }

    /// Then adds to each channel its element of the vector `bias`.
    pub fn bias(self, bias: &'a Tensor<impl Float>) -> Self {
        Self { bias: Some(bias.untyped()), ..self }
    }

    fn name(&self) -> &'static str {
        "group_norm"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.x.untyped()), self.weight, self.bias]
    }

    fn shape(&self) -> Result<Dims> {
        let (shape, groups) = (self.x.shape(), self.groups);
        let channels = self.x.untyped().layout.size(1)?;
        ensure!(
            groups > 0 && channels.is_multiple_of(groups),
            InvalidArgument,
            "the {channels} channels of shape {shape:?} do not make {groups} equal groups"
        );
        for (name, vector) in [("weight", self.weight), ("bias", self.bias)] {
            let found = vector.map_or(&shape[1..2], DynTensor::shape);
            ensure!(
                found == [channels],
                InvalidArgument,
                "the {name} has shape {found:?}, but shape {shape:?} needs [{channels}]"
            );
        }
        Ok(shape.into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let x = self.x.untyped();
        out.check_same_or_apart(x)?;
        self.weight.into_iter().chain(self.bias).try_for_each(|it| out.check_apart(it))?;
        if out.is_empty() {
            return Ok(());
        }
        let (batch, groups, wide) = (x.shape()[0], self.groups, x.storage.widened());
        let grouped = replaced(x.shape(), 1, &[groups, x.shape()[1] / groups]);
        let ones = vec![1; x.rank() - 2];
        let rows = [&[batch, groups], &ones[..], &[x.layout.len() / batch / groups]].concat();
        let moments = Moments::of(op, &reshaped(op, x, &rows)?)?;

        let terms = Builder::default();
        let of_channel = |vector: Option<&DynTensor>| {
            let view = vector.map(|it| it.reshape(&[&grouped[1..3], &ones].concat()));
            view.transpose().map(|view| view.map(|it| terms.read(&it).cast(wide)))
        };
        let spread = moments.variance(&terms, 0) + terms.number(wide, self.epsilon.into());
        let factor = spread.apply(Function::Rsqrt);
        let factor = of_channel(self.weight)?.into_iter().fold(factor, |a, b| a * b);
        let factors = factor.evaluate(op, &[&grouped[..3], &ones].concat())?;

        let value = terms.read(&x.reshape(&grouped)?).cast(wide);
        let normed = moments.centred(&terms, value) * terms.read(&factors);
        let result = of_channel(self.bias)?.into_iter().fold(normed, |a, b| a + b);
        result.store(op, &out.reshape(&grouped)?)
    }
}
