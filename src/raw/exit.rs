//! Lets the threads that are in the driver finish before the process ends.
//!
//! Those are our recording threads, and the ones on which lavapipe compiles and runs shaders. They
//! can crash if the driver's exit handlers run meanwhile. Handlers run in reverse order, so ours
//! comes before those.

use std::{
    sync::{Arc, Once, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use super::{Registry, Submissions, fork, recording_thread};

/// An endless shader must not keep the process from ending.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

static STREAMS: Registry<Submissions> = Registry::new();

pub(super) fn add_handler() {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        // SAFETY: the handler is a plain function that does not unwind.
        _ = unsafe { libc::atexit(finish) };
    });
}

/// Makes the process wait, when it ends, for all that this stream has submitted by then.
pub(super) fn finish_first(stream: &Arc<Submissions>) {
    add_handler();
    STREAMS.add(Arc::downgrade(stream));
}

extern "C" fn finish() {
    if fork::is_child() {
        return;
    }
    let start = Instant::now();
    recording_thread::stop_all(EXIT_TIMEOUT);
    for stream in STREAMS.members() {
        let last = stream.last.load(Relaxed);
        if stream.timeline.seen() < last {
            // There is nobody left to tell of a failure.
            _ = stream.timeline.block(last, EXIT_TIMEOUT.saturating_sub(start.elapsed()));
        }
    }
}
