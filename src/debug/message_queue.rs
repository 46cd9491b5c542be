//! Holds messages from the Vulkan callback until it is safe to run the user's sinks.
//!
//! The layer calls back from inside Vulkan calls, where vkrun may hold locks and a sink must not
//! call Vulkan ([`PFN_vkDebugUtilsMessengerCallbackEXT`]). So messages wait here until the end of a
//! call into vkrun.
//!
//! [`PFN_vkDebugUtilsMessengerCallbackEXT`]: https://registry.khronos.org/vulkan/specs/latest/man/html/PFN_vkDebugUtilsMessengerCallbackEXT.html

use std::{
    cell::Cell,
    collections::HashSet,
    mem,
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;

use super::{
    CallSite, DispatchJournal, Sinks, ValidationModes,
    bounded_list::BoundedList,
    parse::{self, CommandRef, Parsed},
    printf::PrintfCalls,
    races::RaceFilter,
};
use crate::{
    error::{Error, Result},
    message::{Message, MessageKind, Severity},
    raw::{Listener, Report},
};

/// The loader repeats itself for each driver and layer; the first few lines hold the cause.
const MAX_LOADER_NOTES: usize = 16;

type Findings = Vec<(Message, CommandRef)>;

/// Replaces the list in which this thread collects findings, and returns the old one. It is `None`
/// outside [`MessageQueue::with_call_site`].
fn intercept(findings: Option<Findings>) -> Option<Findings> {
    thread_local! {
        static FINDINGS: Cell<Option<Findings>> = const { Cell::new(None) };
    }
    // In a thread-local destructor the list may be gone. Findings then name no call site.
    FINDINGS.try_with(|current| current.replace(findings)).ok().flatten()
}

/// A runtime's messages on their way to its sinks. The queue is dropped after the instance is
/// destroyed, and then delivers what is left, so the sinks also get the messages of the teardown.
pub(crate) struct MessageQueue {
    pub journal: DispatchJournal,
    pub printf_calls: PrintfCalls,
    pub race_filter: RaceFilter,
    sinks: Sinks,
    modes: Mutex<ValidationModes>,
    has_pending: AtomicBool,
    pending: Mutex<Undelivered>,
    loader_notes: Mutex<Vec<String>>,
    notices: Mutex<HashSet<(Option<String>, String)>>,
}

#[derive(Default)]
struct Undelivered {
    list: BoundedList,
    /// The first error since the last delivery.
    failure: Option<Error>,
}

impl MessageQueue {
    pub(crate) fn new(sinks: Sinks) -> Self {
        Self {
            journal: DispatchJournal::default(),
            printf_calls: PrintfCalls::default(),
            race_filter: RaceFilter::default(),
            sinks,
            modes: Mutex::new(ValidationModes::NONE),
            has_pending: AtomicBool::new(false),
            pending: Mutex::default(),
            loader_notes: Mutex::default(),
            notices: Mutex::default(),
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
    pub(crate) fn push(&self, message: Message) {
        if self.sinks.ignores(&message.id) {
            return;
        }
        let mut pending = self.pending.lock();
        if message.severity == Severity::Error {
            pending.failure.get_or_insert_with(|| message.to_error());
        }
        pending.list.push(message);
        self.has_pending.store(true, Ordering::Release);
    }

    /// Runs the sinks on the queued messages; no lock may be held. In strict mode, fails with the
    /// first error among them.
    #[inline]
    pub(crate) fn deliver(&self) -> Result<()> {
        if self.has_pending.load(Ordering::Acquire) { self.deliver_pending() } else { Ok(()) }
    }

    #[cold]
    fn deliver_pending(&self) -> Result<()> {
        let Undelivered { mut list, failure } = {
            let mut pending = self.pending.lock();
            self.has_pending.store(false, Ordering::Release);
            mem::take(&mut *pending)
        };
        list.take().iter().for_each(|message| self.sinks.send(message));
        failure.filter(|_| self.sinks.is_strict()).map_or(Ok(()), Err)
    }

    /// Runs the sinks on messages that belong to the current call, so that no other thread can get
    /// their error. No lock may be held.
    pub(crate) fn deliver_now(&self, mut messages: Vec<Message>) -> Result<()> {
        messages.retain(|it| !self.sinks.ignores(&it.id) && !self.is_repeated_notice(it));
        messages.iter().for_each(|message| self.sinks.send(message));
        let error = messages.iter().find(|it| it.severity == Severity::Error);
        error.filter(|_| self.sinks.is_strict()).map_or(Ok(()), |it| Err(it.to_error()))
    }

    /// That something is not checked is said once for each kernel and line.
    fn is_repeated_notice(&self, message: &Message) -> bool {
        // The details of a line's notice depend on which invocation came first.
        let subject =
            message.source.as_ref().map_or_else(|| message.summary.clone(), ToString::to_string);
        message.kind == MessageKind::Setup
            && !self.notices.lock().insert((message.kernel.clone(), subject))
    }

    /// The loader's own complaints, which tell why a driver or a layer is missing.
    pub(crate) fn loader_notes(&self) -> Vec<String> {
        self.loader_notes.lock().clone()
    }

    /// Says that a check that was asked for is not running.
    pub(crate) fn warn_off(&self, text: String) {
        self.push(Message::new(
            Severity::Warning,
            MessageKind::Setup,
            "vkrun-validation-off",
            text,
        ));
    }

    /// Runs `work`, and attributes to a call site whatever the layer finds on this thread
    /// meanwhile. Returns the first error among those findings. `site` is called only if there is a
    /// finding.
    pub(crate) fn with_call_site<R>(
        &self,
        site: impl FnOnce() -> CallSite,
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
        for (mut message, command_ref) in findings {
            site.annotate_finding(&mut message, &command_ref);
            if message.severity == Severity::Error {
                error.get_or_insert_with(|| message.clone());
            }
            self.push(message);
        }
        (result, error)
    }

    fn route(&self, mut message: Message, command_ref: CommandRef) {
        if let Some(dispatch) = command_ref.dispatch {
            if let Some(site) = self.journal.find(dispatch, message.kernel.as_deref()) {
                site.annotate_finding(&mut message, &command_ref);
            }
            return self.push(message);
        }
        match intercept(None) {
            Some(mut findings) => {
                findings.push((message, command_ref));
                intercept(Some(findings));
            }
            None => self.push(message),
        }
    }

    fn deactivate(&self, inactive: ValidationModes, reason: &str) {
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

impl Listener for MessageQueue {
    fn on_report(&self, report: Report) {
        if report.id == "Loader Message" {
            self.note(report);
            return;
        }
        match parse::parse(&report) {
            Parsed::Finding(message, _) if self.sinks.ignores(&message.id) => {}
            Parsed::Finding(mut message, command_ref) => {
                self.printf_calls.decode(&mut message);
                if let Some(message) = self.race_filter.apply(*message) {
                    self.route(message, command_ref);
                }
            }
            Parsed::Inactive(modes, reason) => self.deactivate(modes, &reason),
            Parsed::Irrelevant => {}
        }
    }
}

impl Drop for MessageQueue {
    fn drop(&mut self) {
        // There is no caller to return a strict-mode error to, but the sinks still get its message.
        let _ = self.deliver();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Collector, ErrorKind};

    fn collecting(mut sinks: Sinks) -> (MessageQueue, Collector) {
        let collector = Collector::new();
        let sink = collector.clone();
        sinks.callbacks.push(Arc::new(move |message| sink.push(message)));
        (MessageQueue::new(sinks), collector)
    }

    fn bug(id: &str) -> Message {
        Message::new(Severity::Error, MessageKind::Usage, id, "it is wrong".to_owned())
    }

    #[test]
    fn sinks_run_on_delivery_and_at_the_end_but_not_on_arrival() {
        let (message_queue, collector) = collecting(Sinks::default());
        message_queue.push(bug("a"));
        assert_eq!(collector.take(), []);
        message_queue.deliver().unwrap();
        message_queue.push(bug("b"));
        drop(message_queue);
        assert_eq!(collector.take(), [bug("a"), bug("b")]);
    }

    #[test]
    fn strict_mode_returns_the_first_error_once() {
        let (message_queue, collector) =
            collecting(Sinks { strict: Some(true), ..Sinks::default() });
        message_queue.push(bug("a"));
        message_queue.push(bug("b"));
        let error = message_queue.deliver().unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Validation, "it is wrong [a]"));
        assert_eq!(collector.take().len(), 2);
        message_queue.deliver().unwrap();
    }

    #[test]
    fn ignored_ids_reach_neither_the_sinks_nor_strict_mode() {
        let ignored_ids = vec!["a".to_owned(), "SYNC-*".to_owned()];
        let (message_queue, collector) =
            collecting(Sinks { strict: Some(true), ignored_ids, ..Sinks::default() });
        message_queue.push(bug("a"));
        message_queue.push(bug("SYNC-HAZARD"));
        message_queue.deliver().unwrap();
        message_queue.push(bug("ab"));
        assert!(message_queue.deliver().is_err());
        assert_eq!(collector.take(), [bug("ab")]);
    }

    #[test]
    fn a_panicking_sink_does_not_stop_the_others() {
        let mut sinks = Sinks::default();
        sinks.callbacks.push(Arc::new(|_| panic!("a broken sink")));
        let (message_queue, collector) = collecting(sinks);
        message_queue.push(bug("a"));
        message_queue.deliver().unwrap();
        assert_eq!(collector.take(), [bug("a")]);
    }
}
