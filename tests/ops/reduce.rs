//! Sums, products, means, variances and extremes.

use vkrun::{Context, Result, Tensor, bf16, f16, ops, ops::Float};

use crate::{
    large::small_bindings,
    reference::{Array, Number, Place, VIEWS, exact, step_error},
    support::{with_context, with_context_on},
};

/// The index of the first NaN, or else of the first element than which none is `better`.
fn find(row: &[f64], better: fn(&f64, &f64) -> bool) -> usize {
    let best =
        || (0..row.len()).fold(0, |best, i| if better(&row[i], &row[best]) { i } else { best });
    row.iter().position(|x| x.is_nan()).unwrap_or_else(best)
}

pub fn check<T: Number>(ctx: &Context, x: &Array, axis: Option<usize>, place: Place) -> Result<()> {
    fn along<T: Number>(operation: ops::Reduce<T>, axis: Option<usize>) -> ops::Reduce<T> {
        axis.into_iter().fold(operation, ops::Reduce::axis)
    }
    if !T::is_on(ctx) {
        return Ok(());
    }
    let tensor = x.at::<T>(ctx, place)?;
    let flat = Array::new(&[x.values.len()], x.values.iter().copied());
    let (rows, index) = axis.map_or((&flat, 0), |axis| (x, axis));
    // Partial sums of random values grow as the square root of their length.
    let slack = 32.0 * step_error::<T>() * (rows.shape[index] as f64).sqrt();

    // The sums of bytes wrap.
    if size_of::<T>() > 1 {
        let run = |out: &_| along(ops::sum(&tensor), axis).run_into(ctx, out);
        rows.reduce(index, |row| row.iter().sum()).check(ctx, place, |_| slack, run)?;
    }
    let expected = rows.reduce(index, |row| find(row, f64::lt) as f64);
    expected
        .check(ctx, place, exact, |out| along(ops::argmin(&tensor), axis).run_into(ctx, out))?;
    let expected = rows.reduce(index, |row| row[find(row, f64::lt)]);
    expected.check(ctx, place, exact, |out| along(ops::min(&tensor), axis).run_into(ctx, out))?;
    let expected = rows.reduce(index, |row| row[find(row, f64::gt)]);
    expected.check(ctx, place, exact, |out| along(ops::max(&tensor), axis).run_into(ctx, out))?;
    let expected = rows.reduce(index, |row| find(row, f64::gt) as f64);
    expected.check(ctx, place, exact, |out| along(ops::argmax(&tensor), axis).run_into(ctx, out))
}

fn check_random<T: Number>(
    ctx: &Context,
    shape: &[usize],
    axis: Option<usize>,
    place: Place,
) -> Result<()> {
    check::<T>(ctx, &Array::random::<T>(shape, 1), axis, place)
}

#[test]
fn everything_reduces_at_every_size() {
    with_context(|ctx| {
        for shape in [&[][..], &[1], &[13], &[4097], &[16_384], &[16_385], &[100_003]] {
            check_random::<f32>(ctx, shape, None, Place::Dense)?;
        }
        Ok(())
    });
}

#[test]
fn every_type_reduces_and_ties_go_to_the_first() {
    with_context(|ctx| {
        check_random::<f16>(ctx, &[40_000], None, Place::Dense)?;
        check_random::<bf16>(ctx, &[40_000], None, Place::Offset)?;
        check_random::<i32>(ctx, &[40_000], None, Place::Dense)?;
        check_random::<i8>(ctx, &[40_000], None, Place::Dense)?;
        check_random::<u8>(ctx, &[7, 13], Some(1), Place::Offset)?;
        check_random::<i64>(ctx, &[40_000], None, Place::Dense)?;
        check_random::<f64>(ctx, &[3001, 5], Some(0), Place::Dense)?;
        check_random::<u32>(ctx, &[40_000], None, Place::Dense)
    });
}

#[test]
fn any_axis_of_any_view_reduces() {
    with_context(|ctx| {
        for axis in [None, Some(0), Some(1), Some(2)] {
            check_random::<f32>(ctx, &[5, 37, 12], axis, Place::Transposed)?;
        }
        for place in VIEWS {
            check_random::<f32>(ctx, &[5, 37, 12], Some(2), place)?;
        }
        check_random::<f32>(ctx, &[3001, 35], Some(0), Place::Dense)?;
        check_random::<f32>(ctx, &[3, 20_000], Some(1), Place::Padded)?;
        check_random::<f32>(ctx, &[7, 1], Some(1), Place::Dense)
    });
}

