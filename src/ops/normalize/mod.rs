//! Softmax and the norms.

mod composed;
mod group;
mod kernel;

pub use self::group::{GroupNorm, group_norm};
use super::{
    Float, call::check_length, copy::as_type, dyn_tensor::DynTensor, layout::Dims, op::Op,
    storage::Storage,
};
use crate::{Result, Tensor, error::ensure};

/// A softmax, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Softmax<'a, T: Float> {
    x: &'a Tensor<T>,
    normalize: Normalize<'a>,
}

/// The softmax of `x · scale + mask` along the last axis.
pub fn softmax<T: Float>(x: &Tensor<T>) -> Softmax<'_, T> {
    Softmax { x, normalize: Normalize::plain(Normalization::Softmax) }
}

runnable!(Softmax<Float>);

impl<'a, T: Float> Softmax<'a, T> {
    /// Works along `axis`, in place of the last.
    pub fn axis(mut self, axis: usize) -> Self {
        self.normalize.axis = Some(axis);
        self
    }

    /// Multiplies `x` by `scale` first.
    pub fn scale(mut self, scale: f32) -> Self {
        self.normalize.scale = scale;
        self
    }

    /// Adds `mask`, which broadcasts to the shape of `x`: 0 keeps an element, and −∞ hides it. A
    /// row that is hidden altogether gives zeros.
    pub fn mask(mut self, mask: &'a Tensor<impl Float>) -> Self {
        self.normalize.addend = Some(mask.untyped());
        self
    }

    fn name(&self) -> &'static str {
        "softmax"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.x.untyped()), self.normalize.weight, self.normalize.addend]
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.normalize.record(op, self.x.untyped(), out)
    }
}

/// A layer norm or an RMS norm, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Norm<'a, T: Float> {
    x: &'a Tensor<T>,
    normalize: Normalize<'a>,
}

/// `(x - mean) / sqrt(variance + epsilon)` along the last axis.
pub fn layer_norm<T: Float>(x: &Tensor<T>, epsilon: f32) -> Norm<'_, T> {
    Norm { x, normalize: Normalize { epsilon, ..Normalize::plain(Normalization::LayerNorm) } }
}

/// `x / sqrt(mean(x²) + epsilon)` along the last axis.
pub fn rms_norm<T: Float>(x: &Tensor<T>, epsilon: f32) -> Norm<'_, T> {
    Norm { x, normalize: Normalize { epsilon, ..Normalize::plain(Normalization::RmsNorm) } }
}

runnable!(Norm<Float>);

impl<'a, T: Float> Norm<'a, T> {
    /// Multiplies each normalised row by the vector `weight`.
    pub fn weight(mut self, weight: &'a Tensor<impl Float>) -> Self {
        self.normalize.weight = Some(weight.untyped());
        self
    }

    /// Adds `bias` last. It broadcasts to the shape of `x`.
    pub fn bias(mut self, bias: &'a Tensor<impl Float>) -> Self {
        self.normalize.addend = Some(bias.untyped());
        self
    }

    fn name(&self) -> &'static str {
        if matches!(self.normalize.kind, Normalization::RmsNorm) {
            "rms_norm"
        } else {
            "layer_norm"
        }
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.x.untyped()), self.normalize.weight, self.normalize.addend]
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.normalize.record(op, self.x.untyped(), out)
    }
}

/// Along the last axis.
pub(super) fn softmax_into(op: &Op, x: &DynTensor, scale: f32, out: &DynTensor) -> Result<()> {
    Normalize { scale, ..Normalize::plain(Normalization::Softmax) }.record(op, x, out)
}

/// `out` may have another type than `x`, unless either is `f64`.
pub(super) fn rms_norm_into(
    op: &Op,
    x: &DynTensor,
    weight: &DynTensor,
    epsilon: f32,
    out: &DynTensor,
) -> Result<()> {
    Normalize { weight: Some(weight), epsilon, ..Normalize::plain(Normalization::RmsNorm) }
        .record(op, x, out)
}

/// The numbers are those of `normalize.comp`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Normalization {
    Softmax,
    LayerNorm,
    RmsNorm,
}

/// A softmax or a norm, without its types.
#[derive(Clone, Debug)]
struct Normalize<'a> {
    kind: Normalization,
    axis: Option<usize>,
    addend: Option<&'a DynTensor>,
    weight: Option<&'a DynTensor>,
    scale: f32,
    epsilon: f32,
}

impl Normalize<'_> {
    fn plain(kind: Normalization) -> Self {
        Self { kind, axis: None, addend: None, weight: None, scale: 1.0, epsilon: 0.0 }
    }

    fn record(&self, op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
        let axis = self.axis.map_or_else(|| x.layout.last_axis(), Ok)?;
        let length = x.layout.size(axis)?;
        check_length(length)?;
        self.addend.map(|addend| addend.layout.broadcast(x.shape())).transpose()?;
        if let Some(weight) = self.weight {
            ensure!(
                weight.shape() == [length],
                InvalidArgument,
                "the weight has shape {:?}, but the rows of shape {:?} need [{length}]",
                weight.shape(),
                x.shape()
            );
            out.check_apart(weight)?;
        }
        [x].into_iter().chain(self.addend).try_for_each(|input| out.check_same_or_apart(input))?;
        if out.is_empty() {
            return Ok(());
        }

        // The kernel has no doubles, so options of that type are rounded for it.
        let is_double = x.storage == Storage::F64;
        let readable = |it: &DynTensor| match it.storage {
            Storage::F64 if !is_double => as_type(op, it, Storage::F32),
            _ => Ok(it.clone()),
        };
        let along =
            |it: &DynTensor| it.layout.broadcast(x.shape()).map(|all| it.with(all.with_last(axis)));
        let addend = self.addend.map(|it| along(&readable(it)?)).transpose()?;
        let weight = self.weight.map(readable).transpose()?;
        let normalize = Normalize { weight: weight.as_ref(), ..*self };
        let record = if is_double { composed::record } else { kernel::record };
        record(op, &normalize, &along(x)?, addend.as_ref(), &along(out)?)
    }
}
