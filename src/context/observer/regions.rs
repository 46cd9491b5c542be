//! The labelled regions that are open on a context.

use std::sync::Arc;

use super::Observer;

/// The open regions, outermost first. A name's address tells one region from its namesakes.
#[derive(Clone, Default)]
pub(in crate::context) struct Regions(Option<Arc<[Arc<str>]>>);

impl Regions {
    pub(in crate::context) fn names(&self) -> &[Arc<str>] {
        self.0.as_deref().unwrap_or_default()
    }

    /// These regions, and inside them those of `inner` that are not among them.
    pub(in crate::context) fn with(&self, inner: &Self) -> Self {
        let is_new = |name: &&Arc<str>| !self.names().iter().any(|own| Arc::ptr_eq(own, name));
        Self(Some(
            self.names().iter().chain(inner.names().iter().filter(is_new)).cloned().collect(),
        ))
    }
}

impl Observer {
    pub(in crate::context) fn regions(&self) -> Regions {
        if self.is_active() { self.regions.lock().clone() } else { Regions::default() }
    }

    pub(in crate::context) fn open_region(&self, name: &Arc<str>) {
        let mut regions = self.regions.lock();
        *regions = Regions(Some(regions.names().iter().chain([name]).cloned().collect()));
        self.add_reason();
    }

    /// Returns the regions that stay open.
    pub(in crate::context) fn close_region(&self, name: &Arc<str>) -> Regions {
        let mut regions = self.regions.lock();
        let others = regions.names().iter().filter(|open| !Arc::ptr_eq(open, name));
        *regions = Regions(Some(others.cloned().collect()));
        self.remove_reason();
        regions.clone()
    }
}
