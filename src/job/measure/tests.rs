//! Seeded fuzzing of expressions and sweeps.

use fastrand::Rng;
use vkrun::ErrorKind;

use super::sweep;
use crate::job::{
    expression::{Expression, Number},
    fuzz::seeds,
};

const ROUNDS: u64 = 20_000;

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    let words: Vec<&str> = words.split(' ').collect();
    words[rng.usize(..words.len())]
}

/// Well formed, with operands at the edges of every type.
fn expression(rng: &mut Rng, depth: u32) -> String {
    const LEAVES: &str = "0 1 -1 2 7 127 128 A 0.5 1e308 4294967296 (-2**126*2) \
                          170141183460469231731687303715884105727";
    if depth == 0 {
        return pick(rng, LEAVES).to_owned();
    }
    let [a, b] = [(); 2].map(|()| rng.u32(..depth)).map(|depth| expression(rng, depth));
    match rng.u8(..4) {
        0 => format!("{}({a})", pick(rng, "- floor ceil log2 sqrt")),
        1 => format!("{}({a}, {b})", pick(rng, "ceil_div round_up min max")),
        _ => format!("({a} {} {b})", pick(rng, "+ - * / // % ** << >>")),
    }
}

#[test]
fn any_expression_has_a_finite_value_that_reads_back_or_an_error() {
    let mut values = 0;
    for seed in seeds(ROUNDS) {
        let rng = &mut Rng::with_seed(seed);
        let text = expression(rng, 4);
        match Expression::parse(&text).unwrap().evaluate(|_| Ok(Number::Int(3))) {
            Ok(value) => {
                assert_eq!(Number::parse(&value.to_string()), Some(value), "{text}");
                values += 1;
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{text}"),
        }
    }
    assert!(values > seeds(ROUNDS).count() / 10, "only {values} expressions had a value");
}

#[test]
fn any_text_is_a_bounded_sweep_or_an_error() {
    const PIECES: &str = "{ } {{ }} {A} ( ) , .. . + - * ** / << = 0 1 9 0x 1e A min( é \u{a0} \0";
    let mut sweeps = 0;
    for seed in seeds(ROUNDS) {
        let rng = &mut Rng::with_seed(seed);
        let text: String = (0..rng.usize(..9)).map(|_| pick(rng, PIECES)).collect();
        let text = if rng.bool() { format!("B={text}") } else { format!("B={{{text}}}") };
        match sweep::variants(&["A=1,x".into(), text.clone()], vec!["A".into(), "B".into()], &[]) {
            Ok(variants) => {
                assert!((2..=4096).contains(&variants.len()), "{text}");
                sweeps += 1;
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{text}"),
        }
    }
    assert!(sweeps > seeds(ROUNDS).count() / 10, "only {sweeps} texts were sweeps");
}
