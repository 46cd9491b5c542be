//! A `VkQueue`.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use ash::vk;
use parking_lot::Mutex;

use super::{Device, interop::QueueLock, status};
use crate::error::Result;

/// A queue, with the lock that provides the external synchronisation which Vulkan requires.
pub(crate) struct Queue {
    pub(super) device: Arc<Device>,
    pub(super) handle: Mutex<vk::Queue>,
    /// The application's lock, if the queue belongs to the application.
    pub(super) host_lock: Option<Arc<dyn QueueLock>>,
    /// How many of its submissions have waited for a semaphore.
    pub(super) waits: AtomicU64,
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
        let (handle, waits) = (Mutex::new(handle), AtomicU64::new(0));
        Arc::new(Self { device: device.clone(), handle, host_lock, waits, family })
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
        // SAFETY: the caller's promise.
        unsafe { self.submit_with_fence(submissions, vk::Fence::null()) }
    }

    /// After a failure, the device uses nothing of the submissions.
    ///
    /// # Safety
    ///
    /// As for [`Self::submit`]. The fence must be null, or unsignalled and not in use.
    pub(super) unsafe fn submit_with_fence(
        &self,
        submissions: &[vk::SubmitInfo<'_>],
        fence: vk::Fence,
    ) -> Result<()> {
        self.device.alive()?;
        let submitted = self.with_handle(|queue| {
            if submissions.iter().any(|submission| submission.wait_semaphore_count > 0) {
                self.waits.fetch_add(1, SeqCst);
            }
            // SAFETY: the caller's promise, and the queue is locked.
            let submitted = unsafe { self.device.ash.queue_submit(queue, submissions, fence) };
            if submitted == Err(vk::Result::ERROR_DEVICE_LOST) {
                // Vulkan counts the work as submitted, until a wait for it returns.
                // SAFETY: the queue is locked.
                status::retry_wait(|| unsafe { self.device.ash.queue_wait_idle(queue) });
            }
            submitted
        })?;
        self.device.check("vkQueueSubmit", submitted)
    }
}
