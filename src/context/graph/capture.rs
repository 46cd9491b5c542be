//! Collects ordinary calls as a graph's steps.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, ThreadId},
};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Graph, Node, Updatable};
use crate::{
    context::{
        Context, Kernel,
        core::Core,
        dispatch::Values,
        handle::{Arg, Handle},
        observe::Regions,
    },
    error::{Result, error},
    plan::memory::Place,
    raw::Action,
};

/// An [`Arg`] that keeps its handle alive.
pub(super) struct HeldArg {
    pub handle: Arc<Handle>,
    offset: u64,
    size: u64,
    write: bool,
}

impl HeldArg {
    pub(super) fn get(&self) -> Arg<'_> {
        Arg { handle: &self.handle, offset: self.offset, size: self.size, write: self.write }
    }
}

/// One captured command.
pub(super) struct Step {
    pub action: Action<'static>,
    pub args: SmallVec<[HeldArg; 3]>,
    /// Whether an explicit barrier comes before it.
    pub fenced: bool,
    pub updatable: bool,
    pub regions: Regions,
}

impl Step {
    pub(super) fn new<'a>(action: Action<'_>, args: impl Iterator<Item = Arg<'a>>) -> Self {
        let hold = |Arg { handle, offset, size, write }| HeldArg {
            handle: Arc::clone(handle),
            offset,
            size,
            write,
        };
        Self {
            action: action.into_owned(),
            args: args.map(hold).collect(),
            fenced: false,
            updatable: false,
            regions: Regions::default(),
        }
    }
}

#[derive(Default)]
pub(super) struct Captured {
    pub steps: Vec<Step>,
    pub updatables: Vec<Updatable>,
    /// The buffers that were made meanwhile.
    pub buffers: Vec<Weak<Handle>>,
    fenced: bool,
}

/// A capture, which is `None` once it has ended.
pub(in crate::context) struct Capture {
    id: u64,
    captured: Mutex<Option<Captured>>,
}

impl Capture {
    fn with<R>(&self, change: impl FnOnce(&mut Captured) -> R) -> Result<R> {
        self.captured.lock().as_mut().map(change).ok_or_else(|| {
            error!(InvalidArgument, "this context was lent to a capture that has ended")
        })
    }

    /// `original` is what a dispatch needs to be updatable. Otherwise the node means nothing.
    pub(in crate::context) fn add<'a>(
        &self,
        core: &Arc<Core>,
        action: Action<'_>,
        args: impl Iterator<Item = Arg<'a>> + Clone,
        original: Option<(Kernel, Values)>,
    ) -> Result<Node> {
        args.clone().try_for_each(|arg| arg.check_owner(core))?;
        self.with(|Captured { steps, updatables, fenced, .. }| {
            let node = Node { graph: self.id, index: updatables.len() };
            let (fenced, updatable) = (std::mem::take(fenced), original.is_some());
            updatables.extend(original.map(|(kernel, values)| Updatable {
                kernel,
                values,
                step: steps.len(),
            }));
            steps.push(Step {
                fenced,
                updatable,
                regions: core.observer.regions(),
                ..Step::new(action, args)
            });
            node
        })
    }

    pub(in crate::context) fn fence(&self) -> Result<()> {
        self.with(|captured| captured.fenced = true)
    }

    /// A buffer that gets memory when the capture ends, and its own only if a handle is left.
    pub(in crate::context) fn buffer(&self, core: &Arc<Core>, size: u64) -> Result<Arc<Handle>> {
        core.adapter.buffers().capacity(size)?;
        let handle = Arc::new(Handle::new(core, size, Some(Place::Device)));
        self.with(|captured| captured.buffers.push(Arc::downgrade(&handle)))?;
        Ok(handle)
    }
}

/// The captures that are open on a context, by thread.
#[derive(Default)]
pub(in crate::context) struct Captures {
    /// The length of `open`, so that eager calls take no lock.
    count: AtomicUsize,
    open: Mutex<Vec<(ThreadId, Arc<Capture>)>>,
}

impl Captures {
    #[inline]
    pub(in crate::context) fn on_this_thread(&self) -> Option<Arc<Capture>> {
        if self.count.load(Relaxed) == 0 {
            return None;
        }
        let here = thread::current().id();
        self.open
            .lock()
            .iter()
            .rfind(|(thread, _)| *thread == here)
            .map(|(_, capture)| capture.clone())
    }
}

/// Ends a capture when dropped, also in a panic.
struct Open<'a> {
    captures: &'a Captures,
    capture: Arc<Capture>,
}

impl<'a> Open<'a> {
    fn new(captures: &'a Captures) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let captured = Mutex::new(Some(Captured::default()));
        let capture = Arc::new(Capture { id: NEXT_ID.fetch_add(1, Relaxed), captured });
        captures.open.lock().push((thread::current().id(), capture.clone()));
        captures.count.fetch_add(1, Relaxed);
        Self { captures, capture }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.capture.captured.lock().take();
        self.captures.open.lock().retain(|(_, capture)| !Arc::ptr_eq(capture, &self.capture));
        self.captures.count.fetch_sub(1, Relaxed);
    }
}

impl Context {
    /// Records what `work` does as a [`Graph`], and runs none of it.
    ///
    /// `work` gets a context of its own. Dispatches on it are captured, and so are `fill` and
    /// `copy_from` of this context's buffers on this thread. Other `Context` handles stay eager,
    /// `self` too: work that is dispatched on one runs now, and is no part of the graph.
    ///
    /// Whatever `work` returns comes back beside the graph; buffers that it made are zero until
    /// the first replay. Those to which no handle is left are temporaries, and share memory.
    ///
    /// # Errors
    /// Any error of `work`. Inside it, uploads, host writes, read-backs, waits and captures fail.
    pub fn capture<R>(&self, work: impl FnOnce(&Self) -> Result<R>) -> Result<(Graph, R)> {
        self.forbid_capture("start another capture")?;
        let open = Open::new(&self.core.captures);
        let result = work(&Self { core: self.core.clone(), capture: Some(open.capture.clone()) })?;
        let (id, captured) = (open.capture.id, open.capture.with(std::mem::take)?);
        drop(open);
        let graph = Graph::new(self, id, captured)?;
        self.adapter().deliver_messages().map(|()| (graph, result))
    }

    /// The same stream, outside any capture.
    pub(in crate::context) fn eager(&self) -> Self {
        Self { core: self.core.clone(), capture: None }
    }
}
