//! The types that a module declares.

use std::collections::HashMap;

use spirv::{Dim, FPEncoding, Op, StorageClass};

use super::module::Id;
use crate::{
    device::Format,
    error::{Result, ensure},
    scalar::ScalarType,
    spirv::{binary::Instruction, interface::ImageType},
};

/// SPIR-V's own limit on the nesting of structs.
const MAX_DEPTH: u32 = 255;

pub(super) enum Type {
    Scalar(ScalarType),
    Vector {
        of: ScalarType,
        len: u32,
    },
    Matrix {
        of: ScalarType,
        rows: u32,
        columns: u32,
    },
    /// `len` is a constant; a runtime array has none.
    Array {
        of: Id,
        len: Option<Id>,
    },
    Struct(Vec<Id>),
    /// Nothing follows `to` from inside another type, so recursive references end here.
    Pointer {
        class: Option<StorageClass>,
        to: Id,
    },
    Image(ImageDeclaration),
    SampledImage(ImageDeclaration),
    Sampler,
    /// A type that vkrun cannot bind or lay out. The text completes the sentence "it is …".
    Other(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct ImageDeclaration {
    pub ty: ImageType,
    pub is_storage: bool,
    pub is_buffer: bool,
}

/// The scalars in a type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scalars {
    None,
    All(ScalarType),
    Mixed,
}

struct Declared {
    ty: Type,
    scalars: Scalars,
    depth: u32,
}

#[derive(Default)]
pub(super) struct Types {
    by_id: HashMap<Id, Declared>,
    order: Vec<Id>,
}

const UNKNOWN: Type = Type::Other("of an unknown type");

impl Types {
    pub fn get(&self, id: Id) -> &Type {
        self.by_id.get(&id).map_or(&UNKNOWN, |declared| &declared.ty)
    }

    pub fn scalar(&self, id: Id) -> Option<ScalarType> {
        match self.get(id) {
            Type::Scalar(ty) => Some(*ty),
            _ => None,
        }
    }

    pub fn scalars(&self, id: Id) -> Scalars {
        self.by_id.get(&id).map_or(Scalars::Mixed, |declared| declared.scalars)
    }

    /// Every type, each after those that it contains.
    pub fn in_order(&self) -> impl Iterator<Item = (Id, &Type)> {
        self.order.iter().map(|&id| (id, self.get(id)))
    }

    /// Records the instruction if it declares a type.
    pub fn read(&mut self, op: Op, instruction: Instruction) -> Result<()> {
        let Some(ty) = self.decode(op, instruction)? else { return Ok(()) };
        let [id] = instruction.take()?;
        if let Some(earlier) = self.by_id.get_mut(&id) {
            let completes = |ty: &Type| matches!(ty, Type::Pointer { .. });
            ensure!(
                completes(&earlier.ty) && completes(&ty),
                InvalidShader,
                "type %{id} is declared twice"
            );
            earlier.ty = ty;
            return Ok(());
        }
        let parts = match &ty {
            Type::Array { of, .. } => std::slice::from_ref(of),
            Type::Struct(members) => members,
            _ => &[],
        };
        // A part is either declared by now or fixed as unknown, so no type can contain itself.
        for &part in parts {
            ensure!(part != id, InvalidShader, "type %{id} contains itself");
            let unknown = Declared { ty: UNKNOWN, scalars: Scalars::Mixed, depth: 0 };
            self.by_id.entry(part).or_insert(unknown);
        }
        let depth = parts.iter().map(|part| self.by_id[part].depth + 1).max().unwrap_or(0);
        ensure!(depth <= MAX_DEPTH, InvalidShader, "its types nest more than {MAX_DEPTH} deep");
        let scalars = match ty {
            Type::Scalar(of) | Type::Vector { of, .. } | Type::Matrix { of, .. } => {
                Scalars::All(of)
            }
            Type::Array { .. } | Type::Struct(_) => {
                parts.iter().map(|&part| self.scalars(part)).fold(Scalars::None, Scalars::and)
            }
            _ => Scalars::Mixed,
        };
        self.by_id.insert(id, Declared { ty, scalars, depth });
        self.order.push(id);
        Ok(())
    }

