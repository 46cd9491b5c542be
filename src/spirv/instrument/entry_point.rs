//! Removes all entry points but one, and the functions that it never calls.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use spirv::{ExecutionModel, Op};

use super::Editor;
use crate::spirv::{
    binary::{Instruction, split},
    sections::Section,
};

/// The opcodes of extensions start here.
const FIRST_EXTENSION_OPCODE: u32 = 4096;

pub(crate) fn isolate_entry_point(module: &mut Editor, name: &str) {
    let is_chosen = |it: &Instruction| {
        it.op() == Some(Op::EntryPoint)
            && it.operand(0) == Some(ExecutionModel::GLCompute as u32)
            && it.string(2).0 == name
    };
    let entry = module.sections.iter(Section::Modes).find(is_chosen);
    let Some(main) = entry.and_then(|entry| entry.operand(1)) else { return };
    module.sections.retain(Section::Modes, |it| match it.op() {
        Some(Op::EntryPoint) => is_chosen(&it),
        Some(Op::ExecutionMode | Op::ExecutionModeId) => it.operand(0) == Some(main),
        _ => true,
    });

    let code = mem::take(&mut module.sections[Section::Functions]);
    let code: Vec<Instruction> = split(&code).flatten().collect();
    let functions = || code.chunk_by(|last, _| last.op() != Some(Op::FunctionEnd));
    let called =
        called_from(main, functions().filter_map(|it| Some((function_id(it)?, it))).collect());
    let types =
        module.sections.iter(Section::Globals).filter(|it| it.op().is_some_and(Op::is_type));
    let types: HashSet<u32> = types.filter_map(|it| it.operand(0)).collect();
    let mut removed = HashSet::new();
    for function in functions() {
        if function_id(function).is_none_or(|id| called.contains(&id)) {
            module.copy(function, &HashMap::new());
        } else {
            removed.extend(function.iter().filter_map(|&it| result_id(it, &types)));
        }
    }
    for section in [Section::Names, Section::Annotations] {
        module.sections.retain(section, |it| it.operand(0).is_none_or(|id| !removed.contains(&id)));
    }
}

fn function_id(function: &[Instruction]) -> Option<u32> {
    function.iter().find(|it| it.op() == Some(Op::Function))?.operand(1)
}

/// The id that an instruction inside a function defines.
fn result_id(instruction: Instruction, types: &HashSet<u32>) -> Option<u32> {
    match (instruction.op(), instruction.operands(0)) {
        (Some(Op::Label), &[id]) => Some(id),
        (_, &[ty, id, ..]) if types.contains(&ty) => Some(id),
        _ => None,
    }
}

/// The functions that `main` reaches, itself included.
fn called_from(main: u32, mut unvisited: HashMap<u32, &[Instruction]>) -> HashSet<u32> {
    let mut called = HashSet::new();
    let mut pending = vec![main];
    while let Some(id) = pending.pop() {
        let Some(function) = unvisited.remove(&id) else { continue };
        called.insert(id);
        for instruction in function {
            match instruction.op() {
                Some(Op::FunctionCall) => pending.extend(instruction.operand(2)),
                Some(op) if (op as u32) < FIRST_EXTENSION_OPCODE => {}
                // Some instructions take a function as an operand, such as those that apply one to
                // each element of a matrix.
                _ => pending.extend(instruction.operands(0)),
            }
        }
    }
    called
}
