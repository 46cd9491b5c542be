//! Ties the layer's findings to the user's own dispatches.
//!
//! The layer reports a shader's fault after the shader has run, and names only a command buffer and
//! the dispatch's index in it. So the journal keeps the call site of each dispatch of each command
//! buffer. Findings that the layer makes during a Vulkan call need no journal; see
//! [`MessageQueue::with_call_site`](super::MessageQueue::with_call_site).

use std::{collections::HashMap, panic::Location, sync::Arc};

use parking_lot::Mutex;

use super::parse::CommandRef;
use crate::message::{BoundResource, Message};

/// What identifies a command to the user: its kernel, the source line that made it, and its
/// arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CallSite {
    pub kernel: Option<String>,
    pub caller: Option<&'static Location<'static>>,
    pub bindings: Vec<BoundResource>,
    pub regions: Vec<String>,
}

impl CallSite {
    /// Fills in what the layer cannot know.
    pub(crate) fn annotate(&self, message: &mut Message, binding: Option<BoundResource>) {
        message.kernel = self.kernel.clone().or(message.kernel.take());
        message.caller = self.caller;
        message.regions.clone_from(&self.regions);
        if let Some(binding) = &binding {
            message.buffers = binding.resource.iter().cloned().collect();
        }
        message.binding = binding;
    }

    pub(super) fn annotate_finding(&self, message: &mut Message, command_ref: &CommandRef) {
        self.annotate(message, self.binding(command_ref));
    }

    fn binding(&self, command_ref: &CommandRef) -> Option<BoundResource> {
        let number = command_ref.binding?;
        let all: Vec<&BoundResource> = (self.bindings.iter())
            .filter(|it| it.binding == number && command_ref.set.is_none_or(|set| it.set == set))
            .collect();
        let first = *all.first().filter(|first| all.iter().all(|it| it.set == first.set))?;
        let element =
            all.iter().find(|it| it.element.is_none() || it.element == command_ref.element);
        // A finding that names no array element applies to the whole array.
        Some(element.map_or_else(
            || BoundResource {
                element: None,
                resource: None,
                size_bytes: all.iter().map(|it| it.size_bytes).sum(),
                ..first.clone()
            },
            |&element| element.clone(),
        ))
    }
}

/// The dispatches of one command buffer.
#[derive(Default)]
struct Entries {
    sites: Vec<Arc<CallSite>>,
    /// The number of dispatches before the first raw commands. Those may hold dispatches that the
    /// journal does not know, so later indices cannot be trusted.
    counted: Option<usize>,
}

impl Entries {
    fn find(&self, index: usize, kernel: Option<&str>) -> Option<&Arc<CallSite>> {
        let Some(counted) = self.counted.filter(|&counted| index >= counted) else {
            return self.sites.get(index);
        };
        let mut alike =
            self.sites[counted..].iter().filter(|site| site.kernel.as_deref() == kernel);
        alike.next().filter(|first| alike.all(|other| other == *first))
    }
}

/// The dispatches of each command buffer, by its handle. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct DispatchJournal(Arc<Mutex<HashMap<u64, Entries>>>);

/// Keeps a command buffer's entries in the journal. It must be dropped before the command buffer is
/// reset or freed.
pub(crate) struct JournalGuard {
    journal: DispatchJournal,
    commands: u64,
}

impl DispatchJournal {
    /// Returns a guard if this is the command buffer's first entry.
    pub(crate) fn add_dispatch(&self, commands: u64, site: Arc<CallSite>) -> Option<JournalGuard> {
        self.add(commands, |entries| entries.sites.push(site))
    }

    pub(crate) fn add_raw_commands(&self, commands: u64) -> Option<JournalGuard> {
        self.add(commands, |entries| _ = entries.counted.get_or_insert(entries.sites.len()))
    }

    fn add(&self, commands: u64, change: impl FnOnce(&mut Entries)) -> Option<JournalGuard> {
        let mut all = self.0.lock();
        let guard = (!all.contains_key(&commands))
            .then(|| JournalGuard { journal: self.clone(), commands });
        change(all.entry(commands).or_default());
        guard
    }

    pub(super) fn find(
        &self,
        (commands, index): (u64, usize),
        kernel: Option<&str>,
    ) -> Option<Arc<CallSite>> {
        self.0.lock().get(&commands)?.find(index, kernel).cloned()
    }
}

impl Drop for JournalGuard {
    fn drop(&mut self) {
        self.journal.0.lock().remove(&self.commands);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(kernel: &str, region: &str) -> Arc<CallSite> {
        Arc::new(CallSite {
            kernel: Some(kernel.into()),
            regions: vec![region.into()],
            ..CallSite::default()
        })
    }

    fn region(journal: &DispatchJournal, kernel: &str, dispatch: (u64, usize)) -> Option<String> {
        journal.find(dispatch, Some(kernel)).map(|site| site.regions[0].clone())
    }

    #[test]
    fn a_finding_goes_to_the_dispatch_at_its_place_while_the_guard_is_kept() {
        let journal = DispatchJournal::default();
        let guard = journal.add_dispatch(7, site("a", "first"));
        assert!(journal.add_dispatch(7, site("a", "second")).is_none());
        assert_eq!(region(&journal, "a", (7, 1)).unwrap(), "second");
        assert_eq!(region(&journal, "a", (8, 1)), None);
        drop(guard);
        assert_eq!(region(&journal, "a", (7, 1)), None);
    }

    #[test]
    fn after_raw_commands_only_a_certain_dispatch_is_named() {
        let journal = DispatchJournal::default();
        let _guard = journal.add_raw_commands(7);
        for (kernel, region) in [("a", "first"), ("a", "second"), ("b", "third")] {
            journal.add_dispatch(7, site(kernel, region));
        }
        assert_eq!(region(&journal, "a", (7, 1)), None);
        assert_eq!(region(&journal, "b", (7, 9)).unwrap(), "third");
    }
}
