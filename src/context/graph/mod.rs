//! Work that is recorded once and replayed many times.

mod capture;
mod layout;
mod update;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, OnceLock},
};

pub(super) use capture::{Capture, Captures};
use capture::{Captured, HeldArg, Step};
use layout::{Layout, Scheduled, key};
use parking_lot::Mutex;

use super::{
    Context, Kernel,
    dispatch::Values,
    handle::{Arg, Handle},
    stream::Recording,
};
use crate::{
    error::{Result, ensure},
    plan::{memory::Place, pacer::BUDGET},
    raw::Recorder,
};

/// Work from [`Context::capture`], scheduled once and recorded as command buffers.
///
/// Steps are ordered by what depends on what, so independent chains run side by side and share
/// their barriers. The graph keeps alive all that it uses. Its inputs are whatever their buffers
/// hold at each replay.
///
/// ```no_run
/// # fn decode(ctx: &vkrun::Context, step: &vkrun::Kernel, state: &vkrun::Buffer<f32>) -> vkrun::Result<()> {
/// let (mut graph, node) = ctx.capture(|ctx| {
///     ctx.dispatch(step).bind("state", state).push("position", 0).groups(1).run_updatable()
/// })?;
/// for position in 0..100 {
///     graph.update(node, |dispatch| dispatch.push("position", position))?;
///     graph.replay()?;
/// }
/// # Ok(()) }
/// ```
pub struct Graph {
    id: u64,
    updatables: Vec<Updatable>,
    program: Program,
    context: Context,
}

/// A dispatch in a graph that can be [updated](Graph::update). It comes from
/// [`Dispatch::run_updatable`](crate::Dispatch::run_updatable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    graph: u64,
    index: usize,
}

struct Updatable {
    kernel: Kernel,
    values: Values,
    step: usize,
}

/// The steps, and all that is derived from them.
struct Program {
    steps: Vec<Step>,
    /// How many of the steps' arguments name each handle, by its [`key`].
    uses: HashMap<usize, usize>,
    /// The handles that the host can map, which a replay must check.
    pinned: Vec<Arc<Handle>>,
    layout: Layout,
    /// One for each segment; empty after an update, until the next replay.
    recordings: Vec<OnceLock<Arc<Recording>>>,
    /// Replaced by updates. Their command pools are reused once no batch holds them.
    retired: Mutex<Vec<Arc<Recording>>>,
}

impl Graph {
    fn new(context: &Context, id: u64, captured: Captured) -> Result<Self> {
        let Captured { steps, updatables, buffers, .. } = captured;
        let (mut uses, mut pinned) = (HashMap::new(), Vec::new());
        steps.iter().for_each(|step| count_uses(step, &mut uses, &mut pinned));

        // The buffers that the program can still reach get memory of their own.
        let mut temporaries = 0;
        for handle in buffers.iter().filter_map(|buffer| buffer.upgrade()) {
            let in_steps = uses.get(&key(&handle)).copied().unwrap_or(0);
            if Arc::strong_count(&handle) > in_steps + 1 || handle.resource.get().is_some() {
                handle.back()?;
                context.zero(&handle)?;
            } else {
                temporaries += in_steps;
            }
        }
        let args = steps.iter().flat_map(|step| &step.args);
        ensure!(
            args.filter(|held| held.handle.resource.get().is_none()).count() == temporaries,
            InvalidArgument,
            "the graph uses a buffer from another capture, which has not ended with success"
        );

        let layout = Layout::new(&context.core, &steps)?;
        let recordings = layout.segments.iter().map(|_| OnceLock::new()).collect();
        let program =
            Program { steps, uses, pinned, layout, recordings, retired: Mutex::default() };
        let graph = Self { id, updatables, program, context: context.clone() };
        (0..graph.program.recordings.len()).try_for_each(|i| graph.recording(i).map(drop))?;
        Ok(graph)
    }

    /// Its steps: dispatches, copies and fills.
    pub fn len(&self) -> usize {
        self.program.steps.len()
    }

    /// Whether nothing was captured.
    pub fn is_empty(&self) -> bool {
        self.program.steps.is_empty()
    }

