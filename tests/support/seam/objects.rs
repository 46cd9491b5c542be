//! Counts the objects that are alive.

use std::ffi::c_void;

use ash::vk::{self, Handle};

use super::{
    Detail,
    dispatch::{Hooked, array},
};

impl<F: Copy> Hooked<F> {
    pub(super) fn created(&self, kind: &'static str, result: vk::Result) -> vk::Result {
        self.seam().track(kind, (result == vk::Result::SUCCESS).into());
        result
    }

    pub(super) fn destroyed(&self, kind: &'static str, handle: impl Handle) {
        self.seam().track(kind, -isize::from(!handle.is_null()));
    }

    /// Made-up families are one real family, for which sharing must be exclusive.
    fn share(&self, mode: &mut vk::SharingMode) {
        if self.device().gpu.families.is_some() {
            *mode = vk::SharingMode::EXCLUSIVE;
        }
    }
}

/// Hooks for pairs of functions that make and destroy an object, then the other hooks.
macro_rules! objects {
    ($($kind:ident($info:ident $(, $sharing:ident)?): $create:ident, $destroy:ident;)* ... $($others:tt)*) => {
        hooks! {
            $(
                $create(
                    device: vk::Device, info: *const vk::$info,
                    host: *const vk::AllocationCallbacks, out: *mut vk::$kind,
                ) -> vk::Result => |call| {
                    let info = &mut { *info };
                    $(call.share(&mut info.$sharing);)?
                    call.created(stringify!($kind), (call.real)(device, info, host, out))
                };
                $destroy(device: vk::Device, object: vk::$kind, host: *const vk::AllocationCallbacks) => |call| {
                    call.destroyed(stringify!($kind), object);
                    (call.real)(device, object, host)
                };
            )*
            $($others)*
        }
    };
}

