//! A list of messages in bounded memory.

use std::mem;

use crate::message::{Message, MessageKind, Severity};

/// The memory budget for errors. All other messages share a second budget of this size, so that a
/// flood of printf output cannot crowd out an error.
const BUDGET_BYTES: usize = 16 << 20;

/// Keeps the first messages, and counts those that do not fit.
#[derive(Debug, Default)]
pub(super) struct BoundedList {
    messages: Vec<Message>,
    /// For errors, then for the rest.
    bytes: [usize; 2],
    dropped: u64,
    worst_dropped: Option<Severity>,
}

impl BoundedList {
    pub(super) fn push(&mut self, message: Message) {
        let size = size_of::<Message>() + message.text.len() + message.summary.len();
        let used = &mut self.bytes[usize::from(message.severity != Severity::Error)];
        if *used + size <= BUDGET_BYTES {
            *used += size;
            self.messages.push(message);
        } else {
            self.dropped += 1;
            self.worst_dropped = self.worst_dropped.max(Some(message.severity));
        }
    }

    /// Empties the list. If any were dropped, the last message says how many.
    pub(super) fn take(&mut self) -> Vec<Message> {
        let Self { mut messages, dropped, worst_dropped, .. } = mem::take(self);
        messages.extend(worst_dropped.map(|worst| {
            let text = format!("{dropped} more messages did not fit in memory, and were dropped");
            Message::new(worst.max(Severity::Warning), MessageKind::Overflow, "vkrun-dropped", text)
        }));
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted_but_hides_no_error() {
        let mut list = BoundedList::default();
        for _ in 0..100 {
            list.push(Message::new(Severity::Info, MessageKind::Printf, "", "x".repeat(1 << 20)));
        }
        list.push(Message::new(Severity::Error, MessageKind::Usage, "bug", String::new()));
        let messages = list.take();
        assert_eq!(messages.len(), 9);
        assert_eq!(messages[7].id(), "bug");
        assert!(messages[8].text().starts_with("93 more messages"));
        assert!(list.take().is_empty());
    }
}
