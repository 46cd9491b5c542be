//! A Vulkan compute runtime.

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

pub use ash;
pub use bytemuck::Pod;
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
pub use doctor::{Diagnosis, Finding, Verdict, doctor};
pub use error::{Error, ErrorKind, Result, SourceLocation};
pub use message::{BoundResource, Message, MessageKind, Severity};
pub use ops::Tensor;
pub use plan::signature::BindingKey;
pub use runtime::{
    Adapter, DeviceMapping, MemoryStats, Runtime, RuntimeConfig, Select, Selector, init,
    is_available, runtime,
};
pub use scalar::{Scalar, ScalarType};
pub use shader::{
    Binding, BindingKind, Block, Compiler, EntryPoint, ImageType, Language, Member, Requirements,
    Shader, ShaderBuild, SpecConstant, Specialization,
};
