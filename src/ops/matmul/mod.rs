//! The matrix product.

mod dispatch;
mod epilogue;
mod measured;
mod model;
mod operand;
mod plan;
mod product;
mod quantized;
mod sliced;
mod subject;
mod tiling;
mod tune;
mod units;

use std::marker::PhantomData;

pub use self::tiling::MatmulPath;
pub(super) use self::{
    epilogue::Epilogue, operand::Windows, product::Product, tiling::VECTOR,
    units::has_measured_tiles,
};
use super::{
    Activation, Float,
    copy::as_type,
    dyn_tensor::DynTensor,
    layout::{Dims, common_shape},
    op::Op,
    storage::Storage,
};
use crate::{
    Context, Tensor,
    error::{Result, ensure, error},
};

/// A matrix product with a result of type `T`, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Matmul<'a, T: Float> {
    a: &'a DynTensor,
    b: &'a DynTensor,
    bias: Option<&'a DynTensor>,
    activation: Option<Activation>,
    residual: Option<&'a DynTensor>,
    path: Option<MatmulPath>,
    round_to_f16: bool,
    result: PhantomData<T>,
}

/// The product of the matrices `[…, m, k]` and `[…, k, n]`, of shape `[…, m, n]`. The leading axes
/// broadcast. Sums are kept in `f32`, or in `f64` for that type.
///
/// For a transposed operand, pass its [`transpose`](Tensor::transpose): that costs no copy.
#[doc(alias("gemm", "bmm", "linear"))]
pub fn matmul<'a, T: Float>(a: &'a Tensor<T>, b: &'a Tensor<T>) -> Matmul<'a, T> {
    matmul_mixed(a, b)
}

/// As [`matmul`], for operands and a result that may differ in type.
///
/// ```
/// use vkrun::{Context, Result, Tensor, f16, ops};
///
/// fn linear(ctx: &Context, x: &Tensor<f32>, weight: &Tensor<f16>) -> Result<Tensor<f32>> {
///     ops::matmul_mixed(x, &weight.transpose(0, 1)?).run(ctx)
/// }
/// ```
pub fn matmul_mixed<'a, T: Float>(
    a: &'a Tensor<impl Float>,
    b: &'a Tensor<impl Float>,
) -> Matmul<'a, T> {
    Matmul {
        a: a.untyped(),
        b: b.untyped(),
        bias: None,
        activation: None,
        residual: None,
        path: None,
        round_to_f16: false,
        result: PhantomData,
    }
}

runnable!(Matmul<Float>);

impl Matmul<'_, f32> {
    /// Whether to round the operands to `f16` first, so that the matrix units can multiply them. If
    /// one is `bf16`, the other is rounded to that. The sums and the result stay `f32`. By default,
    /// operands keep all their bits.
    pub fn round_to_f16(self, round: bool) -> Self {
        Self { round_to_f16: round, ..self }
    }
}

impl<'a, T: Float> Matmul<'a, T> {
    /// Adds the vector `bias`, of shape `[n]`, to each row of the product.
    pub fn bias(self, bias: &'a Tensor<impl Float>) -> Self {
        Self { bias: Some(bias.untyped()), ..self }
    }

    /// Applies `activation` after the bias, before the result is rounded to `T`.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Adds `residual` after the activation, before the result is rounded to `T`. It broadcasts to
    /// the result's shape, and may be the very output of `run_into`.
    pub fn residual(self, residual: &'a Tensor<impl Float>) -> Self {
        Self { residual: Some(residual.untyped()), ..self }
    }

    /// Uses `path`, in place of the one that suits the device and the shape. Running is then an
    /// error if the device lacks that path for this type.
    pub fn path(self, path: MatmulPath) -> Self {
        Self { path: Some(path), ..self }
    }

    /// Times the likely tiles for this product on the device, and has every later product of the
    /// same shapes, types and layouts on this adapter use the fastest. That may change the order of
    /// its sums, and so their last bits.
    ///
    /// With a [cache folder](crate::RuntimeConfig::cache_dir) the winner is stored, and the same
    /// call in a later process only reads it.
    ///
    /// # Errors
    /// As [`run`](Self::run), and in a capture.
    #[track_caller]
    #[doc(alias = "autotune")]
    pub fn tune(&self, ctx: &Context) -> Result<()> {
        let (name, inputs) = (self.name(), self.inputs());
        let named = |error: crate::Error| error.context(name);
        ctx.forbid_capture("tune a product").map_err(named)?;
        let out =
            self.shape().and_then(|it| DynTensor::uninit(ctx, T::STORAGE, &it)).map_err(named)?;
        self.multiply(&Op::new(ctx, &name, &inputs, &out), true, &out).map_err(named)
    }

    fn name(&self) -> &'static str {
        "matmul"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 4] {
        [Some(self.a), Some(self.b), self.bias, self.residual]
    }

    fn shape(&self) -> Result<Dims> {
        let shape = result_shape(self.a.shape(), self.b.shape(), self.bias.map(DynTensor::shape))?;
        let residual = self.residual.map(|residual| residual.layout.broadcast(&shape));
        residual.transpose().map_err(|error| error.context("the residual"))?;
        Ok(shape)
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        [self.a, self.b].into_iter().chain(self.bias).try_for_each(|it| out.check_apart(it))?;
        self.residual.map_or(Ok(()), |residual| out.check_same_or_apart(residual))?;
        self.multiply(op, false, out)
    }

    fn multiply(&self, op: &Op, tunes: bool, out: &DynTensor) -> Result<()> {
        let has = |storage| self.a.storage == storage || self.b.storage == storage;
        let common = match self.round_to_f16 {
            true => Some(if has(Storage::Bf16) { Storage::Bf16 } else { Storage::F16 }),
            false => (has(Storage::F64) || out.storage == Storage::F64).then_some(Storage::F64),
        };
        let [a, b] = [self.a, self.b].map(|it| as_type(op, it, common.unwrap_or(it.storage)));
        let residual = self.residual.map(|residual| residual.broadcast(out.shape())).transpose()?;
        let epilogue = Epilogue { bias: self.bias.cloned(), activation: self.activation, residual };
        Product { path: self.path, tunes }.record(op, a?, b?, &epilogue, out)
    }
}

fn result_shape(a: &[usize], b: &[usize], bias: Option<&[usize]>) -> Result<Dims> {
    let ([a_batch @ .., m, a_k], [b_batch @ .., b_k, n]) = (a, b) else {
        return Err(error!(
            InvalidArgument,
            "shapes {a:?} and {b:?} are not both matrices; reshape a vector to [1, k] or [k, 1]"
        ));
    };
    ensure!(
        a_k == b_k,
        InvalidArgument,
        "cannot multiply shapes {a:?} and {b:?}: {a_k} columns meet {b_k} rows"
    );
    if let Some(bias) = bias {
        ensure!(
            bias == [*n],
            InvalidArgument,
            "the bias has shape {bias:?}, but the product of {a:?} and {b:?} needs [{n}]"
        );
    }
    let mut shape = common_shape(a_batch, b_batch)
        .map_err(|error| error.context(format_args!("the batches of {a:?} and {b:?}")))?;
    shape.extend([*m, *n]);
    Ok(shape)
}
