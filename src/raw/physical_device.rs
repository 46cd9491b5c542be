//! Reads a device's description.

use std::sync::Arc;

use ash::vk;

use super::{Instance, features, matrices, status, text};
use crate::{
    device::{
        DeviceKind, Feature, FeatureSet, Heap, Limits, MemoryInfo, MemoryType, PhysicalDevice,
        QueueFamily, Subgroups, Uuid, Version,
    },
    error::Result,
};

/// A `VkPhysicalDevice`, which keeps its instance alive.
#[derive(Clone)]
pub(crate) struct Physical {
    pub(super) instance: Arc<Instance>,
    pub(super) handle: vk::PhysicalDevice,
}

/// The property structs of Vulkan 1.2 and later. Those that a device lacks stay zero.
#[derive(Default)]
struct Properties {
    v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    size_control: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    maintenance4: vk::PhysicalDeviceMaintenance4Properties<'static>,
    push: vk::PhysicalDevicePushDescriptorPropertiesKHR<'static>,
    pci: vk::PhysicalDevicePCIBusInfoPropertiesEXT<'static>,
    dot_products: vk::PhysicalDeviceShaderIntegerDotProductProperties<'static>,
    nvidia_cores: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'static>,
    amd_cores: vk::PhysicalDeviceShaderCoreProperties2AMD<'static>,
    arm_cores: vk::PhysicalDeviceShaderCoreBuiltinsPropertiesARM<'static>,
}

impl Physical {
    /// The instance's devices, in the loader's order.
    pub(crate) fn all(instance: &Arc<Instance>) -> Result<Vec<Self>> {
        let _guard = super::lock_lifecycle();
        // SAFETY: the instance is alive.
        let handles = match unsafe { instance.ash.enumerate_physical_devices() } {
            // The loader's answer when its drivers load, and none of them finds hardware.
            Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
            handles => status::check("vkEnumeratePhysicalDevices", handles)?,
        };
        Ok(handles.into_iter().map(|handle| Self { instance: instance.clone(), handle }).collect())
    }

    /// Everything that the device offers. A device older than the baseline is described only far
    /// enough to be listed.
    pub(crate) fn describe(&self) -> Result<PhysicalDevice> {
        // SAFETY: the handle belongs to the instance, which is alive.
        let core = unsafe { self.instance.ash.get_physical_device_properties(self.handle) };
        let (memory_types, heaps) = self.memory_layout();
        let mut device = PhysicalDevice {
            name: text(&core.device_name),
            kind: kind(core.device_type),
            vendor_id: core.vendor_id,
            device_id: core.device_id,
            driver_version: Version::from_vulkan(core.driver_version).to_string(),
            api_version: Version::from_vulkan(core.api_version),
            extensions: self.extensions()?,
            limits: limits(&core.limits),
            queue_families: self.queue_families(),
            pipeline_cache_uuid: core.pipeline_cache_uuid,
            memory_types,
            heaps,
            index: 0,
            uuid: Uuid::default(),
            pci_address: None,
            driver_id: 0,
            driver_name: String::new(),
            features: FeatureSet::default(),
            subgroups: Subgroups::default(),
            compute_units: None,
            has_fast_byte_products: false,
            cooperative_matrices: Vec::new(),
            flexible_matrices: Vec::new(),
        };
        if device.api_version >= PhysicalDevice::BASELINE {
            device.features = features::query(self, &device);
            self.properties(&device).add_to(&mut device);
            device.cooperative_matrices = matrices::fixed(self, &device)?;
            device.flexible_matrices = matrices::flexible(self, &device)?;
        } else if device.api_version >= Version::new(1, 1) {
            device.uuid = self.uuid();
        }
        Ok(device)
    }

    /// The device's memory, with its use at this moment.
    pub(crate) fn memory(&self, device: &PhysicalDevice) -> MemoryInfo {
        let has_budget = device.api_version >= Version::new(1, 1)
            && device.has_extension("VK_EXT_memory_budget")
            && !super::fork::is_child();
        let usage = has_budget.then(|| {
            let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
            let mut all = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
            // SAFETY: the handle is alive, and the device has the extension.
            unsafe {
                self.instance.ash.get_physical_device_memory_properties2(self.handle, &mut all)
            };
            budget.heap_usage
        });
        MemoryInfo::new(&device.heaps, usage.as_ref().map(|usage| &usage[..]), device.is_unified())
    }

