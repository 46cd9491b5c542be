//! The state of all that watches a context's commands: the validation layer, labelled regions, a
//! profile and vkrun's own checks. While nothing does, a command pays one atomic load for them.

mod profiler;
mod regions;

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use profiler::Profiler;
pub(super) use profiler::Subject;
pub(super) use regions::Regions;

use crate::runtime::Adapter;

/// What watches a context's commands.
pub(super) struct Observer {
    /// The reasons to watch: the configuration, a profile, and each open region and capture.
    reasons: AtomicUsize,
    pub is_validating: bool,
    /// Whether the layer's findings come after a shader ran, and need the journal.
    pub keeps_journal: bool,
    /// For the workaround `max_batch_dispatches`: the dispatches that the journal has had.
    pub dispatches: AtomicU32,
    pub sets_checkpoints: bool,
    pub is_sanitizing: bool,
    /// Cleared by the first finding, after which every result is suspect.
    pub checks_non_finite: AtomicBool,
    regions: Mutex<Regions>,
    profiler: Mutex<Option<Profiler>>,
}

impl Observer {
    pub(super) fn new(adapter: &Adapter) -> Self {
        let (modes, checks) = (adapter.validation_modes(), adapter.settings().checks);
        let (is_validating, is_sanitizing) =
            (!modes.is_empty(), !adapter.sanitizer_modes().is_empty());
        Self {
            reasons: AtomicUsize::new(
                (is_validating || is_sanitizing || checks.non_finite || checks.checkpoints).into(),
            ),
            is_validating,
            is_sanitizing,
            keeps_journal: modes.instruments_shaders(),
            dispatches: AtomicU32::new(0),
            sets_checkpoints: checks.checkpoints,
            checks_non_finite: AtomicBool::new(checks.non_finite),
            regions: Mutex::default(),
            profiler: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.reasons.load(Relaxed) != 0
    }

    /// Sends commands through the hook until [`Self::remove_reason`].
    pub(super) fn add_reason(&self) {
        self.reasons.fetch_add(1, Relaxed);
    }

    pub(super) fn remove_reason(&self) {
        self.reasons.fetch_sub(1, Relaxed);
    }

    /// Whether a graph must be replayed command by command, and not from its command buffers.
    pub(super) fn needs_each_command(&self) -> bool {
        self.is_active()
            && (self.keeps_journal
                || self.is_sanitizing
                || self.sets_checkpoints
                || self.checks_non_finite.load(Relaxed)
                || self.profiler.lock().is_some())
    }
}
