//! Integers, bytes and booleans, the exact functions on floats, and casts.

use vkrun::{
    Context, ErrorKind, Feature, Result, Tensor,
    ash::vk,
    bf16, f16,
    ops::{self, Bool, Element, Elementwise},
};

use crate::{
    reduce,
    reference::{Array, Number, Place, VIEWS, exact},
    support::{
        assert_error,
        seam::{Gpu, Seam},
        with_context, with_context_on,
    },
};

const INF: f64 = f64::INFINITY;

type Binary<T, R = T> = for<'a> fn(&'a Tensor<T>, &'a Tensor<T>) -> Elementwise<'a, R>;

/// Every pair of `values`, as a column that repeats and a row.
fn pairs<T: Element>(ctx: &Context, values: &[T]) -> Result<[Tensor<T>; 2]> {
    let row = Tensor::upload(ctx, values, &[values.len()])?;
    Ok([row.reshape(&[values.len(), 1])?.broadcast(&[values.len(); 2])?, row])
}

fn for_pairs<T: Copy, R>(values: &[T], f: impl Fn(T, T) -> R) -> Vec<R> {
    values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))).map(|(x, y)| f(x, y)).collect()
}

fn check_comparisons<T: Element + PartialOrd>(ctx: &Context, values: &[T]) -> Result<()> {
    type Reference<T> = fn(&T, &T) -> bool;
    let comparisons: [(Binary<T, Bool>, Reference<T>); 6] = [
        (|a, b| ops::eq(a, b), T::eq),
        (|a, b| ops::ne(a, b), T::ne),
        (|a, b| ops::lt(a, b), T::lt),
        (|a, b| ops::le(a, b), T::le),
        (|a, b| ops::gt(a, b), T::gt),
        (|a, b| ops::ge(a, b), T::ge),
    ];
    let [a, b] = pairs(ctx, values)?;
    for (function, reference) in comparisons {
        assert_eq!(
            function(&a, &b).run(ctx)?.to_vec()?,
            for_pairs(values, |x, y| reference(&x, &y))
        );
    }
    Ok(())
}

macro_rules! integer_test {
    ($name:ident, $T:ty) => {
        #[test]
        fn $name() {
            fn wide(x: $T, y: $T, f: fn(i128, i128) -> Option<i128>) -> $T {
                f(x.into(), y.into()).unwrap_or(0) as $T
            }
            fn count(y: $T) -> i128 {
                let width = <$T>::BITS.into();
                Some(i128::from(y)).filter(|y| (0..width).contains(y)).unwrap_or(width)
            }
            type Reference = fn($T, $T) -> $T;
            let functions: [(Binary<$T>, Reference); 17] = [
                (|a, b| ops::add(a, b), <$T>::wrapping_add),
                (|a, b| ops::sub(a, b), <$T>::wrapping_sub),
                (|a, b| ops::mul(a, b), <$T>::wrapping_mul),
                (|a, b| ops::div(a, b), |x, y| wide(x, y, i128::checked_div)),
                (|a, b| ops::fmod(a, b), |x, y| wide(x, y, i128::checked_rem)),
                (
                    |a, b| ops::remainder(a, b),
                    |x, y| wide(x, y, |x, y| Some((x.checked_rem(y)? + y) % y)),
                ),
                (|a, b| ops::minimum(a, b), <$T>::min),
                (|a, b| ops::maximum(a, b), <$T>::max),
                (|a, b| ops::and(a, b), |x, y| x & y),
                (|a, b| ops::or(a, b), |x, y| x | y),
                (|a, b| ops::xor(a, b), |x, y| x ^ y),
                (|a, b| ops::shl(a, b), |x, y| (i128::from(x) << count(y)) as $T),
                (|a, b| ops::shr(a, b), |x, y| (i128::from(x) >> count(y)) as $T),
                (|a, _| ops::not(a), |x, _| !x),
                (|a, _| ops::neg(a), |x, _| x.wrapping_neg()),
                (|a, _| ops::abs(a), |x, _| i128::from(x).unsigned_abs() as $T),
                (|a, _| ops::relu(a), |x, _| x.max(0)),
            ];
            let (least, most) = (i128::from(<$T>::MIN), i128::from(<$T>::MAX));
            let values = [0, 1, -1, 7, -7, 8, 32, 63, 64, 1_000_003, most / 2 + 1, least, most];
            let values = values.map(|x| x as $T);
            with_context(|ctx| {
                if !<$T>::is_on(ctx) {
                    return Ok(());
                }
                let [a, b] = pairs(ctx, &values)?;
                for (index, (function, reference)) in functions.into_iter().enumerate() {
                    let found = function(&a, &b).run(ctx)?.to_vec()?;
                    assert_eq!(found, for_pairs(&values, reference), "function {index}");
                }
                check_comparisons(ctx, &values)
            });
        }
    };
}

