//! Which dropped buffer to reuse, and which to free.

use std::collections::{BTreeMap, VecDeque};

use super::memory::reuse_threshold;

/// How many of the oldest buffers are checked for being idle. Buffers become idle in the order in
/// which they were dropped, so a few are enough.
const IDLE_CHECKS: usize = 4;

/// Identifies a context.
pub(crate) type ContextId = u64;

/// A context, as its adapter sees it when it reclaims memory.
pub(crate) trait MemoryUser: Send + Sync {
    /// Releases the resources of finished work, and those that are kept for reuse. With
    /// `finish_work`, it first submits its queued work and waits for it.
    fn release_memory(&self, finish_work: bool);
}

#[derive(Debug)]
struct Entry<T> {
    item: T,
    /// The context that queued all outstanding work on the item, if a single one did.
    owner: Option<ContextId>,
    age: u64,
}

/// Items by size, oldest first, up to a bound on their total size.
#[derive(Debug)]
pub(crate) struct Cache<T> {
    by_size: BTreeMap<u64, VecDeque<Entry<T>>>,
    bytes: u64,
    bound: u64,
    clock: u64,
}

impl<T> Cache<T> {
    pub(crate) fn new(bound: u64) -> Self {
        Self { by_size: BTreeMap::new(), bytes: 0, bound, clock: 0 }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Takes an item of exactly this size. An idle one is preferred. If [`reuse_threshold`] or more
    /// items of this size are cached, one that only `owner` still uses will also do.
    pub(crate) fn take(
        &mut self,
        size: u64,
        owner: Option<ContextId>,
        is_idle: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let entries = self.by_size.get_mut(&size)?;
        let idle = entries.iter().take(IDLE_CHECKS).position(|entry| is_idle(&entry.item));
        let index = idle.or_else(|| {
            let usable =
                |entry: &Entry<T>| owner.is_some() && entry.owner == owner || is_idle(&entry.item);
            (entries.len() >= reuse_threshold(size)).then(|| entries.iter().position(usable))?
        })?;
        self.bytes -= size;
        if index == 0 { entries.pop_front() } else { entries.remove(index) }.map(|entry| entry.item)
    }

    /// Keeps an item, and gives back the oldest ones that no longer fit.
    #[must_use]
    pub(crate) fn put(&mut self, item: T, size: u64, owner: Option<ContextId>) -> Vec<T> {
        if size > self.bound {
            return vec![item];
        }
        self.clock += 1;
        self.bytes += size;
        self.by_size.entry(size).or_default().push_back(Entry { item, owner, age: self.clock });
        self.shrink_to(self.bound)
    }

    /// Gives back the oldest items, until at most `bytes` are left.
    #[must_use]
    pub(crate) fn shrink_to(&mut self, bytes: u64) -> Vec<T> {
        let mut evicted = Vec::new();
        while self.bytes > bytes {
            self.by_size.retain(|_, entries| !entries.is_empty());
            let oldest = self.by_size.iter_mut().min_by_key(|(_, entries)| entries[0].age);
            let Some((size, entries)) = oldest else { break };
            self.bytes -= size;
            evicted.extend(entries.pop_front().map(|entry| entry.item));
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: u64 = 1 << 30;

    #[test]
    fn a_busy_buffer_goes_only_to_the_context_that_uses_it() {
        let mut cache = Cache::new(u64::MAX);
        assert!(
            cache.put('a', LARGE, None).is_empty() && cache.put('b', LARGE, Some(1)).is_empty()
        );
        assert_eq!(cache.take(LARGE, None, |_| false), None);
        assert_eq!(cache.take(LARGE, Some(2), |_| false), None);
        assert_eq!(cache.take(LARGE, Some(1), |_| false), Some('b'));
        assert_eq!(cache.take(LARGE, Some(2), |_| true), Some('a'));
        assert_eq!(cache.bytes(), 0);
    }

    #[test]
    fn small_busy_buffers_take_turns() {
        let mut cache = Cache::new(u64::MAX);
        for i in 0..reuse_threshold(256) {
            assert_eq!(cache.take(256, Some(1), |_| false), None);
            assert!(cache.put(i, 256, Some(1)).is_empty());
        }
        assert_eq!(cache.take(256, Some(1), |_| false), Some(0));
    }

    #[test]
    fn the_oldest_go_first_and_an_oversized_one_evicts_nothing() {
        let mut cache = Cache::new(10);
        assert!(cache.put('a', 5, None).is_empty() && cache.put('b', 2, None).is_empty());
        assert_eq!(cache.put('c', 11, None), ['c']);
        assert_eq!(cache.put('d', 4, None), ['a']);
        assert_eq!(cache.shrink_to(0), ['b', 'd']);
    }
}
