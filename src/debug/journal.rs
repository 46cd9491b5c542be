//! Ties the layer's findings to the user's own dispatches.
//!
//! A finding that is made after a shader ran names a command buffer and a dispatch's place in it,
//! so the journal keeps each command buffer's sites. For those that are made inside a call, see
//! [`Inbox::blaming`](super::Inbox::blaming).

use std::{collections::HashMap, panic::Location, sync::Arc};

use parking_lot::Mutex;

use super::parse::Clues;
use crate::message::{BoundResource, Message};

/// A command, as its user knows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Site {
    pub kernel: Option<String>,
    pub caller: Option<&'static Location<'static>>,
    pub bindings: Vec<BoundResource>,
    pub regions: Vec<String>,
}

impl Site {
    /// Fills in what the layer cannot know.
    pub(crate) fn sign(&self, message: &mut Message, binding: Option<BoundResource>) {
        message.kernel = self.kernel.clone().or(message.kernel.take());
        message.caller = self.caller;
        message.regions.clone_from(&self.regions);
        if let Some(binding) = &binding {
            message.buffers = binding.resource.iter().cloned().collect();
        }
        message.binding = binding;
    }

    pub(super) fn claim(&self, message: &mut Message, clues: &Clues) {
        self.sign(message, self.binding(clues));
    }

    fn binding(&self, clues: &Clues) -> Option<BoundResource> {
        let number = clues.binding?;
        let all: Vec<&BoundResource> = (self.bindings.iter())
            .filter(|it| it.binding == number && clues.set.is_none_or(|set| it.set == set))
            .collect();
        let first = *all.first().filter(|first| all.iter().all(|it| it.set == first.set))?;
        let element = all.iter().find(|it| it.element.is_none() || it.element == clues.element);
        // A finding about no one element is about the whole array.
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
    sites: Vec<Arc<Site>>,
    /// How many come before the first raw commands, which may hold dispatches of their own.
    counted: Option<usize>,
}

impl Entries {
    fn find(&self, index: usize, kernel: Option<&str>) -> Option<&Arc<Site>> {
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
pub(crate) struct Journal(Arc<Mutex<HashMap<u64, Entries>>>);

/// Keeps a command buffer's entries. It must be dropped before that is reset or freed.
pub(crate) struct Page {
    journal: Journal,
    commands: u64,
}

impl Journal {
    /// The first entry for a command buffer gives its page.
    pub(crate) fn add_dispatch(&self, commands: u64, site: Arc<Site>) -> Option<Page> {
        self.add(commands, |entries| entries.sites.push(site))
    }

    pub(crate) fn add_raw_commands(&self, commands: u64) -> Option<Page> {
        self.add(commands, |entries| _ = entries.counted.get_or_insert(entries.sites.len()))
    }

    fn add(&self, commands: u64, change: impl FnOnce(&mut Entries)) -> Option<Page> {
        let mut all = self.0.lock();
        let page = (!all.contains_key(&commands)).then(|| Page { journal: self.clone(), commands });
        change(all.entry(commands).or_default());
        page
    }

    pub(super) fn find(
        &self,
        (commands, index): (u64, usize),
        kernel: Option<&str>,
    ) -> Option<Arc<Site>> {
        self.0.lock().get(&commands)?.find(index, kernel).cloned()
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.journal.0.lock().remove(&self.commands);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(kernel: &str, region: &str) -> Arc<Site> {
        Arc::new(Site {
            kernel: Some(kernel.into()),
            regions: vec![region.into()],
            ..Site::default()
        })
    }

    fn region(journal: &Journal, kernel: &str, dispatch: (u64, usize)) -> Option<String> {
        journal.find(dispatch, Some(kernel)).map(|site| site.regions[0].clone())
    }

    #[test]
    fn a_finding_goes_to_the_dispatch_at_its_place_while_the_page_is_kept() {
        let journal = Journal::default();
        let page = journal.add_dispatch(7, site("a", "first"));
        assert!(journal.add_dispatch(7, site("a", "second")).is_none());
        assert_eq!(region(&journal, "a", (7, 1)).unwrap(), "second");
        assert_eq!(region(&journal, "a", (8, 1)), None);
        drop(page);
        assert_eq!(region(&journal, "a", (7, 1)), None);
    }

    #[test]
    fn after_raw_commands_only_a_certain_dispatch_is_blamed() {
        let journal = Journal::default();
        let _page = journal.add_raw_commands(7);
        for (kernel, region) in [("a", "first"), ("a", "second"), ("b", "third")] {
            journal.add_dispatch(7, site(kernel, region));
        }
        assert_eq!(region(&journal, "a", (7, 1)), None);
        assert_eq!(region(&journal, "b", (7, 9)).unwrap(), "third");
    }
}
