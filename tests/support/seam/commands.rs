//! Command buffers: barriers to swallow, and checks against made-up limits and queue families.

use std::ffi::c_void;

use ash::vk::{self, PipelineStageFlags as Stages};

use super::{
    Detail,
    dispatch::{Hooked, array},
};

impl<F: Copy> Hooked<F> {
    /// A transfer-only family knows no shader stage.
    pub(super) fn require_stages(&self, family: u32, stages: Stages) {
        let Some(families) = &self.device().gpu.families else { return };
        let computes = families[family as usize].0.contains(vk::QueueFlags::COMPUTE);
        let allowed =
            computes || !stages.intersects(Stages::COMPUTE_SHADER | Stages::DRAW_INDIRECT);
        self.seam().require(allowed, || format!("{stages:?} on a transfer-only queue"));
    }

    fn require_stages_in(&self, commands: vk::CommandBuffer, stages: Stages) {
        if self.device().gpu.families.is_some() {
            let family = self.device().command_families.lock()[&commands];
            self.require_stages(family, stages);
        }
    }

    /// Checks the buffers among the descriptors that `template` finds in `data`.
    unsafe fn check_descriptors(
        &self,
        template: vk::DescriptorUpdateTemplate,
        data: *const c_void,
    ) {
        let limits = &self.device().limits;
        for entry in &self.device().templates.lock()[&template] {
            let (alignment, most) = match entry.descriptor_type {
                vk::DescriptorType::STORAGE_BUFFER => {
                    (limits.min_storage_buffer_offset_alignment, limits.max_storage_buffer_range)
                }
                vk::DescriptorType::UNIFORM_BUFFER => {
                    (limits.min_uniform_buffer_offset_alignment, limits.max_uniform_buffer_range)
                }
                _ => continue,
            };
            for at in (0..entry.descriptor_count as usize).map(|i| entry.offset + i * entry.stride)
            {
                // SAFETY: the caller passes data that fits the template.
                let buffer = unsafe {
                    data.byte_add(at).cast::<vk::DescriptorBufferInfo>().read_unaligned()
                };
                let fits = buffer.range == vk::WHOLE_SIZE || buffer.range <= most.into();
                self.seam().require(fits && buffer.offset % alignment == 0, || {
                    format!("{buffer:?} must be aligned to {alignment} and at most {most} bytes")
                });
            }
        }
    }
}

