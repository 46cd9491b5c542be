//! Reductions, norms, softmax and fused activations on rows that are hard for `f32`, held to the
//! accuracy that docs/ops.md states.

use vkrun::{
    Context, Result, Tensor,
    ash::vk,
    bf16, f16,
    ops::{self, Activation},
};

use crate::{
    accuracy::{Format, Of, gelu, gelu_tanh, relu, sigmoid, silu},
    normalize::{layer_norm, rms_norm, softmax},
    reference::{Array, Place, exact},
    support::{
        seam::{Gpu, Seam},
        with_context, with_context_on,
    },
};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// A device on which a kernel cannot ask for infinities, NaN and signed zeros to be kept, so that
/// the driver is free to optimise as if there were none.
pub fn fast_math() -> Seam {
    let gpu = Gpu::profile()
        .edit(|p: &mut vk::PhysicalDeviceVulkan12Properties| {
            p.shader_signed_zero_inf_nan_preserve_float16 = 0;
            p.shader_signed_zero_inf_nan_preserve_float32 = 0;
        })
        .edit(|p: &mut vk::PhysicalDeviceFloatControlsProperties| {
            p.shader_signed_zero_inf_nan_preserve_float16 = 0;
            p.shader_signed_zero_inf_nan_preserve_float32 = 0;
        });
    Seam::new().gpu(gpu)
}

/// Hard rows between ordinary ones, with which they share a workgroup. `T` holds every value.
fn hard_rows<T: Format>(length: usize) -> Array {
    let noise = Array::random::<f32>(&[length], 1).values;
    let (step, least) = (2f64.powi(1 - T::DIGITS), 2f64.powi(T::LEAST_EXPONENT));
    let most = T::OVERFLOW * 0.9;
    let mut rows: Vec<Vec<f64>> = Vec::new();
    for scale in [1.0, most.sqrt(), most / 2.0, least.sqrt() / 64.0, least * 8.0, least / 16.0] {
        rows.push(noise.iter().map(|x| x * scale).collect());
    }
    for offset in [0.0, 100.1, -1000.3, most, least * 1.1] {
        rows.push(vec![offset; length]);
        rows.push(noise.iter().map(|x| offset * (1.0 + 3.0 * step * x)).collect());
    }
    let with_one = |value: f64, at: usize, others: &[f64]| {
        let mut row = others.to_vec();
        row[at] = value;
        row
    };
    rows.push(with_one(100.1 * (1.0 + step), length / 2, &vec![100.1; length]));
    rows.extend([1e4, INF, -INF, NAN].map(|value| with_one(value, 0, &noise)));
    rows.push(noise.iter().map(|x| x + 4096.0).collect());
    rows.push(noise);
    Array::new(&[rows.len(), length], rows.concat()).map(|x| T::from_f64(x).to_f64())
}

fn check_norms<T: Format>(ctx: &Context, length: usize) -> Result<()> {
    let x = hard_rows::<T>(length);
    let tensor = x.dense::<T>(ctx)?;
    let epsilons: &[f32] = if length > 1000 { &[1e-12] } else { &[1e-5, 1e-12, 0.0, 1e30] };
    for &epsilon in epsilons {
        let expected = x.map_rows(|row| layer_norm(row, epsilon));
        let run = |out: &Tensor<T>| ops::layer_norm(&tensor, epsilon).run_into(ctx, out);
        let slack = |y: f64| if y == 0.0 { 1e-12 } else { 1e-6 * y.abs().max(1.0) };
        expected.check(ctx, Place::Dense, slack, run)?;
        // Beside epsilon, a subnormal element may count as zero.
        let flushed = if epsilon > 0.0 { 1.2e-38 / f64::from(epsilon).sqrt() } else { 0.0 };
        let run = |out: &Tensor<T>| ops::rms_norm(&tensor, epsilon).run_into(ctx, out);
        let expected = x.map_rows(|row| rms_norm(row, epsilon));
        expected.check(ctx, Place::Dense, |y| 1e-6 * y.abs() + flushed, run)?;
    }
    Ok(())
}

fn softmax_slack(y: f64) -> f64 {
    if y == 0.0 { 0.0 } else { y * (1e-6 - 3e-7 * y.ln()) }
}

fn check_softmax<T: Format>(ctx: &Context, length: usize) -> Result<()> {
    let x = hard_rows::<T>(length);
    let mask = Array::new(&[length], (0..length).map(|i| if i % 3 == 1 { -INF } else { 0.0 }));
    let (tensor, hidden) = (x.dense::<T>(ctx)?, mask.dense::<T>(ctx)?);
    let scales: &[f32] = if length > 1000 { &[0.3] } else { &[1.0, 0.3, -7.0, 1e20, 1e-20] };
    for &scale in scales {
        let logits = x.map(|x| x * f64::from(scale));
        let operation = ops::softmax(&tensor).scale(scale);
        let run = |out: &Tensor<T>| operation.run_into(ctx, out);
        logits.map_rows(softmax).check(ctx, Place::Dense, softmax_slack, run)?;
        let expected = logits.zip(&mask, |x, mask| x + mask).map_rows(softmax);
        let operation = operation.mask(&hidden);
        expected.check(ctx, Place::Dense, softmax_slack, |out: &Tensor<T>| {
            operation.run_into(ctx, out)
        })?;
    }
    Ok(())
}

