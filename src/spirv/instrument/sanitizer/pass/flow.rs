//! The control flow of one function.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use spirv::Op;

use super::{
    Id,
    module::{Module, Type},
};
use crate::spirv::binary::Instruction;

pub(super) struct Flow {
    /// The blocks in their order, in which each comes after those that dominate it.
    positions: HashMap<Id, usize>,
    successors: Vec<Vec<usize>>,
    /// For each block, the numbers of those that it dominates. The first is its own.
    dominated: Vec<Range<usize>>,
    pub loops: Vec<Loop>,
}

/// A loop whose header has been emptied.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    header: Id,
    /// The block after the header, which every iteration passes.
    pub body: Id,
    pub merge: Id,
    continue_target: Id,
}

impl Flow {
    pub(super) fn new(module: &Module, function: &[Instruction]) -> Self {
        let labels =
            function.iter().filter(|it| it.op() == Some(Op::Label)).filter_map(|it| it.operand(0));
        let positions: HashMap<Id, usize> = labels.zip(0..).collect();
        let (mut successors, mut loops, mut header) = (Vec::<Vec<usize>>::new(), Vec::new(), 0);
        for (it, next) in function.iter().zip(function.iter().skip(1)) {
            match (it.op(), it.operands(0), next.operand(0)) {
                (Some(Op::Label), &[label], _) => {
                    header = label;
                    successors.push(Vec::new());
                }
                (Some(Op::LoopMerge), &[merge, continue_target, ..], Some(body)) => {
                    loops.push(Loop { header, body, merge, continue_target });
                }
                _ => {
                    let targets =
                        targets(module, *it).into_iter().filter_map(|label| positions.get(&label));
                    successors
                        .last_mut()
                        .into_iter()
                        .zip([targets])
                        .for_each(|(all, more)| all.extend(more));
                }
            }
        }
        // A damaged function can end in a label.
        successors.resize(positions.values().max().map_or(0, |last| last + 1), Vec::new());
        Self { positions, dominated: subtrees(&dominators(&successors)), successors, loops }
    }

    /// Whether every way to the block `later` leads through `earlier`.
    pub(super) fn dominates(&self, earlier: Id, later: Id) -> bool {
        let (Some(&earlier), Some(&later)) =
            (self.positions.get(&earlier), self.positions.get(&later))
        else {
            return false;
        };
        self.dominated[earlier].contains(&self.dominated[later].start)
    }

    /// The loops from which a function may not return: those in a continue construct.
    pub(super) fn loops_without_exit(&self) -> HashSet<Id> {
        let mut inside = HashSet::new();
        for it in &self.loops {
            let ends = [it.header, it.merge].map(|label| self.positions.get(&label).copied());
            let mut pending = Vec::from_iter(self.positions.get(&it.continue_target).copied());
            while let Some(block) = pending.pop() {
                if inside.insert(block) {
                    let next = self.successors.get(block).into_iter().flatten();
                    pending.extend(next.filter(|&&next| !ends.contains(&Some(next))));
                }
            }
        }
        let is_inside = |body: &Id| self.positions.get(body).is_some_and(|it| inside.contains(it));
        self.loops.iter().map(|it| it.body).filter(is_inside).collect()
    }
}

/// The labels that an instruction can branch to.
pub(super) fn targets(module: &Module, instruction: Instruction) -> Vec<Id> {
    match (instruction.op(), instruction.operands(0)) {
        (Some(Op::Branch), &[label]) => vec![label],
        (Some(Op::BranchConditional), &[_, yes, no, ..]) => vec![yes, no],
        (Some(Op::Switch), &[selector, ref cases @ ..]) => {
            let is_wide = matches!(module.ty(module.type_of(selector)), Type::Int { bits: 64, .. });
            cases.iter().step_by(2 + usize::from(is_wide)).copied().collect()
        }
        _ => Vec::new(),
    }
}

/// Each block's immediate dominator. The first block and unreachable ones have none.
///
/// The algorithm is that of Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm". It
/// needs only that a block comes after its dominators, as SPIR-V demands.
fn dominators(successors: &[Vec<usize>]) -> Vec<Option<usize>> {
    // With the latest first, the many exits of one loop share a single walk up the tree.
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (block, all) in successors.iter().enumerate().rev() {
        all.iter().for_each(|&next| predecessors[next].push(block));
    }
    let mut dominators: Vec<Option<usize>> = vec![None; successors.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (next, all) in predecessors.iter().enumerate().skip(1) {
            let meet = |mut a: usize, mut b: usize| {
                while a != b || a >= next {
                    let later = if a >= b { &mut a } else { &mut b };
                    *later = dominators[*later].unwrap_or(0);
                }
                a
            };
            let reached = all.iter().filter(|&&block| block == 0 || dominators[block].is_some());
            let found = (reached.copied().chain(dominators[next]))
                .fold(None, |found, block| Some(meet(block, found.unwrap_or(block))));
            has_changed |= std::mem::replace(&mut dominators[next], found) != found;
        }
    }
    dominators
}

/// Numbers the nodes of a forest so that each subtree is a range, which starts with its root. A
/// parent must come before its children.
fn subtrees(parents: &[Option<usize>]) -> Vec<Range<usize>> {
    let mut sizes = vec![1; parents.len()];
    for (node, parent) in parents.iter().enumerate().rev() {
        parent.iter().for_each(|&parent| sizes[parent] += sizes[node]);
    }
    // Each range grows to its full size as the node's children take their numbers from its end.
    let (mut ranges, mut roots_end) = (Vec::<Range<usize>>::new(), 0);
    for (parent, size) in parents.iter().zip(sizes) {
        let end = parent.map_or(&mut roots_end, |parent| &mut ranges[parent].end);
        let start = std::mem::replace(end, *end + size);
        ranges.push(start..start + 1);
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_is_dominated_by_its_fork_and_a_back_edge_changes_nothing() {
        let successors = [vec![1], vec![2, 3], vec![4], vec![4], vec![1, 5], vec![], vec![5]];
        assert_eq!(
            dominators(&successors),
            [None, Some(0), Some(1), Some(1), Some(1), Some(4), None]
        );
    }

    #[test]
    fn a_subtree_holds_the_numbers_of_its_descendants_and_no_others() {
        let parents = [None, Some(0), Some(0), Some(1), None, Some(2), Some(4)];
        assert_eq!(subtrees(&parents), [0..5, 1..3, 3..5, 2..3, 5..7, 4..5, 6..7]);
    }
}
