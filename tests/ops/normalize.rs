//! Softmax, layer norm and RMS norm.

use vkrun::{Context, Result, Tensor, bf16, f16, ops, ops::Float};

use crate::{
    reference::{Array, Number, Place, VIEWS, exact},
    support::with_context,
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
    expected.check(ctx, place, relative, |out| {
        ops::softmax(&tensor).scale(1.5).mask(&m).run_into(ctx, out)
    })?;
    let expected = x
        .map_rows(|row| layer_norm(row, EPSILON))
        .zip(&weight, |x, w| x * w)
        .zip(&bias, |x, b| x + b);
    let operation = ops::layer_norm(&tensor, EPSILON).weight(&w).bias(&b);
    expected.check(ctx, place, |_| 3e-6, |out| operation.run_into(ctx, out))?;
    let operation = ops::rms_norm(&tensor, EPSILON);
    x.map_rows(|row| rms_norm(row, EPSILON)).check(
        ctx,
        place,
        |_| 3e-6,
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
        VIEWS.into_iter().try_for_each(|place| check::<f32>(ctx, &[3, 5, 36], place))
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
