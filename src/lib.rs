#![doc = include_str!("front_page.md")]

#[cfg(feature = "job")]
extern crate self as vkrun;

pub mod bench;
mod context;
mod debug;
mod device;
mod disk_cache;
mod doctor;
mod env;
mod error;
#[cfg(feature = "job")]
#[doc(hidden)]
pub mod job;
mod message;
mod mode_set;
pub mod ops;
mod plan;
mod raw;
mod runtime;
mod scalar;
mod shader;
mod spirv;
#[doc(hidden)]
pub mod temp_file;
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

pub use self::spirv::instrument::sanitizer::{SanitizerMode, SanitizerModes};
#[cfg(feature = "sanitize")]
pub use self::{context::LineCounter, spirv::instrument::counter::LineCount};
pub use context::{
    Arguments, Bind, Buffer, Context, Dispatch, Graph, Grid, Image, Kernel, KernelBuilder, Mapped,
    Node, RawCommands, Readback, Region, Sampler, TexelBuffer, Timestamp, Value,
};
// For the tool.
#[cfg(feature = "wgsl")]
#[doc(hidden)]
pub use self::shader::WgslOverride;
// For the tool and for Python.
#[doc(hidden)]
pub use self::{context::OpenCapture, env::user_cache_dir};
// For `ops`, whose elementwise kernels are linked.
pub(crate) use self::spirv::link::{Body, Id, Library};
// For `ops`, whose tensors bind as buffers do.
pub(crate) use context::{SealedBind, Target};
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
    Binding, BindingKey, BindingKind, Block, Compiler, EntryPoint, ImageType, Language,
    MatrixShape, Member, Requirements, Shader, ShaderBuild, SpecConstant, SpecKey, Specialization,
};
