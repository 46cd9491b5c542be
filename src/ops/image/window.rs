//! A window that slides over planes, and the dispatches of `window.comp`.

use super::planes;
use crate::{
    Result,
    error::ensure,
    ops::{
        Activation,
        call::{Call, Item, check_length, for_each_piece},
        dyn_tensor::DynTensor,
        kernel::{CPU_STEPS, Source, workgroup_size},
        layout::Layout,
        op::Op,
        walk::{RESULT, Walk},
    },
};

const WORKGROUP: usize = 256;
/// The outputs of one invocation.
const BAND: usize = 4;
/// The axes of the kernel's walk.
const MAX_AXES: usize = 2;

/// Each pair is along the height, and then along the width.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

/// The numbers are those of `window.comp`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Maximum,
    Average,
    AverageOfInside,
    Weighted,
}

/// For each plane: its weights along the first axis, and then its bias.
pub(super) type Weights<'a> = (&'a DynTensor, Option<Activation>);

impl Window {
    /// The elements from its first to its last along an axis.
    pub fn extent(&self, axis: usize) -> usize {
        (self.size[axis] - 1).saturating_mul(self.dilation[axis]).saturating_add(1)
    }

    /// The places that it takes on the planes of a tensor with `shape`.
    pub fn places(&self, shape: &[usize]) -> Result<[usize; 2]> {
        let Self { size, stride, padding, dilation } = *self;
        for (name, pair) in [("size", size), ("stride", stride), ("dilation", dilation)] {
            ensure!(!pair.contains(&0), InvalidArgument, "the window's {name} {pair:?} has a zero");
        }
        let (_, plane) = planes(shape)?;
        let along = |axis: usize| {
            let padded = plane[axis].saturating_add(padding[axis].saturating_mul(2));
            check_length(padded)?;
            ensure!(
                self.extent(axis) <= padded,
                InvalidArgument,
                "a window of {size:?} with dilation {dilation:?} does not fit in shape {shape:?} \
                 with padding {padding:?}"
            );
            Ok((padded - self.extent(axis)) / stride[axis] + 1)
        };
        Ok([along(0)?, along(1)?])
    }

    /// Slides over `x`, which broadcasts to the planes of `out`. Neither is empty or has bytes.
    pub fn record(
        &self,
        op: &Op,
        kind: Kind,
        x: &DynTensor,
        weights: Option<Weights>,
        out: &DynTensor,
    ) -> Result<()> {
        let taps = self.size[0] * self.size[1];
        let most = if op.device().is_gpu() { u32::MAX as usize } else { CPU_STEPS };
        ensure!(
            taps <= most,
            LimitExceeded,
            "a window of {:?} has {taps} elements, but on this device it can have at most {most}",
            self.size
        );
        let [(x_planes, x_plane), (out_planes, out_plane)] = [x, out].map(Plane::of);
        let firsts = weights.map(|(weights, _)| weights.layout.without(0));
        let weight_stride = weights.map_or(0, |(weights, _)| weights.layout.stride(0));
        let walk =
            Walk::new(&out_planes.shape, [Some(&x_planes), firsts.as_ref(), Some(&out_planes)]);
        let tensors = [Some(x), weights.map(|(weights, _)| weights), Some(out)];
        let spans = [x_plane.span(), taps * weight_stride + 1, out_plane.span()];
        let workgroup = workgroup_size(op.device().limits(), WORKGROUP);

        for_each_piece(op, walk, tensors, Item { noun: "plane", spans }, MAX_AXES, |piece| {
            let finest =
                piece.axes.first().filter(|axis| axis.strides[RESULT] < out_plane.finest());
            let interleaved = finest.map_or(1, |axis| axis.size);
            let mut call = Call::new(op, Source::Window, piece, tensors, spans)?;
            call.limit_axes(MAX_AXES)
                .constant("WORKGROUP", workgroup)
                .constant("BAND", BAND)
                .constant("KIND", kind as usize)
                .constant("ACTIVATION", Activation::constant(weights.and_then(|(_, it)| it)));
            let arguments = [
                x_plane.size,
                x_plane.strides,
                out_plane.size,
                out_plane.strides,
                self.size,
                self.stride,
                self.padding,
                self.dilation,
                [interleaved, weight_stride],
            ];
            let [height, width] = out_plane.size;
            let invocations = piece.count() * height.div_ceil(BAND) * width;
            call.run(invocations.div_ceil(workgroup), arguments.as_flattened())
        })
    }
}

/// The last two axes of a tensor.
struct Plane {
    size: [usize; 2],
    strides: [usize; 2],
}

impl Plane {
    /// The first element of each plane, and the plane.
    fn of(tensor: &DynTensor) -> (Layout, Self) {
        let (layout, down) = (&tensor.layout, tensor.rank() - 2);
        let axes = [down, down + 1];
        let (size, strides) = (axes.map(|it| layout.shape[it]), axes.map(|it| layout.stride(it)));
        (layout.without(down).without(down), Self { size, strides })
    }

    fn span(&self) -> usize {
        (0..2).map(|axis| (self.size[axis] - 1) * self.strides[axis]).sum::<usize>() + 1
    }

    fn finest(&self) -> usize {
        self.strides.into_iter().filter(|&stride| stride > 0).min().unwrap_or(0)
    }
}
