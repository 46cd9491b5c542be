//! Decides which of a device's features and extensions its adapter gets.

use super::Settings;
use crate::{
    debug::{LayerPlan, ValidationMode},
    device::{Feature, PhysicalDevice, Workarounds},
    error::{Result, ensure},
    raw,
};

const PUSH_DESCRIPTOR: &str = "VK_KHR_push_descriptor";

/// The extensions without a feature of their own that are enabled wherever they are offered.
const WANTED: &[&str] = &[
    // It must be enabled wherever it is offered (VUID-VkDeviceCreateInfo-pProperties-04451).
    "VK_KHR_portability_subset",
    // For vkrun itself.
    PUSH_DESCRIPTOR,
    "VK_EXT_memory_budget",
    "VK_NV_device_diagnostic_checkpoints",
    // For sharing with other APIs.
    "VK_KHR_external_memory_fd",
    "VK_KHR_external_semaphore_fd",
    // For shaders.
    "VK_KHR_format_feature_flags2",
    "VK_KHR_shader_non_semantic_info",
    "VK_EXT_shader_subgroup_ballot",
    "VK_EXT_shader_subgroup_vote",
    "VK_NV_shader_subgroup_partitioned",
    "VK_AMD_gcn_shader",
    "VK_AMD_shader_ballot",
    "VK_AMD_shader_image_load_store_lod",
    "VK_AMD_shader_trinary_minmax",
    "VK_GOOGLE_decorate_string",
    "VK_GOOGLE_hlsl_functionality1",
    "VK_GOOGLE_user_type",
];

/// The extensions that need a feature which stays off, or that Vulkan 1.2 has replaced.
const CLASHING: &[&str] = &[
    "VK_AMD_negative_viewport_height",
    "VK_EXT_buffer_device_address",
    "VK_EXT_descriptor_indexing",
    "VK_EXT_sampler_filter_minmax",
    "VK_EXT_shader_viewport_index_layer",
    "VK_KHR_draw_indirect_count",
    "VK_KHR_shader_draw_parameters",
];

/// The description of the adapter: every compute feature on offer, and robustness as asked.
pub(super) fn enabled(
    offered: &PhysicalDevice,
    settings: &Settings,
    layer: Option<&LayerPlan>,
) -> Result<PhysicalDevice> {
    for name in &settings.device_extensions {
        ensure!(offered.has_extension(name), Unsupported, "{} lacks `{name}`", offered.name());
        ensure!(
            !CLASHING.contains(&name.as_str()),
            InvalidArgument,
            "Vulkan forbids `{name}` beside the features that vkrun enables; make the device \
             yourself, and use `Adapter::adopt`"
        );
    }
    let mut device = offered.clone();
    let mut wanted: Vec<&str> = raw::feature_extensions(offered).collect();
    wanted.extend(WANTED);
    wanted.extend(settings.presents.then_some("VK_KHR_swapchain"));
    if Workarounds::new(offered, layer.map(LayerPlan::active_layer)).avoid_push_descriptors {
        wanted.retain(|&name| name != PUSH_DESCRIPTOR);
    }
    device.extensions.retain(|name| {
        wanted.contains(&name.as_str()) || settings.device_extensions.contains(name)
    });

    // The layer does not report an access out of bounds if robust buffer access makes it legal.
    let checks_bounds = layer.is_some_and(|layer| layer.active.contains(ValidationMode::Gpu));
    if checks_bounds || !settings.robust {
        device.features.set(Feature::RobustBufferAccess, false);
        device.features.set(Feature::CooperativeMatrixRobustBufferAccess, false);
    }
    if checks_bounds {
        device.features.set(Feature::PipelineRobustness, false);
    }
    Ok(without_what_is_disabled(device))
}

/// Clears the properties that depend on a feature or an extension which the device does not have.
pub(super) fn without_what_is_disabled(mut device: PhysicalDevice) -> PhysicalDevice {
    if !device.has_extension(PUSH_DESCRIPTOR) {
        device.limits.max_push_descriptors = 0;
    }
    if !device.has_extension("VK_NV_shader_subgroup_partitioned") {
        device.features.set(Feature::SubgroupPartitioned, false);
    }
    if !device.has(Feature::CooperativeMatrix) {
        device.cooperative_matrices.clear();
    }
    if !device.has(Feature::CooperativeMatrixFlexibleDimensions) {
        device.flexible_matrices.clear();
    }
    device.subgroups.can_require_size &= device.has(Feature::SubgroupSizeControl);
    device
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{debug::ValidationModes, device::DeviceKind};

    fn offered() -> PhysicalDevice {
        let extensions = [
            "VK_EXT_descriptor_indexing",
            "VK_KHR_cooperative_matrix",
            PUSH_DESCRIPTOR,
            "VK_KHR_swapchain",
            "VK_NV_shader_subgroup_partitioned",
        ];
        PhysicalDevice {
            extensions: extensions.map(String::from).into(),
            features: Feature::ALL.iter().copied().collect(),
            ..PhysicalDevice::made_up("GPU", DeviceKind::Discrete)
        }
    }

    #[test]
    fn every_feature_is_enabled_but_only_extensions_for_compute() {
        let device = enabled(&offered(), &Settings::default(), None).unwrap();
        assert_eq!(device.features, offered().features);
        assert_eq!(
            device.extensions(),
            ["VK_KHR_cooperative_matrix", PUSH_DESCRIPTOR, "VK_NV_shader_subgroup_partitioned"]
        );
    }

    #[test]
    fn partitioned_subgroups_need_their_extension() {
        let offered = PhysicalDevice { extensions: Vec::new(), ..offered() };
        let device = enabled(&offered, &Settings::default(), None).unwrap();
        assert!(!device.has(Feature::SubgroupPartitioned));
    }

    #[test]
    fn gpu_checks_cost_robustness_and_push_descriptors() {
        let own = ["VK_EXT_validation_features".to_owned()];
        let layer = LayerPlan::new(ValidationModes::THOROUGH, "1.3.239".parse().unwrap(), &own);
        let device = enabled(&offered(), &Settings::default(), Some(&layer)).unwrap();
        assert!(!device.has(Feature::RobustBufferAccess) && !device.has_extension(PUSH_DESCRIPTOR));
    }

    #[test]
    fn an_extension_that_the_application_requires_is_enabled_or_named() {
        let requiring = |name: &str| {
            let settings = Settings { device_extensions: vec![name.into()], ..Settings::default() };
            enabled(&offered(), &settings, None)
        };
        assert!(requiring("VK_KHR_swapchain").unwrap().has_extension("VK_KHR_swapchain"));
        assert_eq!(requiring("VK_X").unwrap_err().to_string(), "GPU lacks `VK_X`");
        let clash = requiring("VK_EXT_descriptor_indexing").unwrap_err();
        assert!(clash.to_string().starts_with("Vulkan forbids `VK_EXT_descriptor_indexing`"));
    }
}
