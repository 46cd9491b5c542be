//! An ordered stream of work, and all that is used on it.
//!
//! The modules form layers, which `tests/layering.rs` enforces. From the bottom: `stream` makes
//! batches of commands; `observer` and `core` are a context's state; `handle` is a resource that
//! belongs to a context; `command` is a piece of work on handles; `capture` and `hook` are where a
//! command can go besides the stream. [`Context`] chooses among those, and the other modules are
//! its API.

mod buffer;
mod capture;
mod command;
mod core;
mod dispatch;
mod graph;
mod handle;
mod hook;
mod image;
pub(crate) mod interop;
mod kernel;
mod keyed_kernel;
#[cfg(feature = "sanitize")]
mod line_counter;
mod mapped;
mod notifier;
mod observer;
mod profile;
mod region;
mod sharing;
mod stream;
mod timestamp;
mod transfer;
mod written;

use std::{fmt, sync::Arc, time::Duration};

#[cfg(feature = "sanitize")]
pub use self::line_counter::LineCounter;
pub use buffer::Buffer;
pub use capture::Node;
pub use dispatch::{Arguments, Bind, Dispatch, Grid, Value};
pub(crate) use dispatch::{SealedBind, Target};
pub use graph::{Graph, OpenCapture};
pub use image::{Image, Sampler, TexelBuffer};
pub use interop::RawCommands;
pub use kernel::{Kernel, KernelBuilder};
pub use mapped::Mapped;
pub use region::Region;
pub use timestamp::Timestamp;
pub use transfer::Readback;

use self::{
    capture::{Capture, CaptureScope},
    command::{Arg, Command, List},
    core::Core,
    handle::Handle,
    hook::Observed,
    stream::Stream,
};
use crate::{
    device::PhysicalDevice,
    error::{Result, ensure},
    runtime::{Adapter, runtime},
};

/// An ordered stream of work on one adapter.
///
/// Calls queue their work and return. It goes to the GPU in batches, and runs as if in the order
/// of the calls, with a barrier wherever two commands touch the same bytes. Reading a buffer waits
/// for what it needs; [`flush`](Self::flush) starts the rest, and [`wait`](Self::wait) finishes it.
///
/// Clones are the same stream, and any thread may use one. Dropping the last handle, buffers
/// included, waits for the work.
#[derive(Clone)]
#[doc(alias("cudaStream_t", "CUstream"))]
pub struct Context {
    core: Arc<Core>,
    /// Set in the context that a capture passes to its closure. Work then goes to this capture
    /// instead of the GPU.
    capture: Option<Arc<Capture>>,
}

impl Context {
    /// A new context on the global runtime's default adapter.
    ///
    /// # Errors
    /// If the runtime cannot start, or has no usable device.
    pub fn new() -> Result<Self> {
        Self::with_adapter(&runtime()?.default_adapter()?)
    }

    /// A new context, on the adapter's least used queue.
    ///
    /// # Errors
    /// If the device is lost or out of memory.
    pub fn with_adapter(adapter: &Adapter) -> Result<Self> {
        Ok(Self { core: Core::new(adapter)?, capture: None })
    }

    /// The adapter that it runs on.
    pub fn adapter(&self) -> &Adapter {
        &self.core.adapter
    }

    /// The device that it runs on, with the features that are enabled.
    pub fn physical_device(&self) -> &PhysicalDevice {
        self.core.adapter.physical_device()
    }

    /// Whether its work goes into a graph: it is the context that [`capture`](Self::capture) lends
    /// to its closure, or this thread is inside [`redirect`](Self::redirect).
    pub fn is_capturing(&self) -> bool {
        self.active_capture().is_some()
    }

    /// Sends the queued work to the GPU, and does not wait. In a capture it does nothing.
    ///
    /// # Errors
    /// If the driver refuses. The work is kept, and the next flush tries again.
    pub fn flush(&self) -> Result<()> {
        if !self.is_capturing() {
            let _span = self.core.observer.host_span("flush");
            self.core.flush()?;
        }
        self.adapter().deliver_messages()
    }

    /// Waits until all work queued so far is done.
    ///
    /// # Errors
    /// If the work cannot be submitted, the device is lost, or this is a capture.
    #[doc(alias("cudaStreamSynchronize", "synchronize"))]
    pub fn wait(&self) -> Result<()> {
        self.wait_timeout(Duration::MAX)
    }

