//! Which batch last used each resource.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::raw::Resource;

/// The values of the last batches to use and to write a resource; 0 for none.
///
/// A resource outlives its batches, so what a new one inherits with its id is long complete.
#[derive(Clone, Copy, Default)]
pub(super) struct LastUse {
    id: usize,
    pub any: u64,
    pub write: u64,
}

/// A stream numbers the resources that it uses from 0. Its tables then grow with those alone, and
/// not with all that the process holds.
#[derive(Default)]
pub(super) struct Usage {
    /// By that number.
    pub entries: Vec<LastUse>,
    index_of_id: FxHashMap<usize, usize>,
}

impl Usage {
    pub(super) fn get(&self, resource: &Resource) -> LastUse {
        self.index_of_id.get(&resource.id()).map(|&index| self.entries[index]).unwrap_or_default()
    }

    /// The resource's number, which it gets now if it has none.
    #[inline(always)]
    pub(super) fn index(&mut self, resource: &Resource) -> usize {
        let hint = resource.index_hint.load(Relaxed);
        match self.entries.get(hint) {
            Some(entry) if entry.id == resource.id() => hint,
            _ => self.look_up(resource),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, resource: &Resource) -> usize {
        let index = *self.index_of_id.entry(resource.id()).or_insert_with(|| {
            self.entries.push(LastUse { id: resource.id(), any: 0, write: 0 });
            self.entries.len() - 1
        });
        resource.index_hint.store(index, Relaxed);
        index
    }
}
