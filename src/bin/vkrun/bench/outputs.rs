//! Outputs held against a reference's, or against each other.

use vkrun::Result;

use crate::{
    data::{self, Array, Tolerance},
    job::Prepared,
};

pub type Outputs = Vec<(String, Array)>;

pub fn read<'a>(
    prepared: &Prepared,
    names: impl IntoIterator<Item = &'a String>,
) -> Result<Outputs> {
    names.into_iter().map(|name| Ok((name.clone(), prepared.read(name)?))).collect()
}

/// The first difference, as text. Both sides list the same outputs in the same order.
pub fn difference(found: &Outputs, right: &Outputs, tolerance: Tolerance) -> Option<String> {
    found.iter().zip(right).find_map(|((name, found), (_, right))| {
        match data::compare(name, found, right, tolerance) {
            Ok(mismatch) => mismatch.map(|mismatch| mismatch.to_string()),
            Err(other_length) => Some(other_length.to_string()),
        }
    })
}

/// Variants checked against each other. The first may be the wrong one, so they vote.
#[derive(Debug, Default)]
pub struct Vote {
    camps: Vec<Camp>,
}

/// Variants of one problem that agree. Only the first one's outputs are kept.
#[derive(Debug)]
struct Camp {
    problem: u64,
    outputs: Outputs,
    tolerance: Tolerance,
    variants: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// No other variant solves its problem.
    Alone,
    /// It is in the largest camp.
    Agreed,
    Wrong(String),
}

impl Vote {
    pub fn cast(&mut self, variant: usize, problem: u64, outputs: Outputs, tolerance: Tolerance) {
        let agrees = |camp: &&mut Camp| {
            camp.problem == problem && difference(&outputs, &camp.outputs, tolerance).is_none()
        };
        match self.camps.iter_mut().find(agrees) {
            Some(camp) => camp.variants.push(variant),
            None => self.camps.push(Camp { problem, outputs, tolerance, variants: vec![variant] }),
        }
    }

    /// Each variant's standing. In a tie nobody can be trusted, so all are wrong.
    pub fn count(self) -> impl Iterator<Item = (usize, Standing)> {
        let mut standings = Vec::new();
        for camp in &self.camps {
            let others = self.camps.iter().filter(|other| !std::ptr::eq(*other, camp));
            let rival =
                others.filter(|o| o.problem == camp.problem).max_by_key(|o| o.variants.len());
            let objection =
                rival.filter(|r| r.variants.len() >= camp.variants.len()).map(|rival| {
                    let is_tie = rival.variants.len() == camp.variants.len();
                    let what =
                        if is_tie { "the variants disagree" } else { "most variants differ" };
                    let detail = difference(&camp.outputs, &rival.outputs, camp.tolerance);
                    detail.map_or(what.to_owned(), |detail| format!("{what}: {detail}"))
                });
            let standing = || match &objection {
                Some(objection) => Standing::Wrong(objection.clone()),
                None if camp.variants.len() == 1 => Standing::Alone,
                None => Standing::Agreed,
            };
            standings.extend(camp.variants.iter().map(|&variant| (variant, standing())));
        }
        standings.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use vkrun::ScalarType;

    use super::*;

    /// Each variant is its problem and its one output byte.
    fn standings(variants: &[(u64, u8)]) -> String {
        let mut vote = Vote::default();
        for (index, &(problem, value)) in variants.iter().enumerate() {
            let output = Array::new(ScalarType::U8, vec![1], vec![value]).unwrap();
            vote.cast(index, problem, vec![("y".into(), output)], Tolerance::default());
        }
        let mut standings: Vec<_> = vote.count().collect();
        standings.sort_by_key(|&(index, _)| index);
        let mark = |(_, standing): &(_, Standing)| match standing {
            Standing::Alone => '?',
            Standing::Agreed => '+',
            Standing::Wrong(_) => '-',
        };
        standings.iter().map(mark).collect()
    }

    #[test]
    fn the_largest_camp_is_right_even_if_the_first_variant_is_not_in_it() {
        assert_eq!(standings(&[(0, 9), (0, 1), (0, 1), (0, 8)]), "-++-");
    }

    #[test]
    fn a_tie_fails_everyone() {
        assert_eq!(standings(&[(0, 1), (0, 2)]), "--");
        assert_eq!(standings(&[(0, 1), (0, 2), (0, 1), (0, 2), (0, 3)]), "-----");
    }

    #[test]
    fn different_problems_do_not_vote_on_each_other() {
        assert_eq!(standings(&[(0, 1), (1, 2), (0, 1), (1, 2), (2, 3)]), "++++?");
    }
}
