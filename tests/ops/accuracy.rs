//! The elementwise functions on floats, held to the accuracy that docs/ops.md states.
//!
//! A 16-bit type is tried on every value. `f32` is tried in every binade, and beside the zeros,
//! poles and ends of range of the functions, and wherever a kernel changes its method.

use std::{
    any::type_name,
    f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, SQRT_2},
};

use vkrun::{
    Context, Result, Tensor, bf16, f16,
    ops::{self, Elementwise, Float},
};

use crate::{
    reference::Number,
    support::{with_context, with_context_on},
};

const INF: f64 = f64::INFINITY;

/// By the series of positive terms near zero, and else from the complement.
pub fn erf(x: f64) -> f64 {
    if x.abs() >= 2.0 {
        return (1.0 - erfc(x.abs())).copysign(x);
    }
    let terms = (1..32).scan(x, |term, n| {
        Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1)))
    });
    (FRAC_2_SQRT_PI * (-x * x).exp() * terms.sum::<f64>()).copysign(x)
}

/// By its continued fraction, which keeps the tail's relative accuracy.
fn erfc(x: f64) -> f64 {
    if x < 2.0 || x.is_nan() {
        return 1.0 - erf(x);
    }
    let fraction = (1..40).rev().fold(x, |inner, n| x + f64::from(n) / 2.0 / inner);
    FRAC_2_SQRT_PI / 2.0 * (-x * x).exp() / fraction
}

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// `x * gate`, with its limit at −∞.
fn gated(x: f64, gate: f64) -> f64 {
    if x == -INF { -0.0 } else { x * gate }
}

pub fn relu(x: f64) -> f64 {
    if x <= 0.0 { 0.0 } else { x }
}

pub fn gelu(x: f64) -> f64 {
    gated(x, 0.5 * erfc(-x / SQRT_2))
}

pub fn gelu_tanh(x: f64) -> f64 {
    gated(x, sigmoid(FRAC_2_SQRT_PI * SQRT_2 * (x + 0.044715 * x.powi(3))))
}

pub fn silu(x: f64) -> f64 {
    gated(x, sigmoid(x))
}

/// A float type, with the inputs on which its functions are tried.
pub trait Format: Number + Float {
    const DIGITS: i32;
    const LEAST_EXPONENT: i32;
    const OVERFLOW: f64;
    fn inputs() -> Vec<Self>;
}

impl Format for f32 {
    const DIGITS: i32 = 24;
    const LEAST_EXPONENT: i32 = -126;
    const OVERFLOW: f64 = 3.402_823_669_209_385e38;

    fn inputs() -> Vec<Self> {
        let mut rng = fastrand::Rng::with_seed(1);
        let binades = (0..=255u32).map(|exponent| f32::from_bits(exponent << 23));
        let subnormal = (0..23).map(|shift| f32::from_bits(1 << shift));
        let quarter_turns = (1..4200).map(|n| (f64::from(n) * FRAC_PI_2) as f32);
        // The last four are among the floats that lie nearest to a multiple of pi / 2.
        let edges =
            [0.625, SQRT_2 as f32 / 2.0, SQRT_2 as f32, 2.5, 87.336_54, 88.722_84, 103.972, 6400.0]
                .into_iter()
                .chain([252.898_21, 1e6, 1.7e9, 2.199_938_5e10, 7.729_179e28, 1.545_835_8e29]);
        let beside = |x: f32| (-2..=2).map(move |n| x.to_bits().wrapping_add_signed(n));
        let mut bits: Vec<u32> = binades.chain(subnormal).chain(edges).flat_map(beside).collect();
        bits.extend(quarter_turns.map(f32::to_bits));
        bits.extend((0..8000).map(|_| rng.u32(..)));
        for width in [1e-4, 1.0, 4.0, 16.0, 110.0] {
            bits.extend((0..3000).map(|_| (1.0 + width * (rng.f32() * 2.0 - 1.0)).to_bits()));
        }
        bits.into_iter().map(f32::from_bits).flat_map(|x| [x, -x]).collect()
    }
}

impl Format for f16 {
    const DIGITS: i32 = 11;
    const LEAST_EXPONENT: i32 = -14;
    const OVERFLOW: f64 = 65_536.0;

    fn inputs() -> Vec<Self> {
        (0..=u16::MAX).map(Self::from_bits).collect()
    }
}

