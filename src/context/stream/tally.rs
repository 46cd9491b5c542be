//! Counts of the kernels and recordings in some work.

use std::sync::Arc;

/// Shared things, each with a count.
pub(super) struct Tally<T>(pub Vec<(Arc<T>, u64)>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Tally<T> {
    #[inline]
    pub(super) fn add(&mut self, item: &Arc<T>, count: u64) {
        match self.0.iter_mut().rfind(|(known, _)| Arc::ptr_eq(known, item)) {
            Some((_, total)) => *total = total.saturating_add(count),
            None => self.0.push((item.clone(), count)),
        }
    }

    /// Keeps the things, and counts from zero again.
    pub(super) fn restart(&mut self) {
        self.0.iter_mut().for_each(|(_, count)| *count = 0);
    }

    /// Those whose count is not zero.
    pub(super) fn counted(&self) -> impl Iterator<Item = (&T, u64)> {
        self.0.iter().filter(|(_, count)| *count > 0).map(|(item, count)| (&**item, *count))
    }
}