integer_test!(i32_wraps_shifts_and_divides_by_zero, i32);
integer_test!(u32_wraps_shifts_and_divides_by_zero, u32);
integer_test!(i8_wraps_shifts_and_divides_by_zero, i8);
integer_test!(u8_wraps_shifts_and_divides_by_zero, u8);
integer_test!(i64_wraps_shifts_and_divides_by_zero, i64);

/// The same bits, or both NaN.
#[track_caller]
fn assert_same<T: Number>(found: Vec<T>, expected: Vec<f64>) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        let (found, expected) = (found.to_f64(), T::from_f64(expected).to_f64());
        let is_same = found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
        assert!(is_same, "element {index} is {found:e}, but should be {expected:e}");
    }
}

fn check_exact_floats<T: Number + ops::Float + PartialOrd>(
    ctx: &Context,
    least: f64,
    most: f64,
) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let sizes = [0.0, least, 7.0 * least, 0.1, 1.0, 2.5, 3.0, 1000.0, most, INF, f64::NAN];
    let values = Vec::from_iter(sizes.into_iter().flat_map(|x| [x, -x]).map(T::from_f64));
    check_comparisons(ctx, &values)?;
    let ([a, b], wide) = (pairs(ctx, &values)?, Vec::from_iter(values.iter().map(|x| x.to_f64())));
    assert_same(ops::fmod(&a, &b).run(ctx)?.to_vec()?, for_pairs(&wide, |x, y| x % y));
    let floored = |x: f64, y: f64| match x % y {
        0.0 => 0f64.copysign(y),
        rest if (rest < 0.0) != (y < 0.0) => rest + y,
        rest => rest,
    };
    assert_same(ops::remainder(&a, &b).run(ctx)?.to_vec()?, for_pairs(&wide, floored));

    let tests = [ops::is_nan(&b), ops::is_inf(&b), ops::is_finite(&b)];
    for (test, reference) in tests.iter().zip([f64::is_nan, f64::is_infinite, f64::is_finite]) {
        assert_eq!(test.run(ctx)?.to_vec()?, Vec::from_iter(wide.iter().copied().map(reference)));
    }
    let clamped = ops::clamp(&b, ops::number(-2), ops::number(2.75)).run(ctx)?;
    assert_same(clamped.to_vec()?, wide.iter().map(|x| x.clamp(-2.0, 2.75)).collect());
    let chosen = ops::where_(&ops::lt(&a, &b), &a, &b).run(ctx)?;
    assert_same(chosen.to_vec()?, for_pairs(&wide, |x, y| if x < y { x } else { y }));
    Ok(())
}

#[test]
fn comparisons_and_remainders_of_floats_are_exact() {
    with_context(|ctx| {
        check_exact_floats::<f32>(ctx, f32::from_bits(1).into(), f32::MAX.into())?;
        check_exact_floats::<f16>(ctx, f16::from_bits(1).into(), f16::MAX.into())?;
        check_exact_floats::<f64>(ctx, f64::MIN_POSITIVE, f64::MAX)
    });
    with_context_on(&crate::extremes::fast_math(), |ctx| {
        check_exact_floats::<f32>(ctx, 1e-45, 3e38)
    });
}

