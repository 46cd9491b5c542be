//! What the sanitizer and the line counter both need in order to read a kernel and add code to it.

pub(super) mod access;
mod code;
pub(super) mod grammar;
pub(super) mod layout;
pub(super) mod library;
pub(super) mod module;
pub(super) mod places;

use spirv::{Capability, Op};

use super::Editor;
use crate::{
    error::{Result, ensure},
    spirv::{binary::Instruction, sections::Section},
};

pub(super) type Id = u32;

pub(super) fn functions<'a>(
    code: &'a [Instruction<'a>],
) -> impl Iterator<Item = &'a [Instruction<'a>]> {
    code.chunk_by(|last, _| last.op() != Some(Op::FunctionEnd))
}

/// When `spirv-opt` folds a vector of specialisation constants, it reuses equal scalar constants even
/// if they are declared later, and so breaks the module. The validation layer and SwiftShader both
/// run it, and the pass has added many constants at the end.
pub(super) fn put_scalars_first(editor: &mut Editor) {
    let mut globals = Vec::from_iter(editor.sections.iter(Section::Globals));
    globals.sort_by_key(|it| !matches!(it.op(), Some(Op::TypeInt | Op::TypeFloat | Op::Constant)));
    editor.sections[Section::Globals] =
        globals.into_iter().flat_map(Instruction::words).copied().collect();
}

pub(super) fn check_is_understood(editor: &Editor) -> Result<()> {
    ensure!(!editor.has(Capability::UntypedPointersKHR), Unsupported, "it uses untyped pointers");
    for it in editor.sections.iter(Section::Functions) {
        let opcode = it.words()[0] & 0xffff;
        ensure!(
            it.op().is_some(),
            Unsupported,
            "it has an unknown instruction, with opcode {opcode}"
        );
    }
    Ok(())
}
