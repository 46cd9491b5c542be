//! Ctrl-C.
//!
//! It ends the process at once, after removing unfinished files. A command with results worth
//! keeping calls [`defer`], and then polls [`is_requested`].

use std::{
    ffi::c_int,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{error::Status, output};

static DEFERRED: AtomicBool = AtomicBool::new(false);
static REQUESTED: AtomicBool = AtomicBool::new(false);

// SAFETY: the C library of every supported platform has this function, with this signature.
unsafe extern "C" {
    /// Unlike `exit`, runs no exit handlers. A driver's may crash while another thread uses it.
    safe fn _exit(status: c_int) -> !;
}

pub fn install() {
    if let Err(cause) = ctrlc::set_handler(on_interrupt) {
        log::debug!("Ctrl-C keeps its default action: {cause}");
    }
}

/// Runs on a thread of its own, not in the signal handler.
fn on_interrupt() {
    let repeated = REQUESTED.swap(true, Relaxed);
    if DEFERRED.load(Relaxed) && !repeated {
        output::note("interrupted: finishing up; press Ctrl-C again to stop at once");
        return;
    }
    let _no_more_files = vkrun::temp_file::remove_all();
    exit_at_once(Status::Interrupted);
}

/// Ends the process, whatever its other threads are doing.
pub fn exit_at_once(status: Status) -> ! {
    _exit(status as c_int)
}

/// Acts as if Ctrl-C had been pressed once.
pub fn request() {
    REQUESTED.store(true, Relaxed);
}

/// From now on, the first Ctrl-C only sets [`is_requested`]. A second one ends the process.
pub fn defer() {
    DEFERRED.store(true, Relaxed);
}

/// Whether Ctrl-C has been pressed.
pub fn is_requested() -> bool {
    REQUESTED.load(Relaxed)
}
