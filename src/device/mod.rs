//! What a device is and can do, as plain data. Nothing here calls Vulkan.

mod extent;
mod feature;
mod format;
mod limits;
mod matrix;
mod memory;
mod physical;
mod sampling;
mod version;
mod workarounds;

pub use extent::Extent;
pub use feature::Feature;
pub(crate) use feature::FeatureSet;
pub use format::Format;
pub use limits::{Limits, Subgroups};
pub use matrix::{CooperativeMatrix, MatrixScope};
pub use memory::MemoryInfo;
pub(crate) use memory::{Heap, MemoryType};
pub(crate) use physical::QueueFamily;
pub use physical::{DeviceKind, PhysicalDevice, Uuid};
pub use sampling::{AddressMode, BorderColor, Filter, SamplerConfig};
pub use version::Version;
pub(crate) use workarounds::{ActiveLayer, Workarounds};
