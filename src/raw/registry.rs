//! A list of objects that does not keep them alive.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Members leave by being dropped.
pub(crate) struct Registry<T: ?Sized>(Mutex<Vec<Weak<T>>>);

impl<T: ?Sized> Registry<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn add(&self, member: Weak<T>) {
        let mut members = self.0.lock();
        // Dead entries are removed only when the list is full, and the list is then left at least
        // half empty. That keeps the amortised cost constant.
        if members.len() == members.capacity() {
            members.retain(|member| member.strong_count() > 0);
            let alive = members.len();
            members.reserve(alive);
        }
        members.push(member);
    }

    /// Those that are alive. Each is held only until the caller drops it, and no lock is held.
    pub(crate) fn members(&self) -> impl Iterator<Item = Arc<T>> + use<T> {
        let members = self.0.lock().clone();
        members.into_iter().filter_map(|member| member.upgrade())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropped_members_leave_and_take_no_room() {
        let (registry, kept) = (Registry::new(), Arc::new(7));
        registry.add(Arc::downgrade(&kept));
        (0..1000).for_each(|i| registry.add(Arc::downgrade(&Arc::new(i))));
        assert!(registry.members().eq([kept.clone()]));
        assert!(registry.0.lock().capacity() < 16);
    }
}