objects! {
    Buffer(BufferCreateInfo, sharing_mode): PFN_vkCreateBuffer, PFN_vkDestroyBuffer;
    BufferView(BufferViewCreateInfo): PFN_vkCreateBufferView, PFN_vkDestroyBufferView;
    DescriptorPool(DescriptorPoolCreateInfo): PFN_vkCreateDescriptorPool, PFN_vkDestroyDescriptorPool;
    DescriptorSetLayout(DescriptorSetLayoutCreateInfo): PFN_vkCreateDescriptorSetLayout, PFN_vkDestroyDescriptorSetLayout;
    Fence(FenceCreateInfo): PFN_vkCreateFence, PFN_vkDestroyFence;
    Image(ImageCreateInfo, sharing_mode): PFN_vkCreateImage, PFN_vkDestroyImage;
    ImageView(ImageViewCreateInfo): PFN_vkCreateImageView, PFN_vkDestroyImageView;
    PipelineLayout(PipelineLayoutCreateInfo): PFN_vkCreatePipelineLayout, PFN_vkDestroyPipelineLayout;
    QueryPool(QueryPoolCreateInfo): PFN_vkCreateQueryPool, PFN_vkDestroyQueryPool;
    Sampler(SamplerCreateInfo): PFN_vkCreateSampler, PFN_vkDestroySampler;
    ShaderModule(ShaderModuleCreateInfo): PFN_vkCreateShaderModule, PFN_vkDestroyShaderModule;
    SwapchainKHR(SwapchainCreateInfoKHR, image_sharing_mode): PFN_vkCreateSwapchainKHR, PFN_vkDestroySwapchainKHR;
    ...

    PFN_vkCreateComputePipelines(
        device: vk::Device, cache: vk::PipelineCache, count: u32, infos: *const vk::ComputePipelineCreateInfo,
        host: *const vk::AllocationCallbacks, out: *mut vk::Pipeline,
    ) -> vk::Result => |call| {
        let result = (call.real)(device, cache, count, infos, host, out);
        let made = array(out, count).iter().filter(|pipeline| !pipeline.is_null()).count();
        call.seam().track("Pipeline", made as isize);
        result
    } else {
        out.write_bytes(0, count as usize);
    };
    PFN_vkDestroyPipeline(device: vk::Device, pipeline: vk::Pipeline, host: *const vk::AllocationCallbacks) => |call| {
        call.destroyed("Pipeline", pipeline);
        (call.real)(device, pipeline, host)
    };

    PFN_vkCreatePipelineCache(
        device: vk::Device, info: *const vk::PipelineCacheCreateInfo,
        host: *const vk::AllocationCallbacks, out: *mut vk::PipelineCache,
    ) -> vk::Result => |call| {
        call.describe(|| Detail::PipelineCache { bytes: (*info).initial_data_size });
        call.created("PipelineCache", (call.real)(device, info, host, out))
    };
    PFN_vkDestroyPipelineCache(device: vk::Device, cache: vk::PipelineCache, host: *const vk::AllocationCallbacks) => |call| {
        call.destroyed("PipelineCache", cache);
        (call.real)(device, cache, host)
    };
    PFN_vkCreateXcbSurfaceKHR(
        instance: vk::Instance, info: *const vk::XcbSurfaceCreateInfoKHR,
        host: *const vk::AllocationCallbacks, out: *mut vk::SurfaceKHR,
    ) -> vk::Result => |call| {
        call.created("SurfaceKHR", (call.real)(instance, info, host, out))
    };
    PFN_vkDestroySurfaceKHR(instance: vk::Instance, surface: vk::SurfaceKHR, host: *const vk::AllocationCallbacks) => |call| {
        call.destroyed("SurfaceKHR", surface);
        (call.real)(instance, surface, host)
    };
    PFN_vkGetSwapchainImagesKHR(
        device: vk::Device, swapchain: vk::SwapchainKHR, count: *mut u32, out: *mut vk::Image,
    ) -> vk::Result;
    PFN_vkAcquireNextImageKHR(
        device: vk::Device, swapchain: vk::SwapchainKHR, timeout: u64, semaphore: vk::Semaphore,
        fence: vk::Fence, out: *mut u32,
    ) -> vk::Result;
    PFN_vkGetPipelineCacheData(device: vk::Device, cache: vk::PipelineCache, size: *mut usize, out: *mut c_void) -> vk::Result;
    PFN_vkGetDescriptorSetLayoutSupport(
        device: vk::Device, info: *const vk::DescriptorSetLayoutCreateInfo, out: *mut vk::DescriptorSetLayoutSupport,
    ) => |call| {
        let Some(most) = call.device().gpu.largest_set else { return (call.real)(device, info, out) };
        let bindings = array((*info).p_bindings, (*info).binding_count);
        (*out).supported = (bindings.iter().map(|it| it.descriptor_count).sum::<u32>() <= most).into();
    };
    PFN_vkAllocateDescriptorSets(device: vk::Device, info: *const vk::DescriptorSetAllocateInfo, out: *mut vk::DescriptorSet) -> vk::Result;
    PFN_vkResetDescriptorPool(device: vk::Device, pool: vk::DescriptorPool, flags: vk::DescriptorPoolResetFlags) -> vk::Result;
    PFN_vkGetPipelineExecutablePropertiesKHR(
        device: vk::Device, info: *const vk::PipelineInfoKHR, count: *mut u32,
        out: *mut vk::PipelineExecutablePropertiesKHR,
    ) -> vk::Result;
    PFN_vkGetPipelineExecutableStatisticsKHR(
        device: vk::Device, info: *const vk::PipelineExecutableInfoKHR, count: *mut u32,
        out: *mut vk::PipelineExecutableStatisticKHR,
    ) -> vk::Result;
    PFN_vkGetPipelineExecutableInternalRepresentationsKHR(
        device: vk::Device, info: *const vk::PipelineExecutableInfoKHR, count: *mut u32,
        out: *mut vk::PipelineExecutableInternalRepresentationKHR,
    ) -> vk::Result;
}
