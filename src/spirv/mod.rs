//! SPIR-V as data: reading it, reflecting its interface, and rewriting it. Nothing here runs a
//! compiler or calls Vulkan.
//!
//! The layout of a module is in the [SPIR-V specification][spirv], and what Vulkan adds to it in
//! [the Vulkan environment for SPIR-V][vulkan].
//!
//! [spirv]: https://registry.khronos.org/SPIR-V/specs/unified1/SPIRV.html
//! [vulkan]: https://docs.vulkan.org/spec/latest/appendices/spirvenv.html

pub(crate) mod binary;
pub(crate) mod fixup;
pub(crate) mod instrument;
pub(crate) mod interface;
pub(crate) mod link;
pub(crate) mod reflect;
pub(crate) mod sections;
