//! Timeline semaphores, which order a context's work against anyone else's.

use std::{any::Any, fmt, sync::Arc, time::Duration};

use ash::vk;

use crate::{
    context::Context,
    error::{Result, ensure},
    raw::{Point, Timeline, fork::ProcessLocal},
    runtime::Adapter,
};

/// A timeline semaphore: a counter that only rises. Clones are the same semaphore.
#[derive(Clone)]
pub struct Semaphore {
    pub(super) timeline: ProcessLocal<Arc<Timeline>>,
    #[cfg_attr(not(unix), expect(dead_code))]
    pub(super) is_exportable: bool,
}

impl Semaphore {
    /// A new semaphore at 0.
    pub fn new(adapter: &Adapter) -> Result<Self> {
        Ok(Self::of(Timeline::new(adapter.device())?, false))
    }

    pub(super) fn of(timeline: Arc<Timeline>, is_exportable: bool) -> Self {
        Self { timeline: ProcessLocal::new(timeline), is_exportable }
    }

    /// The application's semaphore. vkrun never destroys it, and drops `owner` once no clone and no
    /// queued work uses it.
    ///
    /// # Safety
    /// It must be a timeline semaphore of the adapter's device, and live as long as `owner`, whose
    /// `Drop` must not call vkrun.
    pub unsafe fn wrap(
        adapter: &Adapter,
        semaphore: vk::Semaphore,
        owner: impl Any + Send + Sync,
    ) -> Self {
        // SAFETY: the caller's promise.
        let timeline = unsafe { Timeline::borrow(adapter.device(), semaphore, Arc::new(owner)) };
        Self::of(timeline, false)
    }

    /// Its `VkSemaphore`. Keep a clone until the application's work on it is done.
    pub fn raw_handle(&self) -> vk::Semaphore {
        self.timeline.handle()
    }

    /// Its value at this moment.
    pub fn value(&self) -> Result<u64> {
        self.timeline.poll()
    }

    /// Blocks this thread until it has reached `value`.
    ///
    /// # Errors
    /// [`Timeout`](crate::ErrorKind::Timeout), or if the device is lost.
    pub fn wait(&self, value: u64, timeout: Duration) -> Result<()> {
        self.timeline.wait(value, timeout)
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Semaphore").field(&self.raw_handle()).finish()
    }
}

impl Context {
    /// Makes all later work of this context, read-backs included, wait until `semaphore` has
    /// reached `value`. It submits the earlier work, and does not block.
    ///
    /// # Safety
    /// Reaching the value must not depend on anything that is submitted later to this context's
    /// queue or to the adapter's transfer queue. Other contexts, and the application that owns an
    /// adopted device, may share the first; any context's copies may use the second. Submitting the
    /// signal before this call is always enough.
    ///
    /// The value must differ from the semaphore's current value by no more than the device's
    /// `maxTimelineSemaphoreValueDifference`, which is at least 2³¹ − 1.
    ///
    /// # Errors
    /// If the semaphore is another adapter's, the earlier work cannot be submitted, or this is a
    /// capture.
    pub unsafe fn wait_for(&self, semaphore: &Semaphore, value: u64) -> Result<()> {
        let point = self.point(semaphore, value, "wait for a semaphore")?;
        self.core.lock()?.main.wait_for_foreign(point)?;
        self.adapter().deliver_messages()
    }

    /// Submits the work queued so far, and raises `semaphore` to `value` when it is done.
    ///
    /// # Safety
    /// When the signal executes, `value` must be above the semaphore's current value
    /// (VUID-VkSubmitInfo-pSignalSemaphores-03242), and within the maximum difference that
    /// [`wait_for`](Self::wait_for) describes.
    ///
    /// # Errors
    /// If the semaphore is another adapter's, or this is a capture. If the driver refuses, the work
    /// and the signal are kept, and the next flush tries again.
    pub unsafe fn signal(&self, semaphore: &Semaphore, value: u64) -> Result<()> {
        let point = self.point(semaphore, value, "signal a semaphore")?;
        self.core.lock()?.main.signal(point)?;
        self.adapter().deliver_messages()
    }

    fn point(&self, semaphore: &Semaphore, value: u64, verb: &str) -> Result<Point> {
        self.forbid_capture(verb)?;
        ensure!(
            semaphore.timeline.is_of(self.adapter().device()),
            InvalidArgument,
            "cannot {verb} of another adapter; export it, and import it on this one"
        );
        Ok(Point { timeline: Arc::clone(&semaphore.timeline), value })
    }
}
