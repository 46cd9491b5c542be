//! A module that is being changed, with the types of its values.

use std::collections::HashMap;

use spirv::{BuiltIn, Capability, Decoration, Op, Scope, StorageClass};

use crate::{
    error::Result,
    spirv::{
        binary::{BOUND, Instruction, VERSION, encode, split},
        sections::{Section, Sections},
    },
};

/// The types that the passes look into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Bool,
    Int { bits: u32, signed: bool },
    Float { bits: u32 },
    Vector { component: u32, len: u32 },
    Pointer { class: StorageClass, pointee: u32 },
}

impl Type {
    /// The id and the type that an instruction declares.
    fn declared_by(instruction: Instruction) -> Option<(u32, Self)> {
        let (&id, operands) = instruction.operands(0).split_first()?;
        let ty = match (instruction.op()?, operands) {
            (Op::TypeBool, _) => Self::Bool,
            (Op::TypeInt, &[bits, signed]) => Self::Int { bits, signed: signed != 0 },
            (Op::TypeFloat, &[bits, ..]) => Self::Float { bits },
            (Op::TypeVector, &[component, len]) => Self::Vector { component, len },
            (Op::TypePointer, &[class, pointee]) => {
                Self::Pointer { class: StorageClass::from_u32(class)?, pointee }
            }
            _ => return None,
        };
        Some((id, ty))
    }
}

/// Cuts the code of the functions before each `OpLabel`. The end of one function and the start of
/// the next go with the block before them.
pub(super) fn blocks<'a>(
    code: &'a [Instruction<'a>],
) -> impl Iterator<Item = &'a [Instruction<'a>]> {
    code.chunk_by(|_, next| next.op() != Some(Op::Label))
}

/// A module that is being edited. If the input is invalid the output is too, but nothing panics.
pub(crate) struct Editor {
    pub(crate) sections: Sections,
    types: HashMap<u32, Type>,
    /// The id of each value's type, where that is one of `types`.
    value_types: HashMap<u32, u32>,
    /// The ids of types and constants, by their opcode and their other operands.
    declared: HashMap<(Op, Vec<u32>), u32>,
    /// Whether a new variable is missing from an entry point, which had no room for it.
    pub(crate) has_full_interface: bool,
}

impl Editor {
    pub(crate) fn new(words: &[u32]) -> Result<Self> {
        let sections = Sections::new(words)?;
        let mut types = HashMap::new();
        let mut value_types = HashMap::new();
        let mut declared = HashMap::new();
        for instruction in sections.iter(Section::Globals).chain(sections.iter(Section::Functions))
        {
            let Some(op) = instruction.op() else { continue };
            if let Some((id, ty)) = Type::declared_by(instruction) {
                types.insert(id, ty);
                declared.insert((op, instruction.operands(1).to_vec()), id);
            } else if let (Op::TypeVoid | Op::TypeFunction, [id, rest @ ..]) =
                (op, instruction.operands(0))
            {
                declared.insert((op, rest.to_vec()), *id);
            } else if let &[ty, id, ..] = instruction.operands(0)
                && types.contains_key(&ty)
            {
                // Only an instruction with a result has a type as its first operand.
                value_types.insert(id, ty);
            }
        }
        Ok(Self { sections, types, value_types, declared, has_full_interface: false })
    }

    pub(crate) fn words(&self) -> Vec<u32> {
        self.sections.words()
    }

    pub(crate) fn new_id(&mut self) -> u32 {
        let id = self.sections.header[BOUND];
        self.sections.header[BOUND] = id.saturating_add(1);
        id
    }

    /// The type that this id declares.
    pub(crate) fn ty(&self, id: u32) -> Option<Type> {
        self.types.get(&id).copied()
    }

    /// The id of a value's type.
    pub(crate) fn type_of(&self, value: u32) -> Option<u32> {
        self.value_types.get(&value).copied()
    }

    /// The id of a type, which is declared now if the module lacks it.
    pub(crate) fn declare_type(&mut self, op: Op, operands: &[u32]) -> u32 {
        self.declare(op, operands, 0)
    }

    /// The id of a constant or an `OpUndef`. The first operand is its type.
    pub(crate) fn declare_value(&mut self, op: Op, operands: &[u32]) -> u32 {
        self.declare(op, operands, 1)
    }

    fn declare(&mut self, op: Op, operands: &[u32], id_position: usize) -> u32 {
        let key = (op, operands.to_vec());
        if let Some(&id) = self.declared.get(&key) {
            return id;
        }
        let id = self.new_id();
        let (before, after) = operands.split_at(id_position);
        self.add(Section::Globals, op, &[before, &[id], after].concat());
        self.declared.insert(key, id);
        id
    }

    pub(crate) fn uint(&mut self) -> u32 {
        self.declare_type(Op::TypeInt, &[32, 0])
    }

    /// Appends an instruction to a section.
    pub(crate) fn add(&mut self, section: Section, op: Op, operands: &[u32]) {
        self.sections[section].extend(encode(op, operands));
    }

    /// Appends an instruction with a result to the functions, and gives the result's id.
    pub(crate) fn compute(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        self.add(Section::Functions, op, &[&[ty, id], operands].concat());
        id
    }

