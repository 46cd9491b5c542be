//! Orders a graph's commands by dependency level.
//!
//! A command's level is one above the highest earlier command that it conflicts with. Commands of
//! one level are independent, so a whole level needs a single barrier.

use std::ops::Range;

use super::hazards::Access;

/// The lowest levels at which some memory can next be used.
#[derive(Clone, Copy, Debug, Default)]
struct EarliestLevels {
    to_read: u32,
    to_write: u32,
}

impl EarliestLevels {
    fn raise(&mut self, other: Self) {
        self.to_read = self.to_read.max(other.to_read);
        self.to_write = self.to_write.max(other.to_write);
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct TreeNode {
    /// From the accesses that cover all of the node's bytes.
    all: EarliestLevels,
    /// From the accesses that cover any of them, and were noted here or below.
    any: EarliestLevels,
}

/// One memory, as a segment tree over the intervals between the starts and ends of its accesses. An
/// access then takes logarithmic time, however many intervals it spans. That matters when, for
/// example, each step reads all that the earlier steps appended.
#[derive(Debug, Default)]
struct Memory {
    /// Where the accesses start and end, in order.
    edges: Vec<u64>,
    /// Node 1 is the root, node `n` has the children `2n` and `2n + 1`, and the second half are the
    /// leaves.
    nodes: Vec<TreeNode>,
}

impl Memory {
    fn leaves(&self, range: &Range<u64>) -> Range<usize> {
        let leaf = |byte| self.nodes.len() / 2 + self.edges.partition_point(|&edge| edge < byte);
        leaf(range.start)..leaf(range.end)
    }

    fn earliest(&self, access: &Access) -> u32 {
        let (leaves, mut free) = (self.leaves(&access.range), EarliestLevels::default());
        for_each_inner(leaves.clone(), |node| free.raise(self.nodes[node].any));
        for_each_border(leaves, |node| free.raise(self.nodes[node].all));
        if access.write { free.to_write } else { free.to_read }
    }

    fn note(&mut self, access: &Access, level: u32) {
        let free = EarliestLevels {
            to_read: if access.write { level + 1 } else { 0 },
            to_write: level + 1,
        };
        let leaves = self.leaves(&access.range);
        for_each_inner(leaves.clone(), |node| {
            self.nodes[node].all.raise(free);
            self.nodes[node].any.raise(free);
        });
        for_each_border(leaves, |node| self.nodes[node].any.raise(free));
    }
}

/// Visits the fewest nodes that together cover exactly these leaves.
fn for_each_inner(Range { mut start, mut end }: Range<usize>, mut visit: impl FnMut(usize)) {
    while start < end {
        if start % 2 == 1 {
            visit(start);
        }
        if end % 2 == 1 {
            visit(end - 1);
        }
        (start, end) = (start.div_ceil(2), end / 2);
    }
}

/// Visits the ancestors of the first and the last leaf. They include those of every inner node.
fn for_each_border(leaves: Range<usize>, mut visit: impl FnMut(usize)) {
    let (mut first, mut last) = (leaves.start / 2, (leaves.end - 1) / 2);
    while first > 0 {
        visit(first);
        visit(last);
        (first, last) = (first / 2, last / 2);
    }
}

/// Gives levels to commands, in program order.
#[derive(Debug)]
pub(crate) struct Scheduler {
    memories: Vec<Memory>,
    floor: u32,
    height: u32,
}

impl Scheduler {
    /// A scheduler for commands that make these accesses, and no others.
    pub(crate) fn new<'a>(accesses: impl IntoIterator<Item = &'a Access>) -> Self {
        let mut memories: Vec<Memory> = Vec::new();
        for Access { memory, range, .. } in accesses {
            if *memory >= memories.len() {
                memories.resize_with(memory + 1, Memory::default);
            }
            let edges = &mut memories[*memory].edges;
            if !edges.ends_with(&[range.start, range.end]) {
                edges.extend([range.start, range.end]);
            }
        }
        for Memory { edges, nodes } in &mut memories {
            edges.sort_unstable();
            edges.dedup();
            *nodes =
                vec![TreeNode::default(); 2 * edges.len().saturating_sub(1).next_power_of_two()];
        }
        Self { memories, floor: 0, height: 0 }
    }

    /// The level of the next command.
    pub(crate) fn place(&mut self, accesses: &[Access]) -> u32 {
        let earliest = accesses.iter().map(|access| self.memories[access.memory].earliest(access));
        let level = earliest.fold(self.floor, u32::max);
        accesses.iter().for_each(|access| self.memories[access.memory].note(access, level));
        self.height = self.height.max(level + 1);
        level
    }

    /// Puts all later commands above all earlier ones.
    pub(crate) fn add_barrier(&mut self) {
        self.floor = self.height;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::hazards::tests::programs;

    proptest! {
        #[test]
        fn each_level_is_the_lowest_that_keeps_conflicts_in_order(program in programs()) {
            let mut scheduler = Scheduler::new(program.iter().flatten());
            let mut levels: Vec<u32> = Vec::new();
            for command in &program {
                let conflicts = |earlier: &[Access]| {
                    command.iter().any(|a| earlier.iter().any(|b| a.conflicts_with(b)))
                };
                let below = program.iter().zip(&levels).filter(|(earlier, _)| conflicts(earlier));
                let expected = below.map(|(_, level)| level + 1).max().unwrap_or(0);
                levels.push(scheduler.place(command));
                prop_assert_eq!(levels.last(), Some(&expected));
            }
        }
    }

    #[test]
    fn a_fence_separates_independent_commands() {
        let writes = [0, 1, 2].map(|memory| Access { memory, range: 0..4, write: true });
        let mut scheduler = Scheduler::new(&writes);
        assert_eq!([0, 0, 1].map(|memory| scheduler.place(&writes[memory..=memory])), [0, 1, 0]);
        scheduler.add_barrier();
        assert_eq!(scheduler.place(&writes[2..]), 2);
    }

    #[test]
    fn an_access_visits_few_nodes_however_many_pieces_it_spans() {
        const PIECES: usize = 1 << 20;
        let mut visits = 0;
        for_each_inner(PIECES + 1..2 * PIECES - 1, |_| visits += 1);
        for_each_border(PIECES + 1..2 * PIECES - 1, |_| visits += 1);
        assert!(visits <= 4 * 20, "{visits}");
    }
}
