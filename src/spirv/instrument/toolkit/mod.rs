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

/// One instruction can become thousands, and no driver would finish compiling this much.
const MAX_CODE_MIB: usize = 16;

/// Refuses a module that has grown too large. A pass calls it as it goes.
pub(super) fn check_size(editor: &Editor) -> Result<()> {
    ensure!(
        4 * editor.sections[Section::Functions].len() <= MAX_CODE_MIB << 20,
        LimitExceeded,
        "with the added instructions, its code is above the limit of {MAX_CODE_MIB} MiB"
    );
    ensure!(
        !editor.has_full_interface,
        LimitExceeded,
        "with the added variables, it has more than an entry point of SPIR-V can list"
    );
    Ok(())
}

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
    for it in editor.sections.iter(Section::Globals) {
        // The passes add code for each byte of a number, and for each part of a vector or a matrix.
        let (size, most) = match (it.op(), it.operands(1)) {
            (Some(Op::TypeInt | Op::TypeFloat), &[bits, ..]) => (bits, 64),
            (Some(Op::TypeVector | Op::TypeMatrix), &[_, len]) => (len, 1024),
            _ => continue,
        };
        ensure!((2..=most).contains(&size), Unsupported, "it has a type of {size} bits or parts");
    }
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
