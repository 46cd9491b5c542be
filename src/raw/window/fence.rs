//! A `VkFence`.

use std::sync::Arc;

use ash::{prelude::VkResult, vk};
use parking_lot::RwLock;

use crate::{
    error::Result,
    raw::{Device, status},
};

/// A wait is interrupted this often, because the signal that it depends on may be waiting for the
/// lock.
const WAIT_SLICE_NS: u64 = 100_000_000;

pub(super) struct Fence {
    handle: vk::Fence,
    /// Whether an operation that signals the fence has been submitted, and no wait has seen the
    /// signal yet.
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

    /// Waits for the fence's last use, and returns it unsignalled. The caller sets `is_pending`
    /// when it submits the fence.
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

    /// Waits, retrying after failures, and returns whether the objects that the fence protects can
    /// be freed.
    pub(super) fn wait_until_done(&mut self) -> bool {
        self.is_pending = !status::retry_wait(|| self.block());
        !self.is_pending
    }

    fn block(&self) -> VkResult<()> {
        if !self.is_pending {
            return Ok(());
        }
        loop {
            let _guard = self.device.signal_lock.as_ref().map(RwLock::read);
            // SAFETY: the fence is this device's.
            match unsafe { self.device.ash.wait_for_fences(&[self.handle], true, WAIT_SLICE_NS) } {
                Err(vk::Result::TIMEOUT) => {}
                outcome => return outcome,
            }
        }
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        if self.wait_until_done() {
            // SAFETY: nothing uses the fence.
            unsafe { self.device.ash.destroy_fence(self.handle, None) };
        } else {
            std::mem::forget(self.device.clone());
        }
    }
}
