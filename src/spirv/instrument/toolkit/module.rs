//! The declarations of the module that is being rewritten.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use spirv::{BuiltIn, Decoration, Dim, Op, StorageClass};

use super::{Id, grammar, layout::LayoutCache};
use crate::spirv::{
    binary::{Instruction, encode_string},
    instrument::Editor,
    sections::Section,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Void,
    Bool,
    Int {
        bits: u32,
        is_signed: bool,
    },
    /// `is_ieee` is false for `bfloat16` and for floats of 8 bits.
    Float {
        bits: u32,
        is_ieee: bool,
    },
    Vector {
        component: Id,
        len: u32,
    },
    Matrix {
        column: Id,
        len: u32,
    },
    /// `len` is a constant. The array that ends a buffer has none.
    Array {
        element: Id,
        len: Option<Id>,
    },
    Struct(Rc<[Id]>),
    Pointer {
        class: StorageClass,
        pointee: Id,
    },
    /// `coordinates` counts the layer too.
    Image {
        coordinates: u32,
        has_levels: bool,
    },
    /// All but `component` are constants.
    CooperativeMatrix {
        component: Id,
        scope: Id,
        rows: Id,
        columns: Id,
    },
    Other,
}

impl Type {
    /// `operands` are those after the result.
    fn declared(op: Op, operands: &[u32]) -> Option<Self> {
        Some(match (op, operands) {
            (Op::TypeVoid, _) => Self::Void,
            (Op::TypeBool, _) => Self::Bool,
            (Op::TypeInt, &[bits, signed]) => Self::Int { bits, is_signed: signed != 0 },
            (Op::TypeFloat, &[bits, ref encoding @ ..]) => {
                Self::Float { bits, is_ieee: encoding.is_empty() }
            }
            (Op::TypeVector, &[component, len]) => Self::Vector { component, len },
            (Op::TypeMatrix, &[column, len]) => Self::Matrix { column, len },
            (Op::TypeArray, &[element, len]) => Self::Array { element, len: Some(len) },
            (Op::TypeRuntimeArray, &[element]) => Self::Array { element, len: None },
            (Op::TypeStruct, members) => Self::Struct(members.into()),
            (Op::TypePointer, &[class, pointee]) => {
                Self::Pointer { class: StorageClass::from_u32(class)?, pointee }
            }
            (Op::TypeImage, &[_, dim, _, arrayed, _, sampled, ..]) => {
                let dim = Dim::from_u32(dim)?;
                let axes = match dim {
                    Dim::Dim1D | Dim::DimBuffer => 1,
                    Dim::Dim3D => 3,
                    _ => 2,
                };
                let has_levels = sampled == 1 && dim != Dim::DimBuffer;
                Self::Image { coordinates: (axes + arrayed.min(1)).min(3), has_levels }
            }
            (Op::TypeCooperativeMatrixKHR, &[component, scope, rows, columns, _]) => {
                Self::CooperativeMatrix { component, scope, rows, columns }
            }
            _ => return None,
        })
    }
}

/// A variable outside any function.
#[derive(Clone, Copy)]
pub(crate) struct Global {
    pub class: StorageClass,
    pub has_initializer: bool,
}

pub(crate) struct Module {
    pub editor: Editor,
    types: HashMap<Id, Type>,
    value_types: HashMap<Id, Id>,
    integers: HashMap<Id, i128>,
    pub globals: HashMap<Id, Global>,
    /// The opcodes of the constants, and of the `OpUndef`s.
    constants: HashMap<Id, Op>,
    /// By the id and, for a member of a struct, its index.
    names: HashMap<(Id, Option<u32>), String>,
    /// The first operand of each decoration, or 0.
    decorations: HashMap<(Id, Option<u32>, Decoration), u32>,
    /// The names of the extended instruction sets.
    pub imports: HashMap<Id, String>,
    pub layouts: RefCell<LayoutCache>,
    /// The variable and the type of each built-in that has been asked for.
    built_ins: HashMap<BuiltIn, (Id, Id)>,
    /// The block that code is being added to.
    pub label: Id,
    /// The `OpLine` in force, which each new block must repeat.
    pub line: Vec<u32>,
}

