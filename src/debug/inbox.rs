//! Holds messages from the Vulkan callback until it is safe to run the user's sinks.

use std::{
    cell::Cell,
    mem,
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;

use super::{
    Journal, Sinks, Site, ValidationModes,
    backlog::Backlog,
    parse::{self, Clues, Parsed},
};
use crate::{
    error::{Error, Result},
    message::{Message, MessageKind, Severity},
    raw::{Listener, Report},
};

/// The loader repeats itself for each driver and layer; the first few lines hold the cause.
const MAX_LOADER_NOTES: usize = 16;

type Findings = Vec<(Message, Clues)>;

/// Swaps this thread's intercepted findings; `None` while it intercepts nothing.
fn intercept(findings: Option<Findings>) -> Option<Findings> {
    thread_local! {
        static FINDINGS: Cell<Option<Findings>> = const { Cell::new(None) };
    }
    // In a thread-local destructor it may be gone, and findings then go unsigned.
    FINDINGS.try_with(|current| current.replace(findings)).ok().flatten()
}

/// A runtime's messages on their way to its sinks. What is left goes to them when it is dropped,
/// which is after the instance is destroyed.
pub(crate) struct Inbox {
    pub journal: Journal,
    sinks: Sinks,
    modes: Mutex<ValidationModes>,
    has_mail: AtomicBool,
    mail: Mutex<Mail>,
    loader_notes: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Mail {
    backlog: Backlog,
    /// The first error since the last delivery.
    failure: Option<Error>,
}

impl Inbox {
    pub(crate) fn new(sinks: Sinks) -> Self {
        Self {
            journal: Journal::default(),
            sinks,
            modes: Mutex::new(ValidationModes::NONE),
            has_mail: AtomicBool::new(false),
            mail: Mutex::default(),
            loader_notes: Mutex::default(),
        }
    }

    /// The modes that the layer is running.
    pub(crate) fn modes(&self) -> ValidationModes {
        *self.modes.lock()
    }

    pub(crate) fn set_modes(&self, modes: ValidationModes) {
        *self.modes.lock() = modes;
    }

    /// Queues a message. It runs none of the user's code, so any lock may be held.
    pub(crate) fn post(&self, message: Message) {
        if self.sinks.ignores(&message.id) {
            return;
        }
        let mut mail = self.mail.lock();
        if message.severity == Severity::Error {
            mail.failure.get_or_insert_with(|| message.to_error());
        }
        mail.backlog.push(message);
        self.has_mail.store(true, Ordering::Release);
    }

    /// Runs the sinks on the queued messages; no lock may be held. In strict mode, fails with the
    /// first error among them.
    #[inline]
    pub(crate) fn deliver(&self) -> Result<()> {
        if self.has_mail.load(Ordering::Acquire) { self.deliver_mail() } else { Ok(()) }
    }

    #[cold]
    fn deliver_mail(&self) -> Result<()> {
        let Mail { mut backlog, failure } = {
            let mut mail = self.mail.lock();
            self.has_mail.store(false, Ordering::Release);
            mem::take(&mut *mail)
        };
        backlog.take().iter().for_each(|message| self.sinks.send(message));
        failure.filter(|_| self.sinks.is_strict()).map_or(Ok(()), Err)
    }

    /// The loader's own complaints, which tell why a driver or a layer is missing.
    pub(crate) fn loader_notes(&self) -> Vec<String> {
        self.loader_notes.lock().clone()
    }

    /// Says that a check that was asked for is not running.
    pub(crate) fn warn_off(&self, text: String) {
        self.post(Message::new(
            Severity::Warning,
            MessageKind::Setup,
            "vkrun-validation-off",
            text,
        ));
    }

    /// Blames a site for what the layer finds on this thread during `work`, and returns the first
    /// error among that. The site is made only if there is a finding.
    pub(crate) fn blaming<R>(
        &self,
        site: impl FnOnce() -> Site,
        work: impl FnOnce() -> R,
    ) -> (R, Option<Message>) {
        /// Ends the interception, also when the user's raw commands panic.
        struct Restore(Option<Findings>);

        impl Drop for Restore {
            fn drop(&mut self) {
                intercept(self.0.take());
            }
        }

        let _outer = Restore(intercept(Some(Vec::new())));
        let result = work();
        let findings = intercept(None).unwrap_or_default();
        let (site, mut error) = ((!findings.is_empty()).then(site).unwrap_or_default(), None);
        for (mut message, clues) in findings {
            site.claim(&mut message, &clues);
            if message.severity == Severity::Error {
                error.get_or_insert_with(|| message.clone());
            }
            self.post(message);
        }
        (result, error)
    }

    fn route(&self, mut message: Message, clues: Clues) {
        if let Some(dispatch) = clues.dispatch {
            if let Some(site) = self.journal.find(dispatch, message.kernel.as_deref()) {
                site.claim(&mut message, &clues);
            }
            return self.post(message);
        }
        match intercept(None) {
            Some(mut findings) => {
                findings.push((message, clues));
                intercept(Some(findings));
            }
            None => self.post(message),
        }
    }

    fn withdraw(&self, inactive: ValidationModes, reason: &str) {
        let mut modes = self.modes.lock();
        for mode in modes.iter().filter(|&mode| inactive.contains(mode)) {
            *modes = modes.without(mode);
            self.warn_off(format!("validation mode `{mode}` is off: {reason}"));
        }
    }

    fn note(&self, report: Report) {
        let mut notes = self.loader_notes.lock();
        let is_complaint = report.severity > Severity::Info;
        if is_complaint && notes.len() < MAX_LOADER_NOTES && !notes.contains(&report.text) {
            notes.push(report.text);
        }
    }
}

impl Listener for Inbox {
    fn hear(&self, report: Report) {
        if report.id == "Loader Message" {
            self.note(report);
            return;
        }
        match parse::parse(&report) {
            Parsed::Finding(message, _) if self.sinks.ignores(&message.id) => {}
            Parsed::Finding(message, clues) => self.route(*message, clues),
            Parsed::Inactive(modes, reason) => self.withdraw(modes, &reason),
            Parsed::Chatter => {}
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        // No call is left to return a strict error from; the sinks still get its message.
        let _ = self.deliver();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Collector, ErrorKind};

    fn collecting(mut sinks: Sinks) -> (Inbox, Collector) {
        let collector = Collector::new();
        let sink = collector.clone();
        sinks.callbacks.push(Arc::new(move |message| sink.push(message)));
        (Inbox::new(sinks), collector)
    }

    fn bug(id: &str) -> Message {
        Message::new(Severity::Error, MessageKind::Usage, id, "it is wrong".to_owned())
    }

    #[test]
    fn sinks_run_on_delivery_and_at_the_end_but_not_on_arrival() {
        let (inbox, collector) = collecting(Sinks::default());
        inbox.post(bug("a"));
        assert_eq!(collector.take(), []);
        inbox.deliver().unwrap();
        inbox.post(bug("b"));
        drop(inbox);
        assert_eq!(collector.take(), [bug("a"), bug("b")]);
    }

    #[test]
    fn strict_mode_returns_the_first_error_once() {
        let (inbox, collector) = collecting(Sinks { strict: Some(true), ..Sinks::default() });
        inbox.post(bug("a"));
        inbox.post(bug("b"));
        let error = inbox.deliver().unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Validation, "it is wrong [a]"));
        assert_eq!(collector.take().len(), 2);
        inbox.deliver().unwrap();
    }

    #[test]
    fn ignored_ids_reach_neither_the_sinks_nor_strict_mode() {
        let ignored_ids = vec!["a".to_owned(), "SYNC-*".to_owned()];
        let (inbox, collector) =
            collecting(Sinks { strict: Some(true), ignored_ids, ..Sinks::default() });
        inbox.post(bug("a"));
        inbox.post(bug("SYNC-HAZARD"));
        inbox.deliver().unwrap();
        inbox.post(bug("ab"));
        assert!(inbox.deliver().is_err());
        assert_eq!(collector.take(), [bug("ab")]);
    }

    #[test]
    fn a_panicking_sink_does_not_stop_the_others() {
        let mut sinks = Sinks::default();
        sinks.callbacks.push(Arc::new(|_| panic!("a broken sink")));
        let (inbox, collector) = collecting(sinks);
        inbox.post(bug("a"));
        inbox.deliver().unwrap();
        assert_eq!(collector.take(), [bug("a")]);
    }
}
