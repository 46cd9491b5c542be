//! A set of byte ranges.

use std::ops::Range;

use smallvec::SmallVec;

/// Sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default)]
pub(super) struct RangeSet(SmallVec<[Range<u64>; 1]>);

impl RangeSet {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(super) fn overlaps(&self, range: &Range<u64>) -> bool {
        let first = self.0.partition_point(|r| r.end <= range.start);
        self.0.get(first).is_some_and(|r| r.start < range.end)
    }

    #[inline]
    pub(super) fn insert(&mut self, range: Range<u64>) {
        let first = self.0.partition_point(|r| r.end < range.start);
        let end = self.0.partition_point(|r| r.start <= range.end);
        if first == end {
            self.0.insert(first, range);
            return;
        }
        self.0[first] = range.start.min(self.0[first].start)..range.end.max(self.0[end - 1].end);
        if end > first + 1 {
            self.0.drain(first + 1..end);
        }
    }
}
