//! The elementwise functions in `f64`, against those of the host.

use std::f64::consts::FRAC_PI_2;

use vkrun::{Tensor, ops};

use crate::{
    accuracy::{Of, Unary, erf, gelu, gelu_tanh, relu, sigmoid, silu},
    reference::Number,
    support::with_context,
};

/// The error in units of the last place. A subnormal result may be flushed to zero.
fn ulps(actual: f64, expected: f64) -> f64 {
    if actual.is_nan() || expected.is_nan() {
        return if actual.is_nan() == expected.is_nan() { 0.0 } else { f64::INFINITY };
    }
    let is_flushed = actual.abs().max(expected.abs()) < f64::MIN_POSITIVE;
    match actual.is_sign_negative() == expected.is_sign_negative() {
        true if is_flushed => 0.0,
        true => actual.to_bits().abs_diff(expected.to_bits()) as f64,
        false => f64::INFINITY,
    }
}

fn inputs() -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let binades = (1..=2047u64).map(|exponent| f64::from_bits(exponent << 52));
    let quarter_turns = (1..300).map(|n| f64::from(n) * FRAC_PI_2);
    let edges = [0.0, 0.17, 0.78, 2.5, 709.78, 709.79, f64::MAX, f64::NAN];
    let mut values = Vec::from_iter(binades.chain(quarter_turns).chain(edges));
    values.extend((0..1000).map(|_| f64::from_bits(rng.u64(1 << 52..2047 << 52))));
    for width in [1e-6, 1.0, 4.0, 30.0] {
        values.extend((0..500).map(|_| 1.0 + width * (rng.f64() * 2.0 - 1.0)));
    }
    values.into_iter().flat_map(|x| [x, -x]).collect()
}

#[test]
fn f64_functions_are_accurate_over_their_whole_range() {
    // The host's own error is part of each bound. For the last four, it is most of it.
    let functions: [(&str, Unary<f64>, Of, Of); 19] = [
        ("neg", ops::neg, |x| -x, |_| 0.0),
        ("abs", ops::abs, f64::abs, |_| 0.0),
        ("relu", ops::relu, relu, |_| 0.0),
        ("floor", ops::floor, f64::floor, |_| 0.0),
        ("ceil", ops::ceil, f64::ceil, |_| 0.0),
        ("round", ops::round, f64::round_ties_even, |_| 0.0),
        ("recip", ops::recip, f64::recip, |_| 1.0),
        ("sqrt", ops::sqrt, f64::sqrt, |_| 1.0),
        ("rsqrt", ops::rsqrt, |x| x.sqrt().recip(), |_| 2.0),
        ("exp", ops::exp, f64::exp, |_| 1.0),
        ("log", ops::log, f64::ln, |_| 1.0),
        ("sin", ops::sin, f64::sin, |_| 3.0),
        ("cos", ops::cos, f64::cos, |_| 3.0),
        ("tanh", ops::tanh, f64::tanh, |_| 8.0),
        ("sigmoid", ops::sigmoid, sigmoid, |_| 4.0),
        ("erf", ops::erf, erf, |_| 16.0),
        ("silu", ops::silu, silu, |x| if x < -708.0 { f64::MAX } else { 6.0 }),
        ("gelu", ops::gelu, gelu, |x| if x < -37.0 { f64::MAX } else { 3000.0 }),
        ("gelu_tanh", ops::gelu_tanh, gelu_tanh, |x| if x < -21.0 { f64::MAX } else { 3000.0 }),
    ];
    with_context(|ctx| {
        if !f64::is_on(ctx) {
            return Ok(());
        }
        let (inputs, mut failures) = (inputs(), Vec::new());
        let tensor = Tensor::upload(ctx, &inputs, &[inputs.len()])?;
        for (name, function, reference, allowed) in functions {
            let found = function(&tensor).run(ctx)?.to_vec()?;
            let errors = inputs.iter().zip(found).map(|(&x, y)| (ulps(y, reference(x)), x, y));
            let worst = errors
                .filter(|&(error, x, _)| error > allowed(x))
                .max_by(|a, b| a.0.total_cmp(&b.0));
            failures.extend(
                worst.map(|(error, x, y)| format!("{name}({x:e}) is {y:e}, {error} ulp off")),
            );
        }
        // No double lies nearer to a multiple of pi / 2. The host's own cosine is 7 ulp off there.
        let nearest = ops::cos(&ops::fill(5.319_372_648_326_541e255, &[1])).run(ctx)?.to_vec()?;
        assert!(ulps(nearest[0], -4.687_165_924_254_628e-19) <= 3.0, "{nearest:?}");
        assert!(failures.is_empty(), "{failures:#?}");
        Ok(())
    });
}

#[test]
fn f64_powers_are_accurate_and_exact_where_they_can_be() {
    with_context(|ctx| {
        if !f64::is_on(ctx) {
            return Ok(());
        }
        let mut rng = fastrand::Rng::with_seed(2);
        let sizes = [0.0, 1e-300, 0.5, 1.0, 2.0, 2.5, 3.0, 1e17, 1e300, f64::INFINITY, f64::NAN];
        let special = sizes.map(|x| [x, -x]).concat();
        let mut cases =
            Vec::from_iter(special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y, 1.0])));
        cases.extend((2..100).flat_map(|x| (0..8).map(move |n| [-f64::from(x), n.into(), 0.0])));
        cases.extend((0..4000).map(|_| {
            let (x, log) = (rng.f64() * 4.0, (rng.f64() - 0.5) * 1400.0);
            [x, log / x.ln(), 1.0 + log.abs() / 16.0]
        }));
        let table = Tensor::upload(ctx, cases.as_flattened(), &[cases.len(), 3])?;
        let found = ops::pow(&table.select(1, 0)?, &table.select(1, 1)?).run(ctx)?.to_vec()?;
        for ([x, y, allowed], found) in cases.into_iter().zip(found) {
            assert!(
                ulps(found, x.powf(y)) <= allowed,
                "{x:e}^{y:e} is {found:e}, not {:e}",
                x.powf(y)
            );
        }
        let tenth = ops::mul(&ops::fill(1f64, &[1]), ops::number(0.1)).run(ctx)?;
        assert_eq!(tenth.to_vec()?, [0.1]);
        Ok(())
    });
}
