//! What a device is and can do, as plain data. Nothing here calls Vulkan.

mod feature;
mod format;
mod limits;
mod matrix;
mod memory;
mod physical;
mod version;

pub use feature::Feature;
pub(crate) use feature::FeatureSet;
pub use format::Format;
pub use limits::{Limits, Subgroups};
pub use matrix::{CooperativeMatrix, MatrixScope};
pub use memory::MemoryInfo;
pub(crate) use memory::{Heap, MemoryType};
pub(crate) use physical::QueueFamily;
pub use physical::{DeviceKind, PhysicalDevice, Uuid};
pub use version::Version;
