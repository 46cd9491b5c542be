//! Which resource a name stands for after some rounds of swaps.

use std::collections::HashMap;

/// The swaps of one round are a permutation. It is kept as its cycles, so that any number of rounds
/// is a single step along one of them.
pub(super) struct Swaps {
    cycles: Vec<Vec<usize>>,
    /// For each resource that is swapped, its cycle and its place there.
    places: HashMap<usize, (usize, usize)>,
    /// After so many rounds every name is back where it started.
    period: u32,
}

impl Swaps {
    /// The pairs are exchanged in their order.
    pub fn new(pairs: &[[usize; 2]]) -> Self {
        let mut next: HashMap<usize, usize> = pairs.iter().flatten().map(|&it| (it, it)).collect();
        for &[a, b] in pairs {
            next.extend([(a, next[&b]), (b, next[&a])]);
        }
        let mut swaps = Self { cycles: Vec::new(), places: HashMap::new(), period: 1 };
        for &first in pairs.iter().flatten() {
            if swaps.places.contains_key(&first) {
                continue;
            }
            let after = |index: &usize| Some(next[index]).filter(|&it| it != first);
            let cycle = Vec::from_iter(std::iter::successors(Some(first), after));
            let number = swaps.cycles.len();
            swaps.places.extend(cycle.iter().zip(0..).map(|(&index, at)| (index, (number, at))));
            swaps.period = common_multiple(swaps.period, cycle.len() as u32);
            swaps.cycles.push(cycle);
        }
        swaps
    }

    /// The resource that stands in for `index` after so many rounds.
    pub fn holder(&self, index: usize, rounds: u32) -> usize {
        self.places.get(&index).map_or(index, |&(cycle, at)| {
            let cycle = &self.cycles[cycle];
            cycle[(at + rounds as usize) % cycle.len()]
        })
    }

    /// The fewest rounds after which all holders are as they are after `rounds`.
    pub fn phase(&self, rounds: u32) -> u32 {
        rounds % self.period
    }
}

/// The least, or else `u32::MAX`, which no count of rounds reaches.
fn common_multiple(a: u32, b: u32) -> u32 {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::fuzz::seeds;

    #[test]
    fn holders_and_phases_are_those_of_swapping_round_by_round() {
        for seed in seeds(200) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let pairs =
                Vec::from_iter((0..rng.usize(..8)).map(|_| [rng.usize(..9), rng.usize(..9)]));
            let (swaps, start) = (Swaps::new(&pairs), Vec::from_iter(0..9));
            let mut holders = start.clone();
            for round in 0..30 {
                let found = Vec::from_iter((0..9).map(|index| swaps.holder(index, round)));
                assert_eq!(found, holders, "round {round} of {pairs:?}");
                assert_eq!(swaps.phase(round) == 0, holders == start, "round {round} of {pairs:?}");
                pairs.iter().for_each(|&[a, b]| holders.swap(a, b));
            }
        }
    }
}
