//! Checking an array against the one that was expected.

use std::{borrow::Cow, fmt};

use serde::{Serialize, Serializer};
use vkrun::{Result, Scalar};

use super::{
    Array,
    array::as_f64,
    record::{NumberPlace, Record},
};
use crate::job::{
    error::require,
    json::{json_float, json_scalar},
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
    /// In the flat array, of numbers or of records.
    index: usize,
    /// In a record, as in `mass` or `position[1]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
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

/// Two arrays, with each number of one paired with a number of the other.
///
/// Numbers pair in their flat order, whatever the two types and shapes are. Records with the same
/// fields pair by name. An array of just the size of the other's records is taken as their bytes.
pub struct Pairing<'a> {
    actual: Side<'a>,
    expected: Side<'a>,
    tolerance: Tolerance,
}

struct Side<'a> {
    array: &'a Array,
    record: Option<Cow<'a, Record>>,
}

impl<'a> Side<'a> {
    fn new(array: &'a Array, other: &'a Array) -> Self {
        let is_same_size = array.bytes().len() == other.bytes().len();
        let record = array.record().or(other.record().filter(|_| is_same_size));
        Self { array, record: record.map(Cow::Borrowed) }
    }

    fn count(&self) -> usize {
        let in_records = |r: &Record| self.array.bytes().len() / r.size() * r.value_count();
        self.record.as_deref().map_or(self.array.len(), in_records)
    }

    fn place(&self, index: usize) -> NumberPlace {
        self.record.as_ref().map_or_else(|| self.array.place(index), |record| record.place(index))
    }

    fn get(&self, index: usize) -> Scalar {
        self.place(index).read(self.array.bytes())
    }

    fn shown(&self, index: usize) -> Scalar {
        self.place(index).shown(self.array.bytes())
    }
}

impl<'a> Pairing<'a> {
    /// # Errors
    /// If the arrays have different numbers of values.
    pub fn new(
        name: &str,
        actual: &'a Array,
        expected: &'a Array,
        tolerance: Tolerance,
    ) -> Result<Self> {
        let (actual, mut expected) = (Side::new(actual, expected), Side::new(expected, actual));
        if let (Some(ours), Some(theirs)) = (&actual.record, &expected.record)
            && ours != theirs
            && let Some(reordered) = theirs.in_order_of(ours)
        {
            expected.record = Some(Cow::Owned(reordered));
        }
        let (total, wanted) = (actual.count(), expected.count());
        require!(total == wanted, "`{name}` has {total} values, but {wanted} are expected");
        Ok(Self { actual, expected, tolerance })
    }

    /// How far apart the numbers of this index are, if they exist and that is too far.
    pub fn excess_at(&self, index: usize) -> Option<f64> {
        let index = (index < self.actual.count()).then_some(index)?;
        self.tolerance.excess(self.actual.get(index), self.expected.get(index))
    }

    /// The index and the distance of each pair that is too far apart.
    pub fn differences(&self) -> impl Iterator<Item = (usize, f64)> {
        // Equal bytes are passed over in runs of this many numbers, or of whole records.
        const RUN: usize = 256;
        let Self { actual, expected, .. } = self;
        let (run, run_bytes) = match actual.record.as_deref() {
            Some(record) => (RUN * record.value_count(), RUN * record.size()),
            None => (RUN, RUN * actual.array.ty().size_bytes()),
        };
        let is_alike = actual.record == expected.record
            && (actual.record.is_some() || actual.array.ty() == expected.array.ty());
        let total = actual.count();
        let bytes = move |side: &Side<'a>, index| side.array.bytes().chunks(run_bytes).nth(index);
        (0..total.div_ceil(run))
            .filter(move |&index| !is_alike || bytes(actual, index) != bytes(expected, index))
            .flat_map(move |index| index * run..total.min((index + 1) * run))
            .filter_map(|index| Some((index, self.excess_at(index)?)))
    }

    fn describe(&self, index: usize, error: f64) -> Difference {
        let (actual, expected) = (self.actual.shown(index), self.expected.shown(index));
        let sides = [&self.actual, &self.expected];
        let Some(with_records) = sides.into_iter().find(|side| side.array.record().is_some())
        else {
            let [ours, theirs] = sides.map(|side| side.array.shape());
            let position = position(index, if ours.len() > 1 { ours } else { theirs });
            return Difference { index, field: None, position, actual, expected, error };
        };
        let record = with_records.record.as_deref();
        let field = record.map(|record| match record.field_of(index) {
            (field, _) if field.count == 1 => field.name.clone(),
            (field, part) => format!("{}[{part}]", field.name),
        });
        let index = index / record.map_or(1, Record::value_count);
        let position = position(index, with_records.array.outer_shape());
        Difference { index, field, position, actual, expected, error }
    }
}

/// Compares the arrays' values, as they are [paired](Pairing).
pub fn compare(
    name: &str,
    actual: &Array,
    expected: &Array,
    tolerance: Tolerance,
) -> Result<Option<Mismatch>> {
    let pairing = Pairing::new(name, actual, expected, tolerance)?;
    let (mut differing, mut first, mut worst) = (0, Vec::new(), None);
    for (index, error) in pairing.differences() {
        differing += 1;
        if first.len() < SHOWN {
            first.push(pairing.describe(index, error));
        }
        if worst.is_none_or(|(_, most)| error > most) {
            worst = Some((index, error));
        }
    }
    let total = pairing.actual.count();
    let worst = worst.map(|(index, error)| pairing.describe(index, error));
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
        self.field.iter().try_for_each(|field| write!(f, ".{field}"))?;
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
    use crate::job::data::source::tests::load;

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