fn check_sums<T: Format>(ctx: &Context, length: usize) -> Result<()> {
    let x = hard_rows::<T>(length);
    let tensor = x.dense::<T>(ctx)?;
    for (index, row) in x.values.chunks(length).enumerate() {
        let (sum, view) = (row.iter().sum::<f64>(), tensor.select(0, index)?);
        let slack = row.iter().map(|x| 2e-6 * x.abs() + 1.2e-38).sum::<f64>();
        let run = |out: &Tensor<T>| ops::sum(&view).run_into(ctx, out);
        Array::new(&[], [sum]).check(ctx, Place::Dense, |_| slack, run)?;
        let run = |out: &Tensor<T>| ops::mean(&view).run_into(ctx, out);
        Array::new(&[], [sum / length as f64]).check(
            ctx,
            Place::Dense,
            |_| slack / length as f64,
            run,
        )?;
    }
    Ok(())
}

/// One lane, a few teams in a workgroup, a whole workgroup, and more than its registers hold.
const LENGTHS: [usize; 4] = [3, 384, 4096, 33_001];

#[test]
fn norms_are_accurate_on_constant_huge_tiny_and_offset_rows() {
    with_context(|ctx| LENGTHS.into_iter().try_for_each(|length| check_norms::<f32>(ctx, length)));
}

#[test]
fn softmax_is_accurate_at_any_scale_and_offset() {
    with_context(|ctx| {
        LENGTHS.into_iter().try_for_each(|length| check_softmax::<f32>(ctx, length))
    });
}

#[test]
fn sums_and_means_are_accurate_and_overflow_only_if_their_results_do() {
    with_context(|ctx| {
        LENGTHS.into_iter().try_for_each(|length| check_sums::<f32>(ctx, length))?;
        // The two halves overflow in opposite directions, in different workgroups.
        let big = 2f32.powi(127);
        let halves = Tensor::upload(ctx, &[big, -big], &[2, 1])?.broadcast(&[2, 40_000])?;
        assert_eq!(ops::sum(&halves).run(ctx)?.to_vec()?, [0.0]);
        assert_eq!(ops::mean(&halves).axis(1).run(ctx)?.to_vec()?, [big, -big]);
        assert_eq!(ops::sum(&halves).axis(1).run(ctx)?.to_vec()?, [f32::INFINITY, -f32::INFINITY]);
        Ok(())
    });
}

fn check_rows<T: Format>(ctx: &Context) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    check_norms::<T>(ctx, 384)?;
    check_softmax::<T>(ctx, 384)?;
    check_sums::<T>(ctx, 384)
}

#[test]
fn hard_rows_of_16_bit_types_are_as_accurate() {
    with_context(|ctx| check_rows::<f16>(ctx).and(check_rows::<bf16>(ctx)));
}

#[test]
fn very_long_rows_lose_no_digits() {
    const LENGTH: usize = 1 << 22;
    with_context(|ctx| {
        let pattern = Array::new(&[4], [0.1f32, 0.7, 0.3, 0.9].map(f64::from));
        let x = pattern.dense::<f32>(ctx)?.broadcast(&[LENGTH / 4, 4])?;
        let x = ops::copy(&x).run(ctx)?.reshape(&[LENGTH])?;
        let check = |found: Tensor<f32>, expected: &[f64]| -> Result<()> {
            let last = found.slice(0, found.len() - expected.len()..)?.to_vec()?;
            for (actual, expected) in last.into_iter().zip(expected) {
                assert!((f64::from(actual) / expected - 1.0).abs() < 2e-6, "{actual} {expected}");
            }
            Ok(())
        };
        check(ops::layer_norm(&x, 0.0).run(ctx)?, &layer_norm(&pattern.values, 0.0))?;
        check(ops::rms_norm(&x, 0.0).run(ctx)?, &rms_norm(&pattern.values, 0.0))?;
        let shares = pattern.map_rows(softmax).map(|y| y * 4.0 / LENGTH as f64);
        check(ops::softmax(&x).run(ctx)?, &shares.values)?;
        check(ops::mean(&x).run(ctx)?.reshape(&[1])?, &[pattern.values.iter().sum::<f64>() / 4.0])
    });
}

