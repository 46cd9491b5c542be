//! Lets a graph's temporaries share memory.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
};

/// A buffer that is in use only from level `first` to level `last`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Temporary {
    pub size: u64,
    pub first: u32,
    pub last: u32,
}

/// The blocks of memory to allocate, and which one each temporary gets.
#[derive(Debug)]
pub(crate) struct Placement {
    pub block_sizes: Vec<u64>,
    pub block_of: Vec<usize>,
}

/// Goes up the levels, and gives each temporary the smallest free block that holds it. Where none
/// does, the largest free block grows.
pub(crate) fn place(temporaries: &[Temporary]) -> Placement {
    let mut order: Vec<usize> = (0..temporaries.len()).collect();
    order.sort_by_key(|&i| (temporaries[i].first, Reverse(temporaries[i].size)));

    let mut block_sizes = Vec::new();
    let mut block_of = vec![0; temporaries.len()];
    let mut free = BTreeSet::new();
    let mut busy = BinaryHeap::new();
    for i in order {
        let Temporary { size, first, last } = temporaries[i];
        while let Some(&Reverse((until, block))) = busy.peek()
            && until < first
        {
            busy.pop();
            free.insert((block_sizes[block], block));
        }
        let best = free.range((size, 0)..).next().or(free.last()).copied();
        let (_, block) = best.and_then(|best| free.take(&best)).unwrap_or_else(|| {
            block_sizes.push(0);
            (0, block_sizes.len() - 1)
        });
        block_sizes[block] = size.max(block_sizes[block]);
        block_of[i] = block;
        busy.push(Reverse((last, block)));
    }
    Placement { block_sizes, block_of }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn blocks_fit_and_are_never_shared_within_a_level(
            specs in vec((1..100u64, 0..12u32, 0..4u32), 0..40)
        ) {
            let all: Vec<_> = specs
                .iter()
                .map(|&(size, first, len)| Temporary { size, first, last: first + len })
                .collect();
            let Placement { block_sizes, block_of } = place(&all);
            for (i, a) in all.iter().enumerate() {
                prop_assert!(block_sizes[block_of[i]] >= a.size);
                for (j, b) in all[..i].iter().enumerate() {
                    let apart = a.last < b.first || b.last < a.first;
                    prop_assert!(apart || block_of[i] != block_of[j]);
                }
            }
            let live = |level| all.iter().filter(|t| (t.first..=t.last).contains(&level)).count();
            prop_assert_eq!(Some(block_sizes.len()), (0..16).map(live).max());
        }
    }
}