    fn extensions(&self) -> Result<Vec<String>> {
        // SAFETY: the handle is alive.
        let found = unsafe { self.instance.ash.enumerate_device_extension_properties(self.handle) };
        let mut names: Vec<String> = status::check("vkEnumerateDeviceExtensionProperties", found)?
            .iter()
            .map(|extension| text(&extension.extension_name))
            .filter(|name| {
                features::is_known_to_layer(name, self.instance.layer.map(|layer| layer.version))
            })
            .collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    fn queue_families(&self) -> Vec<QueueFamily> {
        use vk::QueueFlags as Flags;
        let special = Flags::VIDEO_DECODE_KHR | Flags::VIDEO_ENCODE_KHR | Flags::OPTICAL_FLOW_NV;
        // SAFETY: the handle is alive.
        let families =
            unsafe { self.instance.ash.get_physical_device_queue_family_properties(self.handle) };
        let describe = |family: vk::QueueFamilyProperties| QueueFamily {
            count: family.queue_count,
            graphics: family.queue_flags.contains(Flags::GRAPHICS),
            compute: family.queue_flags.contains(Flags::COMPUTE),
            transfer: family.queue_flags.contains(Flags::TRANSFER)
                && !family.queue_flags.intersects(special),
            timestamp_bits: family.timestamp_valid_bits,
        };
        families.into_iter().map(describe).collect()
    }

    fn memory_layout(&self) -> (Vec<MemoryType>, Vec<Heap>) {
        use vk::MemoryPropertyFlags as Flags;
        let special = Flags::PROTECTED
            | Flags::LAZILY_ALLOCATED
            | Flags::DEVICE_COHERENT_AMD
            | Flags::DEVICE_UNCACHED_AMD;
        // SAFETY: the handle is alive.
        let memory =
            unsafe { self.instance.ash.get_physical_device_memory_properties(self.handle) };
        let types = memory.memory_types_as_slice().iter().map(|ty| MemoryType {
            heap: ty.heap_index as usize,
            device_local: ty.property_flags.contains(Flags::DEVICE_LOCAL),
            host_visible: ty.property_flags.contains(Flags::HOST_VISIBLE),
            host_coherent: ty.property_flags.contains(Flags::HOST_COHERENT),
            host_cached: ty.property_flags.contains(Flags::HOST_CACHED),
            special: ty.property_flags.intersects(special),
        });
        let heaps = memory.memory_heaps_as_slice().iter().map(|heap| Heap {
            size: heap.size,
            device_local: heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL),
        });
        (types.collect(), heaps.collect())
    }

    fn uuid(&self) -> Uuid {
        let mut ids = vk::PhysicalDeviceIDProperties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
        // SAFETY: the handle is alive, and the device has Vulkan 1.1.
        unsafe { self.instance.ash.get_physical_device_properties2(self.handle, &mut all) };
        Uuid::from_bytes(ids.device_uuid)
    }

    fn properties(&self, device: &PhysicalDevice) -> Properties {
        let mut found = Properties::default();
        let mut all = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut found.v11)
            .push_next(&mut found.v12);
        if device.has(Feature::SubgroupSizeControl) || device.has(Feature::ComputeFullSubgroups) {
            all = all.push_next(&mut found.size_control);
        }
        if device.has(Feature::Maintenance4) {
            all = all.push_next(&mut found.maintenance4);
        }
        if device.has(Feature::ShaderIntegerDotProduct) {
            all = all.push_next(&mut found.dot_products);
        }
        if device.has_extension("VK_KHR_push_descriptor") {
            all = all.push_next(&mut found.push);
        }
        if device.has_extension("VK_EXT_pci_bus_info") {
            all = all.push_next(&mut found.pci);
        }
        if device.has_extension("VK_NV_shader_sm_builtins") {
            all = all.push_next(&mut found.nvidia_cores);
        }
        if device.has_extension("VK_AMD_shader_core_properties2") {
            all = all.push_next(&mut found.amd_cores);
        }
        if device.has_extension("VK_ARM_shader_core_builtins") {
            all = all.push_next(&mut found.arm_cores);
        }
        // SAFETY: the handle is alive, and the chain holds only structs that the device knows.
        unsafe { self.instance.ash.get_physical_device_properties2(self.handle, &mut all) };
        found
    }
}