    /// Queues the graph's work on its context, in order with eager work, even while an earlier
    /// replay is pending.
    ///
    /// # Errors
    /// If a buffer that it uses is mapped, or during a capture. If the driver fails, the graph may
    /// have been queued in part.
    pub fn replay(&self) -> Result<()> {
        let core = &self.context.core;
        ensure!(
            core.captures.on_this_thread().is_none(),
            InvalidArgument,
            "cannot replay a graph during a capture"
        );
        for segment in 0..self.program.recordings.len() {
            let recording = self.recording(segment)?;
            // Only eager recording can cut a segment that is heavy, or not yet measured, short
            // enough for the watchdog. Next to such work, it costs nothing.
            if core.observer.needs_each_command() {
                self.run_observed(segment)?;
            } else if recording.cost() < BUDGET {
                self.lock()?.main.replay(recording)?;
            } else {
                self.run_eagerly(segment)?;
            }
        }
        self.context.adapter().deliver_messages()
    }

    fn lock(&self) -> Result<parking_lot::MutexGuard<'_, super::core::Streams>> {
        let (core, pinned) = (&self.context.core, &self.program.pinned);
        let streams = core.lock()?;
        pinned.iter().try_for_each(|handle| Arg::whole(handle, false).check(core))?;
        Ok(streams)
    }

    fn steps_of(&self, segment: usize) -> impl Iterator<Item = (bool, &Step)> {
        let Program { steps, layout, .. } = &self.program;
        let order = &layout.order[layout.segments[segment].clone()];
        order.iter().map(|&Scheduled { step, after_barrier }| (after_barrier, &steps[step]))
    }

    fn run_eagerly(&self, segment: usize) -> Result<()> {
        for (after_barrier, step) in self.steps_of(segment) {
            let main = &mut self.lock()?.main;
            if after_barrier {
                main.barrier()?;
            }
            // SAFETY: the step was checked when it was captured, and every operand has memory.
            unsafe { main.record(&step.action, self.program.layout.operands(step)) }?;
        }
        Ok(())
    }

    fn run_observed(&self, segment: usize) -> Result<()> {
        let around = self.context.core.observer.regions();
        for (after_barrier, step) in self.steps_of(segment) {
            if after_barrier {
                self.context.barrier()?;
            }
            let (args, operands) =
                (step.args.iter().map(HeldArg::get), self.program.layout.operands(step));
            let regions = around.with(&step.regions);
            // SAFETY: as for eager steps.
            unsafe {
                self.context.record_observed(&step.action, args, operands, &regions, || self.lock())
            }?;
        }
        Ok(())
    }

    /// A segment's command buffer, recorded now if it has none.
    fn recording(&self, segment: usize) -> Result<&Arc<Recording>> {
        let slot = &self.program.recordings[segment];
        if let Some(recording) = slot.get() {
            return Ok(recording);
        }
        let mut recording = Recording::new(self.recorder()?);
        for (after_barrier, step) in self.steps_of(segment) {
            // SAFETY: as for eager steps, and steps conflict only across levels.
            unsafe {
                recording.add(
                    after_barrier,
                    step.regions.names(),
                    &step.action,
                    self.program.layout.operands(step),
                )
            }?;
        }
        let recording = recording.finish()?;
        Ok(slot.get_or_init(|| recording))
    }

    fn recorder(&self) -> Result<Recorder> {
        let mut retired = self.program.retired.lock();
        let unused = retired.iter().position(|recording| Arc::strong_count(recording) == 1);
        match unused.and_then(|index| Arc::into_inner(retired.swap_remove(index))) {
            Some(recording) => recording.into_recorder(),
            None => Recorder::replayable(self.context.core.queue()),
        }
    }
}

fn count_uses(step: &Step, uses: &mut HashMap<usize, usize>, pinned: &mut Vec<Arc<Handle>>) {
    for handle in step.args.iter().map(|held| &held.handle) {
        let count = uses.entry(key(handle)).or_default();
        *count += 1;
        if *count == 1 && handle.place == Some(Place::Host) {
            pinned.push(handle.clone());
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("len", &self.len()).field("context", &self.context).finish()
    }
}
