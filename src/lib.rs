//! A Vulkan compute runtime.

mod error;
mod scalar;

pub use bytemuck::Pod;
pub use half::{bf16, f16};

pub use error::{Error, ErrorKind, Result, SourceLocation};
pub use scalar::{Scalar, ScalarType};
