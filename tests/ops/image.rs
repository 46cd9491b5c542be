//! Convolution, pooling and resizing.

use vkrun::{
    Context, Feature, Result, Tensor, bf16, f16,
    ops::{self, Activation, Float, MatmulPath},
};

use crate::{
    accuracy::relu,
    large::small_bindings,
    matmul::slack,
    reference::{Array, Number, Place, exact, step_error},
    support::{has_or_skip, with_context, with_context_on},
};

#[derive(Clone, Copy)]
struct Window {
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

const SAME_3X3: Window = Window { size: [3; 2], stride: [1; 2], padding: [1; 2], dilation: [1; 2] };
const POINT: Window = Window { size: [1; 2], padding: [0; 2], ..SAME_3X3 };
const UNEVEN: Window = Window { size: [2, 3], stride: [3, 2], padding: [1, 2], dilation: [2, 3] };

impl Window {
    fn result(&self, x: &Array, channels: usize) -> [usize; 4] {
        let along = |i: usize| {
            let room = x.shape[2 + i] + 2 * self.padding[i] - (self.size[i] - 1) * self.dilation[i];
            room.div_ceil(self.stride[i])
        };
        [x.shape[0], channels, along(0), along(1)]
    }

    /// The taps of the window of the output `at` that are not in the padding, with their elements.
    fn taps(self, x: &Array, at: &[usize], channel: usize) -> impl Iterator<Item = (usize, f64)> {
        (0..self.size[0] * self.size[1]).filter_map(move |tap| {
            let along = |i: usize, tap: usize| {
                let place = at[2 + i] * self.stride[i] + tap * self.dilation[i];
                place.checked_sub(self.padding[i]).filter(|&it| it < x.shape[2 + i])
            };
            Some((
                tap,
                x.get(&[
                    at[0],
                    channel,
                    along(0, tap / self.size[1])?,
                    along(1, tap % self.size[1])?,
                ]),
            ))
        })
    }
}

const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// An image that has its channels last or first in memory, as one that has them first.
fn logical<T: Number>(tensor: &Tensor<T>, channels_last: bool) -> Result<Tensor<T>> {
    tensor.permute(if channels_last { &[0, 3, 1, 2] } else { &[0, 1, 2, 3] })
}

fn physical(array: &Array, channels_last: bool) -> Array {
    if channels_last { array.permute(&CHANNELS_LAST) } else { array.clone() }
}

#[derive(Clone, Copy)]
struct Conv {
    shape: [usize; 4],
    outputs: usize,
    groups: usize,
    window: Window,
    channels_last: bool,
    place: Place,
    path: Option<MatmulPath>,
}

fn conv(shape: [usize; 4], outputs: usize, groups: usize, window: Window) -> Conv {
    Conv { shape, outputs, groups, window, channels_last: false, place: Place::Dense, path: None }
}

impl Conv {
    fn check<T: Number + Float>(self, ctx: &Context) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let Self { shape, outputs, groups, window, channels_last, place, path } = self;
        let (inputs, taps) = (shape[1] / groups, window.size[0] * window.size[1]);
        let x = Array::random::<T>(&shape, 1);
        let weight = Array::random::<T>(&[outputs, inputs, window.size[0], window.size[1]], 2);
        let bias = Array::random::<f32>(&[outputs], 3);
        let expected = Array::from_fn(&window.result(&x, outputs), |at| {
            let of_input = |input: usize| -> f64 {
                let weights = &weight.values[(at[1] * inputs + input) * taps..];
                let channel = at[1] / (outputs / groups) * inputs + input;
                window.taps(&x, at, channel).map(|(tap, x)| x * weights[tap]).sum()
            };
            relu((0..inputs).map(of_input).sum::<f64>() + bias.values[at[1]] + 1.0)
        });

        let upload =
            |it: &Array| logical(&physical(it, channels_last).at::<T>(ctx, place)?, channels_last);
        let (x, weight, bias) =
            (upload(&x)?, upload(&weight)?, bias.map(|it| it + 1.0).dense::<f32>(ctx)?);
        let operation =
            ops::conv2d(&x, &weight).groups(groups).bias(&bias).activation(Activation::Relu);
        let operation =
            operation.stride(window.stride).padding(window.padding).dilation(window.dilation);
        let operation = path.into_iter().fold(operation, ops::Conv2d::path);
        let run = |out: &_| operation.run_into(ctx, &logical(out, channels_last)?);
        physical(&expected, channels_last).check::<T>(ctx, place, slack(inputs * taps), run)
    }
}

