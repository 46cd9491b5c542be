//! What a module declares, as tables.

use std::collections::{BTreeSet, HashMap, HashSet};

use spirv::{BuiltIn, Decoration, ExecutionMode, Op, SourceLanguage, StorageClass};

use super::{constants::Constant, types::Types};
use crate::scalar::ScalarType;

pub(super) type Id = u32;

/// Generators, by their numbers in the SPIR-V registry.
const GLSLANG: u32 = 8;
const SHADERC: u32 = 13;
const DXC: u32 = 14;
const SLANG: u32 = 40;

#[derive(Default)]
pub(crate) struct Module {
    pub capabilities: BTreeSet<u32>,
    pub extensions: BTreeSet<String>,
    /// Each execution mode that any entry point has, with its first operand.
    pub modes: HashSet<(ExecutionMode, u32)>,
    /// Each atomic operation, with the type and the storage that it works on.
    pub atomics: HashSet<(Op, ScalarType, StorageClass)>,
    /// The type of each fused multiply-add.
    pub fma_types: HashSet<ScalarType>,
    /// The scope of each read of a clock.
    pub clock_scopes: HashSet<u64>,
    /// The scope of each cooperative matrix type.
    pub matrix_scopes: HashSet<u64>,
    pub initializes_shared_memory: bool,

    pub(super) entries: Vec<EntryDeclaration>,
    /// By the entry point's function.
    pub(super) local_sizes: HashMap<Id, LocalSize>,
    /// The `WorkgroupSize` constants. One overrides every entry point's own size.
    pub(super) workgroup_sizes: BTreeSet<Id>,
    /// The version of SPIR-V, as the header has it.
    pub(super) version: u32,
    /// The tool that made the module, by its number in the SPIR-V registry.
    pub(super) generator: u32,
    /// As `OpSource` gives it.
    pub(super) language: Option<u32>,
    /// Whether any member has the name that glslang gives to the contents of an HLSL buffer.
    pub(super) has_hlsl_names: bool,
    /// The variables whose images are read without a sampler. `None` stands for a read that cannot
    /// be traced to its variable, such as one of a function's parameter.
    pub(super) images_read: HashSet<Option<Id>>,
    /// Likewise, those whose images are written.
    pub(super) images_written: HashSet<Option<Id>>,
    pub(super) names: HashMap<Id, String>,
    pub(super) member_names: HashMap<(Id, u32), String>,
    /// Those of an object, or of one member of a struct.
    pub(super) decorations: HashMap<(Id, Option<u32>), Decorations>,
    pub(super) types: Types,
    /// In the order of declaration.
    pub(super) constants: Vec<(Id, Constant)>,
    /// The constants that only the driver can work out: those from a cooperative matrix's length.
    pub(super) driver_constants: HashSet<Id>,
    /// The global ones, in the order of declaration.
    pub(super) variables: Vec<Variable>,
    pub(super) functions: HashMap<Id, Function>,
}

pub(super) struct EntryDeclaration {
    pub name: String,
    pub model: u32,
    pub function: Id,
    /// From SPIR-V 1.4 on: every global variable that it may use.
    pub interface: Option<HashSet<Id>>,
}

#[derive(Clone, Copy)]
pub(super) enum LocalSize {
    Literals([u32; 3]),
    Constants([Id; 3]),
}

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub id: Id,
    pub class: StorageClass,
    /// The type of its contents.
    pub ty: Id,
}

