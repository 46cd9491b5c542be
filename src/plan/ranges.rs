//! A set of byte ranges.

use std::ops::Range;

/// Most sets are one range, and take only the first branch of each method.
#[derive(Clone, Debug, Default)]
pub(super) struct RangeSet {
    /// From the first byte to the last; `0..0` for an empty set.
    hull: Range<u64>,
    /// Sorted ranges that neither overlap nor touch, or none if the set is its hull.
    parts: Vec<Range<u64>>,
}

impl RangeSet {
    /// A measure of the cost of inserting.
    #[inline]
    pub(super) fn parts(&self) -> usize {
        self.parts.len()
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.hull = 0..0;
        self.parts.clear();
    }

    #[inline]
    pub(super) fn overlaps(&self, range: &Range<u64>) -> bool {
        range.start < self.hull.end
            && self.hull.start < range.end
            && (self.parts.is_empty() || self.overlaps_a_part(range))
    }

    #[inline(never)]
    fn overlaps_a_part(&self, range: &Range<u64>) -> bool {
        let first = self.parts.partition_point(|r| r.end <= range.start);
        self.parts.get(first).is_some_and(|r| r.start < range.end)
    }

    #[inline]
    pub(super) fn insert(&mut self, range: Range<u64>) {
        if self.hull.end == 0 {
            self.hull = range;
        } else if self.hull != range || !self.parts.is_empty() {
            self.merge(range);
        }
    }

    #[inline(never)]
    fn merge(&mut self, range: Range<u64>) {
        let Self { hull, parts } = self;
        if parts.is_empty() {
            parts.push(hull.clone());
        }
        *hull = hull.start.min(range.start)..hull.end.max(range.end);
        let first = parts.partition_point(|r| r.end < range.start);
        let end = parts.partition_point(|r| r.start <= range.end);
        if first == end {
            parts.insert(first, range);
        } else {
            parts[first] = range.start.min(parts[first].start)..range.end.max(parts[end - 1].end);
            parts.drain(first + 1..end);
        }
    }
}
