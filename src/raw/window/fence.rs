//! A `VkFence`.

use std::sync::Arc;

use ash::{prelude::VkResult, vk};
use parking_lot::RwLock;

use crate::{
    error::Result,
    raw::{Device, status},
};

/// A wait pauses this often, since the signal that it depends on may need a turn.
const NAP_NS: u64 = 100_000_000;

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
        loop {
            let _turn = self.device.signal_turn.as_ref().map(RwLock::read);
            // SAFETY: the fence is this device's.
            match unsafe { self.device.ash.wait_for_fences(&[self.handle], true, NAP_NS) } {
                Err(vk::Result::TIMEOUT) => {}
                outcome => return outcome,
            }
        }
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
