//! Softmax and the norms, along the last axis.

use super::{
    Float,
    call::{Call, Item, check_length, for_each_piece},
    dyn_tensor::DynTensor,
    elementwise::contiguous,
    kernel::{Source, takes_largest_tiles, workgroup_size},
    layout::Dims,
    op::Op,
    walk::{MAX_AXES, SECOND, Walk},
};
use crate::{Feature, PhysicalDevice, Result, Tensor, error::ensure};

/// The numbers are those of `normalize.comp`.
#[derive(Clone, Copy, Debug)]
enum Normalization {
    Softmax,
    LayerNorm,
    RmsNorm,
}

/// A softmax, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Softmax<'a, T: Float> {
    x: &'a Tensor<T>,
    kernel: NormalizeKernel<'a>,
}

/// The softmax of `x · scale + mask` along the last axis. For another axis, transpose `x`.
pub fn softmax<T: Float>(x: &Tensor<T>) -> Softmax<'_, T> {
    Softmax { x, kernel: NormalizeKernel::plain(Normalization::Softmax) }
}

runnable!(Softmax<Float>);

impl<'a, T: Float> Softmax<'a, T> {
    /// Multiplies `x` by `scale` first.
    pub fn scale(mut self, scale: f32) -> Self {
        self.kernel.scale = scale;
        self
    }

    /// Adds `mask`, which broadcasts to the shape of `x`: 0 keeps an element, and −∞ hides it. A
    /// row that is hidden altogether gives zeros.
    pub fn mask(mut self, mask: &'a Tensor<impl Float>) -> Self {
        self.kernel.addend = Some(mask.untyped());
        self
    }

    fn name(&self) -> &'static str {
        "softmax"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.x.untyped()), self.kernel.weight, self.kernel.addend]
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.kernel.record(op, self.x.untyped(), out)
    }
}

/// A layer norm or an RMS norm, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Norm<'a, T: Float> {
    x: &'a Tensor<T>,
    kernel: NormalizeKernel<'a>,
}

/// `(x - mean) / sqrt(variance + epsilon)` along the last axis.
pub fn layer_norm<T: Float>(x: &Tensor<T>, epsilon: f32) -> Norm<'_, T> {
    Norm {
        x,
        kernel: NormalizeKernel { epsilon, ..NormalizeKernel::plain(Normalization::LayerNorm) },
    }
}

/// `x / sqrt(mean(x²) + epsilon)` along the last axis.
pub fn rms_norm<T: Float>(x: &Tensor<T>, epsilon: f32) -> Norm<'_, T> {
    Norm {
        x,
        kernel: NormalizeKernel { epsilon, ..NormalizeKernel::plain(Normalization::RmsNorm) },
    }
}

runnable!(Norm<Float>);

impl<'a, T: Float> Norm<'a, T> {
    /// Multiplies each normalised row by the vector `weight`.
    pub fn weight(mut self, weight: &'a Tensor<impl Float>) -> Self {
        self.kernel.weight = Some(weight.untyped());
        self
    }

    /// Adds `bias` last. It broadcasts to the shape of `x`.
    pub fn bias(mut self, bias: &'a Tensor<impl Float>) -> Self {
        self.kernel.addend = Some(bias.untyped());
        self
    }

    fn name(&self) -> &'static str {
        if matches!(self.kernel.kind, Normalization::RmsNorm) { "rms_norm" } else { "layer_norm" }
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.x.untyped()), self.kernel.weight, self.kernel.addend]
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.kernel.record(op, self.x.untyped(), out)
    }
}

const WORKGROUP: usize = 256;
const MAX_LANES: usize = 1024;
/// The preferred and the largest number of quads that one lane holds.
const QUADS: usize = 4;
const MAX_QUADS: usize = 8;
/// Fewer lanes than this would read less than a cache line together.
const MIN_LANES: usize = 8;
/// The shared memory that the kernel needs for each invocation, rounded up.
const SHARED_BYTES: usize = 17;

/// How a team of lanes shares a row.
struct RowTiling {
    workgroup: usize,
    lanes: usize,
    quads: usize,
    row_fits: bool,
}

impl RowTiling {
    fn new(length: usize, device: &PhysicalDevice) -> Self {
        let limits = device.limits();
        let needed = length.div_ceil(4);
        let lanes = needed.div_ceil(QUADS).max(needed.min(MIN_LANES)).next_power_of_two();
        let room = limits.max_compute_shared_memory_size as usize / SHARED_BYTES;
        // The largest workgroup leaves each lane too few registers on AMD's GCN, which gives it 64.
        let most = if takes_largest_tiles(device) { MAX_LANES } else { MAX_LANES / 2 };
        let lanes = workgroup_size(limits, lanes.min(most).min(1 << room.max(1).ilog2()));
        let quads = needed.div_ceil(lanes);
        let row_fits = quads <= MAX_QUADS;
        let workgroup = workgroup_size(limits, WORKGROUP).max(lanes);
        Self { workgroup, lanes, quads: if row_fits { quads } else { QUADS }, row_fits }
    }
}

