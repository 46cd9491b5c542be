//! Names for stretches of a context's work.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::Observer;
use crate::context::Context;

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
}

/// A labelled stretch of a context's work, from [`Context::region`]. It ends when dropped.
#[must_use = "a region ends when it is dropped"]
pub struct Region {
    name: Arc<str>,
    context: Context,
}

impl Context {
    /// Labels the work that is queued or captured on this context until the guard is dropped.
    ///
    /// Regions nest. They show in [messages](crate::Message::regions), in
    /// [profiles](Self::start_profile), and in debuggers such as RenderDoc and Nsight.
    pub fn region(&self, name: &str) -> Region {
        let (observer, name) = (&self.core.observer, Arc::<str>::from(name));
        let mut regions = observer.regions.lock();
        *regions = Regions(Some(regions.names().iter().chain([&name]).cloned().collect()));
        observer.reasons.fetch_add(1, Relaxed);
        Region { name, context: self.eager() }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let core = &self.context.core;
        let remaining = {
            let mut regions = core.observer.regions.lock();
            let others = regions.names().iter().filter(|name| !Arc::ptr_eq(name, &self.name));
            *regions = Regions(Some(others.cloned().collect()));
            regions.clone()
        };
        core.observer.reasons.fetch_sub(1, Relaxed);
        // Later commands may go unobserved, so the label ends now. A failed context has no more.
        if let Ok(mut streams) = core.lock_now() {
            streams.main.end_labels_beyond(remaining.names());
        }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Region").field(&self.name).finish()
    }
}