pub fn check_nan_rules(ctx: &Context) -> Result<()> {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let rows = [
        [1.0, nan, 3.0, -nan],
        [-inf, -inf, -inf, -inf],
        [1.0, inf, -inf, inf],
        [-0.0, 0.0, -1.0, 0.0],
        [-3.0, -2.0, -5.0, -2.0],
    ];
    check::<f32>(ctx, &Array::new(&[5, 4], rows.concat()), Some(1), Place::Dense)?;
    check::<f64>(ctx, &Array::new(&[5, 4], rows.concat()), Some(1), Place::Dense)?;
    let mut long = Array::random::<f16>(&[40_000], 2);
    long.values[33_333] = nan;
    check::<f16>(ctx, &long, None, Place::Dense)
}

#[test]
fn nan_wins_and_infinities_and_zeros_compare_as_numbers() {
    with_context(check_nan_rules);
}

#[test]
fn a_mean_is_summed_in_f32_and_integer_sums_wrap() {
    with_context(|ctx| {
        let large = Tensor::upload(ctx, &[u32::MAX, 1 << 31, 5], &[3])?;
        assert_eq!(ops::sum(&large).run(ctx)?.to_vec()?, [(1 << 31) + 4]);
        let bytes = Tensor::upload(ctx, &[100i8, 100, 3], &[3])?;
        assert_eq!(ops::sum(&bytes).run(ctx)?.to_vec()?, [-53]);
        assert_eq!(ops::prod(&bytes).run(ctx)?.to_vec()?, [30_000i32 as i8]);
        assert_eq!(ops::argmax(&large).run(ctx)?.to_vec()?, [0]);
        if !f16::is_on(ctx) {
            return Ok(());
        }
        // Their sum is far above the greatest f16.
        let x = Array::random::<f16>(&[2, 50_000], 3).map(|x| x.abs() * 512.0);
        let tensor = x.dense::<f16>(ctx)?;
        let expected = x.reduce(1, |row| row.iter().sum::<f64>() / 50_000.0);
        expected
            .check(ctx, Place::Dense, exact, |out| ops::mean(&tensor).axis(1).run_into(ctx, out))?;
        Ok(())
    });
}

#[test]
fn nothing_sums_to_zero_and_has_no_mean() {
    with_context(|ctx| {
        let empty = Tensor::<f32>::zeros(ctx, &[3, 0])?;
        let (zeros, nan) = (Array::new(&[3], [0.0; 3]), Array::new(&[], [f64::NAN]));
        zeros.check(ctx, Place::Dense, exact, |out| ops::sum(&empty).axis(1).run_into(ctx, out))?;
        nan.check(ctx, Place::Dense, exact, |out| ops::mean(&empty).run_into(ctx, out))?;
        assert_eq!(ops::prod(&empty).run(ctx)?.to_vec()?, [1.0]);
        let mask = ops::is_nan(&empty).run(ctx)?;
        assert_eq!(ops::any(&mask).run(ctx)?.to_vec()?, [false]);
        assert_eq!(ops::all(&mask).run(ctx)?.to_vec()?, [true]);
        assert_eq!(ops::max(&empty).axis(0).run(ctx)?.shape(), [0]);
        Ok(())
    });
}

/// `f` of the elements along `axes`, in row-major order.
fn over(x: &Array, axes: &[usize], keepdim: bool, f: impl Fn(&[f64]) -> f64) -> Array {
    let (reduced, kept): (Vec<_>, Vec<_>) = (0..x.shape.len()).partition(|it| axes.contains(it));
    let length = reduced.iter().map(|&axis| x.shape[axis]).product();
    let size = |axis| if kept.contains(&axis) { Some(x.shape[axis]) } else { keepdim.then_some(1) };
    let rows = x.permute(&[&kept[..], &reduced].concat());
    Array::new(
        &Vec::from_iter((0..x.shape.len()).filter_map(size)),
        rows.values.chunks(length).map(f),
    )
}

fn mean(row: &[f64]) -> f64 {
    row.iter().sum::<f64>() / row.len() as f64
}

fn variance(row: &[f64], correction: usize) -> f64 {
    let rough = mean(row);
    let distances = Vec::from_iter(row.iter().map(|x| x - rough));
    let drift = mean(&distances);
    distances.iter().map(|x| (x - drift).powi(2)).sum::<f64>() / (row.len() - correction) as f64
}

