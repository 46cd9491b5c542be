//! What a device is and what it can do.

use std::{fmt, str::FromStr};

use super::{CooperativeMatrix, Feature, FeatureSet, Heap, Limits, MemoryType, Subgroups, Version};
use crate::error::{Error, error};

/// What sort of device it is. The order is that of preference, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A GPU seen through a virtual machine.
    Virtual,
    /// None of the other kinds.
    #[default]
    Other,
    /// A software driver.
    Cpu,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete",
            Self::Integrated => "integrated",
            Self::Virtual => "virtual",
            Self::Other => "other",
            Self::Cpu => "cpu",
        })
    }
}

/// A device's identity across processes and APIs. It shows as `8-4-4-4-12` hexadecimal digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Uuid([u8; 16]);

impl Uuid {
    /// The identity with these bytes, as Vulkan and CUDA give them.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The bytes, in Vulkan's order.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", u128::from_be_bytes(self.0));
        f.pad(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Parses 32 digits, with or without dashes and the `GPU-` that `nvidia-smi` puts first.
impl FromStr for Uuid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let hex = text.to_ascii_lowercase().trim_start_matches("gpu-").replace('-', "");
        let is_whole = hex.len() == 32 && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        match u128::from_str_radix(&hex, 16) {
            Ok(number) if is_whole => Ok(Self(number.to_be_bytes())),
            _ => Err(error!(InvalidArgument, "`{text}` is not a UUID of 32 hexadecimal digits")),
        }
    }
}

/// One of the device's queue families.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct QueueFamily {
    pub count: u32,
    pub graphics: bool,
    pub compute: bool,
    /// Copies buffers, and is not an engine for video or optical flow.
    pub transfer: bool,
    pub timestamp_bits: u32,
}

/// The description of a device: plain data, read once when the runtime starts.
///
/// A device mapping's description tells what the device offers; an adapter's, what is enabled.
#[derive(Clone, Debug)]
#[cfg_attr(test, derive(Default))]
#[doc(alias("cudaDeviceProp", "VkPhysicalDevice"))]
pub struct PhysicalDevice {
    pub(crate) index: usize,
    pub(crate) name: String,
    pub(crate) kind: DeviceKind,
    pub(crate) uuid: Uuid,
    /// Domain, bus, device and function.
    pub(crate) pci_address: Option<[u32; 4]>,
    pub(crate) vendor_id: u32,
    pub(crate) device_id: u32,
    /// A `VkDriverId`.
    pub(crate) driver_id: i32,
    pub(crate) driver_name: String,
    pub(crate) driver_version: String,
    pub(crate) api_version: Version,
    pub(crate) features: FeatureSet,
    /// Sorted.
    pub(crate) extensions: Vec<String>,
    pub(crate) limits: Limits,
    pub(crate) subgroups: Subgroups,
    pub(crate) compute_units: Option<u32>,
    /// Whether a dot product of four signed bytes is faster than its parts.
    pub(crate) has_fast_byte_products: bool,
    pub(crate) cooperative_matrices: Vec<CooperativeMatrix>,
    pub(crate) flexible_matrices: Vec<CooperativeMatrix>,
    pub(crate) queue_families: Vec<QueueFamily>,
    pub(crate) memory_types: Vec<MemoryType>,
    pub(crate) heaps: Vec<Heap>,
    pub(crate) pipeline_cache_uuid: [u8; 16],
}

impl PhysicalDevice {
    /// The oldest version of Vulkan that vkrun runs on.
    pub(crate) const BASELINE: Version = Version::new(1, 2);

    /// The place in the runtime's list of devices.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The name that the driver gives it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What sort of device it is.
    pub fn kind(&self) -> DeviceKind {
        self.kind
    }

    /// Whether it is anything but a software driver.
    pub fn is_gpu(&self) -> bool {
        self.kind != DeviceKind::Cpu
    }

    /// Whether its memory is the host's.
    pub fn is_unified(&self) -> bool {
        matches!(self.kind, DeviceKind::Integrated | DeviceKind::Cpu)
    }

    /// How many multiprocessors, compute units or shader cores it has. The drivers of NVIDIA, AMD
    /// and Arm say, through extensions of their own.
    #[doc(alias("multiProcessorCount", "shaderSMCount"))]
    pub fn compute_units(&self) -> Option<u32> {
        self.compute_units
    }

    /// Its identity across processes and APIs.
    pub fn uuid(&self) -> Uuid {
        self.uuid
    }

    /// The vendor's PCI or Khronos id.
    pub fn vendor_id(&self) -> u32 {
        self.vendor_id
    }

    /// The vendor's id of the model.
    pub fn device_id(&self) -> u32 {
        self.device_id
    }

