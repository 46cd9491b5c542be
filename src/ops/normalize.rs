//! Softmax and the norms, along the last axis.

use super::{
    Float,
    elementwise::contiguous,
    launch::{Launch, check_length, split, workgroup_size},
    layout::Dims,
    view::View,
    walk::{MAX_AXES, Walk},
};
use crate::{Context, Limits, Result, Tensor, error::ensure};

/// The numbers are those of `normalize.comp`.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Softmax,
    LayerNorm,
    RmsNorm,
}

/// A softmax, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Softmax<'a, T: Float> {
    x: &'a Tensor<T>,
    rows: Rows<'a>,
}

/// The softmax of `x · scale + mask` along the last axis. For another axis, transpose `x`.
pub fn softmax<T: Float>(x: &Tensor<T>) -> Softmax<'_, T> {
    Softmax { x, rows: Rows::plain(Kind::Softmax) }
}

runnable!(Softmax<Float>);

impl<'a, T: Float> Softmax<'a, T> {
    /// Multiplies `x` by `scale` first.
    pub fn scale(mut self, scale: f32) -> Self {
        self.rows.scale = scale;
        self
    }

    /// Adds `mask`, which broadcasts to the shape of `x`: 0 keeps an element, and −∞ hides it. A
    /// row that is hidden altogether gives zeros.
    pub fn mask(mut self, mask: &'a Tensor<impl Float>) -> Self {
        self.rows.addend = Some(mask.view());
        self
    }

    fn name(&self) -> &'static str {
        "softmax"
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, ctx: &Context, out: &View) -> Result<()> {
        self.rows.record(ctx, self.x.view(), out)
    }
}

/// A layer norm or an RMS norm, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Norm<'a, T: Float> {
    x: &'a Tensor<T>,
    rows: Rows<'a>,
}

/// `(x - mean) / sqrt(variance + epsilon)` along the last axis.
pub fn layer_norm<T: Float>(x: &Tensor<T>, epsilon: f32) -> Norm<'_, T> {
    Norm { x, rows: Rows { epsilon, ..Rows::plain(Kind::LayerNorm) } }
}

/// `x / sqrt(mean(x²) + epsilon)` along the last axis.
pub fn rms_norm<T: Float>(x: &Tensor<T>, epsilon: f32) -> Norm<'_, T> {
    Norm { x, rows: Rows { epsilon, ..Rows::plain(Kind::RmsNorm) } }
}

runnable!(Norm<Float>);

impl<'a, T: Float> Norm<'a, T> {
    /// Multiplies each normalised row by the vector `weight`.
    pub fn weight(mut self, weight: &'a Tensor<impl Float>) -> Self {
        self.rows.weight = Some(weight.view());
        self
    }

    /// Adds `bias` last. It broadcasts to the shape of `x`.
    pub fn bias(mut self, bias: &'a Tensor<impl Float>) -> Self {
        self.rows.addend = Some(bias.view());
        self
    }

    fn name(&self) -> &'static str {
        if matches!(self.rows.kind, Kind::RmsNorm) { "rms_norm" } else { "layer_norm" }
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, ctx: &Context, out: &View) -> Result<()> {
        self.rows.record(ctx, self.x.view(), out)
    }
}

const WORKGROUP: usize = 256;
const MAX_LANES: usize = 1024;
/// The quads that a lane holds if there is a choice, and at most.
const QUADS: usize = 4;
const MAX_QUADS: usize = 8;
/// Fewer lanes than this would read less than a cache line together.
const MIN_LANES: usize = 8;

/// How a team of lanes shares a row.
struct Plan {
    workgroup: usize,
    lanes: usize,
    quads: usize,
    row_fits: bool,
}

impl Plan {
    fn new(length: usize, limits: &Limits) -> Self {
        let needed = length.div_ceil(4);
        let lanes = needed.div_ceil(QUADS).max(needed.min(MIN_LANES)).next_power_of_two();
        let lanes = workgroup_size(limits, lanes.min(MAX_LANES));
        let quads = needed.div_ceil(lanes);
        let row_fits = quads <= MAX_QUADS;
        let workgroup = workgroup_size(limits, WORKGROUP).max(lanes);
        Self { workgroup, lanes, quads: if row_fits { quads } else { QUADS }, row_fits }
    }
}

/// The arguments of `normalize.comp`.
#[derive(Clone, Debug)]
struct Rows<'a> {
    kind: Kind,
    addend: Option<&'a View>,
    weight: Option<&'a View>,
    scale: f32,
    epsilon: f32,
}

impl Rows<'_> {
    fn plain(kind: Kind) -> Self {
        Self { kind, addend: None, weight: None, scale: 1.0, epsilon: 0.0 }
    }

    fn record(&self, ctx: &Context, x: &View, out: &View) -> Result<()> {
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

        let weight = self.weight.map(|weight| contiguous(ctx, weight)).transpose()?;
        let views = [Some(x), addend.as_ref(), Some(out)];
        let (walk, row) =
            Walk::rows(&x.layout, views[1].map(|view| &view.layout), &out.layout, axis);
        check_length(row.size)?;
        let plan = Plan::new(row.size, ctx.physical_device().limits());
        for piece in split(ctx, walk, views, row.spans(), MAX_AXES)? {
            let mut launch = Launch::new(ctx, &piece, views, row.spans())?;
            let whole_quads = launch.align_with_result(&row);
            let weight_origin = launch.bind_vector(weight.as_ref(), whole_quads)?;
            launch
                .constant("WORKGROUP", plan.workgroup)
                .constant("LANES", plan.lanes)
                .constant("QUADS", plan.quads)
                .constant("ROW_FITS", plan.row_fits)
                .constant("KIND", self.kind as u32)
                .constant("HAS_ADDEND", addend.is_some())
                .constant("HAS_WEIGHT", weight.is_some());
            let groups = piece.count().div_ceil(plan.workgroup / plan.lanes);
            launch.run(&launch.variant("normalize"), groups, |dispatch| {
                dispatch
                    .push("strides", row.strides)
                    .push("row_length", row.size)
                    .push("weight_origin", weight_origin)
                    .push("scale", self.scale)
                    .push("epsilon", self.epsilon);
            })?;
        }
        Ok(())
    }
}
