//! Which bytes of a buffer from `uninit` have been written. It is kept only for the sanitizer's
//! `init` mode, and only until all are.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::plan::written::WrittenBytes;

#[derive(Default)]
pub(super) struct Written {
    /// Whether there is a bitmap. It spares all other buffers the lock.
    has_unset: AtomicBool,
    bitmap: Mutex<Option<Box<WrittenBytes>>>,
}

impl Written {
    #[inline]
    pub(super) fn has_unset(&self) -> bool {
        self.has_unset.load(Relaxed)
    }

    /// Counts these ranges of a buffer of `size` bytes as never written.
    pub(super) fn unset(&self, size: u64, ranges: impl IntoIterator<Item = Range<u64>>) {
        let mut bitmap = self.bitmap.lock();
        for range in ranges {
            bitmap.get_or_insert_with(|| WrittenBytes::new(size).into()).set(range, false);
        }
        self.has_unset.store(bitmap.is_some(), Relaxed);
    }

    /// Calls `change` if some bytes have not been written.
    #[inline]
    pub(super) fn update(&self, change: impl FnOnce(&mut WrittenBytes)) {
        if self.has_unset() {
            let mut bitmap = self.bitmap.lock();
            if let Some(bytes) = &mut *bitmap {
                change(bytes);
            }
            bitmap.take_if(|bytes| bytes.is_complete());
            self.has_unset.store(bitmap.is_some(), Relaxed);
        }
    }

    /// The runs of bytes within a range that were never written.
    pub(super) fn unwritten(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut runs = Vec::new();
        self.update(|bytes| runs = bytes.unwritten(range));
        runs
    }
}
