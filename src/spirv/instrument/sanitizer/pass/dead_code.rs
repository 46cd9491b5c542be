//! Finds the blocks that constants rule out.
//!
//! A kernel with specialisation constants is often mostly dead code. Checks there would cost time
//! to compile, and its accesses would make the shadow memory larger than it need be.

use std::collections::{HashMap, HashSet};

use spirv::Op;

use super::{
    Id,
    flow::targets,
    module::{Module, Type},
};
use crate::spirv::binary::Instruction;

/// Each round can use what the last has learnt of `OpPhi`s. Stopping early only leaves more alive.
const ROUNDS: usize = 4;

/// The labels of a function's blocks that can never run.
pub(super) fn dead_blocks(module: &Module, function: &[Instruction]) -> HashSet<Id> {
    let mut dead = HashSet::new();
    for _ in 0..ROUNDS {
        let mut folder = Folder { module, values: HashMap::new() };
        let mut blocks: Vec<(Id, Vec<Id>)> = Vec::new();
        for &instruction in function {
            folder.fold(instruction, &dead);
            match (instruction.op(), instruction.operand(0), blocks.last_mut()) {
                (Some(Op::Label), Some(label), _) => blocks.push((label, Vec::new())),
                (.., Some((_, successors))) => successors.extend(folder.targets(instruction)),
                _ => {}
            }
        }
        let mut pending = Vec::from_iter(blocks.first().map(|(label, _)| *label));
        let mut unreached: HashMap<Id, Vec<Id>> = blocks.into_iter().collect();
        while let Some(label) = pending.pop() {
            pending.extend(unreached.remove(&label).unwrap_or_default());
        }
        if unreached.len() == dead.len() {
            break;
        }
        dead = unreached.into_keys().collect();
    }
    dead
}

struct Folder<'a> {
    module: &'a Module,
    /// The results that are known. Truth values are 0 and 1, and no integer is negative.
    values: HashMap<Id, u32>,
}

impl Folder<'_> {
    fn value(&self, id: Id) -> Option<u32> {
        // Comparisons with and without a sign agree below 2³¹.
        self.values.get(&id).copied().or(self.module.constant(id)).filter(|&it| it < 1 << 31)
    }

    fn fold(&mut self, instruction: Instruction, dead: &HashSet<Id>) {
        let (Some(op), &[_, result, ref operands @ ..]) =
            (instruction.op(), instruction.operands(0))
        else {
            return;
        };
        let value = match (op, operands) {
            (Op::Phi, pairs) => {
                let live = pairs.chunks_exact(2).filter(|pair| !dead.contains(&pair[1]));
                live.map(|pair| self.value(pair[0])).reduce(|a, b| a.filter(|_| a == b)).flatten()
            }
            (Op::LogicalNot, &[a]) => self.value(a).map(|it| it ^ 1),
            (_, &[a, b]) => self.test(op, a, b).map(u32::from),
            _ => None,
        };
        self.values.extend(value.map(|value| (result, value)));
    }

    fn test(&self, op: Op, a: Id, b: Id) -> Option<bool> {
        if !matches!(
            self.module.ty(self.module.type_of(a)),
            Type::Bool | Type::Int { bits: 32, .. }
        ) {
            return None;
        }
        Some(match (op, self.value(a), self.value(b)) {
            (Op::LogicalAnd, Some(0), _) | (Op::LogicalAnd, _, Some(0)) => false,
            (Op::LogicalOr, Some(1), _) | (Op::LogicalOr, _, Some(1)) => true,
            (Op::LogicalAnd | Op::LogicalOr, Some(a), Some(_)) => a != 0,
            (Op::IEqual | Op::LogicalEqual, a, b) => a? == b?,
            (Op::INotEqual | Op::LogicalNotEqual, a, b) => a? != b?,
            (Op::ULessThan | Op::SLessThan, a, b) => a? < b?,
            (Op::ULessThanEqual | Op::SLessThanEqual, a, b) => a? <= b?,
            (Op::UGreaterThan | Op::SGreaterThan, a, b) => a? > b?,
            (Op::UGreaterThanEqual | Op::SGreaterThanEqual, a, b) => a? >= b?,
            _ => return None,
        })
    }

    /// The labels that an instruction can branch to, given what is known.
    fn targets(&self, instruction: Instruction) -> Vec<Id> {
        let selector = instruction.operand(0).unwrap_or(0);
        let is_word =
            matches!(self.module.ty(self.module.type_of(selector)), Type::Int { bits: 32, .. });
        match (instruction.op(), self.value(selector), instruction.operands(1)) {
            (Some(Op::BranchConditional), Some(condition), &[yes, no, ..]) => {
                vec![if condition != 0 { yes } else { no }]
            }
            (Some(Op::Switch), Some(value), &[default, ref cases @ ..]) if is_word => {
                vec![
                    cases
                        .chunks_exact(2)
                        .find(|case| case[0] == value)
                        .map_or(default, |case| case[1]),
                ]
            }
            _ => targets(self.module, instruction),
        }
    }
}

/// The instructions that are not in dead blocks.
pub(super) fn live<'a>(code: &[Instruction<'a>], dead: &HashSet<Id>) -> Vec<Instruction<'a>> {
    let mut is_dead = false;
    let mut is_live = |it: &Instruction| {
        match it.op() {
            Some(Op::Label) => is_dead = it.operand(0).is_some_and(|label| dead.contains(&label)),
            Some(Op::FunctionEnd) => is_dead = false,
            _ => {}
        }
        !is_dead
    };
    code.iter().copied().filter(&mut is_live).collect()
}
