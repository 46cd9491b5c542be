//! What a device can do: its limits, features and extensions.

use std::{ffi::c_char, mem::MaybeUninit};

use vkrun::PhysicalDevice;

use crate::arguments::text;
use crate::device::mapping;
use crate::growing::{Growing, fill};
use crate::runtime::Runtime;
use crate::status::{Status, answer};

/// A device's limits, by Vulkan's names. Sizes and alignments are in bytes.
#[repr(C)]
#[derive(Debug)]
pub struct DeviceLimits {
    pub struct_size: usize,
    pub max_buffer_size: u64,
    pub min_storage_buffer_offset_alignment: u64,
    pub min_uniform_buffer_offset_alignment: u64,
    pub max_storage_buffer_range: u32,
    pub max_uniform_buffer_range: u32,
    pub max_push_constants_size: u32,
    pub max_per_stage_descriptor_storage_buffers: u32,
    pub max_compute_work_group_count: [u32; 3],
    pub max_compute_work_group_size: [u32; 3],
    pub max_compute_work_group_invocations: u32,
    pub max_compute_shared_memory_size: u32,
    pub max_image_dimension_1d: u32,
    pub max_image_dimension_2d: u32,
    pub max_image_dimension_3d: u32,
    pub max_image_array_layers: u32,
    pub subgroup_size: u32,
    pub min_subgroup_size: u32,
    pub max_subgroup_size: u32,
    /// Its multiprocessors or compute units, or 0 if the driver does not tell.
    pub compute_units: u32,
}

// SAFETY: it is `repr(C)`, and holds numbers.
unsafe impl Growing for DeviceLimits {}

impl From<&PhysicalDevice> for DeviceLimits {
    fn from(device: &PhysicalDevice) -> Self {
        let (limits, subgroups) = (device.limits(), device.subgroups());
        Self {
            struct_size: size_of::<Self>(),
            max_buffer_size: limits.max_buffer_size,
            min_storage_buffer_offset_alignment: limits.min_storage_buffer_offset_alignment,
            min_uniform_buffer_offset_alignment: limits.min_uniform_buffer_offset_alignment,
            max_storage_buffer_range: limits.max_storage_buffer_range,
            max_uniform_buffer_range: limits.max_uniform_buffer_range,
            max_push_constants_size: limits.max_push_constants_size,
            max_per_stage_descriptor_storage_buffers: limits
                .max_per_stage_descriptor_storage_buffers,
            max_compute_work_group_count: limits.max_compute_work_group_count,
            max_compute_work_group_size: limits.max_compute_work_group_size,
            max_compute_work_group_invocations: limits.max_compute_work_group_invocations,
            max_compute_shared_memory_size: limits.max_compute_shared_memory_size,
            max_image_dimension_1d: limits.max_image_dimension_1d,
            max_image_dimension_2d: limits.max_image_dimension_2d,
            max_image_dimension_3d: limits.max_image_dimension_3d,
            max_image_array_layers: limits.max_image_array_layers,
            subgroup_size: subgroups.size,
            min_subgroup_size: subgroups.min_size,
            max_subgroup_size: subgroups.max_size,
            compute_units: device.compute_units().unwrap_or(0),
        }
    }
}

/// The limits of the device of that index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_device_limits(
    runtime: Option<&Runtime>,
    device: usize,
    out: *mut DeviceLimits,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { fill(out, || Ok(mapping(runtime, device)?.physical_device().into())) }
}

/// Whether kernels can use a feature, such as "shaderFloat16". The names are Vulkan's, as
/// `vkrun info` lists them. One that vkrun does not know is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_device_has_feature(
    runtime: Option<&Runtime>,
    device: usize,
    name: *const c_char,
    out: Option<&mut MaybeUninit<bool>>,
) -> Status {
    answer(out, || {
        // SAFETY: the header's rules.
        let name = unsafe { text(name, "name")? };
        Ok(mapping(runtime, device)?.physical_device().has(name.parse()?))
    })
}

/// Whether the device has an extension, such as "VK_KHR_cooperative_matrix".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_device_has_extension(
    runtime: Option<&Runtime>,
    device: usize,
    name: *const c_char,
    out: Option<&mut MaybeUninit<bool>>,
) -> Status {
    answer(out, || {
        // SAFETY: the header's rules.
        let name = unsafe { text(name, "name")? };
        Ok(mapping(runtime, device)?.physical_device().has_extension(name))
    })
}
