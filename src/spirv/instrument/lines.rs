//! Gives each instruction an `OpLine` of its own, for the workaround `repeat_lines`.

use std::mem;

use spirv::Op;

use super::Editor;
use crate::spirv::{binary::split, sections::Section};

/// Afterwards no `OpLine` covers more than one instruction, and none is outside a block's code.
pub(crate) fn repeat_lines(module: &mut Editor) {
    module.sections.retain(Section::Globals, |it| !matches!(it.op(), Some(Op::Line | Op::NoLine)));
    let is_structure = |op: Op| {
        use Op::{Function, FunctionEnd, FunctionParameter, Variable};
        op.is_control_flow() || matches!(op, Function | FunctionParameter | FunctionEnd | Variable)
    };
    let mut line = None;
    for instruction in split(&mem::take(&mut module.sections[Section::Functions])).flatten() {
        match (instruction.op(), line) {
            (Some(Op::Line), _) => line = Some(instruction),
            (Some(Op::NoLine), _) => line = None,
            (Some(op), Some(line)) if !is_structure(op) => {
                module.sections[Section::Functions]
                    .extend([line.words(), instruction.words()].concat());
                module.add(Section::Functions, Op::NoLine, &[]);
            }
            _ => module.sections[Section::Functions].extend(instruction.words()),
        }
    }
}
