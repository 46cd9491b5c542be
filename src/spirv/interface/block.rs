//! The layout of push constants and buffers.

use crate::{
    error::Result,
    scalar::{Scalar, ScalarType},
};

/// A block of push constants or uniforms, or the [layout](super::Binding::layouts) of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub(in crate::spirv) offset: u32,
    pub(in crate::spirv) size: u32,
    pub(in crate::spirv) members: Vec<Member>,
    /// The stride and the first element of the array that ends it.
    pub(in crate::spirv) array: Option<(u32, Vec<Member>)>,
}

impl Block {
    pub(in crate::spirv) fn new(members: Vec<Member>) -> Self {
        let end = |member: &Member| {
            member.offset_bytes_of(member.count - 1) + member.ty.size_bytes() as u32
        };
        let offset = members.iter().map(|member| member.offset).min().unwrap_or(0);
        Self { offset, size: members.iter().map(end).max().unwrap_or(0), members, array: None }
    }

    /// Where its first member starts, in bytes.
    pub fn offset_bytes(&self) -> u32 {
        self.offset
    }

    /// Where its last member ends, in bytes.
    pub fn size_bytes(&self) -> u32 {
        self.size
    }

    /// Its members, with structs taken apart: `a`, `inner.b`, `lights[1].x`.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// In a buffer's [layout](super::Binding::layouts), the array that follows the other members:
    /// its stride in bytes, and the members of its first element. An element that is no struct is
    /// one member with an empty name.
    pub fn array(&self) -> Option<(u32, &[Member])> {
        self.array.as_ref().map(|(stride, element)| (*stride, element.as_slice()))
    }
}

/// A scalar, vector, matrix or pointer in a [`Block`], or an array of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub(in crate::spirv) name: String,
    pub(in crate::spirv) offset: u32,
    pub(in crate::spirv) ty: ScalarType,
    pub(in crate::spirv) pointer: bool,
    pub(in crate::spirv) pointee: Option<Block>,
    pub(in crate::spirv) count: u32,
    /// Innermost first.
    pub(in crate::spirv) axes: Vec<MemberAxis>,
    pub(in crate::spirv) matrix: Option<MatrixShape>,
}

/// A matrix in a [`Block`], in the terms of the shader's own language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixShape {
    /// 2 for GLSL's `mat3x2`, and for HLSL's `float2x3`.
    pub rows: u32,
    /// 3 for GLSL's `mat3x2`, and for HLSL's `float2x3`.
    pub columns: u32,
    /// Whether its numbers are given row by row, as for HLSL, and not column by column, as for
    /// GLSL. It is the order of the language's constructors, however the matrix is stored.
    pub by_rows: bool,
}

/// One index of a member: of a vector's components, a matrix's columns or an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::spirv) struct MemberAxis {
    /// At least 1.
    pub len: u32,
    pub stride: u32,
}

impl Member {
    /// Its path in the block. In a shader without names, each part is the member's index.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it starts, in bytes from the block's start.
    pub fn offset_bytes(&self) -> u32 {
        self.offset
    }

    /// The type of its scalars. A pointer is a `u64`, and SPIR-V stores a `bool` as a `u32`.
    pub fn scalar_type(&self) -> ScalarType {
        self.ty
    }

    /// How many scalars it has: 3 for a `vec3`, 4 for a `mat2` or a `float[4]`.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Its shape, if it is a matrix or an array of them.
    pub fn matrix(&self) -> Option<MatrixShape> {
        self.matrix
    }

    /// Where its scalar `index` lies, in bytes from the block's start. A matrix counts in the
    /// [order of its language](MatrixShape::by_rows), however it is stored.
    /// Past [`count`](Self::count), the index wraps around.
    #[inline]
    pub fn offset_bytes_of(&self, mut index: u32) -> u32 {
        let mut offset = self.offset;
        for axis in &self.axes {
            offset += index % axis.len * axis.stride;
            index /= axis.len;
        }
        offset
    }

    /// The bits that one of its scalars has for `value`, as in [`Scalar::to_bits`]. A `u32` also
    /// takes `true` and `false`, since a module does not say which of them were declared as `bool`.
    ///
    /// # Errors
    /// If the value does not fit the type.
    #[inline]
    pub fn bits_of(&self, value: Scalar) -> Result<u64> {
        match value {
            Scalar::Bool(value) if self.ty == ScalarType::U32 => Ok(value.into()),
            _ => value.to_bits(self.ty),
        }
    }

    /// Whether it holds buffer device addresses.
    pub fn is_pointer(&self) -> bool {
        self.pointer
    }

    /// For a pointer among push constants or uniforms, the [layout](super::Binding::layouts) of the
    /// block that it is declared to point to. The shader is free to cast it to another.
    pub fn pointee(&self) -> Option<&Block> {
        self.pointee.as_ref()
    }
}
