//! The list of an adapter's live buffers.

use std::{cmp::Reverse, collections::HashMap, fmt, sync::Arc};

use parking_lot::Mutex;

use crate::error::Bytes;

/// The most lines of a listing.
const MAX_LISTED: usize = 10;

#[derive(Default)]
struct State {
    next: u64,
    live: HashMap<u64, (Option<String>, u64)>,
}

/// The names and sizes of the buffers that the program holds. Clones share one list.
#[derive(Clone, Default)]
pub(crate) struct Census(Arc<Mutex<State>>);

/// A buffer's place in a [`Census`], until it is dropped.
pub(crate) struct Resident {
    census: Census,
    id: u64,
}

impl Census {
    pub(crate) fn enter(&self, size: u64) -> Resident {
        let state = &mut *self.0.lock();
        state.next += 1;
        state.live.insert(state.next, (None, size));
        Resident { census: self.clone(), id: state.next }
    }

    /// The buffers by name, largest first; `None` if there are none.
    pub(crate) fn listing(&self) -> Option<Listing> {
        let mut groups: HashMap<Option<String>, (usize, u64)> = HashMap::new();
        for (name, size) in self.0.lock().live.values() {
            let (count, bytes) = groups.entry(name.clone()).or_default();
            (*count, *bytes) = (*count + 1, *bytes + size);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_cached_key(|(name, (_, bytes))| (Reverse(*bytes), name.clone()));
        (!groups.is_empty()).then_some(Listing(groups))
    }
}

impl Resident {
    pub(crate) fn rename(&self, name: &str) {
        self.census.0.lock().live.entry(self.id).and_modify(|it| it.0 = Some(name.to_owned()));
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.census.0.lock().live.remove(&self.id);
    }
}

/// Each name, with its number of buffers and their bytes.
pub(crate) struct Listing(Vec<(Option<String>, (usize, u64))>);

impl Listing {
    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().filter_map(|group| group.0.clone()).collect()
    }
}

impl fmt::Display for Listing {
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
    fn namesakes_are_summed_and_the_largest_come_first() {
        let census = Census::default();
        let residents = [1024, 1024, 4096, 8, 99].map(|size| census.enter(size));
        residents.iter().zip(["a", "a", "b"]).for_each(|(resident, name)| resident.rename(name));
        let [kept @ .., gone] = residents;
        drop(gone);
        let listing = census.listing().unwrap().to_string();
        assert_eq!(listing, "`b` (4 KiB), 2 named `a` (2 KiB) and 1 unnamed (8 bytes)");
        drop(kept);
        assert!(census.listing().is_none());
    }
}
