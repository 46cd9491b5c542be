//! A part of an array, written as in NumPy: `[0:8]`, `[2, 1:-1]`, `.mass`, `[3].position[0]`.

use std::ops::Range;

use vkrun::Result;

use super::{Array, array::zeroed, parse_count};
use crate::job::error::require;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    indices: Vec<Index>,
    /// It may end in indices, or in brackets that are part of the member's name.
    member: Option<String>,
}

/// Negative numbers count from the end.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Index {
    At(i64),
    Range(i64, Option<i64>),
}

impl Index {
    fn parse(text: &str) -> Result<Self> {
        let number = |text: &str| match text.strip_prefix('-') {
            Some(digits) => parse_count::<i64>(digits).map(|it| -it),
            None => parse_count(text),
        };
        let bound =
            |text: &str| Some(text.trim()).filter(|it| !it.is_empty()).map(number).transpose();
        require!(text.matches(':').count() <= 1, "`{text}` has a step, which a part cannot have");
        match text.split_once(':') {
            Some((start, end)) => Ok(Self::Range(bound(start)?.unwrap_or(0), bound(end)?)),
            None => number(text.trim()).map(Self::At),
        }
    }

    fn range(self, length: usize) -> Result<Range<usize>> {
        let place = |at: i64| if at < 0 { at + length as i64 } else { at };
        let (start, end, text) = match self {
            Self::At(at) => (place(at), place(at).saturating_add(1), at.to_string()),
            Self::Range(start, None) => (place(start), length as i64, format!("{start}:")),
            Self::Range(start, Some(end)) => (place(start), place(end), format!("{start}:{end}")),
        };
        require!(
            0 <= start && start <= end && end <= length as i64,
            "[{text}] is not within an axis of length {length}"
        );
        Ok(start as usize..end as usize)
    }
}

fn parse_indices(text: &str) -> Result<Vec<Index>> {
    text.split(',').map(Index::parse).collect()
}

impl Selection {
    /// `text` is what follows the data's name.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut indices, mut rest) = (Vec::new(), text);
        if let Some((inside, after)) = text.strip_prefix('[').and_then(|it| it.split_once(']')) {
            (indices, rest) = (parse_indices(inside)?, after);
        }
        let member = rest.strip_prefix('.').map(str::to_owned);
        require!(
            rest.is_empty() || member.is_some(),
            "`{text}` is no part such as [0:8] or [2,1:3], and no member such as .mass"
        );
        Ok(Self { indices, member })
    }

    pub fn is_whole(&self) -> bool {
        *self == Self::default()
    }

    pub fn of_rows(rows: &Range<usize>) -> Self {
        Self { indices: vec![Index::Range(rows.start as i64, Some(rows.end as i64))], member: None }
    }

    pub fn member(&self) -> Option<&str> {
        self.member.as_deref()
    }

    /// The rows of the first axis that it reaches, and how many rows there are.
    pub fn rows(&self, array: &Array) -> Result<(Range<usize>, usize)> {
        let length = array.element_shape().first().copied().unwrap_or(1);
        Ok((self.indices.first().map_or(Ok(0..length), |it| it.range(length))?, length))
    }

    /// Whether it is all of some rows, and so one run of bytes.
    pub fn is_contiguous(&self) -> bool {
        self.indices.len() <= 1 && self.member.is_none()
    }

    pub fn apply(&self, array: &Array) -> Result<Array> {
        let part = slice(array, &self.indices)?;
        let Some(name) = &self.member else { return Ok(part) };
        match (part.member(name), name.strip_suffix(']').and_then(|it| it.rsplit_once('['))) {
            (Err(_), Some((name, indices))) => slice(&part.member(name)?, &parse_indices(indices)?),
            (whole, _) => whole,
        }
    }
}

fn slice(array: &Array, indices: &[Index]) -> Result<Array> {
    let (shape, count) = (array.shape(), indices.len());
    let rank = array.element_shape().len();
    require!(
        count <= rank,
        "the data has the shape {:?}, and cannot take {count} indices",
        array.element_shape()
    );
    let ranges = indices.iter().zip(shape).map(|(index, &length)| index.range(length));
    let ranges = ranges.collect::<Result<Vec<_>>>()?;
    let kept = indices.iter().zip(&ranges).filter(|(index, _)| matches!(index, Index::Range(..)));
    let new_shape = kept.map(|(_, range)| range.len()).chain(shape[count..].iter().copied());

    let run = shape[count..].iter().product::<usize>() * array.ty().size_bytes();
    let mut bytes = zeroed(ranges.iter().map(Range::len).product::<usize>() * run)?;
    for (mut number, to) in bytes.chunks_exact_mut(run.max(1)).enumerate() {
        let (mut start, mut stride) = (0, run);
        for (range, length) in ranges.iter().zip(shape).rev() {
            start += (range.start + number % range.len()) * stride;
            (number, stride) = (number / range.len(), stride * length);
        }
        to.copy_from_slice(&array.bytes()[start..][..run]);
    }
    array.part(new_shape.collect(), bytes)
}

/// The names in a list with commas, except for those inside brackets.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    text.split(move |c| {
        is_inside = c == '[' || is_inside && c != ']';
        c == ',' && !is_inside
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::data::source::tests::load;

    fn part(text: &str) -> String {
        let part = Selection::parse(text).and_then(|it| it.apply(&load("iota:i32:2x3x2")));
        part.map_or_else(|error| error.to_string(), |it| format!("{:?} {it}", it.shape()))
    }

    #[test]
    fn indices_are_those_of_numpy() {
        assert_eq!(part("[1]"), "[3, 2] [6, 7, 8, 9, 10, 11]");
        assert_eq!(part("[:, 1:-1]"), "[2, 1, 2] [2, 3, 8, 9]");
        assert_eq!(part("[:,1:,-1]"), "[2, 2] [3, 5, 9, 11]");
        assert_eq!(part("[0,2,1]"), "[] [5]");
        assert_eq!(part("[1:1]"), "[0, 3, 2] []");
    }

    #[test]
    fn a_part_outside_the_data_is_refused() {
        assert_eq!(part("[0:3]"), "[0:3] is not within an axis of length 2");
        assert_eq!(part("[0,-4]"), "[-4] is not within an axis of length 3");
        assert!(part("[0,0,0,0]").ends_with("cannot take 4 indices"));
        assert!(part("[0:2:1]").contains("has a step") && part("[0").contains("no part"));
        assert!(part(".mass").ends_with("it has no members"));
    }

    #[test]
    fn a_list_keeps_the_commas_of_its_parts() {
        assert_eq!(Vec::from_iter(split_list("x[0,1:2],y,z[3]")), ["x[0,1:2]", "y", "z[3]"]);
    }
}