#[derive(Default)]
pub(super) struct Function {
    pub calls: HashSet<Id>,
    pub variables: HashSet<Id>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Decorations {
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub spec_id: Option<u32>,
    pub offset: Option<u32>,
    pub array_stride: Option<u32>,
    pub matrix_stride: Option<u32>,
    pub row_major: bool,
    pub non_writable: bool,
    pub non_readable: bool,
    pub aliased: bool,
    pub block: bool,
    pub buffer_block: bool,
    pub workgroup_size: bool,
}

impl Decorations {
    pub fn add(&mut self, decoration: u32, operand: Option<u32>) {
        match Decoration::from_u32(decoration) {
            Some(Decoration::DescriptorSet) => self.set = operand,
            Some(Decoration::Binding) => self.binding = operand,
            Some(Decoration::SpecId) => self.spec_id = operand,
            Some(Decoration::Offset) => self.offset = operand,
            Some(Decoration::ArrayStride) => self.array_stride = operand,
            Some(Decoration::MatrixStride) => self.matrix_stride = operand,
            Some(Decoration::RowMajor) => self.row_major = true,
            Some(Decoration::NonWritable) => self.non_writable = true,
            Some(Decoration::NonReadable) => self.non_readable = true,
            Some(Decoration::Aliased) => self.aliased = true,
            Some(Decoration::Block) => self.block = true,
            Some(Decoration::BufferBlock) => self.buffer_block = true,
            Some(Decoration::BuiltIn) => {
                self.workgroup_size = operand == Some(BuiltIn::WorkgroupSize as u32);
            }
            _ => {}
        }
    }

    pub fn add_group(&mut self, group: Self) {
        self.set = self.set.or(group.set);
        self.binding = self.binding.or(group.binding);
        self.spec_id = self.spec_id.or(group.spec_id);
        self.offset = self.offset.or(group.offset);
        self.array_stride = self.array_stride.or(group.array_stride);
        self.matrix_stride = self.matrix_stride.or(group.matrix_stride);
        self.row_major |= group.row_major;
        self.non_writable |= group.non_writable;
        self.non_readable |= group.non_readable;
        self.aliased |= group.aliased;
        self.block |= group.block;
        self.buffer_block |= group.buffer_block;
        self.workgroup_size |= group.workgroup_size;
    }
}

impl Module {
    /// Whether the source was HLSL or Slang, which share HLSL's registers and its matrices.
    pub(super) fn is_from_hlsl(&self) -> bool {
        let language = self.language.and_then(SourceLanguage::from_u32);
        matches!(language, Some(SourceLanguage::HLSL | SourceLanguage::Slang))
            || matches!(self.generator, DXC | SLANG)
            || self.has_hlsl_names
            || self.may_be_from_hlsl() && self.glsl_would_have_size_constant()
    }

    /// Whether the source may have been HLSL, in a module from glslang whose source language and
    /// names were stripped. glslang writes a `WorkgroupSize` constant only for GLSL.
    pub(super) fn may_be_from_hlsl(&self) -> bool {
        matches!(self.generator, GLSLANG | SHADERC)
            && self.language.is_none()
            && self.names.is_empty()
            && self.workgroup_sizes.is_empty()
    }

    /// Before SPIR-V 1.6, glslang writes that constant for all GLSL that declares a workgroup size.
    fn glsl_would_have_size_constant(&self) -> bool {
        let is_declared = |size| matches!(size, LocalSize::Literals(sides) if sides != [1; 3]);
        let size = self.entries.first().and_then(|entry| self.local_sizes.get(&entry.function));
        self.version < 0x1_06_00 && size.copied().is_some_and(is_declared)
    }

    pub(super) fn decorations(&self, id: Id) -> Decorations {
        self.decorations.get(&(id, None)).copied().unwrap_or_default()
    }

    pub(super) fn member_decorations(&self, id: Id, member: usize) -> Decorations {
        self.decorations.get(&(id, Some(member as u32))).copied().unwrap_or_default()
    }

    pub(super) fn member_name(&self, id: Id, member: usize) -> Option<&String> {
        self.member_names.get(&(id, member as u32))
    }

    /// The constants that are a side of a workgroup, with GLSL's name for that side.
    pub(super) fn local_size_constants(&self) -> HashMap<Id, &'static str> {
        let built_in = self.constants.iter().filter_map(|(id, constant)| match constant {
            Constant::Composite(parts) if self.workgroup_sizes.contains(id) => Some(&parts[..]),
            _ => None,
        });
        let modes = self.entries.iter().filter_map(|entry| {
            match self.local_sizes.get(&entry.function)? {
                LocalSize::Constants(ids) => Some(&ids[..]),
                LocalSize::Literals(_) => None,
            }
        });
        let names = ["local_size_x", "local_size_y", "local_size_z"];
        modes.chain(built_in).flat_map(|ids| ids.iter().copied().zip(names)).collect()
    }
}
