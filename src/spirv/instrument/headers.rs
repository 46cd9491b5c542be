//! Moves the code of each loop's header into the loop's body.
//!
//! An `OpLoopMerge` must stay in the block that the back edge leads to, so no pass can add a branch
//! to a header. Optimised shaders have accesses there.

use std::{collections::HashMap, mem};

use spirv::Op;

use super::{Editor, editor::blocks};
use crate::spirv::{
    binary::{Instruction, split},
    sections::Section,
};

pub(crate) fn empty_loop_headers(module: &mut Editor) {
    split_headers(module, |header| {
        header.code.iter().any(|it| !matches!(it.op(), Some(Op::Line | Op::NoLine)))
    });
}

/// Also splits the headers that have no code, so that each leads to a block that all iterations
/// pass.
#[cfg(feature = "sanitize")]
pub(super) fn split_loop_headers(module: &mut Editor) {
    split_headers(module, |_| true);
}

fn split_headers(module: &mut Editor, is_chosen: fn(&LoopHeader) -> bool) {
    let code = mem::take(&mut module.sections[Section::Functions]);
    let code: Vec<Instruction> = split(&code).flatten().collect();
    let headers = blocks(&code).filter_map(LoopHeader::new).filter(is_chosen);
    let last_labels: HashMap<u32, u32> = headers.map(|it| (it.label, module.new_id())).collect();
    for block in blocks(&code) {
        match LoopHeader::new(block).filter(is_chosen) {
            Some(header) => header.rewrite(module, &last_labels),
            None => module.copy(block, &last_labels),
        }
    }
}

/// A loop's header.
struct LoopHeader<'a> {
    label: u32,
    /// The `OpLabel` and the `OpPhi`s.
    start: &'a [Instruction<'a>],
    code: &'a [Instruction<'a>],
    merge: Instruction<'a>,
    /// The branch, and whatever comes before the next block.
    end: &'a [Instruction<'a>],
}

impl<'a> LoopHeader<'a> {
    fn new(block: &'a [Instruction<'a>]) -> Option<Self> {
        let (before, rest) =
            block.split_at(block.iter().position(|it| it.op() == Some(Op::LoopMerge))?);
        let last_phi =
            before.iter().rposition(|it| matches!(it.op(), Some(Op::Label | Op::Phi)))?;
        let (start, code) = before.split_at(last_phi + 1);
        let label = block[0].operand(0)?;
        Some(Self { label, start, code, merge: rest[0], end: &rest[1..] })
    }

    /// Writes three blocks: the header, its code, and its branch.
    fn rewrite(&self, module: &mut Editor, last_labels: &HashMap<u32, u32>) {
        let last_label = last_labels[&self.label];
        let mut merge = self.merge.operands(0).to_vec();
        // A loop of one block is its own continue target. Its last part takes that role.
        let branches_back = self.end.first().is_some_and(|it| it.operands(0).contains(&self.label));
        if let Some(target) =
            merge.get_mut(1).filter(|target| **target == self.label && branches_back)
        {
            *target = last_label;
        }
        module.copy(self.start, last_labels);
        module.add(Section::Functions, Op::LoopMerge, &merge);
        let body = module.new_id();
        module.branch_to_new_block(body);
        let line = self.start.iter().rfind(|it| matches!(it.op(), Some(Op::Line | Op::NoLine)));
        module.copy(line.copied().as_slice(), last_labels);
        module.copy(self.code, last_labels);
        module.branch_to_new_block(last_label);
        module.copy(self.end, last_labels);
    }
}
