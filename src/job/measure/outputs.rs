//! Compares a variant's outputs with those of a reference, or of the other variants.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use vkrun::Result;

use crate::job::{
    Prepared,
    data::{self, Array, Pairing, Tolerance},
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
    /// For each problem.
    groups: HashMap<u64, Vec<Group>>,
    /// How often two variants' outputs had to be searched for a difference.
    searches: usize,
}

/// Variants of one problem that agree. Only the first one's outputs are kept.
#[derive(Debug)]
struct Group {
    outputs: Outputs,
    tolerance: Tolerance,
    variants: Vec<usize>,
    /// The output and the index at which it last differed from another group. A wrong value mostly
    /// differs from all groups, so looking there first saves a search for each pair of them.
    last_difference: Option<(usize, usize)>,
}

impl Group {
    fn pairing<'a>(&'a self, other: &'a Self, output: usize) -> Option<Pairing<'a>> {
        let ((name, ours), (_, theirs)) = (self.outputs.get(output)?, other.outputs.get(output)?);
        Pairing::new(name, ours, theirs, self.tolerance).ok()
    }

    fn differs_at(&self, other: &Self, (output, index): (usize, usize)) -> bool {
        self.pairing(other, output).is_none_or(|pairing| pairing.excess_at(index).is_some())
    }

    fn first_difference(&self, other: &Self) -> Option<(usize, usize)> {
        (0..self.outputs.len()).find_map(|output| match self.pairing(other, output) {
            Some(pairing) => pairing.differences().next().map(|(index, _)| (output, index)),
            None => Some((output, 0)),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Agreement {
    /// No other variant solves its problem.
    Alone,
    /// It is in the largest group.
    Agreed,
    Wrong(String),
}

impl Vote {
    pub fn cast(&mut self, variant: usize, problem: u64, outputs: Outputs, tolerance: Tolerance) {
        let mut new = Group { outputs, tolerance, variants: vec![variant], last_difference: None };
        let groups = self.groups.entry(problem).or_default();
        for group in groups.iter_mut() {
            if new
                .last_difference
                .into_iter()
                .chain(group.last_difference)
                .any(|at| new.differs_at(group, at))
            {
                continue;
            }
            self.searches += 1;
            let Some(at) = new.first_difference(group) else { return group.variants.push(variant) };
            (new.last_difference, group.last_difference) = (Some(at), Some(at));
        }
        groups.push(new);
    }

    /// Each variant's agreement. In a tie nobody can be trusted, so all are wrong.
    pub fn count(self) -> impl Iterator<Item = (usize, Agreement)> {
        log::debug!("the variants' outputs were searched for a difference {} times", self.searches);
        let mut agreements = Vec::new();
        for mut groups in self.groups.into_values() {
            groups.sort_by_key(|group| group.variants.len());
            groups.reverse();
            for (rank, group) in groups.iter().enumerate() {
                let other = groups.get(usize::from(rank == 0));
                let agreement = match other.filter(|r| r.variants.len() >= group.variants.len()) {
                    Some(other) => Agreement::Wrong(disagreement(group, other)),
                    None if group.variants.len() == 1 => Agreement::Alone,
                    None => Agreement::Agreed,
                };
                agreements
                    .extend(group.variants.iter().map(|&variant| (variant, agreement.clone())));
            }
        }
        agreements.into_iter()
    }
}

fn disagreement(group: &Group, other: &Group) -> String {
    let is_tie = other.variants.len() == group.variants.len();
    let what = if is_tie { "the variants disagree" } else { "most variants differ" };
    let detail = difference(&group.outputs, &other.outputs, group.tolerance);
    detail.map_or(what.to_owned(), |detail| format!("{what}: {detail}"))
}

#[cfg(test)]
mod tests {
    use vkrun::ScalarType;

    use super::*;

    /// Each variant is its problem and its one output byte.
    fn agreements(variants: &[(u64, u8)]) -> String {
        let mut vote = Vote::default();
        for (index, &(problem, value)) in variants.iter().enumerate() {
            let output = Array::new(ScalarType::U8, vec![1], vec![value]).unwrap();
            vote.cast(index, problem, vec![("y".into(), output)], Tolerance::default());
        }
        let mut agreements: Vec<_> = vote.count().collect();
        agreements.sort_by_key(|&(index, _)| index);
        let mark = |(_, agreement): &(_, Agreement)| match agreement {
            Agreement::Alone => '?',
            Agreement::Agreed => '+',
            Agreement::Wrong(_) => '-',
        };
        agreements.iter().map(mark).collect()
    }

    #[test]
    fn the_largest_group_is_right_even_if_the_first_variant_is_not_in_it() {
        assert_eq!(agreements(&[(0, 9), (0, 1), (0, 1), (0, 8)]), "-++-");
    }

    #[test]
    fn searches_grow_with_the_variants_and_not_with_their_pairs() {
        const COUNT: usize = 200;
        // A wrong last value; a wrong value at a place of its own; work that stops early.
        let mistakes: [fn(&mut [u8], usize); 3] = [
            |bytes, variant| bytes[999] = variant as u8,
            |bytes, variant| bytes[variant * 37 % COUNT] = 1,
            |bytes, variant| bytes[..variant].fill(1),
        ];
        for mistake in mistakes {
            let mut vote = Vote::default();
            for variant in 0..COUNT {
                let mut output = Array::zeros(ScalarType::U8, vec![1000]).unwrap();
                mistake(output.bytes_mut(), variant);
                vote.cast(variant, 0, vec![("y".into(), output)], Tolerance::default());
            }
            assert_eq!(vote.groups[&0].len(), COUNT);
            assert!(vote.searches <= 3 * COUNT, "{} searches", vote.searches);
        }
    }

    #[test]
    fn a_tie_fails_everyone() {
        assert_eq!(agreements(&[(0, 1), (0, 2)]), "--");
        assert_eq!(agreements(&[(0, 1), (0, 2), (0, 1), (0, 2), (0, 3)]), "-----");
    }

    #[test]
    fn different_problems_do_not_vote_on_each_other() {
        assert_eq!(agreements(&[(0, 1), (1, 2), (0, 1), (1, 2), (2, 3)]), "++++?");
    }
}
