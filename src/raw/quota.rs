//! Counts the objects of which a device allows only so many.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub(super) struct Quota {
    pub max: u32,
    taken: AtomicU32,
}

impl Quota {
    pub(super) fn new(max: u32) -> Self {
        Self { max, taken: AtomicU32::new(0) }
    }

    /// Counts one more object, if `spare` others would still fit within the limit.
    pub(super) fn take(&self, spare: u32) -> bool {
        let room = self.max.saturating_sub(spare);
        self.taken.fetch_update(SeqCst, SeqCst, |taken| (taken < room).then(|| taken + 1)).is_ok()
    }

    pub(super) fn give_back(&self) {
        self.taken.fetch_sub(1, SeqCst);
    }
}
