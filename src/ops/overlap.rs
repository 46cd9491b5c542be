//! Whether two strided views of one allocation have a byte in common. Plain data.
//!
//! That is whether a linear equation has a solution in bounded integers, which is hard in general.
//! But the strides of real views are nested, and then a search from the largest is short.

use smallvec::SmallVec;

/// The search gives up after trying this many values, and the views then count as overlapping.
const BUDGET: usize = 1 << 16;

/// `stride · i`, for `i` from 0 to `last`.
#[derive(Clone, Copy)]
struct Term {
    stride: usize,
    last: usize,
}

/// The bytes of a view that is not empty: `first`, plus a value of each term.
pub(super) struct Footprint {
    first: usize,
    terms: SmallVec<[Term; 8]>,
}

impl Footprint {
    /// `axes` are sizes, and strides in elements of `size` bytes.
    pub fn new(first: usize, size: usize, axes: impl Iterator<Item = (usize, usize)>) -> Self {
        let axes = axes.map(|(count, stride)| Term { stride: stride * size, last: count - 1 });
        let terms = axes.chain([Term { stride: 1, last: size - 1 }]);
        Self { first, terms: terms.filter(|term| term.stride > 0 && term.last > 0).collect() }
    }

    pub fn may_meet(&self, other: &Self) -> bool {
        // Counting the other's terms back from its last byte puts all on one side of the equation.
        let Some(target) = (other.first + reach(&other.terms)).checked_sub(self.first) else {
            return false;
        };
        let mut terms: Vec<Term> = self.terms.iter().chain(&other.terms).copied().collect();
        terms.sort_by_key(|term| term.stride);
        // A term joins a finer one that leaves no gap between its steps.
        terms.dedup_by(|coarse, fine| {
            let ratio = coarse.stride / fine.stride;
            let joins = coarse.stride.is_multiple_of(fine.stride) && ratio <= fine.last + 1;
            fine.last += if joins { ratio * coarse.last } else { 0 };
            joins
        });
        may_sum_to(&terms, target, &mut { BUDGET })
    }
}

fn reach(terms: &[Term]) -> usize {
    terms.iter().map(|term| term.stride * term.last).sum()
}

/// The terms are sorted by stride.
fn may_sum_to(terms: &[Term], target: usize, budget: &mut usize) -> bool {
    let Some((&Term { stride, last }, finer)) = terms.split_last() else { return target == 0 };
    let least = target.saturating_sub(reach(finer)).div_ceil(stride);
    (least..=last.min(target / stride)).any(|i| {
        *budget = budget.saturating_sub(1);
        *budget == 0 || may_sum_to(finer, target - i * stride, budget)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;
    use crate::ops::layout::{
        Layout,
        tests::{layouts, places},
    };

    fn footprint(layout: &Layout, size: usize) -> Footprint {
        Footprint::new(layout.offset * size, size, layout.steps())
    }

    proptest! {
        #[test]
        fn views_meet_just_if_they_share_a_byte(
            a in layouts(),
            b in layouts(),
            sizes in prop::array::uniform2(prop::sample::select(&[1usize, 2, 4, 8])),
        ) {
            let bytes = |layout, size| -> HashSet<usize> {
                places(layout).into_iter().flat_map(|at| at * size..(at + 1) * size).collect()
            };
            let meet = !bytes(&a, sizes[0]).is_disjoint(&bytes(&b, sizes[1]));
            prop_assert_eq!(footprint(&a, sizes[0]).may_meet(&footprint(&b, sizes[1])), meet);
        }
    }

    #[test]
    fn large_interleaved_views_are_told_apart() {
        let whole = Layout::contiguous(&[300, 1 << 20, 3, 64]).unwrap();
        let part = |axis, range| footprint(&whole.slice(axis, range).unwrap(), 2);
        assert!(!part(2, 0..1).may_meet(&part(2, 1..3)));
        assert!(!part(3, 32..64).may_meet(&part(3, 0..32)));
        assert!(part(3, 31..64).may_meet(&part(3, 0..32)));
    }
}
