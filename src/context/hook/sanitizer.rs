//! Runs a sanitized dispatch: gives it its hidden buffer, and reads the findings back.
//!
//! The host waits for each such dispatch. A finding therefore comes from the call that caused it,
//! and the host always knows which bytes of `uninit` buffers have been written.

use std::sync::Arc;

use super::{Observed, host_bytes};
use crate::{
    context::{
        command::{Arg, List},
        handle::Handle,
        stream::Stream,
    },
    debug::{Findings, OperandName},
    error::{ErrorKind, Result},
    message::Message,
    plan::{
        memory::MemoryDomain,
        shadow::{BufferUse, SanitizedKernel, ShadowLayout},
    },
    raw::{Action, Operand, Point},
};

/// The most shadow memory for one dispatch, where a binding may be that large.
const MOST_BYTES: u64 = 2 << 30;
/// If there is no memory for this much, the dispatch fails.
const LEAST_BYTES: u64 = 64 << 10;

pub(super) struct SanitizedRun<'a> {
    observed: &'a Observed<'a>,
    kernel: &'a SanitizedKernel,
    /// The bound and the addressed operands.
    args: Vec<Arg<'a>>,
    layout: ShadowLayout,
    hidden: Arc<Handle>,
    /// The exchanged words, on their way in and out.
    exchange: Arc<Handle>,
}

impl<'a> SanitizedRun<'a> {
    /// `groups` is the dispatch's grid.
    pub(super) fn new(
        observed: &'a Observed<'a>,
        kernel: &'a SanitizedKernel,
        groups: [u32; 3],
    ) -> Result<Self> {
        let Observed { core, command, operands, .. } = *observed;
        let args = [command.operands.bound, command.operands.addressed].concat();
        let uses = Vec::from_iter(
            args.iter().zip(operands).map(|(arg, operand)| buffer_use(arg, operand)),
        );
        let limit = core.adapter.physical_device().limits().max_storage_buffer_range;
        let mut most_bytes = MOST_BYTES.min(limit.into());
        let (layout, hidden) = loop {
            let layout =
                ShadowLayout::new(kernel, groups, &uses, command.operands.bound.len(), most_bytes);
            let size = 4 * layout.total_words as u64;
            match Handle::buffer(core, size, MemoryDomain::Device) {
                Err(error) if is_for_size(error.kind()) && size.min(most_bytes) > LEAST_BYTES => {
                    most_bytes = size.min(most_bytes) / 2
                }
                hidden => {
                    break (
                        layout,
                        hidden.map_err(|error| error.context("the sanitizer's memory"))?,
                    );
                }
            }
        };

        let mut words = layout.initial_words(kernel);
        for bitmap in &layout.bitmaps {
            // Another thread may have completed the buffer since.
            words[bitmap.words.clone()].fill(u32::MAX);
            args[bitmap.operand].handle.written.update(|written| {
                words[bitmap.words.clone()]
                    .iter_mut()
                    .zip(written.words(bitmap.first))
                    .for_each(|(to, from)| *to = *from);
            });
        }
        let exchange = Handle::holding(core, bytemuck::cast_slice(&words))?;
        Ok(Self { observed, kernel, args, layout, hidden, exchange })
    }

    /// The dispatch's operands, with the hidden buffer after its own descriptors.
    pub(super) fn operands(&self) -> Result<List<Operand<'_>>> {
        let mut operands = List::from_slice(self.observed.operands);
        let hidden = Operand::write(self.hidden.resource()?, 0, self.hidden.size);
        operands.insert(self.observed.command.operands.bound.len(), hidden);
        Ok(operands)
    }

    pub(super) fn prepare(&self, main: &mut Stream) -> Result<()> {
        let (hidden, exchanged) = (self.hidden.resource()?, self.exchange.size);
        let upload = [
            Operand::read(self.exchange.resource()?, 0, exchanged),
            Operand::write(hidden, 0, exchanged),
        ];
        // SAFETY: both are this device's buffers, with ranges of one size.
        unsafe { main.record(&Action::Copy, &upload) }?;
        match self.hidden.size - exchanged {
            0 => Ok(()),
            // SAFETY: the range is in this device's buffer, and is whole words.
            rest => unsafe {
                main.record(&Action::Fill(0), &[Operand::write(hidden, exchanged, rest)])
            },
        }
    }

    /// Gives the point at which the log is on the host.
    pub(super) fn read_back(&self, main: &mut Stream) -> Result<Point> {
        let size = self.exchange.size;
        let ends = [
            Operand::read(self.hidden.resource()?, 0, size),
            Operand::write(self.exchange.resource()?, 0, size),
        ];
        // SAFETY: both are this device's buffers, with ranges of one size.
        unsafe { main.record(&Action::Copy, &ends) }?;
        main.flush()
    }

    /// Notes what the dispatch wrote, and gives its findings. The log must be on the host.
    pub(super) fn finish(&self) -> Result<Vec<Message>> {
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(host_bytes(&self.exchange)?);
        for bitmap in &self.layout.bitmaps {
            self.args[bitmap.operand].handle.written.update(|written| {
                written
                    .words(bitmap.first)
                    .iter_mut()
                    .zip(&words[bitmap.words.clone()])
                    .for_each(|(to, from)| *to |= from);
            });
        }
        for (operand, arg) in self.args.iter().enumerate() {
            if arg.write && self.layout.may_miss_writes(operand) {
                arg.note_written();
            }
        }

        let records = self.layout.records(self.kernel, &words);
        if records.is_empty() && self.layout.shortages.is_empty() {
            return Ok(Vec::new());
        }
        let mut bindings = self.observed.bindings();
        let name = |arg: &Arg<'_>| OperandName {
            binding: bindings.next().flatten(),
            buffer: arg.handle.to_string(),
        };
        let (operands, call) = (Vec::from_iter(self.args.iter().map(name)), self.observed.site());
        Ok(Findings { kernel: self.kernel, layout: &self.layout, operands: &operands, call: &call }
            .messages(&records))
    }
}

fn is_for_size(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::OutOfMemory | ErrorKind::LimitExceeded)
}

fn buffer_use(arg: &Arg<'_>, operand: &Operand<'_>) -> BufferUse {
    let Some(buffer) = operand.resource.as_buffer() else { return BufferUse::default() };
    BufferUse {
        buffer: arg.handle.id,
        offset: arg.offset,
        size: arg.size,
        write: arg.write,
        address: buffer.address().map_or(0, |base| base + operand.offset),
        has_unset: arg.handle.written.has_unset(),
    }
}