impl Format for bf16 {
    const DIGITS: i32 = 8;
    const LEAST_EXPONENT: i32 = -126;
    const OVERFLOW: f64 = f32::OVERFLOW;

    fn inputs() -> Vec<Self> {
        (0..=u16::MAX).map(Self::from_bits).collect()
    }
}

/// The error in units of the last place of `T`. A wrong sign, even of a zero, is infinitely wrong,
/// and so is any error in a result that is zero, infinite or NaN by definition.
fn ulps<T: Format>(actual: f64, expected: f64) -> f64 {
    if actual.is_nan() || expected.is_nan() {
        return if actual.is_nan() == expected.is_nan() { 0.0 } else { INF };
    }
    let is_limit = expected == 0.0 || expected.is_infinite();
    if actual.is_sign_negative() != expected.is_sign_negative() || is_limit && actual != expected {
        return INF;
    }
    let [actual, expected] = [actual, expected].map(|x| x.abs().min(T::OVERFLOW));
    let exponent = ((expected.to_bits() >> 52) as i32 - 1023).max(T::LEAST_EXPONENT);
    (actual - expected).abs() / 2f64.powi(exponent + 1 - T::DIGITS)
}

/// What was found against what is allowed, for all functions at once.
#[derive(Default)]
struct Verdict(Vec<String>);

impl Verdict {
    /// Each case is its inputs, the right result, and the error allowed in `f32`.
    fn judge<T: Format>(
        &mut self,
        name: &str,
        found: Vec<T>,
        cases: impl ExactSizeIterator<Item = ([f64; 2], f64, f64)>,
    ) {
        assert_eq!(found.len(), cases.len());
        let errors = found.into_iter().zip(cases).map(|(actual, (inputs, expected, allowed))| {
            let allowed = if T::DIGITS < 24 { f64::min(allowed, NARROW) } else { allowed };
            let error = ulps::<T>(actual.to_f64(), expected);
            (error / allowed.max(1e-9), error, inputs, actual, expected)
        });
        let (share, error, inputs, actual, expected) =
            errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let ty = type_name::<T>();
        let line = format!("{ty} {name}{inputs:?} is {actual:?}, {error:.3} ulp from {expected:?}");
        println!("{line}");
        self.0.extend((share > 1.0).then_some(line));
    }

    #[track_caller]
    fn pass(self) {
        assert!(self.0.is_empty(), "{:#?}", self.0);
    }
}

const EXACT: f64 = 0.0;
/// Rounded to the nearest, unless the result is within a thousandth of a place of a tie.
const ROUNDED: f64 = 0.501;
/// Any function's result in a 16-bit type.
const NARROW: f64 = 0.52;

/// A subnormal product or quotient is rounded twice.
fn rounded_if_normal(expected: f64) -> f64 {
    if expected.abs() < f32::MIN_POSITIVE.into() { 0.76 } else { ROUNDED }
}

pub type Of = fn(f64) -> f64;
pub type Unary<T> = fn(&Tensor<T>) -> Elementwise<'_, T>;
type Binary<T> = for<'a> fn(&'a Tensor<T>, &'a Tensor<T>) -> Elementwise<'a, T>;

fn check_unary<T: Format>(ctx: &Context) -> Result<()> {
    let functions: [(&str, Unary<T>, Of, Of); 19] = [
        ("neg", ops::neg, |x| -x, |_| EXACT),
        ("abs", ops::abs, f64::abs, |_| EXACT),
        ("relu", ops::relu, relu, |_| EXACT),
        ("floor", ops::floor, f64::floor, |_| EXACT),
        ("ceil", ops::ceil, f64::ceil, |_| EXACT),
        ("round", ops::round, f64::round_ties_even, |_| EXACT),
        ("recip", ops::recip, f64::recip, |x| rounded_if_normal(x.recip())),
        ("sqrt", ops::sqrt, f64::sqrt, |_| ROUNDED),
        ("rsqrt", ops::rsqrt, |x| x.sqrt().recip(), |_| 2.0),
        ("exp", ops::exp, f64::exp, |_| 1.5),
        ("log", ops::log, f64::ln, |_| 1.5),
        ("sin", ops::sin, f64::sin, |_| 3.0),
        ("cos", ops::cos, f64::cos, |_| 3.0),
        ("erf", ops::erf, erf, |_| 4.0),
        ("tanh", ops::tanh, f64::tanh, |_| 4.0),
        ("sigmoid", ops::sigmoid, sigmoid, |_| 4.0),
        ("silu", ops::silu, silu, |_| 5.0),
        ("gelu", ops::gelu, gelu, |_| 10.0),
        ("gelu_tanh", ops::gelu_tanh, gelu_tanh, |x| 5.0 + 4.0 * x.min(0.0).powi(2)),
    ];
    let inputs = T::inputs();
    let tensor = Tensor::upload(ctx, &inputs, &[inputs.len()])?;
    let mut verdict = Verdict::default();
    for (name, function, reference, allowed) in functions {
        let cases = inputs.iter().map(|x| x.to_f64()).map(|x| ([x; 2], reference(x), allowed(x)));
        verdict.judge(name, function(&tensor).run(ctx)?.to_vec()?, cases);
    }
    verdict.pass();
    Ok(())
}

