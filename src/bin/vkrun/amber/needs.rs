//! `DEVICE_FEATURE` and its kin.

use vkrun::{Feature, PhysicalDevice, Result, Runtime, RuntimeConfig};

use super::{needs, script::Need, unsupported};

/// The instance extensions that are part of Vulkan 1.1.
const IN_CORE: [&str; 5] = [
    "VK_KHR_device_group_creation",
    "VK_KHR_external_fence_capabilities",
    "VK_KHR_external_memory_capabilities",
    "VK_KHR_external_semaphore_capabilities",
    "VK_KHR_get_physical_device_properties2",
];

/// `enabled` describes the adapter on the runtime's default device.
pub fn check(need: &Need, runtime: &Runtime, enabled: &PhysicalDevice) -> Result<()> {
    let (name, is_met) = match need {
        Need::Feature(name) => (name, enabled.has(feature(name)?)),
        // Most that scripts name have become part of Vulkan, and need no enabling.
        Need::DeviceExtension(name) => {
            (name, runtime.default_device()?.physical_device().has_extension(name))
        }
        Need::InstanceExtension(name) => {
            let config = || RuntimeConfig::new().eager_adapter(false).instance_extension(name);
            (name, IN_CORE.contains(&name.as_str()) || Runtime::new(config()).is_ok())
        }
    };
    if is_met { Ok(()) } else { Err(needs(format!("{name}, which {} lacks", enabled.name()))) }
}

/// Amber puts the name of a struct before the newer features.
fn feature(name: &str) -> Result<Feature> {
    let parsed = match name.split_once('.') {
        Some(("SubgroupSupportedOperations", operation)) => format!("subgroup{operation}").parse(),
        Some(("SubgroupSupportedStages", "compute")) => Ok(Feature::SubgroupBasic),
        Some((_, feature)) => feature.parse(),
        None => name.parse(),
    };
    parsed.map_err(|_| unsupported(name))
}
