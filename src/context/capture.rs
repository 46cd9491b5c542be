//! Collects the commands of ordinary calls, for a graph, in place of queueing them.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::ThreadId,
};

use parking_lot::Mutex;

use super::{
    command::{Caller, Command, OwnedCommand},
    core::Core,
    handle::{Handle, this_thread},
    observer::Regions,
};
use crate::{
    error::{Result, error},
    message::{Message, MessageKind, Severity},
    plan::{block::DispatchValues, memory::MemoryDomain},
    runtime::Program,
};

/// One captured command.
pub(super) struct Step {
    pub command: OwnedCommand,
    /// Whether an explicit barrier comes before it.
    pub explicit_barrier: bool,
    pub updatable: bool,
    pub regions: Regions,
}

/// What an update of a dispatch starts from.
pub(super) struct Updatable {
    pub program: Arc<Program>,
    pub values: DispatchValues,
    pub step: usize,
}

/// A dispatch in a graph that can be [updated](crate::Graph::update). It comes from
/// [`Dispatch::run_updatable`](crate::Dispatch::run_updatable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub(super) graph: u64,
    pub(super) index: usize,
}

#[derive(Default)]
pub(super) struct Captured {
    pub steps: Vec<Step>,
    pub updatables: Vec<Updatable>,
    /// The buffers that were made during the capture.
    pub buffers: Vec<Weak<Handle>>,
    explicit_barrier: bool,
    /// The commands that other threads queued on the context during the capture. The key is the id
    /// of a handle that the command used, and whether the command wrote to it.
    other_threads: HashMap<(u64, bool), (String, Caller)>,
    /// The lines that have had their warning.
    warned: HashSet<Caller>,
}

impl Captured {
    fn warn(&mut self, core: &Core, name: &str, caller: Caller) {
        if self.warned.insert(caller) {
            let text = format!(
                "`{name}` ran at once during a capture, so the graph lacks it; make the call on \
                 the context that the capture lends, or inside that context's `redirect`"
            );
            let message =
                Message::new(Severity::Warning, MessageKind::Capture, "vkrun-not-captured", text);
            core.adapter.message_queue().push(Message { caller: Some(caller), ..message });
        }
    }
}

pub(super) struct Capture {
    pub id: u64,
    /// The thread that started it.
    thread: ThreadId,
    /// `None` once it has ended.
    captured: Mutex<Option<Captured>>,
}

impl Capture {
    pub(super) fn new() -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let captured = Mutex::new(Some(Captured::default()));
        Arc::new(Self { id: NEXT_ID.fetch_add(1, Relaxed), thread: this_thread(), captured })
    }

    fn with<R>(&self, change: impl FnOnce(&mut Captured) -> R) -> Result<R> {
        self.captured.lock().as_mut().map(change).ok_or_else(|| {
            error!(InvalidArgument, "this context was lent to a capture that has ended")
        })
    }

    /// Adds a command. `original` holds what a later update of a dispatch starts from. If it is
    /// `None`, the step cannot be updated and the returned node must not be used.
    pub(super) fn add(
        &self,
        core: &Arc<Core>,
        command: &Command<'_>,
        original: Option<(Arc<Program>, DispatchValues)>,
    ) -> Result<Node> {
        command.operands.check_owner(core)?;
        let command = OwnedCommand::new(command);
        self.with(|Captured { steps, updatables, explicit_barrier, .. }| {
            let node = Node { graph: self.id, index: updatables.len() };
            let updatable = original.is_some();
            if let Some((program, values)) = original {
                updatables.push(Updatable { program, values, step: steps.len() });
            }
            let regions = core.observer.regions();
            steps.push(Step {
                command,
                explicit_barrier: std::mem::take(explicit_barrier),
                updatable,
                regions,
            });
            node
        })
    }

    /// Adds a command of another graph of the same context.
    pub(super) fn add_owned(&self, command: OwnedCommand, regions: Regions) -> Result<()> {
        self.with(|Captured { steps, explicit_barrier, .. }| {
            steps.push(Step {
                command,
                explicit_barrier: std::mem::take(explicit_barrier),
                updatable: false,
                regions,
            });
        })
    }

    pub(super) fn add_barrier(&self) -> Result<()> {
        self.with(|captured| captured.explicit_barrier = true)
    }

    /// Makes a buffer that has no memory until the capture ends. It then gets memory of its own if
    /// the user still has a handle to it, and otherwise becomes a temporary of the graph.
    pub(super) fn buffer(&self, core: &Arc<Core>, size: u64) -> Result<Arc<Handle>> {
        core.adapter.buffers().capacity(size)?;
        let handle = Arc::new(Handle::new(core, size, Some(MemoryDomain::Device)));
        self.with(|captured| captured.buffers.push(Arc::downgrade(&handle)))?;
        Ok(handle)
    }

    /// Warns of a command that was queued at once, if it was probably meant for this capture.
    ///
    /// Threads may share a context, and one may capture while the others go on with their own work.
    /// So another thread's command causes a warning only if it writes a resource that the capturing
    /// thread made, or if it turns out to conflict with the graph.
    fn note_eager(&self, core: &Core, command: &Command<'_>) {
        let is_ours = this_thread() == self.thread
            || command.operands.iter().any(|arg| arg.write && arg.handle.creator == self.thread);
        let name = command.name();
        let Some(captured) = &mut *self.captured.lock() else { return };
        if is_ours {
            return captured.warn(core, &name, command.caller);
        }
        for arg in command.operands.iter() {
            let known = captured.other_threads.entry((arg.handle.id, arg.write));
            known.or_insert_with(|| (name.to_string(), command.caller));
        }
    }

    /// Ends the capture, and returns what was captured. A second call returns an empty result.
    pub(super) fn end(&self, core: &Core) -> Captured {
        let mut captured = self.captured.lock().take().unwrap_or_default();
        let mut others = std::mem::take(&mut captured.other_threads);
        let mut conflicts = Vec::new();
        for arg in captured.steps.iter().flat_map(|step| &step.command.args) {
            if others.is_empty() {
                break;
            }
            conflicts.extend(others.remove(&(arg.handle.id, true)));
            conflicts.extend(arg.write.then(|| others.remove(&(arg.handle.id, false))).flatten());
        }
        conflicts.iter().for_each(|(name, caller)| captured.warn(core, name, caller));
        captured
    }
}

