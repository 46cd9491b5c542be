//! Where messages end up.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::Mutex;

use super::bounded_list::BoundedList;
use crate::message::{Message, Severity};

/// Keeps a runtime's messages for later, those of its teardown included. Clones share one list.
///
/// Its memory is bounded: past some tens of megabytes it only counts, and says so in a last
/// message of the kind [`Overflow`](crate::MessageKind::Overflow).
#[derive(Clone, Debug, Default)]
pub struct Collector(Arc<Mutex<BoundedList>>);

impl Collector {
    /// An empty collector, for [`RuntimeConfig::collect`](crate::RuntimeConfig::collect).
    pub fn new() -> Self {
        Self::default()
    }

    /// Removes and returns the messages so far, oldest first.
    pub fn take(&self) -> Vec<Message> {
        self.0.lock().take()
    }

    pub(crate) fn push(&self, message: &Message) {
        self.0.lock().push(message.clone());
    }
}

const LOG_TARGET: &str = "vkrun::validation";

type Sink = Arc<dyn Fn(&Message) + Send + Sync>;

/// What the user wants done with messages.
#[derive(Clone, Default)]
pub(crate) struct Sinks {
    pub callbacks: Vec<Sink>,
    /// By default, messages go to `log` only if they go nowhere else.
    pub log: Option<bool>,
    pub ignored_ids: Vec<String>,
    /// By default, errors fail a call only if nothing else would show them.
    pub strict: Option<bool>,
}

impl Sinks {
    pub(super) fn ignores(&self, id: &str) -> bool {
        self.ignored_ids.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => id.starts_with(prefix),
            None => id == pattern,
        })
    }

    fn logs(&self) -> bool {
        self.log.unwrap_or(self.callbacks.is_empty())
    }

    /// It may run the user's logger.
    pub(super) fn is_strict(&self) -> bool {
        let is_logged = || self.logs() && log::log_enabled!(target: LOG_TARGET, log::Level::Error);
        self.strict.unwrap_or_else(|| self.callbacks.is_empty() && !is_logged())
    }

    pub(super) fn send(&self, message: &Message) {
        if self.logs() {
            let level = match message.severity {
                Severity::Info => log::Level::Info,
                Severity::Warning => log::Level::Warn,
                Severity::Error => log::Level::Error,
            };
            log::log!(target: LOG_TARGET, level, "{message}");
        }
        for callback in &self.callbacks {
            // Sinks also run in destructors, where a second panic would abort the process.
            if catch_unwind(AssertUnwindSafe(|| callback(message))).is_err() {
                log::error!("a message sink panicked on: {message}");
            }
        }
    }
}