fn check_convolutions<T: Number + Float>(ctx: &Context, path: MatmulPath) -> Result<()> {
    let cases = [
        conv([2, 3, 9, 11], 5, 1, SAME_3X3),
        Conv { channels_last: true, ..conv([2, 16, 7, 6], 40, 1, SAME_3X3) },
        Conv { channels_last: true, ..conv([3, 16, 5, 4], 8, 2, POINT) },
        Conv { place: Place::Offset, ..conv([2, 15, 10, 12], 6, 3, UNEVEN) },
        // Its terms are cut into parts.
        conv([1, 1000, 3, 2], 6, 2, SAME_3X3),
        conv([2, 0, 3, 3], 4, 1, SAME_3X3),
        conv([0, 3, 3, 3], 4, 1, SAME_3X3),
    ];
    cases.into_iter().try_for_each(|case| Conv { path: Some(path), ..case }.check::<T>(ctx))
}

#[test]
fn convolutions_are_right_in_registers() {
    with_context(|ctx| {
        check_convolutions::<f32>(ctx, MatmulPath::Registers)?;
        conv([2, 6, 10, 12], 4, 2, UNEVEN).check::<bf16>(ctx)?;
        conv([2, 6, 10, 12], 4, 2, UNEVEN).check::<f64>(ctx)
    });
}

#[test]
fn convolutions_are_right_on_the_matrix_units() {
    with_context(|ctx| match has_or_skip(ctx.physical_device(), Feature::CooperativeMatrix) {
        true => check_convolutions::<f16>(ctx, MatmulPath::SubgroupMatrices),
        false => Ok(()),
    });
}

#[test]
fn depthwise_convolutions_are_right_in_either_order_of_channels() {
    with_context(|ctx| {
        conv([2, 5, 9, 11], 5, 5, SAME_3X3).check::<f32>(ctx)?;
        Conv { channels_last: true, ..conv([2, 5, 10, 12], 15, 5, UNEVEN) }.check::<f32>(ctx)?;
        Conv { channels_last: true, place: Place::Padded, ..conv([2, 6, 5, 4], 6, 6, SAME_3X3) }
            .check::<f16>(ctx)?;
        Conv { place: Place::Spread, ..conv([2, 3, 5, 4], 6, 3, SAME_3X3) }.check::<f64>(ctx)
    });
}

#[test]
fn a_step_that_is_never_taken_may_be_of_any_size() {
    with_context(|ctx| {
        let x = ops::arange::<f32>(&[1, 2, 4, 4]).run(ctx)?;
        let weight = ops::fill(1.0, &[1, 2, 1, 1]).run(ctx)?;
        let corner = ops::conv2d(&x, &weight).stride([usize::MAX; 2]).dilation([usize::MAX; 2]);
        assert_eq!(corner.run(ctx)?.to_vec()?, [16.0]);
        assert_eq!(
            ops::max_pool2d(&x, [2, 2]).stride([usize::MAX; 2]).run(ctx)?.to_vec()?,
            [5.0, 21.0]
        );
        Ok(())
    });
}

#[test]
fn images_above_the_binding_limit_are_convolved_in_parts() {
    with_context_on(&small_bindings(), |ctx| {
        conv([3, 8, 60, 50], 4, 2, Window { stride: [2, 1], ..SAME_3X3 }).check::<f32>(ctx)?;
        conv([3, 8, 60, 50], 8, 8, SAME_3X3).check::<f32>(ctx)
    });
}