    /// As [`wait`](Self::wait), but gives up after `timeout`.
    ///
    /// # Errors
    /// Also [`Timeout`](crate::ErrorKind::Timeout), after which the work goes on.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.wait_unless(timeout, &mut || false)
    }

    /// As [`wait`](Self::wait), but gives up once `is_interrupted` says so, as after Ctrl-C. That
    /// is called on this thread, about ten times a second, with no lock held.
    ///
    /// A read that follows a successful wait has no earlier work left to wait for.
    ///
    /// # Errors
    /// Also [`Interrupted`](crate::ErrorKind::Interrupted), after which the work goes on.
    pub fn wait_interruptible(&self, mut is_interrupted: impl FnMut() -> bool) -> Result<()> {
        self.wait_unless(Duration::MAX, &mut is_interrupted)
    }

    fn wait_unless(
        &self,
        timeout: Duration,
        is_interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        self.forbid_capture("wait")?;
        let _span = self.core.observer.host_span("wait");
        let done = self.core.flush()?;
        done.timeline.wait_unless(done.value, timeout, is_interrupted)?;
        self.core.collect()?;
        self.adapter().deliver_messages()
    }

    /// Orders all later work after all earlier work, even where they share no bytes.
    ///
    /// Results never need this. It keeps independent dispatches apart for measuring them.
    ///
    /// # Errors
    /// If the device is lost or out of memory.
    pub fn barrier(&self) -> Result<()> {
        match self.active_capture() {
            Some(capture) => capture.add_barrier(),
            None => self.core.lock()?.main.barrier(),
        }
    }

    #[cfg(feature = "window")]
    pub(crate) fn queue(&self) -> &Arc<crate::raw::Queue> {
        self.core.queue()
    }

    /// The context for calls that take no context argument, such as a buffer's own methods. On a
    /// thread that is capturing, the result is the capture's context.
    fn of(handle: &Handle) -> Self {
        let capture = capture::on_this_thread(&handle.core, CaptureScope::Implicit);
        Self { core: handle.core.clone(), capture }
    }

    /// The capture that this thread's calls on this handle go to.
    #[inline]
    fn active_capture(&self) -> Option<Arc<Capture>> {
        self.capture
            .clone()
            .or_else(|| capture::on_this_thread(&self.core, CaptureScope::EveryHandle))
    }

    pub(crate) fn forbid_capture(&self, verb: &str) -> Result<()> {
        ensure!(
            !self.is_capturing(),
            InvalidArgument,
            "cannot {verb} during a capture, since nothing runs until the graph is replayed; do it \
             before the capture or between replays"
        );
        Ok(())
    }

    /// Queues or captures a command that the program asked for.
    #[inline]
    fn submit(&self, command: &Command<'_>) -> Result<()> {
        if self.capture.is_some() || self.core.observer.is_active() {
            return self.submit_indirectly(command);
        }
        self.queue_directly(command)
    }

    #[inline(never)]
    fn submit_indirectly(&self, command: &Command<'_>) -> Result<()> {
        if let Some(capture) = self.active_capture() {
            return capture.add(&self.core, command, None).map(drop);
        }
        self.queue_observed(command, |_| Ok(()))?;
        capture::note_eager(&self.core, command);
        self.adapter().deliver_messages()
    }

    /// Queues a command now, even during a capture. It is for setting up a new resource.
    fn queue_now(&self, command: &Command<'_>) -> Result<()> {
        if !self.core.observer.is_active() {
            return self.queue_directly(command);
        }
        self.queue_observed(command, |_| Ok(()))?;
        self.adapter().deliver_messages()
    }

    #[inline]
    fn queue_directly(&self, command: &Command<'_>) -> Result<()> {
        let mut streams = self.core.lock()?;
        let mut operands = List::new();
        command.operands.resolve(&self.core, &mut operands)?;
        // SAFETY: a command's arguments have been checked, and `resolve` checked their device.
        unsafe { streams.main.record(command.action, &operands) }?;
        drop(streams);
        self.adapter().deliver_messages()
    }

    /// Queues a command through the hook. For `append`, see [`Observed::record`].
    fn queue_observed(
        &self,
        command: &Command<'_>,
        append: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> Result<()> {
        let core = &self.core;
        core.adapter.device().alive()?;
        let operands: List<_> = command.operands.iter().filter_map(Arg::operand).collect();
        let check = || command.operands.iter().try_for_each(|arg| arg.check(core));
        // The check is repeated under the lock, and only that second check prevents a race with
        // `Buffer::map`.
        check()?;
        let lock = || core.lock().and_then(|streams| check().map(|()| streams));
        let observed =
            Observed { core, command, operands: &operands, regions: &core.observer.regions() };
        // SAFETY: a command's arguments have been checked, and `check` checked their device.
        unsafe { observed.record(lock, append) }
    }
}

impl PartialEq for Context {
    /// Whether both are the same stream. A capture's context equals the one that it came from.
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.core, &other.core)
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("id", &self.core.id)
            .field("adapter", self.adapter())
            .field("capturing", &self.is_capturing())
            .finish()
    }
}
