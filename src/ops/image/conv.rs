//! Convolution.
//!
//! It is a matrix product whose first operand is never stored: each of its rows is a window of the
//! image. The product kernels read those from a copy that has the channels last, zeros as padding,
//! and each group's channels in whole vectors. A tensor that already is so is not copied. Where
//! each output has a single input channel, the product would be nearly empty, so a window slides
//! instead.

use super::window::{Kind, Window};
use crate::{
    Result, Tensor,
    error::{ensure, error},
    ops::{
        Activation, Float, MatmulPath,
        call::room,
        copy::{copy_into, fill_with},
        dyn_tensor::DynTensor,
        layout::Dims,
        matmul::{Epilogue, Product, VECTOR, Windows},
        op::Op,
        storage::Storage,
    },
};

/// Up to this many outputs for each input channel, a depthwise convolution slides a window.
const MAX_MULTIPLIER: usize = 8;

/// A convolution, ready to run. Each pair of numbers is along the height, and then along the width.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Conv2d<'a, T: Float> {
    x: &'a Tensor<T>,
    weight: &'a Tensor<T>,
    bias: Option<&'a DynTensor>,
    activation: Option<Activation>,
    path: Option<MatmulPath>,
    groups: usize,
    /// Its size is the weight's.
    window: Window,
}

/// The cross-correlation of `x`, of shape `[batch, channels, height, width]`, with `weight`, of
/// shape `[outputs, channels / groups, height, width]`, as in PyTorch.
///
/// The shapes are the same for data that has its channels last: pass a [`permute`](Tensor::permute)
/// of it. That order is the fastest, for `x`, `weight` and the output of `run_into`.
///
/// ```
/// use vkrun::{Context, Tensor, ops};
///
/// let ctx = Context::new()?;
/// let x = ops::arange::<f32>(&[1, 1, 2, 3]).run(&ctx)?;
/// let difference = Tensor::upload(&ctx, &[-1.0, 1.0], &[1, 1, 2, 1])?;
/// let y = ops::conv2d(&x, &difference).stride([1, 2]).run(&ctx)?;
/// assert_eq!((y.shape(), y.to_vec()?), (&[1, 1, 1, 2][..], vec![3.0, 3.0]));
/// # Ok::<(), vkrun::Error>(())
/// ```
pub fn conv2d<'a, T: Float>(x: &'a Tensor<T>, weight: &'a Tensor<T>) -> Conv2d<'a, T> {
    let window = Window { size: [1; 2], stride: [1; 2], padding: [0; 2], dilation: [1; 2] };
    Conv2d { x, weight, bias: None, activation: None, path: None, groups: 1, window }
}

runnable!(Conv2d<Float>);

impl<'a, T: Float> Conv2d<'a, T> {
    /// How far the window moves in one step.
    pub fn stride(mut self, stride: [usize; 2]) -> Self {
        self.window.stride = stride;
        self
    }

    /// The zeros beyond each edge.
    pub fn padding(mut self, padding: [usize; 2]) -> Self {
        self.window.padding = padding;
        self
    }

    /// How far apart the window's elements are.
    pub fn dilation(mut self, dilation: [usize; 2]) -> Self {
        self.window.dilation = dilation;
        self
    }

    /// Divides the channels and the outputs into so many groups, which do not mix. With as many
    /// groups as channels, the convolution is depthwise.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Adds the vector `bias`, of shape `[outputs]`.
    pub fn bias(self, bias: &'a Tensor<impl Float>) -> Self {
        Self { bias: Some(bias.untyped()), ..self }
    }

    /// Applies `activation` after the bias, before the result is rounded to `T`.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Computes it as a product on `path`, which is [`MatmulPath::Registers`] or
    /// [`MatmulPath::SubgroupMatrices`]. Running is an error if the device lacks that.
    pub fn path(self, path: MatmulPath) -> Self {
        Self { path: Some(path), ..self }
    }

