//! Contexts.

use std::{mem::MaybeUninit, time::Duration};

use vkrun::Select;

use crate::arguments::required;
use crate::device::mapping;
use crate::growing::{Growing, fill};
use crate::runtime::Runtime;
use crate::status::{Status, call, create, destroy};

/// An ordered stream of work on one device.
#[derive(Debug)]
pub struct Context(pub(crate) vkrun::Context);

/// What vkrun holds of a device's memory, over all the runtime's contexts on it.
#[repr(C)]
#[derive(Debug)]
pub struct MemoryStats {
    pub struct_size: usize,
    pub live_bytes: u64,
    /// Kept from destroyed buffers, for reuse.
    pub cached_bytes: u64,
    pub peak_bytes: u64,
}

// SAFETY: it is `repr(C)`, and holds numbers.
unsafe impl Growing for MemoryStats {}

/// Makes a context on the device of that index.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_create(
    runtime: Option<&Runtime>,
    device: usize,
    out: Option<&mut MaybeUninit<*mut Context>>,
) -> Status {
    create(out, || {
        // A wrong index is the same error here as in the other functions.
        mapping(runtime, device)?;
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
pub extern "C" fn vkrun_context_wait_timeout(context: Option<&Context>, timeout_ns: u64) -> Status {
    call(|| required(context, "context")?.0.wait_timeout(Duration::from_nanos(timeout_ns)))
}

/// What vkrun holds of the memory of the context's device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_context_memory_stats(
    context: Option<&Context>,
    out: *mut MemoryStats,
) -> Status {
    let stats = || {
        let stats = required(context, "context")?.0.adapter().memory_stats();
        Ok(MemoryStats {
            struct_size: size_of::<MemoryStats>(),
            live_bytes: stats.live_bytes,
            cached_bytes: stats.cached_bytes,
            peak_bytes: stats.peak_bytes,
        })
    };
    // SAFETY: the header's rules.
    unsafe { fill(out, stats) }
}
