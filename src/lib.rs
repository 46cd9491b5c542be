//! A Vulkan compute runtime.

mod device;
mod error;
mod scalar;

pub use bytemuck::Pod;
pub use half::{bf16, f16};

pub use device::{
    CooperativeMatrix, DeviceKind, Feature, Limits, MatrixScope, MemoryInfo, PhysicalDevice,
    Subgroups, Uuid, Version,
};
pub use error::{Error, ErrorKind, Result, SourceLocation};
pub use scalar::{Scalar, ScalarType};
