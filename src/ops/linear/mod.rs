//! A linear layer, with what comes before and after it.

mod composed;
mod fused;
mod shares;

use std::marker::PhantomData;

use super::{
    Activation, Float, MatmulPath, Rotary, Weights,
    dyn_tensor::DynTensor,
    layout::{Dims, replaced},
    matmul::has_measured_tiles,
    op::Op,
    storage::Storage,
    weights::NameWith,
};
use crate::{
    Context, Tensor,
    error::{Result, ensure},
};

/// Up to this many rows, the fused kernel is faster than a product on the matrix units. It reads
/// the weights twice for them, though, which from so many weights on costs more than the fusion
/// saves.
const FEW_ROWS: usize = 8;
const LARGE: usize = 1 << 25;

/// A linear layer with a result of type `T`, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Linear<'a, T: Float> {
    x: &'a DynTensor,
    layer: Layer<'a>,
    result: PhantomData<T>,
}

/// All of a [`Linear`] but its input and its types.
#[derive(Clone, Copy, Debug)]
struct Layer<'a> {
    weights: &'a Weights,
    /// The weight and the epsilon.
    norm: Option<(&'a DynTensor, f32)>,
    bias: Option<&'a DynTensor>,
    activation: Option<Activation>,
    up: Option<&'a Weights>,
    rotary: Option<&'a Rotary>,
    residual: Option<&'a DynTensor>,
    round_to_f16: bool,
    path: Option<MatmulPath>,
}

impl<'a> Layer<'a> {
    fn plain(weights: &'a Weights) -> Self {
        Self {
            weights,
            norm: None,
            bias: None,
            activation: None,
            up: None,
            rotary: None,
            residual: None,
            round_to_f16: false,
            path: None,
        }
    }

    /// Whether `x` has so few rows that it is better off without the matrix product.
    fn has_few(&self, op: &Op, x: &DynTensor) -> bool {
        let [outputs, inputs] = self.weights.shape();
        let are_halves = (self.weights.quantization().is_some()
            || self.weights.data.storage == Storage::F16)
            && (x.storage == Storage::F16 || x.storage == Storage::F32 && self.round_to_f16);
        let is_large = are_halves && outputs * inputs >= LARGE && has_measured_tiles(op);
        let rows: usize = x.shape()[..x.rank() - 1].iter().product();
        self.path.is_none() && rows <= if is_large { shares::MOST_ROWS } else { FEW_ROWS }
    }
}

/// `x` times the transpose of `weights`: from `[…, inputs]` to `[…, outputs]`, with sums in `f32`.
///
/// The options apply in the order in which they are listed. For a few rows, which is where a
/// dispatch and its barrier cost most, the layer is one dispatch with all of them.
///
/// ```
/// use vkrun::{Context, Result, Tensor, ops, ops::{Activation, Weights}};
///
/// fn feed_forward(
///     ctx: &Context,
///     x: &Tensor<f32>,
///     norm: &Tensor<f32>,
///     all: &[Weights; 3],
/// ) -> Result<()> {
///     let [gate, up, down] = all;
///     let gated = ops::linear::<f32>(x, gate).rms_norm(norm, 1e-5).activation(Activation::Silu);
///     ops::linear(&gated.times(up).run(ctx)?, down).residual(x).run_into(ctx, x)
/// }
/// ```
pub fn linear<'a, T: Float>(x: &'a Tensor<impl Float>, weights: &'a Weights) -> Linear<'a, T> {
    Linear { x: x.untyped(), layer: Layer::plain(weights), result: PhantomData }
}

runnable!(Linear<Float>);

impl<'a, T: Float> Linear<'a, T> {
    /// Takes the [`rms_norm`](super::rms_norm) of `x` in its place. The sum of a row's squares must
    /// not overflow.
    pub fn rms_norm(mut self, weight: &'a Tensor<impl Float>, epsilon: f32) -> Self {
        self.layer.norm = Some((weight.untyped(), epsilon));
        self
    }

    /// Adds the vector `bias`, of shape `[outputs]`.
    pub fn bias(mut self, bias: &'a Tensor<impl Float>) -> Self {
        self.layer.bias = Some(bias.untyped());
        self
    }

