//! Ties the layer's findings to the user's own dispatches.
//!
//! A finding that is made inside a call belongs to the [`Site`] that the thread is working on. One
//! that is made after a shader ran names a command buffer and a dispatch's place in it, so the
//! journal keeps each command buffer's sites.

use std::{cell::RefCell, collections::HashMap, panic::Location, sync::Arc};

use parking_lot::Mutex;

use super::parse::Clues;
use crate::message::{BoundResource, Message, MessageKind, Severity};

/// A command, as its user knows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Site {
    pub kernel: Option<String>,
    pub caller: Option<&'static Location<'static>>,
    pub bindings: Vec<BoundResource>,
    pub regions: Vec<String>,
}

/// The site that a thread is working on, and the first error about it.
struct Scope {
    site: Arc<Site>,
    error: Option<Message>,
}

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

impl Site {
    /// Blames this site for what the layer finds during `work`, and returns the first such error.
    pub(crate) fn during<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> (R, Option<Message>) {
        /// Puts the outer scope back, also when the user's raw commands panic.
        struct Restore(Option<Scope>);

        impl Drop for Restore {
            fn drop(&mut self) {
                swap_scope(self.0.take());
            }
        }

        let _outer = Restore(swap_scope(Some(Scope { site: self.clone(), error: None })));
        let result = work();
        (result, swap_scope(None).and_then(|scope| scope.error))
    }

    /// Fills in what the layer cannot know.
    pub(crate) fn sign(&self, message: &mut Message) {
        message.kernel = self.kernel.clone().or(message.kernel.take());
        message.caller = self.caller;
        message.regions.clone_from(&self.regions);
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

/// In a thread-local destructor there may be no scope any more, and findings go unsigned.
fn swap_scope(scope: Option<Scope>) -> Option<Scope> {
    SCOPE.try_with(|current| current.replace(scope)).ok().flatten()
}

/// The dispatches of one command buffer.
#[derive(Default)]
struct Page {
    sites: Vec<Arc<Site>>,
    /// How many come before the first raw commands, which may hold dispatches of their own.
    counted: Option<usize>,
}

impl Page {
    fn find(&self, index: usize, kernel: Option<&str>) -> Option<&Arc<Site>> {
        let Some(counted) = self.counted.filter(|&counted| index >= counted) else {
            return self.sites.get(index);
        };
        let mut alike =
            self.sites[counted..].iter().filter(|site| site.kernel.as_deref() == kernel);
        alike.next().filter(|first| alike.all(|other| other == *first))
    }
}

/// The dispatches of each command buffer, by its handle.
#[derive(Default)]
pub(crate) struct Journal(Mutex<HashMap<u64, Page>>);

impl Journal {
    pub(crate) fn add_dispatch(&self, commands: u64, site: Arc<Site>) {
        self.0.lock().entry(commands).or_default().sites.push(site);
    }

    pub(crate) fn add_raw_commands(&self, commands: u64) {
        let mut pages = self.0.lock();
        let page = pages.entry(commands).or_default();
        page.counted.get_or_insert(page.sites.len());
    }

    /// The command buffer is reset or freed.
    pub(crate) fn forget(&self, commands: u64) {
        self.0.lock().remove(&commands);
    }

    pub(super) fn attribute(&self, message: &mut Message, clues: &Clues) {
        let site = match clues.dispatch {
            Some((commands, index)) => (self.0.lock().get(&commands))
                .and_then(|page| page.find(index, message.kernel.as_deref()).cloned()),
            None => {
                SCOPE.try_with(|scope| Some(scope.borrow().as_ref()?.site.clone())).ok().flatten()
            }
        };
        let Some(site) = site else { return };
        site.sign(message);
        message.binding = site.binding(clues);
        if message.severity == Severity::Error && message.kind == MessageKind::Usage {
            let _ = SCOPE.try_with(|scope| {
                if let Some(scope) = &mut *scope.borrow_mut() {
                    scope.error.get_or_insert_with(|| message.clone());
                }
            });
        }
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

    fn region(journal: &Journal, kernel: &str, dispatch: Option<(u64, usize)>) -> Option<String> {
        let mut message = Message::new(Severity::Error, MessageKind::Usage, "", String::new());
        message.kernel = Some(kernel.to_owned());
        journal.attribute(&mut message, &Clues { dispatch, ..Clues::default() });
        message.regions.pop()
    }

    #[test]
    fn a_finding_goes_to_the_dispatch_at_its_place_until_the_buffer_is_reset() {
        let journal = Journal::default();
        journal.add_dispatch(7, site("a", "first"));
        journal.add_dispatch(7, site("a", "second"));
        assert_eq!(region(&journal, "a", Some((7, 1))).unwrap(), "second");
        assert_eq!(region(&journal, "a", Some((8, 1))), None);
        journal.forget(7);
        assert_eq!(region(&journal, "a", Some((7, 1))), None);
    }

    #[test]
    fn after_raw_commands_only_a_certain_dispatch_is_blamed() {
        let journal = Journal::default();
        journal.add_raw_commands(7);
        for (kernel, region) in [("a", "first"), ("a", "second"), ("b", "third")] {
            journal.add_dispatch(7, site(kernel, region));
        }
        assert_eq!(region(&journal, "a", Some((7, 1))), None);
        assert_eq!(region(&journal, "b", Some((7, 9))).unwrap(), "third");
    }

    #[test]
    fn a_finding_inside_a_call_goes_to_the_threads_site() {
        let journal = Journal::default();
        let (found, error) = site("a", "here").during(|| region(&journal, "a", None));
        assert_eq!((found.as_deref(), error.is_some()), (Some("here"), true));
        assert_eq!(region(&journal, "a", None), None);
    }
}
