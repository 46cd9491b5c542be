//! The list of an adapter's live buffers.

use std::{cmp::Reverse, collections::HashMap, fmt, sync::Arc};

use parking_lot::Mutex;

use crate::error::Bytes;

/// The most lines of a summary.
const MAX_LISTED: usize = 10;

#[derive(Default)]
struct State {
    next: u64,
    live: HashMap<u64, (Option<String>, u64)>,
}

/// The names and sizes of the buffers that the program holds. Clones share one list.
#[derive(Clone, Default)]
pub(crate) struct LiveBuffers(Arc<Mutex<State>>);

/// Keeps a buffer in a [`LiveBuffers`] until it is dropped.
pub(crate) struct LiveBufferEntry {
    live_buffers: LiveBuffers,
    id: u64,
}

impl LiveBuffers {
    pub(crate) fn add(&self, size: u64) -> LiveBufferEntry {
        let state = &mut *self.0.lock();
        state.next += 1;
        state.live.insert(state.next, (None, size));
        LiveBufferEntry { live_buffers: self.clone(), id: state.next }
    }

    /// The buffers by name, largest first; `None` if there are none.
    pub(crate) fn summary(&self) -> Option<LiveBufferSummary> {
        let mut groups: HashMap<Option<String>, (usize, u64)> = HashMap::new();
        for (name, size) in self.0.lock().live.values() {
            let (count, bytes) = groups.entry(name.clone()).or_default();
            (*count, *bytes) = (*count + 1, *bytes + size);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_cached_key(|(name, (_, bytes))| (Reverse(*bytes), name.clone()));
        (!groups.is_empty()).then_some(LiveBufferSummary(groups))
    }
}

impl LiveBufferEntry {
    pub(crate) fn rename(&self, name: &str) {
        self.live_buffers
            .0
            .lock()
            .live
            .entry(self.id)
            .and_modify(|it| it.0 = Some(name.to_owned()));
    }
}

impl Drop for LiveBufferEntry {
    fn drop(&mut self) {
        self.live_buffers.0.lock().live.remove(&self.id);
    }
}

/// Each name, with its number of buffers and their bytes.
pub(crate) struct LiveBufferSummary(Vec<(Option<String>, (usize, u64))>);

impl LiveBufferSummary {
    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().filter_map(|group| group.0.clone()).collect()
    }
}

impl fmt::Display for LiveBufferSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (listed, rest) = self.0.split_at(self.0.len().min(MAX_LISTED));
        let groups = listed.iter().map(|(name, (count, bytes))| match (name, count) {
            (Some(name), 1) => format!("`{name}` ({})", Bytes(*bytes)),
            (Some(name), _) => format!("{count} named `{name}` ({})", Bytes(*bytes)),
            (None, _) => format!("{count} unnamed ({})", Bytes(*bytes)),
        });
        let more: usize = rest.iter().map(|(_, (count, _))| count).sum();
        f.write_str(&crate::error::list(groups.chain((more > 0).then(|| format!("{more} more")))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_with_one_name_are_summed_and_the_largest_come_first() {
        let live_buffers = LiveBuffers::default();
        let entries = [1024, 1024, 4096, 8, 99].map(|size| live_buffers.add(size));
        entries.iter().zip(["a", "a", "b"]).for_each(|(live_entry, name)| live_entry.rename(name));
        let [kept @ .., gone] = entries;
        drop(gone);
        let summary = live_buffers.summary().unwrap().to_string();
        assert_eq!(summary, "`b` (4 KiB), 2 named `a` (2 KiB) and 1 unnamed (8 bytes)");
        drop(kept);
        assert!(live_buffers.summary().is_none());
    }
}
