//! The control flow of one function.

use std::collections::{HashMap, HashSet};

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
    /// Each block's immediate dominator. The first block and unreachable ones have none.
    dominators: Vec<Option<usize>>,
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
        Self { positions, dominators: dominators(&successors), successors, loops }
    }

    /// Whether every way to the block `later` leads through `earlier`.
    pub(super) fn dominates(&self, earlier: Id, later: Id) -> bool {
        let (Some(&earlier), Some(&later)) =
            (self.positions.get(&earlier), self.positions.get(&later))
        else {
            return false;
        };
        let chain = std::iter::successors(Some(later), |&block| *self.dominators.get(block)?);
        chain.take_while(|&block| block >= earlier).any(|block| block == earlier)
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

/// The algorithm of Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm". It needs
/// only that a block comes after its dominators, as SPIR-V demands.
fn dominators(successors: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut dominators: Vec<Option<usize>> = vec![None; successors.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (block, next) in
            successors.iter().enumerate().flat_map(|(at, all)| all.iter().map(move |&it| (at, it)))
        {
            if next == 0 || block != 0 && dominators[block].is_none() {
                continue;
            }
            let (mut a, mut b) = (block, dominators[next].unwrap_or(block));
            while a != b || a >= next {
                let later = if a >= b { &mut a } else { &mut b };
                *later = dominators[*later].unwrap_or(0);
            }
            has_changed |= dominators[next].replace(a) != Some(a);
        }
    }
    dominators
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
}