impl Module {
    pub(crate) fn new(editor: Editor, mut integers: HashMap<Id, i128>) -> Self {
        let (mut types, mut value_types, mut globals, mut constants) = Default::default();
        let (mut names, mut decorations, mut imports) = Default::default();
        let sections = [Section::Modes, Section::Names, Section::Annotations, Section::Globals];
        for it in sections.into_iter().flat_map(|section| editor.sections.iter(section)) {
            read_label(it, &mut names, &mut decorations, &mut imports);
            read_declaration(it, &mut types, &mut globals);
        }
        for it in
            editor.sections.iter(Section::Globals).chain(editor.sections.iter(Section::Functions))
        {
            let op = it.op().filter(|&op| op.is_constant() || op == Op::Undef);
            HashMap::extend(&mut constants, grammar::result(it).zip(op));
            HashMap::extend(&mut value_types, grammar::result(it).zip(grammar::result_type(it)));
        }
        // Reflection takes an undefined integer for 0, but a driver need not.
        integers.retain(|id, _| HashMap::get(&constants, id) != Some(&Op::Undef));
        let (layouts, built_ins, label, line) = Default::default();
        Self {
            editor,
            types,
            value_types,
            integers,
            globals,
            constants,
            names,
            decorations,
            imports,
            layouts,
            built_ins,
            label,
            line,
        }
    }

    /// The type that `id` declares.
    pub(crate) fn ty(&self, id: Id) -> Type {
        self.types.get(&id).cloned().unwrap_or(Type::Other)
    }

    /// The id of a value's type, or 0.
    pub(crate) fn type_of(&self, value: Id) -> Id {
        self.value_types.get(&value).copied().unwrap_or(0)
    }

    /// The storage class and the pointee's type, if the value is a pointer.
    pub(crate) fn pointee(&self, value: Id) -> Option<(StorageClass, Id)> {
        match self.ty(self.type_of(value)) {
            Type::Pointer { class, pointee } => Some((class, pointee)),
            _ => None,
        }
    }

    /// A vector's component type and length. Any other type is its own single component.
    pub(crate) fn components(&self, ty: Id) -> (Id, u32) {
        match self.ty(ty) {
            Type::Vector { component, len } => (component, len),
            _ => (ty, 1),
        }
    }

    /// The value of an integer constant that fits 32 bits without a sign.
    pub(crate) fn constant(&self, id: Id) -> Option<u32> {
        self.integers.get(&id).and_then(|&value| value.try_into().ok())
    }

    pub(crate) fn is_constant(&self, value: Id) -> bool {
        self.constants.contains_key(&value)
    }

    pub(crate) fn is_undefined(&self, value: Id) -> bool {
        self.constants.get(&value) == Some(&Op::Undef)
    }

    pub(crate) fn name(&self, id: Id, member: Option<u32>) -> Option<&str> {
        self.names.get(&(id, member)).map(String::as_str)
    }

    pub(crate) fn decoration(
        &self,
        id: Id,
        member: Option<u32>,
        decoration: Decoration,
    ) -> Option<u32> {
        self.decorations.get(&(id, member, decoration)).copied()
    }

    /// Decorates `copy` as `NonUniform` if `original` is.
    pub(crate) fn copy_non_uniform(&mut self, original: Id, copy: Id) {
        if self.decoration(original, None, Decoration::NonUniform).is_some() {
            self.editor.add(
                Section::Annotations,
                Op::Decorate,
                &[copy, Decoration::NonUniform as u32],
            );
        }
    }

    /// A new id for a value of this type.
    pub(crate) fn new_value(&mut self, ty: Id) -> Id {
        let id = self.editor.new_id();
        self.value_types.insert(id, ty);
        id
    }

    pub(crate) fn declare_type(&mut self, op: Op, operands: &[u32]) -> Id {
        let id = self.editor.declare_type(op, operands);
        self.types.extend(Type::declared(op, operands).map(|ty| (id, ty)));
        id
    }

    pub(crate) fn declare_constant(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.editor.declare_value(op, &[&[ty], operands].concat());
        self.value_types.insert(id, ty);
        id
    }

    pub(crate) fn bool_type(&mut self) -> Id {
        self.declare_type(Op::TypeBool, &[])
    }

    pub(crate) fn uint_type(&mut self) -> Id {
        self.declare_type(Op::TypeInt, &[32, 0])
    }

    /// The vector of `len` components, or for 1 the component's own type.
    pub(crate) fn vector_type(&mut self, component: Id, len: u32) -> Id {
        if len == 1 { component } else { self.declare_type(Op::TypeVector, &[component, len]) }
    }

    pub(crate) fn pointer_type(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.declare_type(Op::TypePointer, &[class as u32, pointee])
    }

    pub(crate) fn uint(&mut self, value: u32) -> Id {
        let ty = self.uint_type();
        let id = self.declare_constant(Op::Constant, ty, &[value]);
        self.integers.insert(id, value.into());
        id
    }

    pub(crate) fn bool(&mut self, value: bool) -> Id {
        let ty = self.bool_type();
        self.declare_constant(if value { Op::ConstantTrue } else { Op::ConstantFalse }, ty, &[])
    }

