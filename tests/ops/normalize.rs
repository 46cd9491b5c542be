//! Softmax, layer norm, RMS norm and group norm.

use vkrun::{Context, Result, Tensor, bf16, f16, ops, ops::Float};

use crate::{
    extremes::fast_math,
    reference::{Array, Number, Place, VIEWS, exact, step_error},
    support::{with_context, with_context_on},
};

const EPSILON: f32 = 1e-5;
const HIDDEN: f64 = f64::NEG_INFINITY;

pub fn softmax(row: &[f64]) -> Vec<f64> {
    if row.iter().all(|&x| x == HIDDEN) {
        return vec![0.0; row.len()];
    }
    let peak = row.iter().copied().fold(HIDDEN, f64::max);
    let sum: f64 = row.iter().map(|x| (x - peak).exp()).sum();
    row.iter().map(|x| (x - peak).exp() / sum).collect()
}

pub fn rms_norm(row: &[f64], epsilon: f32) -> Vec<f64> {
    let squares = row.iter().map(|x| x * x).sum::<f64>() / row.len() as f64;
    row.iter().map(|x| x / (squares + f64::from(epsilon)).sqrt()).collect()
}

pub fn layer_norm(row: &[f64], epsilon: f32) -> Vec<f64> {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    rms_norm(&row.iter().map(|x| x - mean).collect::<Vec<_>>(), epsilon)
}

fn relative(expected: f64) -> f64 {
    4e-6 * expected
}

fn check<T: Number + Float>(ctx: &Context, shape: &[usize], place: Place) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let x = Array::random::<T>(shape, 1);
    let [weight, bias] = [2, 3].map(|seed| Array::random::<T>(&shape[shape.len() - 1..], seed));
    let mask = bias.map(|x| if x < -1.0 { HIDDEN } else { x });
    let [tensor, w, b, m] = [&x, &weight, &bias, &mask].map(|array| array.at::<T>(ctx, place));
    let (tensor, w, b, m) = (tensor?, w?, b?, m?);

    let expected = x.zip(&mask, |x, mask| x * 1.5 + mask).map_rows(softmax);
    let finer = step_error::<T>() / step_error::<f32>();
    expected.check(
        ctx,
        place,
        |it| finer * relative(it),
        |out| ops::softmax(&tensor).scale(1.5).mask(&m).run_into(ctx, out),
    )?;
    let expected = x
        .map_rows(|row| layer_norm(row, EPSILON))
        .zip(&weight, |x, w| x * w)
        .zip(&bias, |x, b| x + b);
    let operation = ops::layer_norm(&tensor, EPSILON).weight(&w).bias(&b);
    expected.check(ctx, place, |_| finer * 3e-6, |out| operation.run_into(ctx, out))?;
    let operation = ops::rms_norm(&tensor, EPSILON);
    x.map_rows(|row| rms_norm(row, EPSILON)).check(
        ctx,
        place,
        |_| finer * 3e-6,
        |out| operation.run_into(ctx, out),
    )
}

#[test]
fn rows_of_every_length_normalise() {
    let shapes = [
        [0, 5],
        [5, 0],
        [3, 1],
        [301, 7],
        [33, 384],
        [257, 384],
        [3, 1025],
        [3, 4096],
        [2, 20_000],
        [2, 33_001],
    ];
    with_context(|ctx| shapes.iter().try_for_each(|shape| check::<f32>(ctx, shape, Place::Dense)));
}

#[test]
fn every_type_and_view_normalises() {
    with_context(|ctx| {
        check::<f16>(ctx, &[5, 384], Place::Dense)?;
        check::<bf16>(ctx, &[5, 101], Place::Dense)?;
        check::<f64>(ctx, &[5, 101], Place::Padded)?;
        VIEWS.into_iter().try_for_each(|place| check::<f32>(ctx, &[3, 5, 36], place))
    });
}

/// Each slab starts at another place in a sector.
#[test]
fn long_columns_of_odd_width_take_softmax_wherever_they_start() {
    fn check<T: Number + Float>(ctx: &Context, shape: &[usize], has_mask: bool) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let x = Array::random::<T>(shape, 4);
        let mask = x.map(|x| if has_mask && x < -1.0 { HIDDEN } else { 0.0 });
        let expected = x.zip(&mask, |x, mask| x + mask).map_along(1, softmax);
        let (x, mask) = (x.dense::<T>(ctx)?, mask.dense::<T>(ctx)?);
        let plain = ops::softmax(&x).axis(1);
        let operation = if has_mask { plain.mask(&mask) } else { plain };
        let slack = |it| step_error::<T>() / step_error::<f32>() * relative(it);
        [Place::Dense, Place::Offset].into_iter().try_for_each(|place| {
            expected.check(ctx, place, slack, |it| operation.run_into(ctx, it))
        })
    }
    with_context(|ctx| {
        check::<f32>(ctx, &[3, 20_001, 3], false)?;
        check::<f32>(ctx, &[3, 4096, 45], true)?;
        check::<f32>(ctx, &[7, 1748, 46], false)?;
        check::<bf16>(ctx, &[2, 4099, 21], false)
    });
}

