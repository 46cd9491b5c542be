//! Copies a function, and hands each instruction to the checks that concern it.

use std::collections::{HashMap, HashSet};

use spirv::{LoopControl, Op};

use super::{Id, Pass, access::Access, check_size, flow::Flow, grammar, marks::Use};
use crate::{
    error::Result,
    spirv::{
        binary::Instruction,
        instrument::sanitizer::{AccessKind, SanitizerMode},
        sections::Section,
    },
};

/// Where the copying of a function stands.
#[derive(Default)]
struct Progress<'a> {
    function: Id,
    /// The original label of the current block.
    block: Id,
    /// Whether the block has had only instructions that must come first, so that nothing can be
    /// added to it yet.
    is_at_start: bool,
    is_first_block: bool,
    /// It must come right before the branch, so it waits until that has been checked.
    merge: Option<Instruction<'a>>,
    /// Checks split blocks. This has the label of the last part of each.
    last_labels: HashMap<Id, Id>,
    /// Where each `OpPhi` starts in the new code, and the one for its marks.
    phis: Vec<(Instruction<'a>, usize, Option<usize>)>,
}

impl Pass<'_> {
    pub(super) fn rewrite_function(
        &mut self,
        function: &[Instruction],
        dead: &HashSet<Id>,
    ) -> Result<()> {
        let flow = Flow::new(&self.module, function);
        let mut progress = Progress::default();
        for &instruction in function {
            check_size(&self.module.editor)?;
            let is_debug_info = self.places.advance(&self.module, instruction);
            let Some(op) = instruction.op().filter(|_| !is_debug_info) else {
                self.copy_debug_info(instruction);
                continue;
            };
            if dead.contains(&progress.block) && op != Op::Label {
                progress.is_at_start = false;
                progress.phis.extend((op == Op::Phi).then(|| (instruction, self.code_len(), None)));
                self.module.copy(instruction);
                continue;
            }
            if progress.is_at_start && !matches!(op, Op::Phi | Op::Variable) {
                progress.is_at_start = false;
                if std::mem::take(&mut progress.is_first_block) {
                    self.enter_function(progress.function);
                    self.receive_marks(progress.function);
                }
                self.enter_block(progress.block);
            }
            self.rewrite_structure(&mut progress, op, instruction);
            // Variables must come before any debug instruction that follows the function's own.
            if op == Op::Label && progress.is_first_block {
                self.declare_loop_counters(&flow);
            }
        }
        self.complete_phis(&progress);
        Ok(())
    }

    fn copy_debug_info(&mut self, instruction: Instruction) {
        if matches!(instruction.op(), Some(Op::Line | Op::NoLine)) {
            self.module.line = instruction.words().to_vec();
        }
        self.module.copy(instruction);
    }

    fn rewrite_structure<'a>(
        &mut self,
        progress: &mut Progress<'a>,
        op: Op,
        instruction: Instruction<'a>,
    ) {
        let result = grammar::result(instruction).unwrap_or(0);
        match op {
            Op::Function => (progress.function, progress.is_first_block) = (result, true),
            Op::FunctionParameter | Op::FunctionEnd => {}
            Op::Label => {
                (progress.block, progress.is_at_start) = (result, true);
                self.module.label = result;
            }
            Op::Variable => self.shadow_variable(result, instruction.operand(3).is_some()),
            Op::Phi => {
                let of_marks = self.begin_marks_phi(instruction);
                progress.phis.push((instruction, self.code_len(), of_marks));
            }
            Op::SelectionMerge | Op::LoopMerge => return progress.merge = Some(instruction),
            Op::Branch
            | Op::BranchConditional
            | Op::Switch
            | Op::Return
            | Op::ReturnValue
            | Op::Unreachable => {
                match (op, instruction.operand(0)) {
                    (Op::BranchConditional | Op::Switch, Some(condition)) => {
                        self.use_value(condition, Use::Branch)
                    }
                    (Op::ReturnValue, Some(value)) => self.send_mark(progress.function, value),
                    (Op::Return, _) => self.leave_function(progress.function),
                    _ => self.count_iteration(progress.block, progress.function),
                }
                progress.last_labels.insert(progress.block, self.module.label);
                progress.merge.take().into_iter().for_each(|merge| self.copy_merge(merge));
            }
            _ => return self.rewrite_operation(op, instruction),
        }
        self.module.copy(instruction);
    }

    /// The checks of shadow memory are some hundred instructions each. Unrolling loops that have
    /// them would gain nothing, and makes a kernel take minutes to compile.
    fn copy_merge(&mut self, merge: Instruction) {
        match (merge.op(), merge.operands(0)) {
            (Some(Op::LoopMerge), &[end, next, ..]) if self.has_shadow() => {
                self.module.add(Op::LoopMerge, &[end, next, LoopControl::DONT_UNROLL.bits()]);
            }
            _ => self.module.copy(merge),
        }
    }

    pub(super) fn code_len(&self) -> usize {
        self.module.editor.sections[Section::Functions].len()
    }

    /// An `OpPhi` can name values and blocks that come later, so its operands are filled in last.
    fn complete_phis(&mut self, progress: &Progress) {
        for &(phi, start, of_marks) in &progress.phis {
            for (pair, at) in phi.operands(2).chunks_exact(2).zip((3..).step_by(2)) {
                let parent = progress.last_labels.get(&pair[1]).copied().unwrap_or(pair[1]);
                let mark = of_marks.and_then(|start| Some((start, self.mark_or_none(pair[0])?)));
                let code = &mut self.module.editor.sections[Section::Functions];
                code[start + at + 1] = parent;
                if let Some((start, mark)) = mark {
                    code[start + at..][..2].copy_from_slice(&[mark, parent]);
                }
            }
        }
    }

    /// Copies an instruction that is not part of the function's structure.
    fn rewrite_operation(&mut self, op: Op, instruction: Instruction) {
        if self.module.is_non_semantic(instruction) {
            return self.module.copy(instruction);
        }
        if let Some(access) = self.survey.access(&self.module, instruction) {
            return self.rewrite_access(access, instruction);
        }
        match op {
            Op::AccessChain | Op::InBoundsAccessChain => self.rewrite_access_chain(op, instruction),
            Op::FunctionCall => {
                self.count_call(instruction);
                self.rewrite_call(instruction);
            }
            Op::ControlBarrier => self.rewrite_barrier(instruction),
            Op::ImageRead | Op::ImageWrite | Op::ImageFetch => {
                self.use_inputs(instruction);
                let is_valid = self.check_texel(op, instruction);
                self.copy_if(is_valid, instruction, None);
            }
            Op::VectorExtractDynamic | Op::VectorInsertDynamic => {
                self.rewrite_component(op, instruction)
            }
            Op::UDiv | Op::SDiv | Op::UMod | Op::SRem | Op::SMod => {
                self.rewrite_division(op, instruction);
                self.propagate_marks(op, instruction);
            }
            _ => {
                self.forget_written_locals(op, instruction);
                self.copy_with_images(op, instruction);
                if !self.mark_lane_exchange(op, instruction) {
                    self.propagate_marks(op, instruction);
                }
                self.check_result(op, instruction);
            }
        }
    }

    /// Copies an instruction so that it runs only if it is valid. Otherwise its result is
    /// `fallback`, or zero.
    pub(super) fn copy_if(
        &mut self,
        is_valid: Option<Id>,
        instruction: Instruction,
        fallback: Option<Id>,
    ) {
        let Some(op) = instruction.op() else { return };
        let is_valid = is_valid.filter(|_| self.checks(SanitizerMode::Memory));
        match grammar::result(instruction) {
            Some(result) => {
                self.module.define_if(is_valid, result, op, instruction.operands(2), fallback)
            }
            None => self.module.add_if(is_valid, op, instruction.operands(0)),
        }
    }

    fn rewrite_access(&mut self, access: Access, instruction: Instruction) {
        let target = self.locate(access);
        let result = grammar::result(instruction);
        if let Some(local) = self.local_shadow(access.pointer, target.is_valid) {
            match (access.stored, result) {
                (Some(value), _) => self.store_marks(&local, value),
                (_, Some(result)) => self.load_marks(&local, result, &target.path),
                _ => {}
            }
        } else {
            self.use_inputs(instruction);
        }
        self.shadow_access(access, &target, result);
        match result {
            Some(handle) if access.kind == AccessKind::Read && self.is_handle(access.pointer) => {
                // No `OpPhi` can take an image, so it is its users that get the condition.
                self.note_handle(handle, &target);
                self.module.copy(instruction);
            }
            _ => self.copy_if(target.is_valid, instruction, None),
        }
    }
}