    /// Applies `activation`.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.layer.activation = Some(activation);
        self
    }

    /// Multiplies each element by that of a second product, of the same input with `up`. That makes
    /// a gated linear unit.
    #[doc(alias("swiglu", "geglu", "glu"))]
    pub fn times(mut self, up: &'a Weights) -> Self {
        self.layer.up = Some(up);
        self
    }

    /// Takes the outputs as heads, and [`rotate`](super::rotate)s all of each. `rotary` has a
    /// position for each row.
    pub fn rotate(mut self, rotary: &'a Rotary) -> Self {
        self.layer.rotary = Some(rotary);
        self
    }

    /// Adds `residual`, which broadcasts to the result's shape. It may be the very output of
    /// `run_into`.
    pub fn residual(mut self, residual: &'a Tensor<impl Float>) -> Self {
        self.layer.residual = Some(residual.untyped());
        self
    }

    /// Whether it may trade the digits beyond those of `f16` for speed.
    ///
    /// For many rows, the input and the weights are then rounded to one 16-bit type for the matrix
    /// units, and each step to `T`. That type is `bf16` if either has it. For a few rows and
    /// quantised weights, each 16 inputs are rounded to 15 bits of the largest. With quantised
    /// weights, an input of 16 bits is treated so in any case.
    pub fn round_to_f16(mut self, round: bool) -> Self {
        self.layer.round_to_f16 = round;
        self
    }

    /// Multiplies by way of `path`, however few the rows, as [`Matmul::path`](super::Matmul::path)
    /// does.
    pub fn path(mut self, path: MatmulPath) -> Self {
        self.layer.path = Some(path);
        self
    }

    /// Queues the layer on `ctx`, with each row of its result going to the row of `table` that
    /// `rows` names. That writes to a cache at a position which is on the device.
    ///
    /// `table` has shape `[_, outputs]`, and `rows` the leading axes of `x`. An index past the end
    /// is passed over, and a row that is named twice gets unspecified values.
    ///
    /// # Errors
    /// As [`run_into`](Self::run_into).
    #[track_caller]
    pub fn run_into_rows(
        &self,
        ctx: &Context,
        table: &Tensor<T>,
        rows: &Tensor<u32>,
    ) -> Result<()> {
        let (name, inputs, table, rows) =
            (self.name(), self.inputs(), table.untyped(), rows.untyped());
        let op = Op::new(ctx, &name, &inputs, table);
        let record = || {
            let (shape, [outputs, _]) = (self.shape()?, self.layer.weights.shape());
            ensure!(
                matches!(table.shape(), [_, last] if *last == outputs)
                    && rows.shape() == &shape[..shape.len() - 1],
                InvalidArgument,
                "a result of shape {shape:?} does not go into shape {:?} by rows of shape {:?}",
                table.shape(),
                rows.shape()
            );
            table.check_output(table.shape())?;
            self.layer
                .residual
                .into_iter()
                .chain([rows])
                .try_for_each(|it| table.check_apart(it))?;
            self.record_into(&op, table, Some(rows))
        };
        record().map_err(|error| error.context(&name))
    }

    fn name(&self) -> NameWith<'a> {
        NameWith("linear", self.layer.weights)
    }

    fn inputs(&self) -> [Option<&DynTensor>; 2] {
        [Some(self.x), self.name().input()]
    }

    fn shape(&self) -> Result<Dims> {
        let (x, Layer { weights, norm, bias, up, rotary, residual, .. }) =
            (self.x.shape(), self.layer);
        let own @ [outputs, inputs] = weights.shape();
        ensure!(
            x.last() == Some(&inputs),
            InvalidArgument,
            "shape {x:?} does not go with weights of shape {own:?}, which need rows of {inputs}"
        );
        let up = up.map(Weights::shape);
        for (name, found, needed) in [
            ("norm's weight", norm.map(|(weight, _)| weight.shape()), &own[1..]),
            ("bias", bias.map(DynTensor::shape), &own[..1]),
            ("second matrix", up.as_ref().map(|it| &it[..]), &own[..]),
        ] {
            let found = found.unwrap_or(needed);
            ensure!(
                found == needed,
                InvalidArgument,
                "the {name} has shape {found:?}, but weights of shape {own:?} need {needed:?}"
            );
        }
        let (axis, shape) = (x.len() - 1, replaced(x, x.len() - 1, &[outputs]));
        if let Some(rotary) = rotary {
            ensure!(
                rotary.positions() == &x[..axis] && outputs.is_multiple_of(rotary.size()),
                InvalidArgument,
                "a result of shape {shape:?} is not heads of {} for positions of shape {:?}",
                rotary.size(),
                rotary.positions()
            );
        }
        let residual = residual.map(|residual| residual.layout.broadcast(&shape));
        residual.transpose().map_err(|error| error.context("the residual"))?;
        Ok(shape)
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.layer.residual.map_or(Ok(()), |residual| out.check_same_or_apart(residual))?;
        self.record_into(op, out, None)
    }

    fn record_into(&self, op: &Op, out: &DynTensor, rows: Option<&DynTensor>) -> Result<()> {
        let Layer { weights, norm, bias, up, .. } = self.layer;
        let others =
            [Some(self.x), norm.map(|it| it.0), bias, Some(&weights.data), up.map(|it| &it.data)];
        others.into_iter().flatten().try_for_each(|input| out.check_apart(input))?;
        if out.is_empty() || rows.is_some_and(DynTensor::is_empty) {
            return Ok(());
        }
        match fused::Fused::new(op, &self.layer, self.x, out, rows)? {
            Some(fused) => fused.record(op),
            None => composed::record(op, &self.layer, self.x, out, rows),
        }
    }
}
