//! Contexts.

use std::{mem::MaybeUninit, time::Duration};

use vkrun::Select;

use crate::arguments::required;
use crate::runtime::Runtime;
use crate::status::{Status, answer, call, create, destroy};

/// An ordered stream of work on one device.
#[derive(Debug)]
pub struct Context(pub(crate) vkrun::Context);

/// What vkrun holds of a device's memory, over all its contexts, in bytes.
#[repr(C)]
#[derive(Debug)]
pub struct MemoryStats {
    pub live: u64,
    /// Kept from destroyed buffers, for reuse.
    pub cached: u64,
    pub peak: u64,
}

/// Makes a context on the device of that index.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_create(
    runtime: Option<&Runtime>,
    device: usize,
    out: Option<&mut MaybeUninit<*mut Context>>,
) -> Status {
    create(out, || {
        let adapter = required(runtime, "runtime")?.0.create_adapter(Select::index(device))?;
        vkrun::Context::with_adapter(&adapter).map(Context)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_destroy(context: Option<Box<Context>>) {
    destroy(context);
}

/// Sends the queued work to the device, and does not wait.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_flush(context: Option<&Context>) -> Status {
    call(|| required(context, "context")?.0.flush())
}

/// Waits for all queued work.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_wait(context: Option<&Context>) -> Status {
    call(|| required(context, "context")?.0.wait())
}

/// Waits for all queued work, or returns `VKRUN_STATUS_TIMEOUT`.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_wait_timeout(
    context: Option<&Context>,
    nanoseconds: u64,
) -> Status {
    call(|| required(context, "context")?.0.wait_timeout(Duration::from_nanos(nanoseconds)))
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_memory_stats(
    context: Option<&Context>,
    out: Option<&mut MaybeUninit<MemoryStats>>,
) -> Status {
    answer(out, || {
        let stats = required(context, "context")?.0.adapter().memory_stats();
        Ok(MemoryStats { live: stats.live, cached: stats.cached, peak: stats.peak })
    })
}