/// Which of a thread's calls join a capture.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CaptureScope {
    /// Those that name no context, such as a buffer's `fill`.
    Implicit,
    /// Also those on any `Context` handle of the captured stream.
    EveryHandle,
}

struct Attachment {
    context: u64,
    thread: ThreadId,
    scope: CaptureScope,
    capture: Arc<Capture>,
}

/// The threads that are in a capture, in the order in which they entered it.
static ATTACHMENTS: Mutex<Vec<Attachment>> = Mutex::new(Vec::new());

/// Keeps this thread attached to a capture until the guard is dropped, also during a panic.
pub(super) struct Attached<'a>(&'a Core);

impl<'a> Attached<'a> {
    pub(super) fn new(core: &'a Core, capture: &Arc<Capture>, scope: CaptureScope) -> Self {
        let capture = capture.clone();
        ATTACHMENTS.lock().push(Attachment {
            context: core.id,
            thread: this_thread(),
            scope,
            capture,
        });
        core.observer.add_reason();
        Self(core)
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        let mut all = ATTACHMENTS.lock();
        let own = position(&all, self.0).map(|index| all.remove(index));
        // Release the lock first: dropping the attachment may free all that the capture holds.
        drop(all);
        drop(own);
        self.0.observer.remove_reason();
    }
}

/// Where this thread's innermost attachment to the context is.
fn position(all: &[Attachment], core: &Core) -> Option<usize> {
    all.iter().rposition(|it| it.context == core.id && it.thread == this_thread())
}

/// The capture that this thread is attached to on a context, if the attachment's scope is at least
/// `scope`.
#[inline]
pub(super) fn on_this_thread(core: &Core, scope: CaptureScope) -> Option<Arc<Capture>> {
    if !core.observer.is_active() {
        return None;
    }
    let all = ATTACHMENTS.lock();
    let own = &all[position(&all, core)?];
    (own.scope >= scope).then(|| own.capture.clone())
}

/// Tells the captures that are open on a context of a command that was queued at once.
pub(super) fn note_eager(core: &Core, command: &Command<'_>) {
    if !core.observer.is_active() {
        return;
    }
    let is_open = |it: &&Attachment| it.context == core.id && it.scope == CaptureScope::Implicit;
    let open: Vec<_> =
        ATTACHMENTS.lock().iter().filter(is_open).map(|it| it.capture.clone()).collect();
    open.iter().for_each(|capture| capture.note_eager(core, command));
}