    /// The vendor's name, or `unknown`.
    pub fn vendor_name(&self) -> &'static str {
        match self.vendor_id {
            0x1002 | 0x1022 => "AMD",
            0x1010 => "Imagination",
            0x106b => "Apple",
            0x10de => "NVIDIA",
            0x13b5 => "Arm",
            0x1414 => "Microsoft",
            0x144d => "Samsung",
            0x14e4 => "Broadcom",
            0x19e5 => "Huawei",
            0x1ae0 => "Google",
            0x1af4 => "Red Hat",
            0x5143 => "Qualcomm",
            0x8086 => "Intel",
            0x10005 => "Mesa",
            _ => "unknown",
        }
    }

    /// The driver's name, such as `radv`.
    pub fn driver_name(&self) -> &str {
        &self.driver_name
    }

    /// The driver's version, in the driver's own words.
    pub fn driver_version(&self) -> &str {
        &self.driver_version
    }

    /// The version of Vulkan that it implements.
    pub fn api_version(&self) -> Version {
        self.api_version
    }

    /// Whether the device reports, for each format, if a shader may access an image without
    /// declaring that format.
    pub(crate) fn has_format_feature_flags2(&self) -> bool {
        self.api_version >= Version::new(1, 3) || self.has_extension("VK_KHR_format_feature_flags2")
    }

    /// The newest version of SPIR-V that it takes.
    pub fn spirv_version(&self) -> Version {
        match (self.api_version.major(), self.api_version.minor()) {
            (0, _) | (1, 0) => Version::new(1, 0),
            (1, 1) => Version::new(1, 3),
            (1, 2) => Version::new(1, 5),
            _ => Version::new(1, 6),
        }
    }

    /// Whether it has the feature.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(feature)
    }

    /// Its features.
    pub fn features(&self) -> impl Iterator<Item = Feature> + use<> {
        self.features.iter()
    }

    /// Whether it has the extension, named like `VK_KHR_push_descriptor`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.binary_search_by(|extension| extension.as_str().cmp(name)).is_ok()
    }

    /// Its extensions, sorted.
    pub fn extensions(&self) -> &[String] {
        &self.extensions
    }

    /// Its limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The sizes of its subgroups.
    pub fn subgroups(&self) -> &Subgroups {
        &self.subgroups
    }

    /// The products of cooperative matrices that it computes, on the types of
    /// [`ScalarType`](crate::ScalarType).
    pub fn cooperative_matrices(&self) -> &[CooperativeMatrix] {
        &self.cooperative_matrices
    }

    /// The products that it computes on any multiples of the given sizes, with
    /// [`Feature::CooperativeMatrixFlexibleDimensions`].
    pub fn flexible_matrices(&self) -> &[CooperativeMatrix] {
        &self.flexible_matrices
    }

    /// Whether vkrun can run on it.
    pub fn is_supported(&self) -> bool {
        self.unsupported_reason().is_none()
    }

    /// Why vkrun cannot run on it.
    pub fn unsupported_reason(&self) -> Option<String> {
        if self.api_version < Self::BASELINE {
            Some(format!("it has Vulkan {}, and vkrun needs {}", self.api_version, Self::BASELINE))
        } else if !self.queue_families.iter().any(|family| family.compute && family.count > 0) {
            Some("it has no compute queue".to_owned())
        } else if !self.has(Feature::TimelineSemaphore) {
            Some(format!("it lacks {}", Feature::TimelineSemaphore))
        } else {
            None
        }
    }
}

#[cfg(test)]
impl PhysicalDevice {
    /// A supported device with no optional features.
    pub(crate) fn made_up(name: &str, kind: DeviceKind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            api_version: Self::BASELINE,
            features: [Feature::TimelineSemaphore].into_iter().collect(),
            queue_families: vec![QueueFamily { count: 1, compute: true, ..Default::default() }],
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unsupported_device_says_why() {
        let device = PhysicalDevice::made_up("a", DeviceKind::Discrete);
        assert!(device.is_supported());
        let old = PhysicalDevice { api_version: Version::new(1, 1), ..device.clone() };
        assert_eq!(old.unsupported_reason().unwrap(), "it has Vulkan 1.1, and vkrun needs 1.2");
        let idle = PhysicalDevice { queue_families: Vec::new(), ..device };
        assert_eq!(idle.unsupported_reason().unwrap(), "it has no compute queue");
    }

    #[test]
    fn uuids_parse_as_tools_print_them() {
        let text = "00112233-4455-6677-8899-aabbccddeeff";
        for form in [text, &text.replace('-', ""), &format!("GPU-{}", text.to_uppercase())] {
            assert_eq!(form.parse::<Uuid>().unwrap().to_string(), text);
        }
        assert!("0011".parse::<Uuid>().is_err());
    }
}