impl Properties {
    fn add_to(&self, device: &mut PhysicalDevice) {
        let Self { v11, v12, size_control, maintenance4, push, pci, .. } = self;
        device.uuid = Uuid::from_bytes(v11.device_uuid);
        device.pci_address = device.has_extension("VK_EXT_pci_bus_info").then_some([
            pci.pci_domain,
            pci.pci_bus,
            pci.pci_device,
            pci.pci_function,
        ]);
        let cores = [
            self.nvidia_cores.shader_sm_count,
            self.amd_cores.active_compute_unit_count,
            self.arm_cores.shader_core_count,
        ];
        device.compute_units = cores.into_iter().find(|&count| count > 0);
        device.has_fast_byte_products =
            self.dot_products.integer_dot_product4x8_bit_packed_signed_accelerated != vk::FALSE;
        device.driver_id = v12.driver_id.as_raw();
        device.driver_name = text(&v12.driver_name);
        if v12.driver_info[0] != 0 {
            device.driver_version = text(&v12.driver_info);
        }

        device.limits.max_memory_allocation_size = v11.max_memory_allocation_size;
        device.limits.max_buffer_size = match maintenance4.max_buffer_size {
            0 => v11.max_memory_allocation_size,
            size => size,
        };
        device.limits.max_per_set_descriptors = v11.max_per_set_descriptors;
        device.limits.max_push_descriptors = push.max_push_descriptors;

        let or_default = |size| if size == 0 { v11.subgroup_size } else { size };
        device.subgroups = Subgroups {
            size: v11.subgroup_size,
            min_size: or_default(size_control.min_subgroup_size),
            max_size: or_default(size_control.max_subgroup_size),
            max_per_workgroup: size_control.max_compute_workgroup_subgroups,
            can_require_size: device.has(Feature::SubgroupSizeControl)
                && size_control
                    .required_subgroup_size_stages
                    .contains(vk::ShaderStageFlags::COMPUTE),
        };
        for (feature, operations) in SUBGROUP_OPERATIONS {
            device.features.set(feature, v11.subgroup_supported_operations.contains(operations));
        }
        for (feature, present) in float_controls(v12) {
            device.features.set(feature, present != vk::FALSE);
        }
    }
}

const SUBGROUP_OPERATIONS: [(Feature, vk::SubgroupFeatureFlags); 9] = [
    (Feature::SubgroupBasic, vk::SubgroupFeatureFlags::BASIC),
    (Feature::SubgroupVote, vk::SubgroupFeatureFlags::VOTE),
    (Feature::SubgroupArithmetic, vk::SubgroupFeatureFlags::ARITHMETIC),
    (Feature::SubgroupBallot, vk::SubgroupFeatureFlags::BALLOT),
    (Feature::SubgroupShuffle, vk::SubgroupFeatureFlags::SHUFFLE),
    (Feature::SubgroupShuffleRelative, vk::SubgroupFeatureFlags::SHUFFLE_RELATIVE),
    (Feature::SubgroupClustered, vk::SubgroupFeatureFlags::CLUSTERED),
    (Feature::SubgroupQuad, vk::SubgroupFeatureFlags::QUAD),
    (Feature::SubgroupPartitioned, vk::SubgroupFeatureFlags::PARTITIONED_NV),
];