#[test]
fn logic_takes_every_byte_but_zero_as_true_and_gives_zero_or_one() {
    with_context(|ctx| {
        let row = Tensor::new(ctx.upload(&[0u8, 1, 2])?.cast::<Bool>()?, &[3])?;
        let column = row.reshape(&[3, 1])?;
        let bytes = |it: Elementwise<Bool>| it.run(ctx)?.buffer().cast::<u8>()?.to_vec();
        assert_eq!(bytes(ops::and(&column, &row))?, [0, 0, 0, 0, 1, 1, 0, 1, 1]);
        assert_eq!(bytes(ops::or(&column, &row))?, [0, 1, 1, 1, 1, 1, 1, 1, 1]);
        assert_eq!(bytes(ops::xor(&column, &row))?, [0, 1, 1, 1, 0, 0, 1, 0, 0]);
        assert_eq!(bytes(ops::eq(&column, &row))?, [1, 0, 0, 0, 1, 1, 0, 1, 1]);
        assert_eq!(bytes(ops::add(&row, Bool::TRUE))?, [1, 1, 1]);
        assert_eq!(bytes(ops::not(&row))?, [1, 0, 0]);
        Ok(())
    });
}

fn check_cast<From: Number, To: Number>(ctx: &Context) -> Result<()> {
    if !From::is_on(ctx) || !To::is_on(ctx) {
        return Ok(());
    }
    let special = [0.0, 1.0, 0.5, 2.5, 0.75, 0.015625, 50.0, 127.9, 128.0, 256.0, INF, f64::NAN];
    let edges =
        [3e9, 5e9, 2147483520.0, 16_777_217.0, 1.00390625, 1.01171875, 1e-40, 9.3e18, 1e300];
    let signed = special.into_iter().chain(edges).flat_map(|x| [x, -x]);
    let values =
        Vec::from_iter(signed.chain(Array::random::<From>(&[21], 6).values).map(From::from_f64));
    let found = ops::cast::<To>(&Tensor::upload(ctx, &values, &[values.len()])?).run(ctx)?;
    assert_same(found.to_vec()?, values.into_iter().map(From::to_f64).collect());
    Ok(())
}

#[test]
fn casts_from_and_to_floats_round_and_saturate_as_rust_does() {
    fn check_both_ways<A: Number, B: Number>(ctx: &Context) -> Result<()> {
        check_cast::<A, B>(ctx).and(check_cast::<B, A>(ctx))
    }
    fn check_float<T: Number>(ctx: &Context) -> Result<()> {
        check_both_ways::<T, f16>(ctx)?;
        check_both_ways::<T, bf16>(ctx)?;
        check_both_ways::<T, i64>(ctx)?;
        check_both_ways::<T, i32>(ctx)?;
        check_both_ways::<T, u32>(ctx)?;
        check_both_ways::<T, i8>(ctx)?;
        check_both_ways::<T, u8>(ctx)?;
        check_both_ways::<T, Bool>(ctx)
    }
    with_context(|ctx| {
        check_float::<f32>(ctx)?;
        check_float::<f64>(ctx)?;
        check_both_ways::<f32, f64>(ctx)?;
        check_cast::<f16, i32>(ctx)?;
        check_cast::<bf16, f16>(ctx)?;
        check_cast::<u32, bf16>(ctx)
    });
}