    /// Appends instructions to the functions. `last_labels` gives, for each block that is being
    /// split, the label of its last part, from which its successors are now entered.
    pub(super) fn copy(&mut self, instructions: &[Instruction], last_labels: &HashMap<u32, u32>) {
        let code = &mut self.sections[Section::Functions];
        for instruction in instructions {
            let start = code.len();
            code.extend(instruction.words());
            if instruction.op() == Some(Op::Phi) {
                for parent in code[start..].iter_mut().skip(4).step_by(2) {
                    *parent = last_labels.get(parent).copied().unwrap_or(*parent);
                }
            }
        }
    }

    pub(super) fn branch_to_new_block(&mut self, label: u32) {
        self.add(Section::Functions, Op::Branch, &[label]);
        self.add(Section::Functions, Op::Label, &[label]);
    }

    pub(crate) fn has(&self, capability: Capability) -> bool {
        self.sections.iter(Section::Capabilities).any(|it| it.operand(0) == Some(capability as u32))
    }

    pub(crate) fn has_subgroup_barrier(&self) -> bool {
        let is_subgroup = |it: &Instruction| {
            it.op() == Some(Op::Constant) && it.operands(2) == [Scope::Subgroup as u32]
        };
        let scopes = self.sections.iter(Section::Globals).filter(is_subgroup);
        let scopes: Vec<_> = scopes.map(|it| it.operand(1)).collect();
        (self.sections.iter(Section::Functions))
            .any(|it| it.op() == Some(Op::ControlBarrier) && scopes.contains(&it.operand(0)))
    }

    pub(crate) fn require(&mut self, capability: Capability) {
        if !self.has(capability) {
            self.add(Section::Capabilities, Op::Capability, &[capability as u32]);
        }
    }

    /// The variable of a built-in, and its type. If the one entry point lacks it, it is added with
    /// the type `ty`.
    pub(crate) fn built_in(&mut self, built_in: BuiltIn, ty: u32) -> (u32, u32) {
        let decoration = [Decoration::BuiltIn as u32, built_in as u32];
        let entry = self.sections.iter(Section::Modes).find(|it| it.op() == Some(Op::EntryPoint));
        let interface = entry.map_or(&[][..], |it| it.string(2).1);
        let known = self.decorated(&decoration).find(|id| interface.contains(id));
        if let Some(variable) = known {
            return match self.type_of(variable).and_then(|pointer| self.ty(pointer)) {
                Some(Type::Pointer { pointee, .. }) => (variable, pointee),
                _ => (variable, ty),
            };
        }
        let input = StorageClass::Input;
        let (pointer, variable) =
            (self.declare_type(Op::TypePointer, &[input as u32, ty]), self.new_id());
        self.add(Section::Globals, Op::Variable, &[pointer, variable, input as u32]);
        self.add(Section::Annotations, Op::Decorate, &[&[variable], &decoration[..]].concat());
        self.add_to_interface(variable, input);
        (variable, ty)
    }

    /// The ids that have this decoration, with these operands.
    pub(super) fn decorated<'a>(&'a self, decoration: &'a [u32]) -> impl Iterator<Item = u32> + 'a {
        (self.sections.iter(Section::Annotations))
            .filter(move |it| it.op() == Some(Op::Decorate) && it.operands(1) == decoration)
            .filter_map(|it| it.operand(0))
    }

    /// Lists a new variable in the entry points. Before SPIR-V 1.4, they list only inputs.
    pub(crate) fn add_to_interface(&mut self, variable: u32, class: StorageClass) {
        if class != StorageClass::Input && self.sections.header[VERSION] < 0x0001_0400 {
            return;
        }
        let modes = &mut self.sections[Section::Modes];
        let mut start = 0;
        let shapes = Vec::from_iter(split(modes).flatten().map(|it| (it.op(), it.words().len())));
        for (op, mut len) in shapes {
            match op {
                Some(Op::EntryPoint) if len == usize::from(u16::MAX) => {
                    self.has_full_interface = true
                }
                Some(Op::EntryPoint) => {
                    modes[start] += 1 << 16;
                    modes.insert(start + len, variable);
                    len += 1;
                }
                _ => {}
            }
            start += len;
        }
    }

    /// The name and the text of each source file that the module holds.
    pub(crate) fn source_texts(&self) -> Vec<(String, String)> {
        let names = self.strings();
        let mut texts: Vec<(String, String)> = Vec::new();
        for it in self.sections.iter(Section::Sources) {
            match (it.op(), it.operands(0), texts.last_mut()) {
                (Some(Op::Source), &[_, _, file, _, ..], _) => {
                    texts.push((names.get(&file).cloned().unwrap_or_default(), it.string(3).0));
                }
                (Some(Op::SourceContinued), _, Some((_, text))) => *text += &it.string(0).0,
                _ => {}
            }
        }
        texts
    }

    /// The text of each `OpString`, by its id.
    pub(crate) fn strings(&self) -> HashMap<u32, String> {
        let strings = self.sections.iter(Section::Sources).filter(|it| it.op() == Some(Op::String));
        strings.filter_map(|it| Some((it.operand(0)?, it.string(1).0))).collect()
    }
}