fn check_axes<T: Number + Float>(
    ctx: &Context,
    x: &Array,
    axes: &[usize],
    keepdim: bool,
) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let (tensor, place) = (x.at::<T>(ctx, Place::Padded)?, Place::Offset);
    let slack = |expected: f64| 64.0 * step_error::<T>() * expected.abs().max(1.0);
    let run = |out: &_| ops::mean(&tensor).axes(axes).keepdim(keepdim).run_into(ctx, out);
    over(x, axes, keepdim, mean).check(ctx, place, slack, run)?;
    let run = |out: &_| ops::variance(&tensor, 0).axes(axes).keepdim(keepdim).run_into(ctx, out);
    over(x, axes, keepdim, |row| variance(row, 0)).check(ctx, place, slack, run)?;
    let run = |out: &_| ops::argmax(&tensor).axes(axes).keepdim(keepdim).run_into(ctx, out);
    over(x, axes, keepdim, |row| find(row, f64::gt) as f64).check(ctx, place, exact, run)
}

#[test]
fn several_axes_reduce_and_may_stay_with_size_one() {
    with_context(|ctx| {
        let x = Array::random::<f16>(&[3, 4, 5, 12], 4);
        check_axes::<f32>(ctx, &x, &[3, 0, 2], true)?;
        check_axes::<f32>(ctx, &x, &[], false)?;
        check_axes::<f16>(ctx, &x, &[1, 3], false)?;
        check_axes::<f64>(ctx, &x, &[0, 1], true)
    });
}

#[test]
fn a_row_above_the_binding_limit_is_reduced_in_slabs() {
    with_context_on(&small_bindings(), |ctx| {
        let x = Array::random::<f32>(&[9001, 5], 5);
        check::<f32>(ctx, &x, Some(0), Place::Dense)?;
        check_axes::<f32>(ctx, &x, &[0], false)
    });
}

#[test]
fn a_variance_loses_no_digits_to_a_large_mean() {
    with_context(|ctx| {
        let x = Array::random::<f32>(&[2, 70_001], 6).map(|x| f64::from((x + 3e6) as f32));
        let tensor = x.dense::<f32>(ctx)?;
        let run = |out: &_| ops::variance(&tensor, 1).axis(1).run_into(ctx, out);
        x.reduce(1, |row| variance(row, 1)).check::<f32>(ctx, Place::Dense, |it| 2e-6 * it, run)?;
        let one = tensor.slice(1, ..1)?;
        assert!(ops::variance(&one, 1).axis(1).run(ctx)?.to_vec()?.iter().all(|it| it.is_nan()));
        Ok(())
    });
}

#[test]
fn products_multiply_along_any_axis() {
    fn check<T: Number>(ctx: &Context, x: &Array, axis: usize) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let tensor = x.dense::<T>(ctx)?;
        let run = |out: &_| ops::prod(&tensor).axis(axis).run_into(ctx, out);
        x.reduce(axis, |row| row.iter().product()).check(ctx, Place::Offset, exact, run)
    }
    // Powers of two that nearly cancel, so that every product is exact.
    let factor = |at: &[usize]| [2.0, -0.5, 1.0, -1.0, 1.0][(at[0] + at[1]) % 5];
    let x = Array::from_fn(&[3, 10_002], factor);
    with_context(|ctx| {
        check::<f32>(ctx, &x, 1)?;
        check::<f16>(ctx, &x, 0)?;
        check::<i64>(ctx, &Array::random::<i32>(&[5, 4], 7), 1)
    });
}

#[test]
fn any_and_all_take_every_byte_but_zero_as_true() {
    with_context(|ctx| {
        let mut bytes = [0u8; 3 * 20_001];
        bytes[20_001..40_002].fill(0x80);
        bytes[60_002] = 2;
        let mask = Tensor::new(ctx.upload(&bytes)?.cast::<ops::Bool>()?, &[3, 20_001])?;
        assert_eq!(ops::any(&mask).axis(1).run(ctx)?.to_vec()?, [false, true, true]);
        assert_eq!(ops::all(&mask).axis(1).run(ctx)?.to_vec()?, [false, true, false]);
        assert_eq!(ops::sum(&ops::cast::<u32>(&mask).run(ctx)?).run(ctx)?.to_vec()?, [20_002]);
        Ok(())
    });
}
