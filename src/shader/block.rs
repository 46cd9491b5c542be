//! The layout of push constants and uniform buffers.

use crate::scalar::ScalarType;

/// A block of push constants or uniforms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub(super) offset: u32,
    pub(super) size: u32,
    pub(super) members: Vec<Member>,
}

impl Block {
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
}

/// A scalar, vector, matrix or pointer in a [`Block`], or an array of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub(super) name: String,
    pub(super) offset: u32,
    pub(super) ty: ScalarType,
    pub(super) pointer: bool,
    pub(super) count: u32,
    /// Innermost first.
    pub(super) axes: Vec<Axis>,
}

/// One index of a member: of a vector's components, a matrix's columns or an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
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

    /// The type of its scalars. A pointer is a `u64`.
    pub fn scalar_type(&self) -> ScalarType {
        self.ty
    }

    /// How many scalars it has: 3 for a `vec3`, 4 for a `mat2` or a `float[4]`.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Where its scalar `index` lies, in bytes from the block's start. A matrix counts column by
    /// column, however it is stored. Past [`count`](Self::count), the index wraps around.
    #[inline]
    pub fn offset_bytes_of(&self, mut index: u32) -> u32 {
        let mut offset = self.offset;
        for axis in &self.axes {
            offset += index % axis.len * axis.stride;
            index /= axis.len;
        }
        offset
    }

    /// Whether it holds buffer device addresses.
    pub fn is_pointer(&self) -> bool {
        self.pointer
    }
}
