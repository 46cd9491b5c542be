//! A `VkCommandPool`, and the command buffers allocated from it.

use std::{mem, sync::Arc};

use ash::vk;

use super::Device;
use crate::error::Result;

/// A pool's handles. Under the workaround `keep_command_pools`, the device keeps the handles of
/// dropped pools.
#[derive(Default)]
pub(super) struct PoolHandles {
    pub pool: vk::CommandPool,
    family: u32,
    buffers: Vec<vk::CommandBuffer>,
}

/// Hands out command buffers, and takes them all back at a reset.
pub(super) struct CommandPool {
    handles: PoolHandles,
    /// How many of the buffers were handed out since the last reset.
    used: usize,
    device: Arc<Device>,
}

impl CommandPool {
    /// The device must have a queue of this family.
    pub(super) fn new(device: &Arc<Device>, family: u32) -> Result<Self> {
        let kept = device.kept_pools.lock().extract_if(.., |kept| kept.family == family).next();
        let handles = kept.map_or_else(|| create(device, family), Ok)?;
        Ok(Self { handles, used: 0, device: device.clone() })
    }

    /// A command buffer in the initial state.
    pub(super) fn next_buffer(&mut self) -> Result<vk::CommandBuffer> {
        let PoolHandles { pool, buffers, .. } = &mut self.handles;
        if self.used == buffers.len() {
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(*pool)
                .command_buffer_count(1);
            // SAFETY: the pool is ours alone.
            let allocated = unsafe { self.device.ash.allocate_command_buffers(&info) };
            buffers.extend(self.device.check("vkAllocateCommandBuffers", allocated)?);
            self.device.set_name(buffers[self.used], "vkrun commands");
        }
        self.used += 1;
        Ok(buffers[self.used - 1])
    }

    /// Whether any buffer was handed out since the last reset.
    pub(super) fn is_used(&self) -> bool {
        self.used > 0
    }

    /// # Safety
    ///
    /// The device must be done with the buffers.
    pub(super) unsafe fn reset(&mut self) -> Result<()> {
        let flags = vk::CommandPoolResetFlags::empty();
        // SAFETY: the caller's promise.
        let reset = unsafe { self.device.ash.reset_command_pool(self.handles.pool, flags) };
        self.device.check("vkResetCommandPool", reset)?;
        self.used = 0;
        Ok(())
    }
}

impl Drop for CommandPool {
    fn drop(&mut self) {
        // SAFETY: a batch holds its pools until the device is done with them.
        unsafe {
            if self.device.workarounds().keep_command_pools && self.reset().is_ok() {
                self.device.kept_pools.lock().push(mem::take(&mut self.handles));
            } else {
                self.device.ash.destroy_command_pool(self.handles.pool, None);
            }
        }
    }
}

fn create(device: &Device, family: u32) -> Result<PoolHandles> {
    let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
    // SAFETY: the device has a queue of this family.
    let pool = unsafe { device.ash.create_command_pool(&info, None) };
    let pool = device.check("vkCreateCommandPool", pool)?;
    device.set_name(pool, "vkrun commands");
    Ok(PoolHandles { pool, family, buffers: Vec::new() })
}
