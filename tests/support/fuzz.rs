//! Seeded mutation of a parser's input.
//!
//! `VKRUN_TEST_ROUNDS` makes the tests that use it longer, and `VKRUN_TEST_SEED` gives other input.

use std::{env, ops::Range};

use fastrand::Rng;

/// One seed for each round, of which there are `rounds` by default.
pub fn seeds(rounds: u64) -> Range<u64> {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("VKRUN_TEST_SEED", 0) << 32;
    first..first + setting("VKRUN_TEST_ROUNDS", rounds)
}

/// Words that mean something to one parser or another.
const TOKENS: &[&str] = &[
    ":",
    ",",
    "x",
    "=",
    ".",
    "-",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "'",
    "\"",
    "\\",
    "\n",
    "\0",
    "é",
    "0",
    "nan",
    "inf",
    "1e308",
    "0x",
    "True",
    "V0",
    "bool",
    "bf16",
    "u64",
    "raw:",
    ".npz:",
    "18446744073709551615",
    "170141183460469231731687303715884105727",
    "-170141183460469231731687303715884105728",
    "[[dispatch]]",
];

/// `original` with a few changes, which are the same for the same seed.
fn mutate(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut rng, mut bytes) = (Rng::with_seed(seed), original.to_vec());
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..5));
        let new = match rng.u8(..8) {
            0 => {
                bytes.truncate(start);
                continue;
            }
            1 => vec![0xff; end - start],
            2..5 => (start..end).map(|_| rng.u8(..)).collect(),
            _ => TOKENS[rng.usize(..TOKENS.len())].into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// Feeds variants of each sample to `accepts`. Both outcomes must occur, or the variants are not
/// reaching the parser.
pub fn fuzz(samples: &[&[u8]], accepts: impl FnMut(&[u8]) -> bool) {
    fuzz_for(2000, samples, accepts);
}

/// As [`fuzz`], with another default for the rounds.
pub fn fuzz_for(rounds: u64, samples: &[&[u8]], mut accepts: impl FnMut(&[u8]) -> bool) {
    for sample in samples {
        let name = String::from_utf8_lossy(sample);
        assert!(accepts(sample), "{name}");
        let accepted = seeds(rounds).filter(|&seed| accepts(&mutate(sample, seed))).count();
        assert!(0 < accepted && accepted < seeds(rounds).count(), "{accepted} variants of {name}");
    }
}
