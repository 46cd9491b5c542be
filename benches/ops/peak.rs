//! Each kernel on a shape that suits it.

use serde_json::json;
use vkrun::{
    Context, Result, Tensor, bf16, f16,
    ops::{self, Element, Float, MatmulPath},
};

use crate::measure::{Method, random};

/// 128M elements: far more than any cache holds.
const ROWS: usize = 32_768;
const COLUMNS: usize = 4096;
const ELEMENTS: usize = ROWS * COLUMNS;

pub fn run(ctx: &Context) -> Result<()> {
    flat(ctx)?;
    rows(ctx)?;
    products(ctx)
}

fn measure<T: Element + Into<f64>>(
    ctx: &Context,
    name: &str,
    shape: &[usize],
    run: impl Fn(&Context, &Tensor<T>) -> Result<()>,
    expected: impl Fn(usize) -> (f64, f64),
) -> Result<()> {
    Method::THOROUGH.measure(ctx, json!({ "name": name }), shape, run, expected)
}

fn running_sums<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
    let step = |sum: &mut f64, &value: &T| {
        *sum += value.into();
        Some(*sum)
    };
    values.iter().scan(0.0, step).collect()
}

fn flat(ctx: &Context) -> Result<()> {
    let ((a, x), (b, y)) = (random::<f32>(ctx, &[ELEMENTS])?, random::<f32>(ctx, &[ELEMENTS])?);
    let add = |ctx: &_, out: &_| ops::add(&x, &y).run_into(ctx, out);
    measure(ctx, "add", &[ELEMENTS], add, |i| (f64::from(a[i] + b[i]), 0.0))?;

    // These sums wander to about 10,000, where f32 has steps of 0.001.
    let sums = running_sums(&a);
    measure(
        ctx,
        "sum",
        &[],
        |ctx, out| ops::sum(&x).run_into(ctx, out),
        |_| (sums[ELEMENTS - 1], 0.02),
    )?;
    let scan = |ctx: &_, out: &_| ops::prefix_sum(&x).run_into(ctx, out);
    measure(ctx, "prefix sum f32", &[ELEMENTS], scan, |i| (sums[i], 0.2))?;

    let counts: Vec<u32> = (0..ELEMENTS).map(|_| fastrand::u32(..16)).collect();
    let (sums, x) = (running_sums(&counts), Tensor::upload(ctx, &counts, &[ELEMENTS])?);
    let scan = |ctx: &_, out: &_| ops::prefix_sum(&x).run_into(ctx, out);
    measure(ctx, "prefix sum u32", &[ELEMENTS], scan, |i| (sums[i], 0.0))
}

fn rows(ctx: &Context) -> Result<()> {
    let shape = [ROWS, COLUMNS];
    let (a, x) = random::<f32>(ctx, &shape)?;
    let ((w, weight), (b, bias)) =
        (random::<f32>(ctx, &[COLUMNS])?, random::<f32>(ctx, &[COLUMNS])?);
    let row = |i: usize| a[i / COLUMNS * COLUMNS..][..COLUMNS].iter().map(|&x| f64::from(x));

    let softmax = |i: usize| (f64::from(a[i]).exp() / row(i).map(f64::exp).sum::<f64>(), 1e-9);
    measure(ctx, "softmax", &shape, |ctx, out| ops::softmax(&x).run_into(ctx, out), softmax)?;

    let norm = |i: usize| {
        let mean = row(i).sum::<f64>() / COLUMNS as f64;
        let variance = row(i).map(|x| (x - mean).powi(2)).sum::<f64>() / COLUMNS as f64;
        let normed = (f64::from(a[i]) - mean) / (variance + 1e-5).sqrt();
        (normed * f64::from(w[i % COLUMNS]) + f64::from(b[i % COLUMNS]), 2e-6)
    };
    let operation = ops::layer_norm(&x, 1e-5).weight(&weight).bias(&bias);
    measure(ctx, "layer norm", &shape, |ctx, out| operation.run_into(ctx, out), norm)?;

    let turned = x.transpose(0, 1)?;
    let source = |i: usize| (a[i % ROWS * COLUMNS + i / ROWS].into(), 0.0);
    measure(
        ctx,
        "transpose",
        turned.shape(),
        |ctx, out| ops::copy(&turned).run_into(ctx, out),
        source,
    )
}

/// `error` is the relative error of a result of type `T`.
fn product<T: Float + Into<f64>>(
    ctx: &Context,
    name: &str,
    [m, n, k]: [usize; 3],
    b_is_transposed: bool,
    path: Option<MatmulPath>,
    error: f64,
) -> Result<()> {
    let ((a, x), (b, y)) = (random::<T>(ctx, &[m, k])?, random::<T>(ctx, &[n * k])?);
    let y =
        if b_is_transposed { y.reshape(&[n, k])?.transpose(0, 1)? } else { y.reshape(&[k, n])? };
    let expected = |i: usize| {
        let b = |j: usize| b[j * y.strides()[0] + i % n * y.strides()[1]].into();
        let sum: f64 = (0..k).map(|j| a[i / n * k + j].into() * b(j)).sum();
        (sum, error * sum.abs() + 2e-7 * k as f64)
    };
    let operation = path.into_iter().fold(ops::matmul(&x, &y), ops::Matmul::path);
    measure(ctx, name, &[m, n], |ctx, out| operation.run_into(ctx, out), expected)
}

fn products(ctx: &Context) -> Result<()> {
    let (cube, awkward, one_row) = ([4096; 3], [4095, 4097, 4093], [1, 16_384, 16_384]);
    let half = f16::EPSILON.to_f64();
    product::<f16>(ctx, "matmul f16", cube, false, None, half)?;
    product::<f16>(ctx, "matmul f16, b transposed", cube, true, None, half)?;
    product::<f16>(ctx, "matmul f16, awkward", awkward, false, None, half)?;
    product::<bf16>(ctx, "matmul bf16", cube, false, None, bf16::EPSILON.to_f64())?;
    product::<f32>(ctx, "matmul f32", cube, false, None, 0.0)?;
    product::<f32>(ctx, "matmul f32, awkward", awkward, false, None, 0.0)?;
    product::<f16>(ctx, "one row f16", one_row, false, None, half)?;
    product::<f16>(ctx, "one row f16, b transposed", one_row, true, None, half)?;
    for path in [MatmulPath::WorkgroupMatrices, MatmulPath::SubgroupMatrices, MatmulPath::Registers]
    {
        match product::<f16>(ctx, &format!("matmul f16, {path:?}"), cube, false, Some(path), half) {
            Err(error) if error.kind() == vkrun::ErrorKind::Unsupported => eprintln!("{error}"),
            other => other?,
        }
    }
    Ok(())
}
