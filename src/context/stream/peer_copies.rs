//! The peer copies that a stream depends on. A host thread finishes each after the work that reads
//! its data has been queued.
//!
//! That work runs even if the data never comes, since submitted work cannot be withdrawn. So
//! whoever waits for it, or for work that follows from it on any context, must ask here afterwards.

use std::sync::{Arc, OnceLock};

use crate::error::Result;

/// The outcome of one peer copy, which is set before the work that reads the data may start.
pub(in crate::context) type CopyOutcome = Arc<OnceLock<Result<()>>>;

/// The peer copies that a stream's work depends on, less those known to have arrived.
#[derive(Clone, Default)]
pub(in crate::context) struct PendingCopies(Vec<CopyOutcome>);

impl PendingCopies {
    pub(in crate::context) fn add(&mut self, outcome: &CopyOutcome) {
        self.forget_arrived();
        if !self.0.iter().any(|known| Arc::ptr_eq(known, outcome)) {
            self.0.push(outcome.clone());
        }
    }

    pub(in crate::context) fn inherit(&mut self, others: &Self) {
        others.0.iter().for_each(|outcome| self.add(outcome));
    }

    pub(super) fn forget_arrived(&mut self) {
        self.0.retain(|outcome| !matches!(outcome.get(), Some(Ok(()))));
    }

    /// Fails if one has failed.
    #[inline]
    pub(in crate::context) fn check(&self) -> Result<()> {
        self.0.iter().filter_map(|outcome| outcome.get()).try_for_each(Clone::clone)
    }
}