    fn decode(&self, op: Op, instruction: Instruction) -> Result<Option<Type>> {
        Ok(Some(match op {
            Op::TypeBool => Type::Scalar(ScalarType::Bool),
            Op::TypeInt => {
                let [_, width, signed] = instruction.take()?;
                integer(width, signed != 0).map_or(UNKNOWN, Type::Scalar)
            }
            Op::TypeFloat => {
                let [_, width] = instruction.take()?;
                float(width, instruction.operand(2)).map_or(UNKNOWN, Type::Scalar)
            }
            Op::TypeVector => match instruction.take()? {
                [_, of, len @ 1..=16] => {
                    self.scalar(of).map_or(UNKNOWN, |of| Type::Vector { of, len })
                }
                _ => UNKNOWN,
            },
            Op::TypeMatrix => match instruction.take()? {
                [_, column, columns @ 1..=16] => match *self.get(column) {
                    Type::Vector { of, len } => Type::Matrix { of, rows: len, columns },
                    _ => UNKNOWN,
                },
                _ => UNKNOWN,
            },
            Op::TypeArray => {
                let [_, of, len] = instruction.take()?;
                Type::Array { of, len: Some(len) }
            }
            Op::TypeRuntimeArray => Type::Array { of: instruction.take::<2>()?[1], len: None },
            Op::TypeStruct => Type::Struct(instruction.operands(1).to_vec()),
            Op::TypePointer | Op::TypeForwardPointer | Op::TypeUntypedPointerKHR => {
                let [_, class] = instruction.take()?;
                let to = instruction.operand(2).unwrap_or(0);
                Type::Pointer { class: StorageClass::from_u32(class), to }
            }
            Op::TypeImage => self.image(instruction.take()?),
            Op::TypeSampledImage => match *self.get(instruction.take::<2>()?[1]) {
                Type::Image(image) => Type::SampledImage(image),
                Type::Other(what) => Type::Other(what),
                _ => UNKNOWN,
            },
            Op::TypeSampler => Type::Sampler,
            Op::TypeAccelerationStructureKHR => {
                Type::Other("an acceleration structure, for ray queries")
            }
            Op::TypeTensorARM => Type::Other("a tensor"),
            _ => return Ok(None),
        }))
    }

    fn image(&self, [_, of, dim, _, arrayed, multisampled, sampled, format]: [u32; 8]) -> Type {
        let dim = Dim::from_u32(dim);
        let dimensions = match dim {
            _ if multisampled != 0 => return Type::Other("a multisampled image"),
            Some(Dim::Dim1D | Dim::DimBuffer) => 1,
            Some(Dim::Dim2D) => 2,
            Some(Dim::Dim3D) => 3,
            Some(Dim::DimCube) => return Type::Other("a cube image"),
            Some(Dim::DimSubpassData) => return Type::Other("an input attachment"),
            _ => return Type::Other("an image that is not 1D, 2D or 3D"),
        };
        let Some(scalar_type) = self.scalar(of) else { return UNKNOWN };
        let format = Format::from_spirv(format);
        Type::Image(ImageDeclaration {
            ty: ImageType { dimensions, arrayed: arrayed != 0, format, scalar_type },
            is_storage: sampled == 2,
            is_buffer: dim == Some(Dim::DimBuffer),
        })
    }
}

impl Scalars {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

fn integer(width: u32, signed: bool) -> Option<ScalarType> {
    use ScalarType::*;
    let types = if signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
    types.into_iter().find(|ty| ty.size_bytes() as u32 * 8 == width)
}

fn float(width: u32, encoding: Option<u32>) -> Option<ScalarType> {
    match (width, encoding.map(FPEncoding::from_u32)) {
        (16, None) => Some(ScalarType::F16),
        (32, None) => Some(ScalarType::F32),
        (64, None) => Some(ScalarType::F64),
        (16, Some(Some(FPEncoding::BFloat16KHR))) => Some(ScalarType::Bf16),
        // The host has no 8-bit floats, so it passes their bytes.
        (8, Some(_)) => Some(ScalarType::U8),
        _ => None,
    }
}
