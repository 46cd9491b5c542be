//! Sums, means and extremes.

use vkrun::{Context, Result, Tensor, bf16, f16, ops};

use crate::{
    reference::{Array, F32_ERROR, Number, Place, VIEWS, exact},
    support::with_context,
};

/// The index of the first NaN, or else of the first element than which none is `better`.
fn find(row: &[f64], better: fn(&f64, &f64) -> bool) -> usize {
    let best =
        || (0..row.len()).fold(0, |best, i| if better(&row[i], &row[best]) { i } else { best });
    row.iter().position(|x| x.is_nan()).unwrap_or_else(best)
}

fn check<T: Number>(ctx: &Context, x: &Array, axis: Option<usize>, place: Place) -> Result<()> {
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
    let slack =
        if T::ERROR == 0.0 { 0.0 } else { 32.0 * F32_ERROR * (rows.shape[index] as f64).sqrt() };

    let expected = rows.reduce(index, |row| row.iter().sum());
    expected.check(
        ctx,
        place,
        |_| slack,
        |out| along(ops::sum(&tensor), axis).run_into(ctx, out),
    )?;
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
        assert_eq!(ops::max(&empty).axis(0).run(ctx)?.shape(), [0]);
        Ok(())
    });
}
