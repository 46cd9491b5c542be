//! What a physical device says of itself.

use std::{
    ffi::{c_char, c_void},
    sync::Arc,
};

use ash::vk;

use super::{
    Gpu,
    dispatch::{Hooked, edit_extensions, enumerate, find_in_chain},
};

impl<F: Copy> Hooked<F> {
    /// The description of the physical device that the call is about.
    pub(super) fn gpu(&self) -> Arc<Gpu> {
        let state = self.seam().state();
        match (self.alias, &state.made_up_gpus) {
            (Some(alias), Some(gpus)) => gpus[alias.index as usize].clone(),
            _ => state.every_gpu.clone(),
        }
    }

    unsafe fn families(&self, physical: vk::PhysicalDevice) -> Vec<vk::QueueFamilyProperties> {
        // SAFETY: the caller passes the call's own handle.
        let mut families =
            unsafe { self.scope.instance.get_physical_device_queue_family_properties(physical) };
        let gpu = self.gpu();
        if let Some(made_up) = &gpu.families {
            let real = families[super::queues::REAL_FAMILY as usize];
            families = made_up
                .iter()
                .map(|family| real.queue_flags(family.0).queue_count(family.1))
                .collect();
        }
        for family in &mut families {
            family.timestamp_valid_bits = gpu.timestamp_bits.unwrap_or(family.timestamp_valid_bits);
        }
        families
    }
}

hooks! {
    PFN_vkGetPhysicalDeviceProperties(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties) => |call| {
        (call.real)(physical, out);
        call.gpu().properties.iter().for_each(|edit| edit(&mut *out));
    };
    PFN_vkGetPhysicalDeviceProperties2(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties2) => |call| {
        (call.real)(physical, out);
        call.gpu().properties.iter().for_each(|edit| edit(&mut (*out).properties));
        call.gpu().edit_chain((*out).p_next);
    };

    PFN_vkGetPhysicalDeviceFeatures2(physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceFeatures2) => |call| {
        (call.real)(physical, out);
        call.gpu().features.iter().for_each(|edit| edit(&mut (*out).features));
        call.gpu().edit_chain((*out).p_next);
    };

    PFN_vkGetPhysicalDeviceFormatProperties2(
        physical: vk::PhysicalDevice, format: vk::Format, out: *mut vk::FormatProperties2,
    ) => |call| {
        (call.real)(physical, format, out);
        call.gpu().edit_chain((*out).p_next);
    };

    PFN_vkGetPhysicalDeviceMemoryProperties(
        physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceMemoryProperties,
    ) => |call| {
        match &call.gpu().memory {
            Some(layout) => *out = layout.properties(),
            None => (call.real)(physical, out),
        }
    };
    PFN_vkGetPhysicalDeviceMemoryProperties2(
        physical: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceMemoryProperties2,
    ) => |call| {
        let gpu = call.gpu();
        let budget = find_in_chain::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>((*out).p_next);
        call.seam().require(budget.is_none() || !gpu.hidden.contains(&ash::ext::memory_budget::NAME), || {
            "the budget was asked for without its extension".into()
        });
        let Some(layout) = &gpu.memory else { return (call.real)(physical, out) };
        (*out).memory_properties = layout.properties();
        if let Some(budget) = budget {
            budget.heap_budget = (*out).memory_properties.memory_heaps.map(|heap| heap.size);
            budget.heap_usage = call.seam().state().heap_usage;
        }
    };

    PFN_vkGetPhysicalDeviceQueueFamilyProperties(
        physical: vk::PhysicalDevice, count: *mut u32, out: *mut vk::QueueFamilyProperties,
    ) => |call| {
        let _ = enumerate(&call.families(physical), count, out);
    };

    PFN_vkEnumerateDeviceExtensionProperties(
        physical: vk::PhysicalDevice, layer: *const c_char, count: *mut u32, out: *mut vk::ExtensionProperties,
    ) -> vk::Result => |call| {
        if !layer.is_null() {
            return (call.real)(physical, layer, count, out);
        }
        let gpu = call.gpu();
        match call.scope.instance.enumerate_device_extension_properties(physical) {
            Ok(real) => enumerate(&edit_extensions(real, &gpu.hidden, &gpu.added), count, out),
            Err(error) => error,
        }
    };

    PFN_vkGetPhysicalDeviceSurfaceSupportKHR(
        physical: vk::PhysicalDevice, family: u32, surface: vk::SurfaceKHR, out: *mut vk::Bool32,
    ) -> vk::Result => |call| {
        (call.real)(physical, call.gpu().real_family(family), surface, out)
    };

    PFN_vkGetPhysicalDeviceSurfaceCapabilitiesKHR(
        physical: vk::PhysicalDevice, surface: vk::SurfaceKHR, out: *mut vk::SurfaceCapabilitiesKHR,
    ) -> vk::Result;
    PFN_vkGetPhysicalDeviceSurfaceFormatsKHR(
        physical: vk::PhysicalDevice, surface: vk::SurfaceKHR, count: *mut u32, out: *mut vk::SurfaceFormatKHR,
    ) -> vk::Result;
    PFN_vkGetPhysicalDeviceSurfacePresentModesKHR(
        physical: vk::PhysicalDevice, surface: vk::SurfaceKHR, count: *mut u32, out: *mut vk::PresentModeKHR,
    ) -> vk::Result;
    PFN_vkGetPhysicalDeviceFormatProperties(
        physical: vk::PhysicalDevice, format: vk::Format, out: *mut vk::FormatProperties,
    );
    PFN_vkGetPhysicalDeviceImageFormatProperties(
        physical: vk::PhysicalDevice, format: vk::Format, kind: vk::ImageType, tiling: vk::ImageTiling,
        usage: vk::ImageUsageFlags, flags: vk::ImageCreateFlags, out: *mut vk::ImageFormatProperties,
    ) -> vk::Result;
    PFN_vkGetPhysicalDeviceExternalBufferProperties(
        physical: vk::PhysicalDevice, info: *const vk::PhysicalDeviceExternalBufferInfo,
        out: *mut vk::ExternalBufferProperties,
    );
    PFN_vkGetPhysicalDeviceExternalSemaphoreProperties(
        physical: vk::PhysicalDevice, info: *const vk::PhysicalDeviceExternalSemaphoreInfo,
        out: *mut vk::ExternalSemaphoreProperties,
    );
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(
        physical: vk::PhysicalDevice, count: *mut u32, out: *mut vk::CooperativeMatrixPropertiesKHR,
    ) -> vk::Result;
    PFN_vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV(
        physical: vk::PhysicalDevice, count: *mut u32, out: *mut c_void,
    ) -> vk::Result;
}
