//! An ordered stream of work, and all that is used on it.

mod buffer;
mod core;
mod dispatch;
mod graph;
mod handle;
mod image;
pub(crate) mod interop;
mod kernel;
mod mapped;
mod notifier;
mod observe;
mod sharing;
mod stream;
mod timestamp;
mod transfer;

use std::{fmt, sync::Arc, time::Duration};

pub use buffer::Buffer;
pub use dispatch::{Bind, Dispatch, Grid, Value};
pub use graph::{Graph, Node};
pub use image::{Image, Sampler, TexelBuffer};
pub use interop::RawCommands;
pub use kernel::{Kernel, KernelBuilder};
pub use mapped::Mapped;
pub use observe::Region;
pub use timestamp::Timestamp;
pub use transfer::Readback;

use smallvec::SmallVec;

use self::{core::Core, graph::Capture, handle::Arg};
use crate::{
    device::PhysicalDevice,
    error::{Result, ensure},
    raw::Action,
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
pub struct Context {
    core: Arc<Core>,
    /// Where the work goes in place of the GPU, for the context that a capture lends.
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

    /// Whether this is the context that [`capture`](Self::capture) lends to its closure.
    pub fn is_capturing(&self) -> bool {
        self.capture.is_some()
    }

    /// Sends the queued work to the GPU, and does not wait. In a capture it does nothing.
    ///
    /// # Errors
    /// If the driver refuses. The work is kept, and the next flush tries again.
    pub fn flush(&self) -> Result<()> {
        if self.capture.is_none() {
            let _span = self.core.observer.host_span("flush");
            self.core.flush()?;
        }
        self.adapter().deliver_messages()
    }

    /// Waits until all work queued so far is done.
    ///
    /// # Errors
    /// If the work cannot be submitted, the device is lost, or this is a capture.
    pub fn wait(&self) -> Result<()> {
        self.wait_timeout(Duration::MAX)
    }

    /// As [`wait`](Self::wait), but gives up after `timeout`.
    ///
    /// # Errors
    /// Also [`Timeout`](crate::ErrorKind::Timeout), after which the work goes on.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.forbid_capture("wait")?;
        let _span = self.core.observer.host_span("wait");
        self.core.wait(timeout)?;
        self.adapter().deliver_messages()
    }

    /// Orders all later work after all earlier work, even where they share no bytes.
    ///
    /// Results never need this. It keeps independent dispatches apart for measuring them.
    ///
    /// # Errors
    /// If the device is lost or out of memory.
    pub fn barrier(&self) -> Result<()> {
        match &self.capture {
            Some(capture) => capture.fence(),
            None => self.core.lock()?.main.barrier(),
        }
    }

    #[cfg(feature = "window")]
    pub(crate) fn queue(&self) -> &Arc<crate::raw::Queue> {
        self.core.queue()
    }

    fn forbid_capture(&self, verb: &str) -> Result<()> {
        ensure!(
            self.capture.is_none(),
            InvalidArgument,
            "cannot {verb} during a capture, since nothing runs until the graph is replayed; do it \
             before the capture or between replays"
        );
        Ok(())
    }

    /// The one way in for commands. `args` are those that `action` documents, checked against
    /// Vulkan's rules; this checks who may use them.
    #[inline]
    fn submit<'a>(
        &self,
        action: Action<'_>,
        args: impl Iterator<Item = Arg<'a>> + Clone,
    ) -> Result<()> {
        if let Some(capture) = &self.capture {
            return capture.add(&self.core, action, args, None).map(drop);
        }
        if self.core.observer.is_active() {
            return self.submit_observed(&action, args);
        }
        let mut streams = self.core.lock()?;
        let mut operands = SmallVec::<[_; 12]>::new();
        for arg in args {
            operands.push(arg.resolve(&self.core)?);
        }
        // SAFETY: the caller checked the arguments, and `resolve` that they are this device's.
        unsafe { streams.main.record(&action, operands.iter().copied()) }?;
        drop(streams);
        self.adapter().deliver_messages()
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