/// Every pair of some special and some random values, and then pairs whose powers are in range.
fn pairs<T: Format>() -> Vec<[T; 2]> {
    let mut rng = fastrand::Rng::with_seed(2);
    let (all, least) = (T::inputs(), 2f64.powi(T::LEAST_EXPONENT));
    let (step, most) = (2f64.powi(1 - T::DIGITS), T::OVERFLOW * (1.0 - 2f64.powi(-T::DIGITS)));
    let small = [0.0, least * step, least * 0.75, least, least * 1.5, 0.015625, 0.5, 2.5, 3.0];
    let large = [1.0 - step / 2.0, 1.0, 1.0 + step, 2.0, 50.0, 1e7, 16_777_215.0, most, INF];
    let special = small.into_iter().chain(large).chain([f64::NAN]).flat_map(|x| [x, -x]);
    let mut values: Vec<T> = special.map(T::from_f64).collect();
    values.extend((0..110).map(|_| all[rng.usize(..all.len())]));

    let mut pairs: Vec<_> =
        values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])).collect();
    pairs.extend((0..15_000).map(|_| {
        let x = all[rng.usize(..all.len())].to_f64().abs();
        let result = (rng.f64() * 2.2 - 1.2) * T::OVERFLOW.log2();
        [x, result / x.log2()].map(T::from_f64)
    }));
    pairs
}

fn check_binary<T: Format>(ctx: &Context) -> Result<()> {
    /// −0 is below +0.
    fn pick(x: f64, y: f64, first_if: std::cmp::Ordering) -> f64 {
        if x.is_nan() || !y.is_nan() && x.total_cmp(&y) == first_if { x } else { y }
    }
    type Reference = fn(f64, f64) -> f64;
    let functions: [(&str, Binary<T>, Reference, Of); 7] = [
        ("add", |a, b| ops::add(a, b), |x, y| x + y, |_| ROUNDED),
        ("sub", |a, b| ops::sub(a, b), |x, y| x - y, |_| ROUNDED),
        ("mul", |a, b| ops::mul(a, b), |x, y| x * y, rounded_if_normal),
        ("div", |a, b| ops::div(a, b), |x, y| x / y, rounded_if_normal),
        ("minimum", |a, b| ops::minimum(a, b), |x, y| pick(x, y, 0.cmp(&1)), |_| EXACT),
        ("maximum", |a, b| ops::maximum(a, b), |x, y| pick(x, y, 1.cmp(&0)), |_| EXACT),
        ("pow", |a, b| ops::pow(a, b), f64::powf, |z| 1.0 + z.abs().log2().abs().min(150.0) / 32.0),
    ];
    let pairs = pairs::<T>();
    let both = Tensor::upload(ctx, pairs.as_flattened(), &[pairs.len(), 2])?;
    let (a, b) = (both.select(1, 0)?, both.select(1, 1)?);
    let mut verdict = Verdict::default();
    for (name, function, reference, allowed) in functions {
        let cases = pairs.iter().map(|pair| {
            let [x, y] = pair.map(|x| if x.to_f64().is_nan() { f64::NAN } else { x.to_f64() });
            ([x, y], reference(x, y), allowed(reference(x, y)))
        });
        verdict.judge(name, function(&a, &b).run(ctx)?.to_vec()?, cases);
    }
    verdict.pass();
    Ok(())
}

fn check<T: Format>(ctx: &Context) -> Result<()> {
    if T::is_on(ctx) { check_unary::<T>(ctx).and(check_binary::<T>(ctx)) } else { Ok(()) }
}