#[test]
fn pooling_takes_the_maximum_or_the_mean_of_each_window() {
    fn check_max<T: Number>(ctx: &Context, x: &Array, window: Window, place: Place) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let greatest = |a: f64, b: f64| if a.is_nan() || a > b { a } else { b };
        let expected = Array::from_fn(&window.result(x, x.shape[1]), |at| {
            window.taps(x, at, at[1]).map(|(_, x)| x).reduce(greatest).unwrap()
        });
        let tensor = x.at::<T>(ctx, place)?;
        let pool =
            ops::max_pool2d(&tensor, window.size).stride(window.stride).padding(window.padding);
        expected.check(ctx, place, exact, |out| pool.run_into(ctx, out))
    }
    fn check_mean<T: Number + Float>(
        ctx: &Context,
        x: &Array,
        window: Window,
        counts: bool,
    ) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let expected = Array::from_fn(&window.result(x, x.shape[1]), |at| {
            let taps = || window.taps(x, at, at[1]).map(|(_, x)| x);
            taps().sum::<f64>()
                / if counts { window.size[0] * window.size[1] } else { taps().count() } as f64
        });
        let tensor = logical(&physical(x, true).dense::<T>(ctx)?, true)?;
        let pool =
            ops::avg_pool2d(&tensor, window.size).stride(window.stride).padding(window.padding);
        let run = |out: &_| pool.count_padding(counts).run_into(ctx, &logical(out, true)?);
        physical(&expected, true).check::<T>(ctx, Place::Dense, |_| 16.0 * step_error::<T>(), run)
    }
    let uneven = Window { dilation: [1; 2], ..UNEVEN };
    let whole = Window { size: [9, 11], ..POINT };
    let (floats, bytes) =
        (Array::random::<f16>(&[2, 3, 9, 11], 4), Array::random::<i8>(&[2, 3, 9, 11], 5));
    let mut special = floats.map(|x| if x < 1.0 { f64::NEG_INFINITY } else { -x });
    special.values[150] = f64::NAN;
    with_context(|ctx| {
        check_max::<f32>(ctx, &special, SAME_3X3, Place::Dense)?;
        check_max::<f16>(ctx, &floats, uneven, Place::Transposed)?;
        check_max::<f64>(ctx, &special, uneven, Place::Spread)?;
        check_max::<i8>(ctx, &bytes, uneven, Place::Offset)?;
        check_max::<i64>(ctx, &bytes, SAME_3X3, Place::Padded)?;
        check_max::<f32>(ctx, &special, whole, Place::Padded)?;
        check_mean::<f32>(ctx, &floats, uneven, true)?;
        check_mean::<f16>(ctx, &floats, SAME_3X3, false)?;
        check_mean::<f64>(ctx, &floats, uneven, false)?;
        check_mean::<f32>(ctx, &floats, whole, true)
    });
}

#[test]
fn resizing_takes_the_nearest_or_interpolates() {
    fn check<T: Number + Float>(
        ctx: &Context,
        size: [usize; 2],
        corners: bool,
        place: Place,
    ) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let (x, shape) = (Array::random::<T>(&[2, 5, 8], 6), [2, size[0], size[1]]);
        let source = |at: &[usize], axis: usize, shift: f64| {
            let [i, old, new] = [at[axis], x.shape[axis], shape[axis]].map(|it| it as f64);
            let place = if corners {
                i * (old - 1.0) / (new - 1.0).max(1.0)
            } else {
                (i + shift) * old / new - shift
            };
            place.clamp(0.0, old - 1.0)
        };
        let nearest = Array::from_fn(&shape, |at| {
            let [i, j] =
                [1, 2].map(|axis| (source(at, axis, 0.0) + 0.5 * f64::from(corners)) as usize);
            x.get(&[at[0], i, j])
        });
        let bilinear = Array::from_fn(&shape, |at| {
            let share =
                |axis, index: usize| (1.0 - (source(at, axis, 0.5) - index as f64).abs()).max(0.0);
            (0..40)
                .map(|it| x.get(&[at[0], it / 8, it % 8]) * share(1, it / 8) * share(2, it % 8))
                .sum()
        });
        let tensor = x.at::<T>(ctx, place)?;
        let run =
            |out: &_| ops::resize_nearest(&tensor, size).align_corners(corners).run_into(ctx, out);
        nearest.check(ctx, place, exact, run)?;
        let run =
            |out: &_| ops::resize_bilinear(&tensor, size).align_corners(corners).run_into(ctx, out);
        bilinear.check(ctx, place, |_| 32.0 * step_error::<T>(), run)
    }
    with_context(|ctx| {
        check::<f32>(ctx, [10, 16], false, Place::Dense)?;
        check::<f32>(ctx, [3, 21], true, Place::Transposed)?;
        check::<f32>(ctx, [1, 3], true, Place::Dense)?;
        check::<f16>(ctx, [13, 5], false, Place::Offset)?;
        check::<f64>(ctx, [7, 9], false, Place::Dense)
    });
}
