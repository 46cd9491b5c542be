//! The resources that a shader binds.

use std::fmt;

use super::Block;
use crate::{device::Format, scalar::ScalarType};

/// What a [`Binding`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BindingKind {
    /// GLSL's `buffer`.
    StorageBuffer,
    /// GLSL's `uniform` block.
    UniformBuffer,
    /// GLSL's `image2D` and its kin.
    StorageImage,
    /// GLSL's `texture2D` and its kin.
    SampledImage,
    /// GLSL's `sampler2D` and its kin.
    CombinedImageSampler,
    /// GLSL's `sampler`.
    Sampler,
    /// GLSL's `imageBuffer`.
    StorageTexelBuffer,
    /// GLSL's `textureBuffer` or `samplerBuffer`.
    UniformTexelBuffer,
}

impl fmt::Display for BindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::StorageBuffer => "storage buffer",
            Self::UniformBuffer => "uniform buffer",
            Self::StorageImage => "storage image",
            Self::SampledImage => "sampled image",
            Self::CombinedImageSampler => "combined image sampler",
            Self::Sampler => "sampler",
            Self::StorageTexelBuffer => "storage texel buffer",
            Self::UniformTexelBuffer => "uniform texel buffer",
        })
    }
}

/// One descriptor binding of an entry point. Variables that share it, its aliases, are merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub(in crate::spirv) set: u32,
    pub(in crate::spirv) binding: u32,
    /// Never empty.
    pub(in crate::spirv) names: Vec<String>,
    pub(in crate::spirv) kind: BindingKind,
    pub(in crate::spirv) count: Option<u32>,
    pub(in crate::spirv) writable: bool,
    pub(in crate::spirv) readable: bool,
    pub(crate) without_format: WithoutFormat,
    pub(in crate::spirv) used: bool,
    pub(in crate::spirv) scalar_types: Vec<ScalarType>,
    pub(in crate::spirv) strides: Vec<u32>,
    pub(in crate::spirv) layouts: Vec<Block>,
    pub(in crate::spirv) min_size: u64,
    pub(in crate::spirv) block: Option<Block>,
    pub(in crate::spirv) image: Option<ImageType>,
}

impl Binding {
    /// Its descriptor set.
    pub fn set(&self) -> u32 {
        self.set
    }

    /// Its number in the set.
    pub fn binding(&self) -> u32 {
        self.binding
    }

    /// The first of its [names](Self::names).
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// Every name for it: those of the instance, of a sole member and of the block, for each
    /// alias. In a shader without names it is `SET.BINDING`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// What it takes.
    pub fn kind(&self) -> BindingKind {
        self.kind
    }

    /// How many descriptors it has: 1 unless it is an array, and `None` if the shader leaves the
    /// length open.
    pub fn count(&self) -> Option<u32> {
        self.count
    }

    /// Whether the shader may write to it.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Whether the shader may read from it.
    pub fn is_readable(&self) -> bool {
        self.readable
    }

    /// Whether the entry point's code refers to it.
    pub fn is_used(&self) -> bool {
        self.used
    }

    /// The types of number that a buffer's aliases hold. It is empty if a block mixes types, and
    /// for other kinds of binding.
    pub fn scalar_types(&self) -> &[ScalarType] {
        &self.scalar_types
    }

    /// How far apart the elements lie, for each alias of a buffer that holds just one array. It is
    /// empty if any alias holds something else, and for other kinds of binding.
    pub fn strides_bytes(&self) -> &[u32] {
        &self.strides
    }

    /// Where each number lies in a buffer, for each of its aliases. An array that is the only
    /// member, or that has no fixed length, is given by [one element](Block::array).
    ///
    /// It is empty for other kinds of binding, and if an element or the other members of any alias
    /// take more than 64 KiB.
    pub fn layouts(&self) -> &[Block] {
        &self.layouts
    }

    /// The bytes that a buffer needs for the members of fixed size.
    pub fn min_size_bytes(&self) -> u64 {
        self.min_size
    }

    /// The members of a uniform buffer.
    pub fn block(&self) -> Option<&Block> {
        self.block.as_ref()
    }

    /// The type of an image or a texel buffer.
    pub fn image(&self) -> Option<&ImageType> {
        self.image.as_ref()
    }
}

/// Shows the binding as error texts name it: `` `input` (0.1) ``.
impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({}.{})", self.name(), self.set, self.binding)
    }
}

/// Which accesses to a storage image or texel buffer happen without a declared format. It describes
/// either the accesses that a shader makes, or those that a format allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WithoutFormat {
    pub read: bool,
    pub write: bool,
}

/// What a shader expects of an image or a texel buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageType {
    pub(in crate::spirv) dimensions: u32,
    pub(in crate::spirv) arrayed: bool,
    pub(in crate::spirv) format: Option<Format>,
    pub(in crate::spirv) scalar_type: ScalarType,
}

impl ImageType {
    /// 1, 2 or 3. A texel buffer has 1.
    pub fn dimensions(&self) -> u32 {
        self.dimensions
    }

    /// Whether it has layers.
    pub fn is_arrayed(&self) -> bool {
        self.arrayed
    }

    /// Its format, if the shader declares one.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// The type that the shader reads a channel as.
    pub fn scalar_type(&self) -> ScalarType {
        self.scalar_type
    }
}