#[test]
fn a_prefix_sum_is_accurate_on_long_constant_and_offset_rows() {
    with_context(|ctx| {
        let noise = Array::random::<f32>(&[100_000], 2);
        for (offset, scale) in [(100.1, 0.0), (4096.0, 1.0), (3e30, 1e30), (3e-30, 1e-30)] {
            let x = noise.map(|x| f64::from((offset + scale * x) as f32));
            let mut sum = 0.0;
            let running: Vec<f64> = x
                .values
                .iter()
                .map(|x| {
                    sum += x;
                    sum
                })
                .collect();
            let tensor = x.dense::<f32>(ctx)?;
            let run = |out: &Tensor<f32>| ops::prefix_sum(&tensor).run_into(ctx, out);
            Array::new(&x.shape, running).check(
                ctx,
                Place::Dense,
                |sum| (2e-6 + 3e-11 * 1e5) * sum,
                run,
            )?;
        }
        Ok(())
    });
}

#[test]
fn a_prefix_sum_is_accurate_down_long_constant_columns() {
    with_context(|ctx| {
        let value = 100.1f32;
        for [length, width] in [[300_000, 3], [20_000, 167], [2500, 1500]] {
            let x = ops::fill(value, &[length, width]).run(ctx)?;
            let sums = ops::prefix_sum(&x).axis(0).run(ctx)?.select(1, width - 1)?.to_vec()?;
            for (count, sum) in (1..).map(f64::from).zip(sums) {
                let error = f64::from(sum) / (count * f64::from(value)) - 1.0;
                assert!(error.abs() <= 2e-6 + 3e-11 * count, "{width}, {count}: {error}");
            }
        }
        Ok(())
    });
}

/// A product with 1 leaves each value as it is for the activation.
fn check_fused_activations(ctx: &Context) -> Result<()> {
    let activations: [(Activation, Of); 6] = [
        (Activation::Relu, relu),
        (Activation::Gelu, gelu),
        (Activation::GeluTanh, gelu_tanh),
        (Activation::Silu, silu),
        (Activation::Sigmoid, sigmoid),
        (Activation::Tanh, f64::tanh),
    ];
    let inputs: Vec<f64> = f32::inputs().into_iter().step_by(3).map(f64::from).collect();
    let x = Array::new(&[1, inputs.len() + 3], inputs.into_iter().chain([INF, -INF, NAN]));
    let (one, tensor) = (Tensor::upload(ctx, &[1f32], &[1, 1])?, x.dense::<f32>(ctx)?);
    activations.into_iter().try_for_each(|(activation, reference)| {
        let slack = |y: f64| y.abs() * (1e-6 - 3e-7 * y.abs().clamp(1e-36, 1.0).ln()) + 1e-35;
        let operation = ops::matmul(&one, &tensor).activation(activation);
        x.map(reference).check(ctx, Place::Dense, slack, |out| operation.run_into(ctx, out))
    })
}

#[test]
fn fused_activations_are_accurate_over_their_whole_range() {
    with_context(check_fused_activations);
}

fn check_masks(ctx: &Context) -> Result<()> {
    let lowest = f64::from(f32::MIN);
    let masks = [
        [-INF, -INF, -INF],
        [-INF, 0.0, -INF],
        [lowest, 0.0, 0.0],
        [lowest, lowest, -INF],
        [-INF, -NAN, -INF],
        [0.0, INF, -INF],
    ];
    let mask = Array::new(&[6, 3], masks.concat());
    let x = Array::new(&[4, 1, 3], [1.0, 1.0, 2.0, 3e38, 3e38, 0.0, -INF, 0.0, 0.0, INF, 0.0, 0.0]);
    let x = x.map(|x| f64::from(x as f32));
    let (tensor, hidden) = (x.dense::<f32>(ctx)?.broadcast(&[4, 6, 3])?, mask.dense::<f32>(ctx)?);
    let logits = x.broadcast(&[4, 6, 3]).zip(&mask, |x, mask| x * 0.125 + mask);
    let operation = ops::softmax(&tensor).scale(0.125).mask(&hidden);
    logits
        .map_rows(softmax)
        .check(ctx, Place::Dense, softmax_slack, |out| operation.run_into(ctx, out))?;

    // With a scale of zero, the mask alone decides.
    let zeros = Tensor::upload(ctx, &[5f32, -7.0, 1e30], &[3])?.broadcast(&[6, 3])?;
    let operation = ops::softmax(&zeros).scale(0.0).mask(&hidden);
    mask.map_rows(softmax).check(ctx, Place::Dense, exact, |out| operation.run_into(ctx, out))
}

#[test]
fn a_mask_hides_exactly_and_the_lowest_float_does_not_count_as_hidden() {
    with_context(check_masks);
}

#[test]
fn masks_and_nan_rules_hold_where_the_driver_may_use_fast_math() {
    with_context_on(&fast_math(), |ctx| {
        check_masks(ctx)?;
        check_rows::<f32>(ctx)?;
        check_fused_activations(ctx)?;
        crate::reduce::check_nan_rules(ctx)
    });
}