    fn name(&self) -> &'static str {
        "conv2d"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 3] {
        [Some(self.x.untyped()), Some(self.weight.untyped()), self.bias]
    }

    fn geometry(&self) -> Result<Geometry> {
        let (x, weight, groups) = (self.x.shape(), self.weight.shape(), self.groups);
        let (&[_, channels, _, _], &[outputs, inputs, height, width]) = (x, weight) else {
            return Err(error!(
                InvalidArgument,
                "shapes {x:?} and {weight:?} are not [batch, channels, height, width] and [outputs, \
                 channels, height, width]"
            ));
        };
        ensure!(
            groups > 0 && channels.is_multiple_of(groups) && outputs.is_multiple_of(groups),
            InvalidArgument,
            "the {channels} channels of shape {x:?} and the {outputs} outputs of a weight of shape \
             {weight:?} do not both divide into {groups} groups"
        );
        ensure!(
            inputs == channels / groups,
            InvalidArgument,
            "shape {x:?} is [batch, channels, height, width], so a weight needs {} channels{}, but \
             one of shape {weight:?} has {inputs}",
            channels / groups,
            if groups == 1 { String::new() } else { format!(" for {groups} groups") }
        );
        let bias = self.bias.map_or(&weight[..1], DynTensor::shape);
        ensure!(
            bias == [outputs],
            InvalidArgument,
            "the bias has shape {bias:?}, but a weight of shape {weight:?} needs [{outputs}]"
        );
        let window = Window { size: [height, width], ..self.window };
        Ok(Geometry { window, groups, inputs, outputs: outputs / groups })
    }

    fn shape(&self) -> Result<Dims> {
        let [height, width] = self.geometry()?.window.places(self.x.shape())?;
        Ok([self.x.shape()[0], self.weight.shape()[0], height, width].into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.inputs().into_iter().flatten().try_for_each(|input| out.check_apart(input))?;
        if out.is_empty() {
            return Ok(());
        }
        let (geometry, x, weight) = (self.geometry()?, self.x.untyped(), self.weight.untyped());
        let epilogue =
            Epilogue { bias: self.bias.cloned(), activation: self.activation, residual: None };
        let slides = geometry.inputs == 1 && geometry.outputs <= MAX_MULTIPLIER && !x.is_empty();
        if slides && self.path.is_none() {
            return geometry.depthwise(op, x, weight, &epilogue, out);
        }
        let weights = geometry.weight_matrices(op, weight)?;
        let product = Product { path: self.path, tunes: false };
        geometry.multiply(op, &product, &geometry.padded(op, x)?, &weights, &epilogue, out)
    }
}

#[derive(Clone, Copy)]
struct Geometry {
    window: Window,
    groups: usize,
    /// The channels of one group.
    inputs: usize,
    outputs: usize,
}

impl Geometry {
    fn depthwise(
        &self,
        op: &Op,
        x: &DynTensor,
        weight: &DynTensor,
        epilogue: &Epilogue,
        out: &DynTensor,
    ) -> Result<()> {
        let Self { window: Window { size: [height, width], .. }, groups, outputs, .. } = *self;
        // With the channels last, neighbouring planes read neighbouring weights.
        let taps = height * width;
        let table = op.temporary(x.storage.widened(), &[taps + 1, groups * outputs])?;
        let weights = table.slice(0, 0..taps)?.reshape(&[height, width, 1, groups * outputs])?;
        copy_into(op, &weight.permute(&[2, 3, 1, 0])?, &weights)?;
        match &epilogue.bias {
            Some(bias) => copy_into(op, bias, &table.select(0, taps)?)?,
            None => fill_with(op, 0, &table.select(0, taps)?)?,
        }

        let is_double = x.storage == Storage::F64;
        let activation = epilogue.activation.filter(|_| !is_double);
        let weights = (&table.reshape(&[taps + 1, groups, outputs])?, activation);
        let planes =
            out.reshape(&[&[x.shape()[0], groups, outputs], &out.shape()[2..]].concat())?;
        self.window.record(op, Kind::Weighted, &x.with_unit_axis(2), Some(weights), &planes)?;
        match epilogue.activation.filter(|_| is_double) {
            None => Ok(()),
            activation => Epilogue { activation, ..Epilogue::default() }.apply(op, out, out),
        }
    }

    /// A group's channels, with the zeros that make them whole vectors.
    fn padded_inputs(&self, storage: Storage) -> usize {
        self.inputs.max(1).next_multiple_of(if storage.size() == 2 { VECTOR } else { 4 })
    }

