//! Removes two things that naga and Slang write and that validators reject. Neither changes a
//! result, and without them such shaders can be validated like any other.

use std::collections::HashSet;

use spirv::{Capability, Decoration, Op, SourceLanguage, StorageClass};

use crate::spirv::binary::{self, HEADER_WORDS, Instruction};

/// naga's generator id. The id belongs in the upper half of the generator word, but naga writes it
/// in the lower half.
const NAGA: u32 = 28;

/// `module` must consist of a header and whole instructions.
pub(crate) fn fix_up(module: &[u32]) -> Vec<u32> {
    let instructions = || binary::instructions(module).flatten();
    let laid_out = if module[2] == NAGA || module[2] >> 16 == NAGA {
        laid_out_types(instructions())
    } else {
        None
    };
    let mut fixed = Vec::with_capacity(module.len());
    fixed.extend(&module[..HEADER_WORDS]);
    for instruction in instructions() {
        // naga (up to 31 at least) gives every type a layout, which shared memory may not have.
        if let (Some(ty), Some(laid_out)) = (layout_target(instruction), &laid_out)
            && !laid_out.contains(&ty)
        {
            continue;
        }
        let start = fixed.len();
        fixed.extend(instruction.words());
        // Validators from before 2023, such as Debian 12's, reject a module that names Slang as its
        // source language.
        if instruction.op() == Some(Op::Source)
            && instruction.operand(0) > Some(SourceLanguage::SYCL as u32)
        {
            fixed[start + 1] = SourceLanguage::Unknown as u32;
        }
    }
    fixed
}

/// The type to which the instruction gives an offset or a stride.
fn layout_target(instruction: Instruction) -> Option<u32> {
    use Decoration::{ArrayStride, ColMajor, MatrixStride, Offset};
    let decoration = match instruction.op()? {
        Op::Decorate => instruction.operand(1),
        Op::MemberDecorate => instruction.operand(2),
        _ => None,
    };
    let decoration = Decoration::from_u32(decoration?)?;
    instruction
        .operand(0)
        .filter(|_| matches!(decoration, ArrayStride | Offset | MatrixStride | ColMajor))
}

/// The types that need an explicit layout, or `None` if the module's capabilities allow any type to
/// need one.
fn laid_out_types<'a>(instructions: impl Iterator<Item = Instruction<'a>>) -> Option<HashSet<u32>> {
    let (mut needed, mut aggregates) = (HashSet::new(), Vec::new());
    for instruction in instructions {
        match (instruction.op(), instruction.operands(0)) {
            (Some(Op::Capability), &[capability]) => {
                use Capability::{UntypedPointersKHR, WorkgroupMemoryExplicitLayoutKHR};
                if let Some(WorkgroupMemoryExplicitLayoutKHR | UntypedPointersKHR) =
                    Capability::from_u32(capability)
                {
                    return None;
                }
            }
            (Some(Op::TypePointer), &[pointer, class, to]) => {
                use StorageClass::{Function, Private, Workgroup};
                if !matches!(StorageClass::from_u32(class), Some(Function | Private | Workgroup)) {
                    needed.extend([pointer, to]);
                }
            }
            (Some(Op::TypeArray | Op::TypeRuntimeArray | Op::TypeStruct), _) => {
                aggregates.push(instruction);
            }
            _ => {}
        }
    }
    // A type is declared after its parts, so one pass backwards reaches them all.
    for aggregate in aggregates.into_iter().rev() {
        if aggregate.operand(0).is_some_and(|id| needed.contains(&id)) {
            needed.extend(aggregate.operands(1));
        }
    }
    Some(needed)
}
