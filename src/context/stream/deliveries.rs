//! Data that a host thread brings to a stream after the work that reads it has been queued.
//!
//! That work runs even if the data never comes, since a queue cannot be called back. So whoever
//! waits for it, or for work that follows from it on any context, must ask here afterwards.

use std::sync::{Arc, OnceLock};

use crate::error::Result;

/// The outcome of one delivery, which is set before the work that reads the data may start.
pub(in crate::context) type Delivery = Arc<OnceLock<Result<()>>>;

/// The deliveries that a stream's work depends on, less those known to have arrived.
#[derive(Clone, Default)]
pub(in crate::context) struct Deliveries(Vec<Delivery>);

impl Deliveries {
    pub(in crate::context) fn add(&mut self, delivery: &Delivery) {
        self.forget_arrived();
        if !self.0.iter().any(|known| Arc::ptr_eq(known, delivery)) {
            self.0.push(delivery.clone());
        }
    }

    pub(in crate::context) fn inherit(&mut self, others: &Self) {
        others.0.iter().for_each(|delivery| self.add(delivery));
    }

    pub(super) fn forget_arrived(&mut self) {
        self.0.retain(|delivery| !matches!(delivery.get(), Some(Ok(()))));
    }

    /// Fails if one has failed.
    #[inline]
    pub(in crate::context) fn check(&self) -> Result<()> {
        self.0.iter().filter_map(|delivery| delivery.get()).try_for_each(Clone::clone)
    }
}
