//! A set of byte ranges.

use std::ops::Range;

use smallvec::SmallVec;

/// Sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default)]
pub(super) struct RangeSet(SmallVec<[Range<u64>; 1]>);

impl RangeSet {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(super) fn overlaps(&self, range: &Range<u64>) -> bool {
        let candidate = match &self.0[..] {
            few @ ([] | [_]) => few.first(),
            many => many.get(many.partition_point(|r| r.end <= range.start)),
        };
        candidate.is_some_and(|r| r.start < range.end && range.start < r.end)
    }

    #[inline]
    pub(super) fn insert(&mut self, range: Range<u64>) {
        match &self.0[..] {
            [] => self.0.push(range),
            [only] if *only == range => {}
            _ => self.merge(range),
        }
    }

    #[inline(never)]
    fn merge(&mut self, range: Range<u64>) {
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