#[test]
fn f32_functions_are_accurate_over_their_whole_range() {
    with_context(check::<f32>);
}

#[test]
fn f16_functions_are_accurate_on_every_value() {
    with_context(check::<f16>);
}

#[test]
fn bf16_functions_are_accurate_on_every_value() {
    with_context(check::<bf16>);
}

#[test]
fn functions_are_as_accurate_where_the_driver_may_use_fast_math() {
    with_context_on(&crate::extremes::fast_math(), check::<f32>);
}

#[test]
fn a_power_quotient_or_root_that_a_float_can_hold_is_exact() {
    fn check<T: Format>(ctx: &Context, function: Binary<T>, cases: &[[f64; 3]]) -> Result<()> {
        let held = |case: &&[f64; 3]| case.iter().all(|&x| T::from_f64(x).to_f64() == x);
        let cases: Vec<_> = cases.iter().filter(held).map(|case| case.map(T::from_f64)).collect();
        let table = Tensor::upload(ctx, cases.as_flattened(), &[cases.len(), 3])?;
        let found = function(&table.select(1, 0)?, &table.select(1, 1)?).run(ctx)?.to_vec()?;
        for (actual, case) in found.into_iter().zip(cases) {
            assert_eq!(actual.to_f64(), case[2].to_f64(), "{case:?}");
        }
        Ok(())
    }
    fn check_all<T: Format>(ctx: &Context) -> Result<()> {
        let numbers = || (1..4096).map(f64::from);
        let raise = |x: f64| (-3..=15).map(move |n| [x, n.into(), x.powi(n)]);
        let bases = numbers().take(300).flat_map(|x| [x, -x, x / 64.0]);
        let mut powers: Vec<_> = bases.flat_map(raise).collect();
        let squares: Vec<_> = numbers().map(|x| [x * x, 0.5, x]).collect();
        powers.extend(squares.iter().chain(&[[2.0, -149.0, 2f64.powi(-149)], [16.0, 0.75, 8.0]]));
        powers.extend(T::inputs().into_iter().map(|x| [x.to_f64(), 1.0, x.to_f64()]));
        check::<T>(ctx, |a, b| ops::pow(a, b), &powers)?;
        check::<T>(ctx, |a, _| ops::sqrt(a), &squares)?;
        let products = numbers().flat_map(|x| [1.0, 3.0, 7.0, 4093.0].map(|y| [x * y, x, y]));
        check::<T>(ctx, |a, b| ops::div(a, b), &products.collect::<Vec<_>>())?;
        check::<T>(ctx, |a, _| ops::exp(a), &[[0.0, 0.0, 1.0]])?;
        check::<T>(ctx, |a, _| ops::cos(a), &[[0.0, 0.0, 1.0]])?;
        check::<T>(ctx, |a, _| ops::sigmoid(a), &[[0.0, 0.0, 0.5], [200.0, 0.0, 1.0]])
    }
    with_context(|ctx| {
        check_all::<f32>(ctx)?;
        if f16::is_on(ctx) { check_all::<f16>(ctx).and(check_all::<bf16>(ctx)) } else { Ok(()) }
    });
}

#[test]
fn casts_to_16_bits_round_to_the_nearest_even() {
    fn check<T: Format>(ctx: &Context, round: fn(f32) -> T) -> Result<()> {
        let half_step = 1u32 << (23 - T::DIGITS);
        let beside_ties = T::inputs().into_iter().step_by(5).flat_map(|x| {
            let tie = (x.to_f64() as f32).to_bits() | half_step;
            [tie - 1, tie, tie + 1].map(f32::from_bits)
        });
        let subnormal_ties = (0..64).map(|n| (n as f32 + 0.5) * 2f32.powi(-24));
        let inputs: Vec<_> =
            f32::inputs().into_iter().chain(beside_ties).chain(subnormal_ties).collect();
        let found = ops::cast::<T>(&Tensor::upload(ctx, &inputs, &[inputs.len()])?).run(ctx)?;
        let cases = inputs.iter().map(|&x| ([x.into(); 2], round(x).to_f64(), EXACT));
        let mut verdict = Verdict::default();
        verdict.judge("cast", found.to_vec()?, cases);
        verdict.pass();
        Ok(())
    }
    with_context(|ctx| match f16::is_on(ctx) {
        true => check(ctx, f16::from_f32).and(check(ctx, bf16::from_f32)),
        false => Ok(()),
    });
}