    /// `view` with zeros around it, if it needs any or cannot be read in vectors as it is. Its last
    /// axis is a group's channels, and the two after its first are a plane.
    fn vectorised(&self, op: &Op, view: DynTensor, padding: [usize; 2]) -> Result<DynTensor> {
        let last = view.rank() - 1;
        let mut shape = Dims::from_slice(view.shape());
        shape[last] = self.padded_inputs(view.storage);
        (0..2).for_each(|axis| shape[1 + axis] += 2 * padding[axis]);
        let is_whole = shape[..] == *view.shape();
        if is_whole && view.layout.is_contiguous() && view.is_aligned(view.layout.offset, VECTOR) {
            return Ok(view);
        }
        let padded = op.temporary(view.storage, &shape)?;
        let mut inside = padded.clone();
        for (axis, before) in [(1, padding[0]), (2, padding[1]), (last, 0)] {
            let end = before + view.shape()[axis];
            for border in [0..before, end..shape[axis]] {
                fill_with(op, 0, &inside.slice(axis, border)?)?;
            }
            inside = inside.slice(axis, before..end)?;
        }
        copy_into(op, &view, &inside)?;
        Ok(padded)
    }

    /// The images as `[batch, height, width, groups, channels]`.
    fn padded(&self, op: &Op, x: &DynTensor) -> Result<DynTensor> {
        let grouped =
            x.reshape(&[&[x.shape()[0], self.groups, self.inputs], &x.shape()[2..]].concat())?;
        self.vectorised(op, grouped.permute(&[0, 3, 4, 1, 2])?, self.window.padding)
    }

    /// The weights as `[groups, terms, outputs]`.
    fn weight_matrices(&self, op: &Op, weight: &DynTensor) -> Result<DynTensor> {
        let rows = self.vectorised(op, weight.permute(&[0, 2, 3, 1])?, [0; 2])?;
        let terms = rows.layout.len() / rows.shape()[0];
        rows.reshape(&[self.groups, self.outputs, terms])?.permute(&[0, 2, 1])
    }

    /// Halves the batch, and then the rows of an image, until the rest can be bound.
    fn multiply(
        &self,
        op: &Op,
        product: &Product,
        images: &DynTensor,
        weights: &DynTensor,
        epilogue: &Epilogue,
        out: &DynTensor,
    ) -> Result<()> {
        let (window, &[batch, channels, down, across]) = (self.window, out.shape()) else {
            return Ok(());
        };
        let fits = images.layout.len() <= room(op, images.storage)
            && out.layout.len() <= room(op, out.storage.widened());
        if !fits && batch * down > 1 {
            let count = if batch > 1 { batch } else { down };
            return [0..count / 2, count / 2..count].into_iter().try_for_each(|part| {
                let lines = part.start * window.stride[0]
                    ..(part.end - 1) * window.stride[0] + window.extent(0);
                let (images, out) = match batch > 1 {
                    true => (images.slice(0, part.clone())?, out.slice(0, part)?),
                    false => (images.slice(1, lines)?, out.slice(2, part)?),
                };
                self.multiply(op, product, &images, weights, epilogue, &out)
            });
        }

        let last = out.permute(&[0, 2, 3, 1])?;
        let is_direct = last.layout.is_contiguous();
        let result =
            if is_direct { last.clone() } else { op.temporary(out.storage, last.shape())? };
        let [image, line, pixel] = [0, 1, 2].map(|axis| images.layout.stride(axis));
        // A step that is never taken may be of any size.
        let step = |count: usize, by: usize, stride: usize| if count > 1 { by * stride } else { 0 };
        let windows = Windows {
            count: [batch, down, across],
            steps: [
                image,
                step(down, window.stride[0], line),
                step(across, window.stride[1], pixel),
            ],
            size: [window.size[0], window.size[1], images.shape()[4]],
            strides: [
                step(window.size[0], window.dilation[0], line),
                step(window.size[1], window.dilation[1], pixel),
            ],
        };
        let firsts = images.select(4, 0)?.select(0, 0)?.select(0, 0)?.select(0, 0)?;
        let rows = [batch * down * across, self.groups, channels / self.groups];
        let matrices = result.reshape(&rows)?.permute(&[1, 0, 2])?;
        product.record_windows(op, firsts, windows, weights, epilogue, &matrices)?;
        if is_direct { Ok(()) } else { copy_into(op, &result, &last) }
    }
}
