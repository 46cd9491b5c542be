//! Scaled dot-product attention.

mod dispatch;
mod plan;

use self::dispatch::Problem;
use super::{Float, dyn_tensor::DynTensor, layout::Dims, op::Op, storage::Storage};
use crate::{
    Tensor,
    error::{Result, ensure, error},
};

/// The largest head that the kernels hold in registers.
const MAX_SIZE: usize = 256;
/// The kernels add positions and windows as `i32`.
const MAX_LENGTH: usize = 1 << 29;

/// Attention, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Attention<'a, T: Float> {
    queries: &'a Tensor<T>,
    keys: &'a DynTensor,
    values: &'a DynTensor,
    mask: Option<&'a DynTensor>,
    length: Option<&'a DynTensor>,
    scale: Option<f32>,
    causal: bool,
    window: Option<usize>,
}

/// `softmax(queries · keysᵀ · scale + mask) · values` for each head, without storing the scores.
///
/// The queries and the result have shape `[…, heads, queries, size]`, and the keys and values
/// `[…, key_heads, keys, size]`. Each key head serves an equal run of neighbouring heads, and their
/// leading axes broadcast to those of the queries. For another order of axes, pass a
/// [`permute`](Tensor::permute): that costs no copy. A query that sees no key gives zeros.
///
/// ```
/// use vkrun::{Context, Tensor, ops};
///
/// let ctx = Context::new()?;
/// let query = Tensor::<f32>::zeros(&ctx, &[1, 1, 2])?;
/// let cache = Tensor::upload(&ctx, &[1.0f32, 2.0, 3.0, 6.0, f32::NAN, f32::NAN], &[1, 3, 2])?;
/// let length = Tensor::upload(&ctx, &[2], &[])?;
/// let mean = ops::attention(&query, &cache, &cache).length(&length).run(&ctx)?;
/// assert_eq!(mean.to_vec()?, [2.0, 4.0]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[doc(alias("sdpa", "flash_attention", "scaled_dot_product_attention"))]
pub fn attention<'a, T: Float, C: Float>(
    queries: &'a Tensor<T>,
    keys: &'a Tensor<C>,
    values: &'a Tensor<C>,
) -> Attention<'a, T> {
    let (keys, values) = (keys.untyped(), values.untyped());
    Attention {
        queries,
        keys,
        values,
        mask: None,
        length: None,
        scale: None,
        causal: false,
        window: None,
    }
}

runnable!(Attention<Float>);

impl<'a, T: Float> Attention<'a, T> {
    /// Multiplies the products by `scale`, in place of `1 / sqrt(size)`.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Whether a query sees no key after its own position. The last query is at the last key, as
    /// with a cache. PyTorch's `is_causal` puts the first at the first.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Has a query see only the keys that are less than `window` places from its own position.
    pub fn window(self, window: usize) -> Self {
        Self { window: Some(window), ..self }
    }

    /// Adds `mask`, which broadcasts to `[…, heads, queries, keys]`: 0 keeps a key, and −∞ hides
    /// it.
    pub fn mask(self, mask: &'a Tensor<impl Float>) -> Self {
        Self { mask: Some(mask.untyped()), ..self }
    }

    /// Takes only the first `length` keys and values, and never reads the others. It broadcasts to
    /// the leading axes. It is read on the device, so one graph serves a cache that grows.
    pub fn length(self, length: &'a Tensor<u32>) -> Self {
        Self { length: Some(length.untyped()), ..self }
    }

    fn name(&self) -> &'static str {
        "attention"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 5] {
        [Some(self.queries.untyped()), Some(self.keys), Some(self.values), self.mask, self.length]
    }

    fn shape(&self) -> Result<Dims> {
        self.problem().map(|_| self.queries.shape().into())
    }

    /// With the queries in the result's place.
    fn problem(&self) -> Result<Problem> {
        let queries = self.queries.untyped();
        let shapes = [queries.shape(), self.keys.shape(), self.values.shape()];
        let mismatch = |what: &str| {
            let [queries, keys, values] = shapes;
            error!(
                InvalidArgument,
                "the queries, keys and values have shapes {queries:?}, {keys:?} and {values:?}, \
                 but {what}"
            )
        };
        let [[leading @ .., heads, count, size], [.., key_heads, keys, key_size], _] = shapes
        else {
            return Err(mismatch("each must be [heads, positions, size], with any leading axes"));
        };
        if shapes[1] != shapes[2] {
            return Err(mismatch("the keys and the values must have the same shape"));
        }
        if size != key_size {
            return Err(mismatch("the last axis, a head's size, must be the same in all"));
        }
        if !heads.is_multiple_of(*key_heads) {
            return Err(mismatch(&format!(
                "each is [heads, positions, size], and {heads} query heads are no multiple of \
                 {key_heads} key heads"
            )));
        }
        ensure!(
            *size <= MAX_SIZE && count.saturating_mul(*heads).max(*keys) <= MAX_LENGTH,
            LimitExceeded,
            "shapes {:?} and {:?} are too large: a head has at most {MAX_SIZE} elements, and there \
             are at most 2^29 keys, and as many queries in all heads",
            shapes[0],
            shapes[1]
        );
        ensure!(
            self.inputs().into_iter().flatten().all(|it| it.storage != Storage::F64),
            Unsupported,
            "it computes in f32, and takes no f64; cast the operands, or use matmul and softmax"
        );
        ensure!(self.window != Some(0), InvalidArgument, "a window must hold at least one key");

        let spread = |name: &str, tensor: &DynTensor, own: &[usize]| {
            tensor.broadcast(&[leading, own].concat()).map_err(|error| error.context(name))
        };
        let reach = self.window.map_or(MAX_LENGTH, |window| window.min(MAX_LENGTH) - 1);
        Ok(Problem {
            keys: spread("the keys", self.keys, &[*key_heads, *keys, *size])?,
            values: spread("the values", self.values, &[*key_heads, *keys, *size])?,
            mask: self
                .mask
                .map(|it| spread("the mask", it, &[*heads, *count, *keys]))
                .transpose()?,
            lengths: self.length.map(|it| spread("the length", it, &[])).transpose()?,
            queries: queries.clone(),
            result: queries.clone(),
            reach: [reach, if self.causal { 0 } else { reach }],
            scale: self.scale.unwrap_or((*size as f32).sqrt().recip()),
        })
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.inputs().into_iter().flatten().try_for_each(|input| out.check_apart(input))?;
        Problem { result: out.clone(), ..self.problem()? }.record(op)
    }
}
