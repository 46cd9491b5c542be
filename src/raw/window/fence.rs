//! A `VkFence`.

use std::sync::Arc;

use ash::{prelude::VkResult, vk};

use crate::{
    error::Result,
    raw::{Device, status},
};

pub(super) struct Fence {
    handle: vk::Fence,
    /// Whether something is to signal it, and no wait has seen that yet.
    pub is_pending: bool,
    device: Arc<Device>,
}

impl Fence {
    pub(super) fn new(device: &Arc<Device>, name: &str) -> Result<Self> {
        // SAFETY: the default asks for nothing.
        let handle = unsafe { device.ash.create_fence(&Default::default(), None) };
        let handle = device.check("vkCreateFence", handle)?;
        device.set_name(handle, name);
        Ok(Self { handle, is_pending: false, device: device.clone() })
    }

    /// The fence, unsignalled, once its last use is over. Whoever uses it sets `is_pending`.
    pub(super) fn renew(&mut self) -> Result<vk::Fence> {
        self.wait()?;
        // SAFETY: nothing uses the fence.
        let reset = unsafe { self.device.ash.reset_fences(&[self.handle]) };
        self.device.check("vkResetFences", reset).map(|()| self.handle)
    }

    pub(super) fn wait(&mut self) -> Result<()> {
        self.device.check("vkWaitForFences", self.block())?;
        self.is_pending = false;
        Ok(())
    }

    /// Waits, through failures, and says whether what the fence guards can be freed.
    pub(super) fn outwait(&mut self) -> bool {
        self.is_pending = !status::outwait(|| self.block());
        !self.is_pending
    }

    fn block(&self) -> VkResult<()> {
        if !self.is_pending {
            return Ok(());
        }
        // SAFETY: the fence is this device's.
        unsafe { self.device.ash.wait_for_fences(&[self.handle], true, u64::MAX) }
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        if self.outwait() {
            // SAFETY: nothing uses the fence.
            unsafe { self.device.ash.destroy_fence(self.handle, None) };
        } else {
            std::mem::forget(self.device.clone());
        }
    }
}
