//! A `VkQueue`.

use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;

use super::{Device, interop::QueueLock};
use crate::error::Result;

/// A queue, with the lock that Vulkan asks its users to hold.
pub(crate) struct Queue {
    pub(super) device: Arc<Device>,
    pub(super) handle: Mutex<vk::Queue>,
    /// The application's lock, if the queue is its.
    pub(super) host_lock: Option<Arc<dyn QueueLock>>,
    family: u32,
}

impl Queue {
    /// # Safety
    ///
    /// The device must have been made with this queue, and there must be no other `Queue` for it.
    pub(crate) unsafe fn new(device: &Arc<Device>, family: u32, index: u32) -> Arc<Self> {
        // SAFETY: the caller's promise.
        let handle = unsafe { device.ash.get_device_queue(family, index) };
        device.set_name(handle, &format!("vkrun queue {family}.{index}"));
        // SAFETY: the caller's promise.
        unsafe { Self::from_handle(device, family, handle, None) }
    }

    /// # Safety
    ///
    /// The queue must be the device's, of this family, and used by others only under `host_lock`.
    pub(crate) unsafe fn from_handle(
        device: &Arc<Device>,
        family: u32,
        handle: vk::Queue,
        host_lock: Option<Arc<dyn QueueLock>>,
    ) -> Arc<Self> {
        Arc::new(Self { device: device.clone(), handle: Mutex::new(handle), host_lock, family })
    }

    pub(crate) fn family(&self) -> u32 {
        self.family
    }

    /// The valid bits of its timestamps; 0 if it has none.
    pub(crate) fn timestamp_bits(&self) -> u32 {
        self.device.info().queue_families[self.family as usize].timestamp_bits
    }

    /// # Safety
    ///
    /// The submissions must be valid for this queue, and what they use must outlive their work.
    pub(crate) unsafe fn submit(&self, submissions: &[vk::SubmitInfo<'_>]) -> Result<()> {
        self.device.alive()?;
        let submitted = self.with_handle(|queue| {
            // SAFETY: the caller's promise, and the queue is locked.
            unsafe { self.device.ash.queue_submit(queue, submissions, vk::Fence::null()) }
        })?;
        self.device.check("vkQueueSubmit", submitted)
    }
}