#[rustfmt::skip]
fn float_controls(core: &vk::PhysicalDeviceVulkan12Properties<'_>) -> [(Feature, vk::Bool32); 15] {
    use Feature::*;
    [
        (ShaderSignedZeroInfNanPreserveFloat16, core.shader_signed_zero_inf_nan_preserve_float16),
        (ShaderSignedZeroInfNanPreserveFloat32, core.shader_signed_zero_inf_nan_preserve_float32),
        (ShaderSignedZeroInfNanPreserveFloat64, core.shader_signed_zero_inf_nan_preserve_float64),
        (ShaderDenormPreserveFloat16, core.shader_denorm_preserve_float16),
        (ShaderDenormPreserveFloat32, core.shader_denorm_preserve_float32),
        (ShaderDenormPreserveFloat64, core.shader_denorm_preserve_float64),
        (ShaderDenormFlushToZeroFloat16, core.shader_denorm_flush_to_zero_float16),
        (ShaderDenormFlushToZeroFloat32, core.shader_denorm_flush_to_zero_float32),
        (ShaderDenormFlushToZeroFloat64, core.shader_denorm_flush_to_zero_float64),
        (ShaderRoundingModeRteFloat16, core.shader_rounding_mode_rte_float16),
        (ShaderRoundingModeRteFloat32, core.shader_rounding_mode_rte_float32),
        (ShaderRoundingModeRteFloat64, core.shader_rounding_mode_rte_float64),
        (ShaderRoundingModeRtzFloat16, core.shader_rounding_mode_rtz_float16),
        (ShaderRoundingModeRtzFloat32, core.shader_rounding_mode_rtz_float32),
        (ShaderRoundingModeRtzFloat64, core.shader_rounding_mode_rtz_float64),
    ]
}

fn kind(ty: vk::PhysicalDeviceType) -> DeviceKind {
    match ty {
        vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
        vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
        vk::PhysicalDeviceType::VIRTUAL_GPU => DeviceKind::Virtual,
        vk::PhysicalDeviceType::CPU => DeviceKind::Cpu,
        _ => DeviceKind::Other,
    }
}

fn limits(core: &vk::PhysicalDeviceLimits) -> Limits {
    Limits {
        max_storage_buffer_range: core.max_storage_buffer_range,
        max_uniform_buffer_range: core.max_uniform_buffer_range,
        max_texel_buffer_elements: core.max_texel_buffer_elements,
        max_push_constants_size: core.max_push_constants_size,
        max_memory_allocation_count: core.max_memory_allocation_count,
        max_sampler_allocation_count: core.max_sampler_allocation_count,
        max_compute_work_group_count: core.max_compute_work_group_count,
        max_compute_work_group_size: core.max_compute_work_group_size,
        max_compute_work_group_invocations: core.max_compute_work_group_invocations,
        max_compute_shared_memory_size: core.max_compute_shared_memory_size,
        max_bound_descriptor_sets: core.max_bound_descriptor_sets,
        max_per_stage_descriptor_storage_buffers: core
            .max_per_stage_descriptor_storage_buffers
            .min(core.max_descriptor_set_storage_buffers),
        max_per_stage_descriptor_uniform_buffers: core
            .max_per_stage_descriptor_uniform_buffers
            .min(core.max_descriptor_set_uniform_buffers),
        max_per_stage_descriptor_storage_images: core
            .max_per_stage_descriptor_storage_images
            .min(core.max_descriptor_set_storage_images),
        max_per_stage_descriptor_sampled_images: core
            .max_per_stage_descriptor_sampled_images
            .min(core.max_descriptor_set_sampled_images),
        max_per_stage_descriptor_samplers: core
            .max_per_stage_descriptor_samplers
            .min(core.max_descriptor_set_samplers),
        max_per_stage_resources: core.max_per_stage_resources,
        max_image_dimension_1d: core.max_image_dimension1_d,
        max_image_dimension_2d: core.max_image_dimension2_d,
        max_image_dimension_3d: core.max_image_dimension3_d,
        max_image_array_layers: core.max_image_array_layers,
        min_storage_buffer_offset_alignment: core.min_storage_buffer_offset_alignment,
        min_uniform_buffer_offset_alignment: core.min_uniform_buffer_offset_alignment,
        min_texel_buffer_offset_alignment: core.min_texel_buffer_offset_alignment,
        min_memory_map_alignment: core.min_memory_map_alignment,
        optimal_buffer_copy_offset_alignment: core.optimal_buffer_copy_offset_alignment,
        non_coherent_atom_size: core.non_coherent_atom_size,
        buffer_image_granularity: core.buffer_image_granularity,
        timestamp_period: core.timestamp_period,
        ..Limits::default()
    }
}