#[test]
fn a_fully_masked_row_is_zeros_and_nan_stays_in_its_row() {
    let rows = [
        [HIDDEN, HIDDEN, HIDDEN],
        [1000.0, 999.0, -1000.0],
        [-60_000.0, HIDDEN, -60_000.0],
        [1.0, f64::NAN, 2.0],
        [HIDDEN, f64::NAN, HIDDEN],
        [1.0, f64::INFINITY, 2.0],
    ];
    with_context(|ctx| {
        let mask = Array::new(&[6, 3], rows.concat());
        let tensor = mask.dense::<f32>(ctx)?;
        let expected = mask.map_rows(softmax);
        expected
            .check(ctx, Place::Dense, relative, |out| ops::softmax(&tensor).run_into(ctx, out))?;
        if f16::is_on(ctx) {
            let zeros = Tensor::<f16>::zeros(ctx, &[2, 6, 3])?;
            let run = |out: &_| ops::softmax(&zeros).mask(&tensor).run_into(ctx, out);
            expected.broadcast(&[2, 6, 3]).check(ctx, Place::Dense, exact, run)?;
        }
        let norm = ops::layer_norm(&tensor, EPSILON);
        mask.map_rows(|row| layer_norm(row, EPSILON)).check(
            ctx,
            Place::Dense,
            |_| 3e-6,
            |out| norm.run_into(ctx, out),
        )
    });
}

#[test]
fn softmax_works_along_any_axis_of_any_length() {
    let shapes = [([2, 3, 500], 1), ([1, 300, 270], 1), ([5000, 1, 20], 0), ([40_000, 3, 1], 0)];
    with_context(|ctx| {
        for (shape, axis) in shapes {
            let x = Array::random::<f32>(&shape, 4);
            let tensor = x.dense::<f32>(ctx)?;
            let run = |out: &_| ops::softmax(&tensor).axis(axis).run_into(ctx, out);
            x.map_along(axis, softmax).check::<f32>(ctx, Place::Dense, relative, run)?;
        }
        Ok(())
    });
}

#[test]
fn a_softmax_in_parts_keeps_the_rules_for_masks_and_nan() {
    let x = Array::from_fn(&[5, 70_000], |at| match *at {
        [0, _] | [1 | 2, ..69_990] => HIDDEN,
        [2, 69_999] => f64::NAN,
        [3, 40_000] => f64::INFINITY,
        [4, ..30_000] => -3e38,
        _ => (at[1] % 7) as f64 + 4e6,
    });
    let check = |ctx: &Context| {
        let (tensor, expected) = (x.dense::<f32>(ctx)?, x.map_rows(softmax));
        let run = |out: &_| ops::softmax(&tensor).run_into(ctx, out);
        expected.check::<f32>(ctx, Place::Dense, relative, run)
    };
    with_context(check);
    with_context_on(&fast_math(), check);
}

#[test]
fn softmax_and_the_norms_work_in_place() {
    type Run = fn(&Context, &Tensor<f32>, &Tensor<f32>) -> Result<()>;
    let operations: [Run; 4] = [
        |ctx, x, out| ops::softmax(x).run_into(ctx, out),
        |ctx, x, out| ops::layer_norm(x, 0.0).bias(x).run_into(ctx, out),
        |ctx, x, out| ops::rms_norm(x, 0.0).run_into(ctx, out),
        |ctx, x, out| ops::group_norm(x, 3, 0.0).run_into(ctx, out),
    ];
    with_context(|ctx| {
        for (shape, run) in
            [[2, 384], [2, 33_003]].iter().flat_map(|it| operations.map(|run| (it, run)))
        {
            // The second row is so large that a norm must scale it first.
            let rows =
                Array::random::<f32>(shape, 5).zip(&Array::new(&[2, 1], [1.0, 1e15]), |x, y| x * y);
            let (x, apart) = (rows.dense(ctx)?, Tensor::zeros(ctx, shape)?);
            run(ctx, &x, &apart)?;
            run(ctx, &x, &x)?;
            assert!(x.to_vec()? == apart.to_vec()?);
        }
        Ok(())
    });
}

#[test]
fn group_norm_normalises_runs_of_channels() {
    fn check<T: Number + Float>(
        ctx: &Context,
        shape: &[usize],
        groups: usize,
        place: Place,
        mean: f64,
    ) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let x = Array::random::<T>(shape, 6).map(|x| T::from_f64(x + mean).to_f64());
        let [weight, bias] = [7, 8].map(|seed| Array::random::<f32>(&shape[1..2], seed));
        let rows = x.values.chunks(x.values.len() / shape[0] / groups);
        let normed = Array::new(shape, rows.flat_map(|row| layer_norm(row, EPSILON)));
        let expected =
            Array::from_fn(shape, |at| normed.get(at) * weight.values[at[1]] + bias.values[at[1]]);
        let (x, weight, bias) =
            (x.at::<T>(ctx, place)?, weight.at::<f32>(ctx, place)?, bias.dense::<f32>(ctx)?);
        let norm = ops::group_norm(&x, groups, EPSILON).weight(&weight).bias(&bias);
        expected.check(ctx, place, |_| 50.0 * step_error::<T>(), |out| norm.run_into(ctx, out))
    }
    with_context(|ctx| {
        check::<f32>(ctx, &[2, 6, 100, 90], 2, Place::Dense, 1e5)?;
        check::<f32>(ctx, &[3, 8], 2, Place::Spread, 0.0)?;
        check::<f16>(ctx, &[2, 4, 5, 7], 4, Place::Transposed, 3.0)?;
        check::<f64>(ctx, &[1, 6, 11], 3, Place::Padded, 0.0)
    });
}