#[test]
fn a_cast_to_fewer_digits_rounds_once() {
    with_context(|ctx| {
        if !f64::is_on(ctx) || !f16::is_on(ctx) {
            return Ok(());
        }
        // Each is just above a tie, but rounds to that tie if it passes through another float.
        let above_tie = Tensor::upload(ctx, &[1.0 + 2f64.powi(-11) + 2f64.powi(-40)], &[1])?;
        assert_eq!(ops::cast::<f16>(&above_tie).run(ctx)?.to_vec()?, [f16::ONE + f16::EPSILON]);
        let word = Tensor::upload(ctx, &[-(1 << 25) - (1 << 17) - 1], &[1])?;
        let rounded = ops::cast::<bf16>(&word).run(ctx)?.to_vec()?;
        assert_eq!(rounded[0].to_f64(), f64::from(-(1 << 25) - (1 << 18)));
        let longs = [(1 << 60) + (1 << 36) + 1, (1 << 60) + (1 << 36), i64::MIN, i64::MAX];
        let found = ops::cast::<f32>(&Tensor::upload(ctx, &longs, &[4])?).run(ctx)?;
        assert_eq!(found.to_vec()?, longs.map(|x| x as f32));
        Ok(())
    });
}

#[test]
fn casts_between_integers_wrap() {
    with_context(|ctx| {
        let values = [-1, 5, 200, 256, i32::MIN];
        let x = Tensor::upload(ctx, &values, &[5])?;
        assert_eq!(ops::cast::<u32>(&x).run(ctx)?.to_vec()?, values.map(|x| x as u32));
        assert_eq!(ops::cast::<Bool>(&x).run(ctx)?.to_vec()?, [true; 5]);
        let through = ops::cast::<u32>(&ops::cast::<i8>(&x)).run(ctx)?;
        assert_eq!(through.to_vec()?, values.map(|x| x as i8 as u32));
        if !i64::is_on(ctx) {
            return Ok(());
        }
        let long = ops::sub(&ops::cast::<i64>(&ops::cast::<u32>(&x)), &ops::cast(&x)).run(ctx)?;
        assert_eq!(long.to_vec()?, [1 << 32, 0, 0, 0, 1 << 32]);
        assert_eq!(ops::cast::<u8>(&ops::add(&long, 257)).run(ctx)?.to_vec()?, [1; 5]);
        Ok(())
    });
}

fn check_byte_views(ctx: &Context) -> Result<()> {
    for (shape, place) in
        VIEWS.map(|it| ([3, 5, 12], it)).into_iter().chain([([1, 1, 1001], Place::Dense)])
    {
        let x = Array::random::<i8>(&shape, 1);
        let tensor = x.at::<i8>(ctx, place)?;
        x.map(|x| 1.0 - x).check::<i8>(ctx, place, exact, |out| {
            ops::neg(&tensor).run_into(ctx, out)?;
            ops::add(out, 1).run_into(ctx, out)
        })?;
    }
    reduce::check::<i8>(ctx, &Array::random::<i8>(&[5, 13], 2), Some(0), Place::Offset)
}

#[test]
fn bytes_may_be_any_view() {
    with_context(check_byte_views);
}

#[test]
fn without_8_bit_storage_bytes_go_through_words() {
    let gpu = Gpu::profile().edit(|features: &mut vk::PhysicalDeviceVulkan12Features| {
        features.storage_buffer8_bit_access = 0;
        features.uniform_and_storage_buffer8_bit_access = 0;
    });
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        assert!(!ctx.physical_device().has(Feature::StorageBuffer8BitAccess));
        check_byte_views(ctx)
    });
}

#[test]
fn a_64_bit_type_names_the_feature_that_the_device_lacks() {
    let gpu = Gpu::profile().features(|it| (it.shader_int64, it.shader_float64) = (0, 0));
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        let x = ops::exp(&ops::arange::<f32>(&[4])).run(ctx)?;
        assert_error(ops::cast::<i64>(&x).run(ctx), ErrorKind::Unsupported, &["shaderInt64"]);
        let doubles = Tensor::<f64>::zeros(ctx, &[4])?;
        assert_error(ops::exp(&doubles).run(ctx), ErrorKind::Unsupported, &["shaderFloat64"]);
        Ok(())
    });
}
