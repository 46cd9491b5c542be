//! Turns the sanitizer's log into messages.

mod races;
mod text;

use std::collections::HashSet;

use super::CallSite;
use crate::{
    error::Bytes,
    message::{BoundResource, Message, MessageKind, Severity},
    plan::shadow::{Record, SanitizedKernel, ShadowLayout, Shortage},
    spirv::instrument::sanitizer::{Check, Place, SanitizerMode, Site, Space, Verdict},
};

/// A message of the sanitizer, with the id and the kind of its mode.
pub(crate) fn finding(mode: SanitizerMode, severity: Severity, text: String) -> Message {
    let kind = match mode {
        SanitizerMode::Race => MessageKind::Hazard,
        SanitizerMode::Nan => MessageKind::NonFinite,
        _ => MessageKind::Shader,
    };
    Message::new(severity, kind, &format!("vkrun-{mode}"), text)
}

/// Says what the sanitizer cannot check.
pub(crate) fn not_checked(text: String) -> Message {
    Message::new(Severity::Warning, MessageKind::Setup, "vkrun-not-checked", text)
}

/// What messages call an operand.
pub(crate) struct OperandName {
    pub binding: Option<BoundResource>,
    /// The buffer's own name in quotes, or else its size.
    pub buffer: String,
}

/// A dispatch that has run under the sanitizer.
pub(crate) struct Findings<'a> {
    pub kernel: &'a SanitizedKernel,
    pub layout: &'a ShadowLayout,
    pub operands: &'a [OperandName],
    pub call: &'a CallSite,
}

impl Findings<'_> {
    /// In the order of their lines.
    pub(crate) fn messages(&self, records: &[Record]) -> Vec<Message> {
        let all = Vec::from_iter(records.iter().map(|record| &self.kernel.code.sites[record.site]));
        let mut causes =
            Vec::from_iter(records.iter().zip(&all).filter(|(_, site)| !follows_from(site, &all)));
        causes.sort_by_key(|(_, site)| &site.place);
        let mut races = HashSet::new();
        let messages = causes.into_iter().filter_map(|(record, site)| match site.check {
            Check::Race { .. } => self.race(record, &mut races),
            _ => Some(self.plain(record, site)),
        });
        let shortages = self
            .layout
            .shortages
            .iter()
            .map(|it| self.annotated(not_checked(self.shortage(it)), None));
        messages.chain(shortages).collect()
    }

    fn plain(&self, record: &Record, site: &Site) -> Message {
        let text = self.describe(record, site);
        let mut message = finding(site.check.mode(), Severity::Error, text);
        self.place(&mut message, &site.place, record.group, record.local);
        let times = match record.count {
            0 | 1 => String::new(),
            count => format!(", and {count} times in all"),
        };
        message.note = Some(format!("in {}{times}", self.invocation(record.group, record.local)));
        let region = match site.check {
            Check::BufferIndex { .. } => Some(record.details[1]),
            Check::Address { .. } => Some(record.details[3]),
            Check::Matrix { .. } | Check::ReadOnly => Some(record.details[0]),
            Check::UnsetMemory => Some(record.details[0]).filter(|_| record.has_details()),
            _ => None,
        };
        let operand = region
            .and_then(|it| self.layout.operand(it))
            .or(site.path.operand.map(|it| it as usize));
        self.annotated(message, operand)
    }

    fn annotated(&self, mut message: Message, operand: Option<usize>) -> Message {
        self.call
            .annotate(&mut message, operand.and_then(|it| self.operands.get(it)?.binding.clone()));
        message
    }

    fn place(&self, message: &mut Message, place: &Place, group: u32, local: u32) {
        let (group, local) =
            (unflatten(group, self.layout.groups()), unflatten(local, self.kernel.local_size));
        let global = |axis: usize| {
            group[axis].wrapping_mul(self.kernel.local_size[axis]).wrapping_add(local[axis])
        };
        (message.source, message.invocation) =
            (place.location(), Some(std::array::from_fn(global)));
        match place {
            Place::Line { text, .. } => {
                message.source_text = (!text.is_empty()).then(|| text.clone())
            }
            Place::Instruction(instruction) => {
                message.summary += &format!(", at `{instruction}`");
                message.text.clone_from(&message.summary);
            }
        }
    }

    fn invocation(&self, group: u32, local: u32) -> String {
        let ([x, y, z], [i, j, k]) =
            (unflatten(local, self.kernel.local_size), unflatten(group, self.layout.groups()));
        format!("invocation ({x}, {y}, {z}) of group ({i}, {j}, {k})")
    }

    fn operand_name(&self, operand: usize) -> String {
        match &self.operands[operand] {
            OperandName { binding: Some(binding), .. } => format!("`{}`", binding.name),
            OperandName { buffer, .. } => buffer.clone(),
        }
    }

    fn shortage(&self, shortage: &Shortage) -> String {
        let full = "since there is no room for more shadow memory; check a smaller dispatch";
        match *shortage {
            Shortage::Groups(groups) => {
                format!(
                    "shared memory and barriers are checked only in the first {groups} workgroups, \
                     {full}"
                )
            }
            Shortage::Keys { operand, bytes } => {
                format!(
                    "races in {} are found only in its first {}, {full}",
                    self.operand_name(operand),
                    Bytes(bytes)
                )
            }
            Shortage::Bitmap { operand } => {
                format!("unset elements of {} are not tracked, {full}", self.operand_name(operand))
            }
            Shortage::KeyBits(space) => format!(
                "races in {} are not checked, since keys of {} bits cannot tell all of the \
                 dispatch's accesses apart; check a smaller dispatch",
                if space == Space::Shared { "shared memory" } else { "buffers" },
                self.kernel.key_bits
            ),
        }
    }
}

fn unflatten(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (x.max(1), y.max(1));
    [index % x, index / x % y, index / x / y]
}

/// Whether a finding is likely to be no more than the effect of another among `all`.
fn follows_from(site: &Site, all: &[&Site]) -> bool {
    use Check::{Barrier, Loop, Race, UnsetMemory};
    all.iter().any(|cause| match (&cause.check, &site.check) {
        // An invocation that is ended early skips its barriers and its writes.
        (Loop, effect) => !matches!(effect.mode(), SanitizerMode::Loop | SanitizerMode::Memory),
        (Barrier { .. }, Race { .. } | UnsetMemory) => true,
        (Barrier { is_call: false }, Barrier { is_call: true }) => true,
        // Whether a racing read comes before the write is a matter of timing.
        (Race { verdict: Verdict::Race, .. }, UnsetMemory) => {
            (&cause.path.variable, cause.path.operand) == (&site.path.variable, site.path.operand)
        }
        _ => false,
    })
}