/// Softmax's scale, as factors that are applied before and after the row's peak is subtracted.
///
/// The kernel compares `x · self.x + mask · self.addend`. Both factors are at most 1/8, so that
/// nothing overflows, and the first is a power of two, so that a large `x` loses no digits.
struct Scale {
    x: f32,
    addend: f32,
    /// Turns a distance from the peak into a power of two.
    exponent: f32,
}

impl Scale {
    fn new(scale: f32) -> Self {
        let (size, least) = (f64::from(scale).abs(), f64::from(f32::MIN_POSITIVE));
        let x = (size.log2().floor().min(0.0).exp2() / 8.0).max(least);
        let (x, rest) = match scale {
            0.0 => (0.0, 8.0),
            _ if !scale.is_finite() => (f64::NAN, 8.0),
            _ => (x, (size / x).min(1.0 / least)),
        };
        Self {
            x: (x as f32).copysign(scale),
            addend: (1.0 / rest) as f32,
            exponent: (rest * std::f64::consts::LOG2_E) as f32,
        }
    }
}

/// The arguments of `normalize.comp`.
#[derive(Clone, Debug)]
struct NormalizeKernel<'a> {
    kind: Normalization,
    addend: Option<&'a DynTensor>,
    weight: Option<&'a DynTensor>,
    scale: f32,
    epsilon: f32,
}

impl NormalizeKernel<'_> {
    fn plain(kind: Normalization) -> Self {
        Self { kind, addend: None, weight: None, scale: 1.0, epsilon: 0.0 }
    }

    fn record(&self, op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
        let axis = x.layout.last_axis()?;
        let addend = self.addend.map(|addend| addend.broadcast(x.shape())).transpose()?;
        if let Some(weight) = self.weight {
            ensure!(
                weight.shape() == &x.shape()[axis..],
                InvalidArgument,
                "the weight has shape {:?}, but the rows of shape {:?} need {:?}",
                weight.shape(),
                x.shape(),
                &x.shape()[axis..]
            );
        }
        let mut inputs = [Some(x), self.addend, self.weight].into_iter().flatten();
        inputs.try_for_each(|input| out.check_apart(input))?;
        if out.is_empty() {
            return Ok(());
        }

        let weight = self.weight.map(|weight| contiguous(op, weight)).transpose()?;
        let tensors = [Some(x), addend.as_ref(), Some(out)];
        let (walk, row) =
            Walk::rows(out.shape(), tensors.map(|tensor| Some(&tensor?.layout)), axis);
        check_length(row.size)?;
        let tiling = RowTiling::new(row.size, op.ctx.physical_device());
        let keeps_infinities =
            op.ctx.physical_device().has(Feature::ShaderSignedZeroInfNanPreserveFloat32);
        let scale = Scale::new(self.scale);
        let item = Item { noun: "row", spans: row.spans() };
        for_each_piece(op, walk, tensors, item, MAX_AXES, |piece| {
            let mut call = Call::new(op, Source::Normalize, piece, tensors, item.spans)?;
            if matches!(self.kind, Normalization::Softmax) {
                // A mask holds infinities on purpose, so the check for non-finite values must not
                // name it as the cause of a NaN.
                call.exempt(SECOND);
            }
            let whole_quads = call.align_with_result(&row);
            let weight_origin = call.bind_vector(weight.as_ref(), whole_quads)?;
            call.constant("WORKGROUP", tiling.workgroup)
                .constant("LANES", tiling.lanes)
                .constant("QUADS", tiling.quads)
                .constant("ROW_FITS", tiling.row_fits)
                .constant("KIND", self.kind as usize)
                .constant("HAS_ADDEND", addend.is_some())
                .constant("HAS_WEIGHT", weight.is_some())
                .constant("KEEPS_INFINITIES", keeps_infinities);
            let groups = piece.count().div_ceil(tiling.workgroup / tiling.lanes);
            let floats = [self.epsilon, scale.x, scale.addend, scale.exponent]
                .map(|it| it.to_bits() as usize);
            call.run(groups, &[&row.strides[..], &[row.size, weight_origin], &floats].concat())
        })
    }
}
