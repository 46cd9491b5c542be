//! The process's own runtime.

use std::{cell::Cell, sync::OnceLock};

use super::{Runtime, RuntimeConfig};
use crate::{
    error::{Result, ensure},
    raw::fork,
};

// Never torn down: drivers crash when they are called from exit handlers.
static GLOBAL: OnceLock<Result<Runtime>> = OnceLock::new();

thread_local! {
    /// Starting calls the user's sinks, selector and logger. If one of them asked for the global
    /// runtime, it would deadlock, so it gets an error instead.
    static IS_STARTING: Cell<bool> = const { Cell::new(false) };
}

/// The global runtime, started on first use and never torn down.
///
/// # Errors
///
/// Those of [`Runtime::new`]. A failed start is not tried again: every call gives its error.
pub fn runtime() -> Result<&'static Runtime> {
    start(RuntimeConfig::new)
}

/// Starts the global runtime with a configuration.
///
/// # Errors
///
/// If the global runtime has been used already, and those of [`Runtime::new`].
pub fn init(config: RuntimeConfig) -> Result<&'static Runtime> {
    let mut is_first = false;
    let runtime = start(|| {
        is_first = true;
        config
    });
    ensure!(
        is_first,
        InvalidArgument,
        "the global runtime has started already; call `init` before its first use, or make a \
         private one with `Runtime::new`"
    );
    runtime
}

/// Whether the global runtime starts and its default selector finds a device.
pub fn is_available() -> bool {
    runtime().and_then(Runtime::default_device).is_ok()
}

fn start(config: impl FnOnce() -> RuntimeConfig) -> Result<&'static Runtime> {
    ensure!(
        !IS_STARTING.get(),
        InvalidArgument,
        "the global runtime is still starting, so its sinks and its selector cannot use it yet"
    );
    fork::check()?;
    let outcome = GLOBAL.get_or_init(|| {
        // A child process that is forked from here on would wait for ever for this start-up to
        // finish.
        let _in_use = fork::InUse::new();
        let _starting = Starting::new();
        Runtime::new(config())
    });
    outcome.as_ref().map_err(Clone::clone)
}

/// Sets [`IS_STARTING`] until it is dropped, also by a panic in the user's selector.
struct Starting;

impl Starting {
    fn new() -> Self {
        IS_STARTING.set(true);
        Self
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        IS_STARTING.set(false);
    }
}
