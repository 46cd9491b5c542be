//! What observers and raw commands need of a stream.

use std::sync::Arc;

use super::Stream;
use crate::{
    debug::Page,
    error::Result,
    raw::{Barrier, Encoder, Operand},
};

impl Stream {
    /// The open command buffer, for marks that touch no memory.
    pub(in crate::context) fn encoder(&mut self) -> Result<Encoder<'_>> {
        self.open.recorder.encoder()
    }

    /// The open command buffer, ready for commands that use these operands.
    pub(in crate::context) fn admit<'a>(
        &mut self,
        operands: impl Iterator<Item = Operand<'a>> + Clone,
        cost: f32,
    ) -> Result<Encoder<'_>> {
        operands.clone().for_each(|operand| self.hold(operand));
        let mut encoder = self.open.recorder.encoder()?;
        if self.hazards.admit(operands.map(|operand| operand.access())) {
            encoder.barrier(Barrier::Commands);
        }
        self.pacer.add(1, cost);
        Ok(encoder)
    }

    pub(in crate::context) fn end_labels_beyond(&mut self, names: &[Arc<str>]) {
        self.open.recorder.end_labels_beyond(names);
    }

    /// Keeps a page of the journal until the open batch is done.
    pub(in crate::context) fn keep(&mut self, page: Option<Page>) {
        self.open.pages.extend(page);
    }
}
