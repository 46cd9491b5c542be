//! Checking an array against the one that was expected.

use std::fmt;

use serde::{Serialize, Serializer};
use vkrun::{Result, Scalar};

use super::{Array, array::as_f64};
use crate::{
    error::require,
    output::{json_float, json_scalar},
};

/// How many of the first differences a [`Mismatch`] keeps.
const SHOWN: usize = 5;

/// A float passes within `atol + rtol * |expected|`, and an integer within `atol`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
}

/// As NumPy's `isclose`.
impl Default for Tolerance {
    fn default() -> Self {
        Self { rtol: 1e-5, atol: 1e-8 }
    }
}

impl Tolerance {
    /// How far apart the values are, if that is too far. NaN matches NaN, and nothing else.
    fn excess(self, actual: Scalar, expected: Scalar) -> Option<f64> {
        let (a, e) = (as_f64(actual), as_f64(expected));
        let (error, allowed) = match (actual, expected) {
            // Above 2^53, different integers can be equal as floats.
            (Scalar::Int(a), Scalar::Int(e)) => (a.abs_diff(e) as f64, self.atol),
            _ if a == e || (a.is_nan() && e.is_nan()) => return None,
            _ if !a.is_finite() || !e.is_finite() => return Some(f64::INFINITY),
            (Scalar::Float(_), _) => ((a - e).abs(), self.atol + self.rtol * e.abs()),
            _ => ((a - e).abs(), self.atol),
        };
        (error > allowed).then_some(error)
    }
}

/// How an array differs from the one that was expected.
#[derive(Clone, Debug, Serialize)]
pub struct Mismatch {
    name: String,
    differing: usize,
    total: usize,
    worst: Difference,
    first: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize)]
struct Difference {
    /// In the flat array.
    index: usize,
    /// On each axis.
    position: Vec<usize>,
    #[serde(serialize_with = "serialize_scalar")]
    actual: Scalar,
    #[serde(serialize_with = "serialize_scalar")]
    expected: Scalar,
    #[serde(serialize_with = "serialize_float")]
    error: f64,
}

fn serialize_scalar<S: Serializer>(value: &Scalar, serializer: S) -> Result<S::Ok, S::Error> {
    json_scalar(*value).serialize(serializer)
}

fn serialize_float<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    json_float(*value).serialize(serializer)
}

/// Compares values in their flat order, whatever the two types and shapes are.
///
/// # Errors
/// If the arrays' lengths differ.
pub fn compare(
    name: &str,
    actual: &Array,
    expected: &Array,
    tolerance: Tolerance,
) -> Result<Option<Mismatch>> {
    let (total, wanted) = (actual.len(), expected.len());
    require!(total == wanted, "`{name}` has {total} values, but {wanted} are expected");
    if actual.ty() == expected.ty() && actual.bytes() == expected.bytes() {
        return Ok(None);
    }
    let shape = if actual.shape().len() > 1 { actual.shape() } else { expected.shape() };
    let difference = |index, error| Difference {
        index,
        position: position(index, shape),
        actual: actual.shown(index),
        expected: expected.shown(index),
        error,
    };
    let (mut differing, mut first, mut worst) = (0, Vec::new(), None);
    for index in 0..total {
        let Some(error) = tolerance.excess(actual.get(index), expected.get(index)) else {
            continue;
        };
        differing += 1;
        if first.len() < SHOWN {
            first.push(difference(index, error));
        }
        if worst.is_none_or(|(_, most)| error > most) {
            worst = Some((index, error));
        }
    }
    let worst = worst.map(|(index, error)| difference(index, error));
    Ok(worst.map(|worst| Mismatch { name: name.to_owned(), differing, total, worst, first }))
}

fn position(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = vec![0; shape.len()];
    for (place, length) in position.iter_mut().zip(shape).rev() {
        *place = index % length;
        index /= length;
    }
    position
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.index)?;
        if self.position.len() > 1 {
            write!(f, " at {:?}", self.position)?;
        }
        write!(f, " is {}, expected {}", self.actual, self.expected)
    }
}

/// A line that sums it up, then a line for each of the first differences.
impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, differing, total, worst, first } = self;
        write!(f, "{differing} of {total} values of `{name}` differ; the worst: {name}{worst}")?;
        write!(f, " (off by {:?})", worst.error as f32)?;
        first.iter().try_for_each(|difference| write!(f, "\n  {name}{difference}"))?;
        match differing - first.len() {
            0 => Ok(()),
            others => write!(f, "\n  and {others} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::source::tests::load;

    fn differing(actual: &str, expected: &str, rtol: f64, atol: f64) -> Vec<usize> {
        let found = compare("y", &load(actual), &load(expected), Tolerance { rtol, atol });
        found.unwrap().iter().flat_map(|m| &m.first).map(|d| d.index).collect()
    }

    #[test]
    fn the_tolerance_scales_with_the_expected_value() {
        assert_eq!(
            differing("list:f32:90,110,112,1,2", "list:f64:100,100,100,0,0", 0.1, 1.0),
            [2, 4]
        );
    }

    #[test]
    fn nan_and_the_infinities_match_only_themselves() {
        let (actual, expected) =
            ("list:f32:nan,inf,nan,1,1,inf", "list:f32:nan,inf,1,nan,inf,-inf");
        assert_eq!(differing(actual, expected, 1e9, 1e9), [2, 3, 4, 5]);
    }

    #[test]
    fn integers_are_exact_however_large() {
        let (actual, expected) = ("list:u64:18446744073709551615", "list:u64:18446744073709551614");
        assert_eq!(differing(actual, expected, 0.5, 0.5), [0]);
        assert!(differing(actual, expected, 0.0, 1.0).is_empty());
    }

    #[test]
    fn a_mismatch_gives_the_count_the_worst_and_the_first() {
        let found =
            compare("y", &load("iota:i32:2x4"), &load("fill:i32:8:1"), Tolerance::default());
        let text = found.unwrap().unwrap().to_string();
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!(
            lines[0],
            "7 of 8 values of `y` differ; the worst: y[7] at [1, 3] is 7, expected 1 (off by 6.0)"
        );
        assert_eq!(lines[1], "  y[0] at [0, 0] is 0, expected 1");
        assert_eq!(lines[6..], ["  and 2 more"]);
    }
}
