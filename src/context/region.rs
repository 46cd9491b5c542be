//! Names for stretches of a context's work.

use std::{fmt, sync::Arc};

use super::Context;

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
    #[doc(alias = "nvtxRangePush")]
    pub fn region(&self, name: &str) -> Region {
        let name = Arc::<str>::from(name);
        self.core.observer.open_region(&name);
        Region { name, context: self.clone() }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let core = &self.context.core;
        let remaining = core.observer.close_region(&self.name);
        // Later commands may bypass the observer, so the label is ended now. If the lock fails, the
        // context has failed and will record no more commands.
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
