//! A timeline `VkSemaphore`.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use ash::vk;
use parking_lot::RwLock;

use super::{
    Device,
    interop::{Foreign, is_borrowed},
    status,
};
use crate::error::{ErrorKind, Result, error};

/// A sleeping thread can wake a third of a millisecond late, which only a wait this long hides.
const SPIN: Duration = Duration::from_millis(10);

/// After this long, a spinning thread offers its core to others at every turn.
const TIGHT_SPIN: Duration = Duration::from_micros(100);

/// A blocked wait looks this often for a loss that another thread has found.
const NAP: Duration = Duration::from_millis(100);

/// A signal from the host that has failed for this long costs the device.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(1);

/// It is tried for this long in all, since only a queue that moves lets go of what it holds.
const SIGNAL_LIMIT: Duration = Duration::from_secs(5);

/// A counter that the device or the host raises.
pub(crate) struct Timeline {
    pub(super) handle: vk::Semaphore,
    /// The highest value seen, so that most questions need no call.
    pub(super) seen: AtomicU64,
    /// `None` if only vkrun knows it.
    pub(super) foreign: Option<Foreign>,
    pub(super) device: Arc<Device>,
}

impl Timeline {
    pub(crate) fn new(device: &Arc<Device>) -> Result<Arc<Self>> {
        // SAFETY: the default asks for nothing.
        unsafe { Self::create(device, vk::SemaphoreCreateInfo::default()) }
    }

    /// # Safety
    ///
    /// The device must support what is chained to `info`.
    pub(super) unsafe fn create(
        device: &Arc<Device>,
        info: vk::SemaphoreCreateInfo<'_>,
    ) -> Result<Arc<Self>> {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = info.push_next(&mut kind);
        // SAFETY: every device is opened with timeline semaphores.
        let handle = unsafe { device.ash.create_semaphore(&info, None) };
        let handle = device.check("vkCreateSemaphore", handle)?;
        device.set_name(handle, "vkrun timeline");
        Ok(Arc::new(Self {
            handle,
            seen: AtomicU64::new(0),
            foreign: None,
            device: device.clone(),
        }))
    }

    /// The highest value that the host has seen.
    #[inline]
    pub(crate) fn seen(&self) -> u64 {
        self.seen.load(Ordering::Acquire)
    }

    /// Asks the driver for the value.
    pub(crate) fn poll(&self) -> Result<u64> {
        self.device.alive()?;
        let _turn = self.device.signal_turn.as_ref().map(RwLock::read);
        // SAFETY: it is a timeline semaphore of this device.
        let value = unsafe { self.device.ash.get_semaphore_counter_value(self.handle) };
        let value = self.device.check("vkGetSemaphoreCounterValue", value)?;
        Ok(self.seen.fetch_max(value, Ordering::AcqRel).max(value))
    }

    pub(crate) fn has_reached(&self, value: u64) -> Result<bool> {
        Ok(self.seen() >= value || self.poll()? >= value)
    }

    /// Waits for `value`: spins briefly, then blocks.
    pub(crate) fn wait(&self, value: u64, timeout: Duration) -> Result<()> {
        let start = Instant::now();
        // A software device needs the core more than the waiter does.
        let spin = if self.device.info().is_gpu() { SPIN.min(timeout) } else { Duration::ZERO };
        while !self.has_reached(value)? {
            let waited = start.elapsed();
            if waited < spin.min(TIGHT_SPIN) {
                std::hint::spin_loop();
            } else if waited < spin {
                std::thread::yield_now();
            } else if waited < timeout {
                self.block(value, NAP.min(timeout - waited))?;
            } else {
                return Err(error!(Timeout, "timed out after {timeout:?}; the work goes on"));
            }
        }
        self.device.alive()
    }

    /// Waits until the work up to `value` can be freed. Only the wait itself can tell that a lost
    /// device has let go of it, so an earlier loss is no excuse.
    pub(crate) fn drain(&self, value: u64) -> Result<()> {
        let mut patience = status::FAILED_WAITS;
        while self.seen() < value {
            match self.block(value, NAP) {
                Err(error) if error.kind() == ErrorKind::DeviceLost => break,
                Ok(()) if self.device.alive().is_ok() => {}
                outcome if patience == 0 => return outcome.and_then(|()| self.device.alive()),
                _ => patience -= 1,
            }
        }
        Ok(())
    }

    /// Sleeps until `value` is reached or the time is up.
    pub(crate) fn block(&self, value: u64, time: Duration) -> Result<()> {
        let (semaphores, values) = ([self.handle], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        let _turn = self.device.signal_turn.as_ref().map(RwLock::read);
        // SAFETY: it is a timeline semaphore of this device.
        match unsafe { self.device.ash.wait_semaphores(&info, time.as_nanos() as u64) } {
            Err(vk::Result::TIMEOUT) => Ok(()),
            result => {
                self.device.check("vkWaitSemaphores", result)?;
                self.seen.fetch_max(value, Ordering::AcqRel);
                Ok(())
            }
        }
    }

    /// Raises the counter from the host, for a queue that waits. Nothing else can free that queue,
    /// so a failure is tried again, and one that lasts counts as the loss of the device.
    ///
    /// # Safety
    ///
    /// `value` must be above the current one, and no signal may be pending on the device.
    pub(crate) unsafe fn signal(&self, value: u64) -> Result<()> {
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.handle).value(value);
        let start = Instant::now();
        loop {
            let turn = self.device.signal_turn.as_ref().map(RwLock::write);
            // SAFETY: the caller's promise, and a call that failed has changed nothing.
            let signalled = unsafe { self.device.ash.signal_semaphore(&info) };
            drop(turn);
            let Err(error) = self.device.check("vkSignalSemaphore", signalled) else {
                return Ok(());
            };
            if start.elapsed() > SIGNAL_PATIENCE {
                self.device.give_up(&error);
            }
            if start.elapsed() > SIGNAL_LIMIT || error.kind() == ErrorKind::DeviceLost {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if is_borrowed(&self.foreign) {
            return;
        }
        // SAFETY: batches hold the timelines that they wait on or signal, until they complete.
        unsafe { self.device.ash.destroy_semaphore(self.handle, None) };
    }
}

/// A value on a timeline.
#[derive(Clone)]
pub(crate) struct Point {
    pub timeline: Arc<Timeline>,
    pub value: u64,
}

impl Point {
    pub(crate) fn is_reached(&self) -> Result<bool> {
        self.timeline.has_reached(self.value)
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.timeline.wait(self.value, Duration::MAX)
    }
}