hooks! {
    PFN_vkCmdBeginDebugUtilsLabelEXT(commands: vk::CommandBuffer, label: *const vk::DebugUtilsLabelEXT);
    PFN_vkCmdEndDebugUtilsLabelEXT(commands: vk::CommandBuffer);

    PFN_vkCreateCommandPool(
        device: vk::Device, info: *const vk::CommandPoolCreateInfo,
        host: *const vk::AllocationCallbacks, out: *mut vk::CommandPool,
    ) -> vk::Result => |call| {
        let family = (*info).queue_family_index;
        let info = (*info).queue_family_index(call.device().gpu.real_family(family));
        let result = call.created("CommandPool", (call.real)(device, &info, host, out));
        if result == vk::Result::SUCCESS && call.device().gpu.families.is_some() {
            call.device().pool_families.lock().insert(*out, family);
        }
        result
    };
    PFN_vkDestroyCommandPool(device: vk::Device, pool: vk::CommandPool, host: *const vk::AllocationCallbacks) => |call| {
        call.device().pool_families.lock().remove(&pool);
        call.destroyed("CommandPool", pool);
        (call.real)(device, pool, host)
    };
    PFN_vkAllocateCommandBuffers(
        device: vk::Device, info: *const vk::CommandBufferAllocateInfo, out: *mut vk::CommandBuffer,
    ) -> vk::Result => |call| {
        let result = (call.real)(device, info, out);
        let family = call.device().pool_families.lock().get(&(*info).command_pool).copied();
        if let (vk::Result::SUCCESS, Some(family)) = (result, family) {
            let made = array(out, (*info).command_buffer_count);
            call.device().command_families.lock().extend(made.iter().map(|&commands| (commands, family)));
        }
        result
    };
    PFN_vkResetCommandPool(device: vk::Device, pool: vk::CommandPool, flags: vk::CommandPoolResetFlags) -> vk::Result;
    PFN_vkBeginCommandBuffer(commands: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo) -> vk::Result;
    PFN_vkEndCommandBuffer(commands: vk::CommandBuffer) -> vk::Result;

    PFN_vkCmdPipelineBarrier(
        commands: vk::CommandBuffer, from: Stages, to: Stages, flags: vk::DependencyFlags,
        global_count: u32, globals: *const vk::MemoryBarrier,
        buffer_count: u32, buffers: *const vk::BufferMemoryBarrier,
        image_count: u32, images: *const vk::ImageMemoryBarrier,
    ) => |call| {
        call.require_stages_in(commands, from | to);
        call.describe(|| {
            let globals = array(globals, global_count).iter().map(|barrier| barrier.dst_access_mask);
            let buffers = array(buffers, buffer_count).iter().map(|barrier| barrier.dst_access_mask);
            let to_access = globals.chain(buffers).fold(vk::AccessFlags::empty(), |all, one| all | one);
            Detail::Barrier { to_stages: to, to_access }
        });
        if !call.seam().state().swallow_barriers {
            (call.real)(commands, from, to, flags, global_count, globals, buffer_count, buffers, image_count, images)
        }
    };

    PFN_vkCmdDispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32) => |call| {
        call.require_stages_in(commands, Stages::COMPUTE_SHADER);
        let most = call.device().limits.max_compute_work_group_count;
        call.seam().require(x <= most[0] && y <= most[1] && z <= most[2], || {
            format!("{:?} groups are more than {most:?}", [x, y, z])
        });
        (call.real)(commands, x, y, z)
    };
    PFN_vkCmdDispatchIndirect(commands: vk::CommandBuffer, buffer: vk::Buffer, offset: u64) => |call| {
        call.require_stages_in(commands, Stages::COMPUTE_SHADER);
        (call.real)(commands, buffer, offset)
    };
    PFN_vkCmdPushConstants(
        commands: vk::CommandBuffer, layout: vk::PipelineLayout, stages: vk::ShaderStageFlags,
        offset: u32, size: u32, values: *const c_void,
    ) => |call| {
        let most = call.device().limits.max_push_constants_size;
        call.seam().require(offset + size <= most, || format!("push constants past {most} bytes"));
        (call.real)(commands, layout, stages, offset, size, values)
    };

    PFN_vkCreateDescriptorUpdateTemplate(
        device: vk::Device, info: *const vk::DescriptorUpdateTemplateCreateInfo,
        host: *const vk::AllocationCallbacks, out: *mut vk::DescriptorUpdateTemplate,
    ) -> vk::Result => |call| {
        let result = call.created("DescriptorUpdateTemplate", (call.real)(device, info, host, out));
        if result == vk::Result::SUCCESS {
            let entries = array((*info).p_descriptor_update_entries, (*info).descriptor_update_entry_count);
            call.device().templates.lock().insert(*out, entries.to_vec());
        }
        result
    };
    PFN_vkDestroyDescriptorUpdateTemplate(
        device: vk::Device, template: vk::DescriptorUpdateTemplate, host: *const vk::AllocationCallbacks,
    ) => |call| {
        call.device().templates.lock().remove(&template);
        call.destroyed("DescriptorUpdateTemplate", template);
        (call.real)(device, template, host)
    };
    PFN_vkCmdPushDescriptorSetWithTemplateKHR(
        commands: vk::CommandBuffer, template: vk::DescriptorUpdateTemplate, layout: vk::PipelineLayout,
        set: u32, data: *const c_void,
    ) => |call| {
        call.check_descriptors(template, data);
        (call.real)(commands, template, layout, set, data)
    };
    PFN_vkUpdateDescriptorSetWithTemplate(
        device: vk::Device, set: vk::DescriptorSet, template: vk::DescriptorUpdateTemplate, data: *const c_void,
    ) => |call| {
        call.check_descriptors(template, data);
        (call.real)(device, set, template, data)
    };

    PFN_vkCmdCopyBuffer(
        commands: vk::CommandBuffer, from: vk::Buffer, to: vk::Buffer, count: u32, regions: *const vk::BufferCopy,
    ) => |call| {
        call.describe(|| Detail::Copy { from, to });
        (call.real)(commands, from, to, count, regions)
    };
    PFN_vkCmdFillBuffer(commands: vk::CommandBuffer, buffer: vk::Buffer, offset: u64, size: u64, word: u32);
    PFN_vkCmdUpdateBuffer(commands: vk::CommandBuffer, buffer: vk::Buffer, offset: u64, size: u64, data: *const c_void);
    PFN_vkCmdBindPipeline(commands: vk::CommandBuffer, point: vk::PipelineBindPoint, pipeline: vk::Pipeline);
    PFN_vkCmdBindDescriptorSets(
        commands: vk::CommandBuffer, point: vk::PipelineBindPoint, layout: vk::PipelineLayout,
        first: u32, count: u32, sets: *const vk::DescriptorSet, offset_count: u32, offsets: *const u32,
    );
    PFN_vkCmdExecuteCommands(commands: vk::CommandBuffer, count: u32, secondary: *const vk::CommandBuffer);
    PFN_vkCmdWriteTimestamp(commands: vk::CommandBuffer, stage: Stages, pool: vk::QueryPool, query: u32);
}
