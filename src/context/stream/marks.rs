//! What observers and raw commands need of a stream.

use std::sync::Arc;

use super::Stream;
use crate::{debug::JournalGuard, error::Result, raw::Encoder};

impl Stream {
    /// The open command buffer, for labels, checkpoints and raw commands.
    pub(in crate::context) fn encoder(&mut self) -> Result<Encoder<'_>> {
        self.open.recorder.encoder()
    }

    pub(in crate::context) fn end_labels_beyond(&mut self, names: &[Arc<str>]) {
        self.open.recorder.end_labels_beyond(names);
    }

    /// Keeps a command buffer's journal entries until the open batch is done.
    pub(in crate::context) fn keep(&mut self, guard: Option<JournalGuard>) {
        self.open.journal_guards.extend(guard);
    }
}
