//! Copies an image to a swapchain's, scaled.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use ash::vk;

use super::{fence::Fence, swapchain::AcquiredImage};
use crate::{
    device::Format,
    error::Result,
    raw::{Device, Image, Queue, Resource},
};

/// Whether images of this format can be the source of a blit.
pub(crate) fn can_blit(device: &Device, format: Format) -> bool {
    let can = device.format_properties(format).optimal_tiling_features;
    can.contains(vk::FormatFeatureFlags::BLIT_SRC)
}

/// One command buffer, and the fence that tells when it can be used again.
pub(crate) struct Blitter {
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    done: Fence,
    /// The image that the latest blit reads.
    source: Option<Arc<Resource>>,
    /// How many of the queue's semaphore waits are known to have completed.
    waits_over: u64,
    queue: Arc<Queue>,
}

impl Blitter {
    pub(crate) fn new(queue: &Arc<Queue>) -> Result<Self> {
        let (device, name) = (&queue.device, "vkrun presenting");
        // Filled in step by step, so that `drop` cleans up after a failure.
        let mut new = Self {
            pool: vk::CommandPool::null(),
            commands: vk::CommandBuffer::null(),
            done: Fence::new(device, name)?,
            source: None,
            waits_over: 0,
            queue: queue.clone(),
        };
        // SAFETY: the family is the queue's, and the pool is ours alone.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(queue.family());
            let pool = device.ash.create_command_pool(&info, None);
            new.pool = device.check("vkCreateCommandPool", pool)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(new.pool);
            let commands = device.ash.allocate_command_buffers(&info.command_buffer_count(1));
            new.commands = device.check("vkAllocateCommandBuffers", commands)?[0];
        }
        device.set_name(new.pool, name);
        device.set_name(new.commands, name);
        Ok(new)
    }

    /// Submits a blit that comes after all earlier work on the queue, and before all later work.
    /// The target can then be presented.
    ///
    /// # Safety
    ///
    /// The queue must do graphics. `source` must be a 2-D image of its device in the general
    /// layout, whose format [`can_blit`] and holds no integers.
    pub(crate) unsafe fn blit(
        &mut self,
        source: &Arc<Resource>,
        target: &AcquiredImage,
    ) -> Result<()> {
        let (fence, waits) = (self.done.renew()?, self.queue.waits.load(SeqCst));
        self.source = Some(source.clone());
        let (device, ash) = (&self.queue.device, &self.queue.device.ash);
        let once = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
        let (commands, signals) = ([self.commands], [target.drawn]);
        let submissions =
            [vk::SubmitInfo::default().command_buffers(&commands).signal_semaphores(&signals)];
        // SAFETY: the command buffer and the fence are idle. The rest is the caller's promise.
        unsafe {
            let reset = ash.reset_command_pool(self.pool, Default::default());
            device.check("vkResetCommandPool", reset)?;
            let info = vk::CommandBufferBeginInfo::default().flags(once);
            device.check("vkBeginCommandBuffer", ash.begin_command_buffer(self.commands, &info))?;
            record(ash, self.commands, source.image(), target);
            device.check("vkEndCommandBuffer", ash.end_command_buffer(self.commands))?;
            self.queue.submit_with_fence(&submissions, fence)?;
        }
        self.done.is_pending = true;
        // A presentation must not depend on a signal that has not been submitted yet
        // (VUID-vkQueuePresentKHR-pWaitSemaphores-03268). Earlier work may be waiting for such a
        // signal, as a copy from another adapter does, so the host waits for the blit first.
        if self.queue.waits.load(SeqCst) != self.waits_over {
            self.done.wait()?;
            self.waits_over = waits;
        }
        Ok(())
    }
}

/// # Safety
///
/// As for [`Blitter::blit`], and `commands` must be recording.
unsafe fn record(
    ash: &ash::Device,
    commands: vk::CommandBuffer,
    source: &Image,
    target: &AcquiredImage,
) {
    use vk::{AccessFlags as Access, ImageLayout as Layout, PipelineStageFlags as Stage};
    let colour = vk::ImageAspectFlags::COLOR;
    let all =
        vk::ImageSubresourceRange::default().aspect_mask(colour).level_count(1).layer_count(1);
    let change = vk::ImageMemoryBarrier::default().image(target.image).subresource_range(all);
    let before = [change.new_layout(Layout::GENERAL).dst_access_mask(Access::TRANSFER_WRITE)];
    let after = [change
        .old_layout(Layout::GENERAL)
        .new_layout(Layout::PRESENT_SRC_KHR)
        .src_access_mask(Access::TRANSFER_WRITE)];
    let written = [vk::MemoryBarrier::default()
        .src_access_mask(Access::MEMORY_WRITE)
        .dst_access_mask(Access::TRANSFER_READ)];

    let layer = vk::ImageSubresourceLayers::default().aspect_mask(colour).layer_count(1);
    let corners =
        |x: u32, y: u32| [Default::default(), vk::Offset3D { x: x as _, y: y as _, z: 1 }];
    let regions = [vk::ImageBlit {
        src_subresource: layer,
        src_offsets: corners(source.extent.width(), source.extent.height()),
        dst_subresource: layer,
        dst_offsets: corners(target.extent.width, target.extent.height),
    }];
    let (any, copy, flags) = (Stage::ALL_COMMANDS, Stage::TRANSFER, vk::DependencyFlags::empty());
    let (layout, filter) = (Layout::GENERAL, vk::Filter::NEAREST);
    // SAFETY: the caller's promise.
    unsafe {
        ash.cmd_pipeline_barrier(commands, any, copy, flags, &written, &[], &before);
        ash.cmd_blit_image(commands, source.handle, layout, target.image, layout, &regions, filter);
        ash.cmd_pipeline_barrier(commands, copy, any, flags, &[], &[], &after);
    }
}

impl Drop for Blitter {
    fn drop(&mut self) {
        if self.done.wait_until_done() {
            // SAFETY: the blit is done, or the device is lost.
            unsafe { self.queue.device.ash.destroy_command_pool(self.pool, None) };
        } else {
            log::error!("leaking a presented image, which may still be in use");
            std::mem::forget(self.source.take());
        }
    }
}