    /// The scalar or vector whose components all have these bits.
    pub(crate) fn splat_constant(&mut self, ty: Id, bits: u64) -> Id {
        let (component, len) = self.components(ty);
        let is_wide =
            matches!(self.ty(component), Type::Int { bits: 64, .. } | Type::Float { bits: 64, .. });
        let words = [bits as u32, (bits >> 32) as u32];
        let scalar =
            self.declare_constant(Op::Constant, component, &words[..1 + usize::from(is_wide)]);
        match len {
            1 => scalar,
            _ => self.declare_constant(Op::ConstantComposite, ty, &vec![scalar; len as usize]),
        }
    }

    pub(crate) fn null(&mut self, ty: Id) -> Id {
        self.declare_constant(Op::ConstantNull, ty, &[])
    }

    /// Declares a variable, which for the class `Function` must be at the start of a function.
    pub(crate) fn variable(&mut self, class: StorageClass, ty: Id, initializer: Id) -> Id {
        let pointer = self.pointer_type(class, ty);
        let id = self.new_value(pointer);
        let operands = [pointer, id, class as u32, initializer];
        if class == StorageClass::Function {
            self.editor.add(Section::Functions, Op::Variable, &operands);
        } else {
            self.editor.add(Section::Globals, Op::Variable, &operands);
            self.editor.add_to_interface(id, class);
        }
        id
    }

    /// Loads a built-in of `len` integers, as unsigned.
    pub(crate) fn built_in(&mut self, built_in: BuiltIn, len: u32) -> Id {
        let uint = self.uint_type();
        let wanted = self.vector_type(uint, len);
        let (variable, ty) = *self
            .built_ins
            .entry(built_in)
            .or_insert_with(|| self.editor.built_in(built_in, wanted));
        let value = self.op(Op::Load, ty, &[variable]);
        if ty == wanted { value } else { self.op(Op::Bitcast, wanted, &[value]) }
    }

    pub(crate) fn require_extension(&mut self, name: &str) {
        if !self.editor.sections.iter(Section::Extensions).any(|it| it.string(0).0 == name) {
            self.editor.add(Section::Extensions, Op::Extension, &encode_string(name));
        }
    }

    /// The name of the set that an `OpExtInst` is from.
    pub(crate) fn extended_set(&self, instruction: Instruction) -> Option<&str> {
        let is_extended =
            matches!(instruction.op(), Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR));
        self.imports.get(&instruction.operand(2).filter(|_| is_extended)?).map(String::as_str)
    }

    /// Whether the instruction only describes or prints, so that what it reads is not used.
    pub(crate) fn is_non_semantic(&self, instruction: Instruction) -> bool {
        self.extended_set(instruction).is_some_and(|set| set.starts_with("NonSemantic."))
    }
}

fn read_label(
    it: Instruction,
    names: &mut HashMap<(Id, Option<u32>), String>,
    decorations: &mut HashMap<(Id, Option<u32>, Decoration), u32>,
    imports: &mut HashMap<Id, String>,
) {
    let mut decorate = |id, member, decoration, value: &[u32]| {
        let key = Decoration::from_u32(decoration).map(|decoration| (id, member, decoration));
        decorations.extend(key.map(|key| (key, value.first().copied().unwrap_or(0))));
    };
    match (it.op(), it.operands(0)) {
        (Some(Op::Name), &[id, ..]) => _ = names.insert((id, None), it.string(1).0),
        (Some(Op::MemberName), &[id, member, ..]) => {
            _ = names.insert((id, Some(member)), it.string(2).0)
        }
        (Some(Op::ExtInstImport), &[id, ..]) => _ = imports.insert(id, it.string(1).0),
        (Some(Op::Decorate), &[id, decoration, ref value @ ..]) => {
            decorate(id, None, decoration, value)
        }
        (Some(Op::MemberDecorate), &[id, member, decoration, ref value @ ..]) => {
            decorate(id, Some(member), decoration, value);
        }
        _ => {}
    }
}

fn read_declaration(
    it: Instruction,
    types: &mut HashMap<Id, Type>,
    globals: &mut HashMap<Id, Global>,
) {
    match (it.op(), it.operands(0)) {
        (Some(Op::Variable), &[_, id, class, ref initializer @ ..]) => {
            let global = |class| (id, Global { class, has_initializer: !initializer.is_empty() });
            globals.extend(StorageClass::from_u32(class).map(global));
        }
        (Some(op), [id, operands @ ..]) => {
            types.extend(Type::declared(op, operands).map(|ty| (*id, ty)))
        }
        _ => {}
    }
}
