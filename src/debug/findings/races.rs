//! The message for two accesses that nothing orders.

use std::collections::HashSet;

use super::{Findings, finding, not_checked};
use crate::{
    message::{Message, Severity},
    plan::shadow::Record,
    spirv::instrument::sanitizer::{AccessKind, Check, SanitizerMode, Site, Space, Verdict},
};

struct Access<'a> {
    /// The first of its three records.
    record: usize,
    site: &'a Site,
    kind: AccessKind,
    group: u32,
    local: u32,
}

fn verbs(kind: AccessKind) -> (&'static str, &'static str) {
    match kind {
        AccessKind::Write => ("written", "writes it"),
        AccessKind::Read => ("read", "reads it"),
        AccessKind::AtomicWrite => ("changed atomically", "changes it atomically"),
        AccessKind::AtomicRead => ("read atomically", "reads it atomically"),
    }
}

impl Findings<'_> {
    /// Either access may be the one that notices the race, so `seen` has the pairs that have had
    /// their message.
    pub(super) fn race(
        &self,
        record: &Record,
        seen: &mut HashSet<(usize, usize, Verdict)>,
    ) -> Option<Message> {
        let (code, [region, offset, low, high, _]) = (&self.kernel.code, record.details);
        let Check::Race { space, mut verdict, .. } = code.sites[record.site].check else {
            return None;
        };
        let (keys, key) =
            (&self.layout.keys[space as usize], u64::from(high) << 32 | u64::from(low));
        let access = |tag: usize, group, local| {
            let record = *code.tags.get(tag.checked_sub(1)?)? as usize;
            let site = &code.sites[record];
            let Check::Race { kind, .. } = site.check else { return None };
            Some(Access { record, site, kind, group, local })
        };
        let other_group = if space == Space::Shared { record.group } else { keys.group.of(key) };
        let mut pair = [
            access(
                code.tags.partition_point(|&it| it as usize <= record.site),
                record.group,
                record.local,
            )?,
            access(keys.tag.of(key) as usize, other_group, keys.local.of(key))?,
        ];
        let may_synchronize = |it: &Access| {
            matches!(it.site.check, Check::Race { verdict: Verdict::MaySynchronize, .. })
        };
        if verdict == Verdict::SameValue && pair.iter().any(may_synchronize) {
            verdict = Verdict::MaySynchronize;
        }
        // A read comes before a write, and otherwise the later line comes first.
        pair.sort_by_key(|it| (it.kind.writes(), std::cmp::Reverse(it.record)));
        let [first, second] = &pair;
        if !seen.insert((first.record, second.record, verdict)) {
            return None;
        }

        let element = self.element(first.site, region, offset);
        let who =
            if first.group == second.group { "another invocation" } else { "another workgroup" };
        let conflict =
            format!("{element} is {} while {who} {}", verbs(first.kind).0, verbs(second.kind).1);
        let unjudged = |reason| not_checked(format!("not judged whether {conflict}: {reason}"));
        let mut message = match verdict {
            Verdict::Race => finding(SanitizerMode::Race, Severity::Error, conflict),
            Verdict::SameValue => {
                finding(SanitizerMode::Race, Severity::Warning, conflict + ", with the same value")
            }
            Verdict::MaySynchronize => unjudged("atomics and memory barriers may order the two"),
            Verdict::TooManyBarriers => {
                unjudged("the workgroup has passed more barriers than the check can count")
            }
        };
        let mut other = Message {
            summary: format!("{element} is {}", verbs(second.kind).0),
            ..message.clone()
        };
        for (message, access) in [(&mut message, first), (&mut other, second)] {
            self.place(message, &access.site.place, access.group, access.local);
            message.note = Some(format!(
                "{} by {}",
                verbs(access.kind).0,
                self.invocation(access.group, access.local)
            ));
        }
        let why = match first.group == second.group {
            true => ", with no barrier() between them",
            false => "; no barrier orders two workgroups",
        };
        other.note = other
            .note
            .map(|note| note + if verdict == Verdict::TooManyBarriers { "" } else { why });
        message.other = Some(Box::new(other));
        Some(self.annotated(message, self.layout.operand(region)))
    }
}
