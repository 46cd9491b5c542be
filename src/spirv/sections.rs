//! A module taken apart into its sections, so that a compiler's output can be edited.

use std::ops::{Index, IndexMut, Range};

use spirv::Op;

use super::binary::{self, HEADER_WORDS, Instruction};
use crate::error::Result;

/// In the order that SPIR-V prescribes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Capabilities,
    Extensions,
    /// Imports, the memory model, entry points and execution modes.
    Modes,
    Sources,
    Names,
    Processes,
    Annotations,
    Globals,
    Functions,
}

impl Section {
    pub fn of(op: Option<Op>) -> Self {
        use Op::*;
        match op {
            Some(Capability) => Self::Capabilities,
            Some(Extension) => Self::Extensions,
            Some(ExtInstImport | MemoryModel | EntryPoint | ExecutionMode | ExecutionModeId) => {
                Self::Modes
            }
            Some(String | Source | SourceContinued | SourceExtension) => Self::Sources,
            Some(Name | MemberName) => Self::Names,
            Some(ModuleProcessed) => Self::Processes,
            Some(
                Decorate | DecorateId | DecorateString | MemberDecorate | MemberDecorateString,
            ) => Self::Annotations,
            Some(Function) => Self::Functions,
            _ => Self::Globals,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Sections {
    pub header: [u32; HEADER_WORDS],
    /// The words of each section: whole instructions.
    sections: [Vec<u32>; Section::Functions as usize + 1],
}

impl Sections {
    pub fn new(words: &[u32]) -> Result<Self> {
        let header = words.first_chunk().copied().unwrap_or_default();
        let mut module = Self { header, sections: Default::default() };
        let mut section = Section::Capabilities;
        for instruction in binary::instructions(words) {
            let instruction = instruction?;
            if section != Section::Functions {
                section = Section::of(instruction.op());
            }
            module[section].extend(instruction.words());
        }
        Ok(module)
    }

    pub fn words(&self) -> Vec<u32> {
        self.header.iter().chain(self.sections.iter().flatten()).copied().collect()
    }

    pub fn iter(&self, section: Section) -> impl Iterator<Item = Instruction<'_>> {
        binary::split(&self[section]).flatten()
    }

    pub fn retain(&mut self, section: Section, keep: impl Fn(Instruction) -> bool) {
        let kept = self.iter(section).filter(|&instruction| keep(instruction));
        self[section] = kept.flat_map(Instruction::words).copied().collect();
    }
}

impl Index<Section> for Sections {
    type Output = Vec<u32>;

    fn index(&self, section: Section) -> &Vec<u32> {
        &self.sections[section as usize]
    }
}

impl IndexMut<Section> for Sections {
    fn index_mut(&mut self, section: Section) -> &mut Vec<u32> {
        &mut self.sections[section as usize]
    }
}

pub(crate) fn is_type(op: Op) -> bool {
    (Op::TypeVoid as u32..=Op::TypeForwardPointer as u32).contains(&(op as u32))
        || op == Op::TypeAccelerationStructureKHR
}

/// The id that a global declaration gives, if it is of a kind that an interface can hold.
pub(crate) fn result_id(instruction: Instruction) -> Option<u32> {
    let op = instruction.op()?;
    let is_constant = (Op::ConstantTrue as u32..=Op::SpecConstantOp as u32).contains(&(op as u32));
    match op {
        _ if is_type(op) => instruction.operand(0),
        _ if is_constant || op == Op::Variable => instruction.operand(1),
        _ => None,
    }
}

/// Which words of a declaration refer to other declarations.
pub(crate) fn references(instruction: Instruction) -> impl Iterator<Item = usize> {
    use Op::*;
    let len = instruction.words().len();
    let (ty, rest): (Option<usize>, Range<usize>) = match instruction.op() {
        Some(TypeVector | TypeMatrix | TypeImage | TypeSampledImage) => (None, 2..3),
        Some(TypeArray | TypeRuntimeArray | TypeStruct) => (None, 2..len),
        Some(TypePointer) => (None, 3..4),
        Some(ConstantComposite | SpecConstantComposite) => (Some(1), 3..len),
        Some(SpecConstantOp) => match instruction.operand(2).and_then(Op::from_u32) {
            Some(CompositeExtract) => (Some(1), 4..5),
            Some(CompositeInsert | VectorShuffle) => (Some(1), 4..6),
            _ => (Some(1), 4..len),
        },
        Some(op) if !is_type(op) => (Some(1), 0..0),
        _ => (None, 0..0),
    };
    ty.into_iter().chain(rest).filter(move |&word| word < len)
}
