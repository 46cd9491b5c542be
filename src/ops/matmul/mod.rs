//! The matrix product.

mod operand;
mod plan;
mod product;
mod units;

pub use plan::MatmulPath;

use self::product::Product;
use super::{
    Activation, Float,
    dyn_tensor::DynTensor,
    elementwise::converted,
    layout::{Dims, common_shape},
    op::Op,
    storage::Storage,
};
use crate::{
    Tensor,
    error::{Result, ensure, error},
};

/// A matrix product, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Matmul<'a, T: Float> {
    a: &'a Tensor<T>,
    b: &'a Tensor<T>,
    bias: Option<&'a DynTensor>,
    activation: Option<Activation>,
    path: Option<MatmulPath>,
    round_to_f16: bool,
}

/// The product of the matrices `[…, m, k]` and `[…, k, n]`, of shape `[…, m, n]`. The leading axes
/// broadcast. Sums are kept in `f32`.
///
/// For a transposed operand, pass its [`transpose`](Tensor::transpose): that costs no copy.
#[doc(alias("gemm", "bmm", "linear"))]
pub fn matmul<'a, T: Float>(a: &'a Tensor<T>, b: &'a Tensor<T>) -> Matmul<'a, T> {
    Matmul { a, b, bias: None, activation: None, path: None, round_to_f16: false }
}

runnable!(Matmul<Float>);

impl Matmul<'_, f32> {
    /// Whether to round both operands to `f16` first, so that the matrix units can multiply them.
    /// The sums and the result stay `f32`. By default, `f32` operands keep all their bits.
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

    /// Uses `path`, in place of the one that suits the device and the shape. Running is then an
    /// error if the device lacks that path for this type.
    pub fn path(self, path: MatmulPath) -> Self {
        Self { path: Some(path), ..self }
    }

    fn name(&self) -> &'static str {
        "matmul"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.a.untyped()), Some(self.b.untyped()), self.bias]
    }

    fn shape(&self) -> Result<Dims> {
        result_shape(self.a.shape(), self.b.shape(), self.bias.map(DynTensor::shape))
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let (mut a, mut b) = (self.a.untyped().clone(), self.b.untyped().clone());
        for input in [&a, &b].into_iter().chain(self.bias) {
            out.check_apart(input)?;
        }
        if self.round_to_f16 {
            (a, b) = (converted(op, &a, Storage::F16)?, converted(op, &b, Storage::F16)?);
        }
        let Self { bias, activation, path, .. } = *self;
        Product { bias, activation, path }.record(op, a, b, out)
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
