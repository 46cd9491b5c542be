//! A Vulkan compute runtime: upload, dispatch, read back.
//!
//! ```
//! use vkrun::{Context, Shader};
//!
//! let shader = Shader::from_glsl(
//!     "#version 450
//!     layout(local_size_x = 64) in;
//!     layout(binding = 0) buffer Values { float x[]; };
//!     layout(push_constant) uniform Parameters { float factor; };
//!     void main() {
//!         uint i = gl_GlobalInvocationID.x;
//!         if (i < x.length()) x[i] *= factor;
//!     }",
//! )?;
//! let ctx = Context::new()?;
//! let x = ctx.upload(&[1.0f32, 2.0, 3.0])?;
//! // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
//! let scale = unsafe { ctx.kernel(&shader)? };
//! ctx.dispatch(&scale).bind("x", &x).push("factor", 2.0f32).threads(x.len()).run()?;
//! assert_eq!(x.to_vec()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), vkrun::Error>(())
//! ```
//!
//! | To | Start at |
//! | --- | --- |
//! | Choose a device, or turn on validation | [`RuntimeConfig`], [`init`], [`Select`] |
//! | Queue work | [`Context`], [`Buffer`], [`Image`], [`Dispatch`] |
//! | Compile and specialise | [`Shader`], [`Compiler`], [`KernelBuilder`] |
//! | Replay work at almost no cost | [`Context::capture`], [`Graph`] |
//! | Measure and tune a kernel | [`bench`](mod@bench) |
//! | Test a kernel under validation | [`testing`] |
//! | Share a device with other code | [`interop`] |
//!
//! A shader is native code, and this crate is no sandbox: see [`KernelBuilder::build`].

pub mod bench;
mod context;
mod debug;
mod device;
mod disk_cache;
mod doctor;
mod env;
mod error;
mod message;
pub mod ops;
mod plan;
mod raw;
mod runtime;
mod scalar;
mod shader;
pub mod testing;
#[cfg(feature = "window")]
pub mod window;

/// Sharing a device, memory and semaphores with other Vulkan code and other APIs.
///
/// `docs/embedding.md` gives each case with its ownership and threading rules.
pub mod interop {
    pub use crate::context::interop::Semaphore;
    #[cfg(unix)]
    pub use crate::raw::interop::ExternalMemory;
    pub use crate::raw::interop::QueueLock;
    pub use crate::runtime::interop::{DeviceHandles, HostDevice, HostInstance, Wishes};
}

/// The programs in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/benchmarking.md")]
    mod benchmarking {}
    #[doc = include_str!("../docs/debugging.md")]
    mod debugging {}
    #[doc = include_str!("../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../docs/ops.md")]
    mod ops {}
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/reliability.md")]
    mod reliability {}
    #[doc = include_str!("../docs/shaders.md")]
    mod shaders {}
}

#[doc(no_inline)]
pub use ash;
#[doc(no_inline)]
pub use bytemuck::Pod;
#[doc(no_inline)]
pub use half::{bf16, f16};

pub use context::{
    Bind, Buffer, Context, Dispatch, Graph, Grid, Image, Kernel, KernelBuilder, Mapped, Node,
    RawCommands, Readback, Region, Sampler, TexelBuffer, Timestamp, Value,
};
pub use debug::{
    Collector, KernelTime, Profile, Span, SpanKind, Validation, ValidationMode, ValidationModes,
};
pub use device::{
    AddressMode, BorderColor, CooperativeMatrix, DeviceKind, Extent, Feature, Filter, Format,
    Limits, MatrixScope, MemoryInfo, PhysicalDevice, SamplerConfig, Subgroups, Uuid, Version,
};
pub use doctor::{Diagnosis, Finding, Health, doctor};
pub use error::{Error, ErrorKind, Result, SourceLocation};
pub use message::{BoundResource, Message, MessageKind, Severity};
pub use ops::Tensor;
pub use raw::Statistic;
pub use runtime::{
    Adapter, DeviceMapping, MemoryStats, Runtime, RuntimeConfig, Select, Selector, init,
    is_available, runtime,
};
pub use scalar::{Scalar, ScalarType};
pub use shader::{
    Binding, BindingKey, BindingKind, Block, Compiler, EntryPoint, ImageType, Language, Member,
    Requirements, Shader, ShaderBuild, SpecConstant, SpecKey, Specialization,
};
