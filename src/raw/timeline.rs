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
    Device, Submissions,
    interop::{Foreign, is_borrowed},
    status,
};
use crate::error::{ErrorKind, Result, ensure, error};

/// How long a wait spins by default. A sleeping thread can wake a third of a millisecond late,
/// which is negligible only in a wait that is at least this long.
const SPIN: Duration = Duration::from_millis(10);

/// After this long, a spinning thread yields its core after every poll.
const TIGHT_SPIN: Duration = Duration::from_micros(100);

/// How often a wait checks for an interruption, and for a device loss that another thread has
/// found.
const WAIT_SLICE: Duration = Duration::from_millis(100);

/// If `vkSignalSemaphore` keeps failing for this long, the device counts as lost.
const SIGNAL_LOSS_TIMEOUT: Duration = Duration::from_secs(1);

/// The signal is still retried until this much time has passed, because a blocked queue never
/// releases its resources.
const SIGNAL_LIMIT: Duration = Duration::from_secs(5);

/// A counter that the device or the host raises.
pub(crate) struct Timeline {
    pub(super) handle: vk::Semaphore,
    /// The highest value seen so far, so that most queries need no Vulkan call.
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
        super::fork::check()?;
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
        let value = self.read_counter()?;
        // After a reset, some drivers release every waiter by raising all counters to the maximum,
        // and report success. A user may signal that value too, but no stream ever does.
        let was_reset = |stream: Arc<Submissions>| {
            std::ptr::eq(self, &*stream.timeline)
                || matches!(stream.timeline.read_counter(), Ok(u64::MAX))
        };
        if value == u64::MAX && self.device.streams.members().any(was_reset) {
            return Err(self.device.note_reset());
        }
        Ok(self.seen.fetch_max(value, Ordering::AcqRel).max(value))
    }

    fn read_counter(&self) -> Result<u64> {
        let _guard = self.device.signal_lock.as_ref().map(RwLock::read);
        // SAFETY: it is a timeline semaphore of this device.
        let value = unsafe { self.device.ash.get_semaphore_counter_value(self.handle) };
        self.device.check("vkGetSemaphoreCounterValue", value)
    }

    pub(crate) fn has_reached(&self, value: u64) -> Result<bool> {
        Ok(self.seen() >= value || self.poll()? >= value)
    }

    /// Waits for `value`: spins briefly, then blocks.
    pub(crate) fn wait(&self, value: u64, timeout: Duration) -> Result<()> {
        self.wait_unless(value, timeout, &mut || false)
    }

    /// As [`Self::wait`], but it polls `is_interrupted` once per [`WAIT_SLICE`], and gives up if
    /// that returns `true`.
    pub(crate) fn wait_unless(
        &self,
        value: u64,
        timeout: Duration,
        is_interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let start = Instant::now();
        // A software device needs the core more than the waiter does.
        let usual = if self.device.info().is_gpu() { SPIN } else { Duration::ZERO };
        let spin = self.device.spin.get().map_or(usual, |&spin| spin).min(timeout);
        let mut next_poll = spin.min(WAIT_SLICE);
        while !self.has_reached(value)? {
            let waited = start.elapsed();
            if waited >= next_poll {
                let ends = is_interrupted() || self.device.interrupt.get().is_some_and(|it| it());
                ensure!(!ends, Interrupted, "the wait was interrupted; the work goes on");
                next_poll = waited + WAIT_SLICE;
            }
            if waited < spin.min(TIGHT_SPIN) {
                std::hint::spin_loop();
            } else if waited < spin {
                std::thread::yield_now();
            } else if waited < timeout {
                self.block(value, WAIT_SLICE.min(timeout - waited))?;
            } else {
                return Err(error!(Timeout, "timed out after {timeout:?}; the work goes on"));
            }
        }
        self.device.alive()
    }

    /// Waits until the resources of the work up to `value` can be freed. It waits even if the
    /// device is already marked as lost, because only the result of the wait itself shows that the
    /// device has stopped using them.
    pub(crate) fn drain(&self, value: u64) -> Result<()> {
        let mut retries_left = status::FAILED_WAITS;
        while self.seen() < value {
            match self.block(value, WAIT_SLICE) {
                Err(error) if error.kind() == ErrorKind::DeviceLost => break,
                Ok(()) if self.device.alive().is_ok() => {}
                outcome if retries_left == 0 => return outcome.and_then(|()| self.device.alive()),
                _ => retries_left -= 1,
            }
        }
        Ok(())
    }

    /// Sleeps until `value` is reached or the time is up.
    pub(crate) fn block(&self, value: u64, time: Duration) -> Result<()> {
        let (semaphores, values) = ([self.handle], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        let guard = self.device.signal_lock.as_ref().map(RwLock::read);
        // SAFETY: it is a timeline semaphore of this device.
        let waited = unsafe { self.device.ash.wait_semaphores(&info, time.as_nanos() as u64) };
        drop(guard);
        if waited == Err(vk::Result::TIMEOUT) {
            return Ok(());
        }
        self.device.check("vkWaitSemaphores", waited)?;
        // A device reset also ends the wait with success. Only the counter's value tells a reset
        // from completion.
        self.poll().map(drop)
    }

    /// Signals the semaphore from the host, for a queue that waits on it. Nothing else can unblock
    /// that queue, so a failed call is retried, and if it keeps failing the device counts as lost.
    ///
    /// # Safety
    ///
    /// `value` must be above the current one (VUID-VkSemaphoreSignalInfo-value-03258), and no
    /// signal may be pending on the device (VUID-VkSemaphoreSignalInfo-value-03259).
    pub(crate) unsafe fn signal(&self, value: u64) -> Result<()> {
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.handle).value(value);
        let start = Instant::now();
        loop {
            let guard = self.device.signal_lock.as_ref().map(RwLock::write);
            // SAFETY: the caller's promise, and a call that failed has changed nothing.
            let signalled = unsafe { self.device.ash.signal_semaphore(&info) };
            drop(guard);
            let Err(error) = self.device.check("vkSignalSemaphore", signalled) else {
                return Ok(());
            };
            if start.elapsed() > SIGNAL_LOSS_TIMEOUT {
                self.device.mark_lost(&error);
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
