//! A read that is under way.

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{self, Poll, Waker},
};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::host_vec;
use crate::{
    context::{Buffer, Context, command::Arg, core::Core, handle::Handle},
    error::Result,
    plan::memory::MemoryDomain,
    raw::Point,
};

/// A submitted copy into a staging buffer.
pub(super) struct PendingRead {
    pub staging: Arc<Handle>,
    pub done: Point,
    _counted: PendingReadGuard,
}

/// Counts a read among its context's pending ones.
struct PendingReadGuard(Arc<Core>);

impl PendingReadGuard {
    fn new(core: &Arc<Core>) -> Self {
        core.pending_reads.fetch_add(1, Relaxed);
        Self(core.clone())
    }
}

impl Drop for PendingReadGuard {
    fn drop(&mut self) {
        self.0.pending_reads.fetch_sub(1, Relaxed);
    }
}

impl Context {
    pub(super) fn start_read(&self, source: Arg<'_>) -> Result<PendingRead> {
        let counted = PendingReadGuard::new(&self.core);
        let staging = Handle::buffer(&self.core, source.size, MemoryDomain::Host)?;
        let done = match source.size {
            0 => self.core.lock_now()?.main.flush_to(0)?,
            _ => self.route(&[source])?.copy(source, Arg::whole(&staging, true))?,
        };
        Ok(PendingRead { staging, done, _counted: counted })
    }
}

impl PendingRead {
    pub(super) fn finish(&self, bytes: &mut [u8]) -> Result<()> {
        self.staging.core.wait_for_results(&self.done)?;
        // SAFETY: the staging buffer is ours, and its one write is done.
        unsafe { self.staging.resource()?.buffer().read(0, bytes) }
    }
}

/// A buffer's contents on their way to the host, from [`Buffer::read_async`].
///
/// Ask [`is_ready`](Self::is_ready), block in [`wait`](Self::wait), or `.await` it on any executor.
#[must_use]
pub struct Readback<T> {
    read: PendingRead,
    /// Made by the first poll, and shared with the thread that wakes it.
    waker: Option<Arc<Mutex<Waker>>>,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Buffer<T> {
    /// Starts reading the contents as they are after the work queued so far, and does not wait,
    /// however many reads are pending.
    ///
    /// # Errors
    /// If the buffer is mapped, memory runs out, or during a capture.
    #[doc(alias = "cudaMemcpyAsync")]
    #[track_caller]
    pub fn read_async(&self) -> Result<Readback<T>> {
        let context = self.context();
        context.forbid_capture("read back a buffer")?;
        self.check_written()?;
        Ok(Readback {
            read: context.start_read(self.arg(false))?,
            waker: None,
            element: PhantomData,
        })
    }
}

impl<T: Pod> Readback<T> {
    /// Whether [`wait`](Self::wait) would return at once, with the data or with an error.
    pub fn is_ready(&self) -> bool {
        self.read.done.is_reached().unwrap_or(true)
    }

    /// Blocks until the data has arrived.
    ///
    /// # Errors
    /// If the device is lost.
    pub fn wait(self) -> Result<Vec<T>> {
        self.data()
    }

    fn data(&self) -> Result<Vec<T>> {
        let staging = &self.read.staging;
        let mut data = host_vec(staging.size as usize / size_of::<T>())?;
        self.read.finish(bytemuck::cast_slice_mut(&mut data))?;
        staging.core.adapter.deliver_messages().map(|()| data)
    }
}

impl<T: Pod> Future for Readback<T> {
    type Output = Result<Vec<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        // The waker is replaced before readiness is checked, so that a wake-up between the two
        // steps is not lost.
        if let Some(waker) = &self.waker {
            waker.lock().clone_from(cx.waker());
        }
        if self.is_ready() {
            return Poll::Ready(self.data());
        }
        if self.waker.is_none() {
            let waker = Arc::new(Mutex::new(cx.waker().clone()));
            let shared = Arc::downgrade(&waker);
            self.read.staging.core.wakers.after(self.read.done.clone(), move || {
                if let Some(waker) = shared.upgrade().map(|waker| waker.lock().clone()) {
                    waker.wake();
                }
            })?;
            self.waker = Some(waker);
        }
        Poll::Pending
    }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Readback")
            .field("size_bytes", &self.read.staging.size)
            .finish_non_exhaustive()
    }
}
