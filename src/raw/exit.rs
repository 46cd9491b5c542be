//! Lets a software driver finish its work before the process ends.
//!
//! Lavapipe compiles and runs shaders on threads of this process, and can crash if its libraries'
//! exit handlers run meanwhile. Handlers run in reverse order, so ours comes before those.

use std::{
    sync::{Arc, Once, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Point, Timeline};

/// An endless shader must not keep the process from ending.
const PATIENCE: Duration = Duration::from_secs(5);

/// The last value submitted to each timeline.
static SUBMITTED: Mutex<Vec<(Weak<Timeline>, u64)>> = Mutex::new(Vec::new());

/// Makes the process wait for a submitted point when it ends.
pub(super) fn finish_first(point: &Point) {
    static HANDLER: Once = Once::new();
    // SAFETY: the handler is a plain function that does not unwind.
    HANDLER.call_once(|| _ = unsafe { libc::atexit(finish) });
    let (mut submitted, own) = (SUBMITTED.lock(), Arc::downgrade(&point.timeline));
    submitted.retain(|(timeline, _)| timeline.strong_count() > 0 && !timeline.ptr_eq(&own));
    submitted.push((own, point.value));
}

extern "C" fn finish() {
    // A forked child may find the lock taken for good.
    let submitted = SUBMITTED.try_lock_for(PATIENCE).map(|mut list| std::mem::take(&mut *list));
    let start = Instant::now();
    for (timeline, value) in submitted.into_iter().flatten() {
        if let Some(timeline) = timeline.upgrade().filter(|timeline| timeline.seen() < value) {
            // There is nobody left to tell of a failure.
            _ = timeline.block(value, PATIENCE.saturating_sub(start.elapsed()));
        }
    }
}
