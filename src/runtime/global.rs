//! The process's own runtime.

use std::sync::OnceLock;

use super::{Runtime, RuntimeConfig};
use crate::error::{Result, ensure};

// Never torn down: drivers crash when they are called from exit handlers.
static GLOBAL: OnceLock<Result<Runtime>> = OnceLock::new();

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
    GLOBAL.get_or_init(|| Runtime::new(config())).as_ref().map_err(Clone::clone)
}
