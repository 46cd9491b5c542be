//! Small rewrites of a module. Each is a pure function from SPIR-V to SPIR-V.
//!
//! | Fix-up | Applied to |
//! | --- | --- |
//! | [`unused`] | Source that was compiled with the optimiser |
//! | [`registers`] | Source in HLSL |
//! | [`debug_info`] | All source in GLSL or HLSL |
//! | [`compatibility`] | Every module, when it is loaded |
//! | [`float_controls`] | The built-in shaders, when a kernel is made |
//! | [`bindings`] | The built-in shaders, on a device with few bindings |
//! | [`freeze`] | Every kernel, on SwiftShader |

pub(crate) mod bindings;
pub(crate) mod compatibility;
pub(crate) mod debug_info;
pub(crate) mod float_controls;
pub(crate) mod freeze;
pub(crate) mod registers;
#[cfg(with_naga)]
pub(crate) mod shared_types;
pub(crate) mod unused;
