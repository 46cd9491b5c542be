//! A graph's steps, and the command buffers that are recorded from them.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::layout::{Layout, Scheduled};
use crate::{
    context::{capture::Step, command::OwnedArg, core::Core, handle::Handle, stream::Recording},
    error::Result,
    plan::memory::MemoryDomain,
    raw::Recorder,
};

/// The steps, and all that is derived from them.
pub(super) struct GraphContents {
    pub steps: Vec<Step>,
    pub uses: Uses,
    /// Empty after an update that adds a dependency. The next replay computes the schedule again,
    /// so a series of such updates causes only one rescheduling.
    schedule: OnceLock<Schedule>,
    /// The recordings that updates have replaced, oldest first. Their command pools are reused once
    /// no batch holds them.
    retired: Mutex<VecDeque<Arc<Recording>>>,
}

pub(super) struct Schedule {
    pub layout: Layout,
    /// One for each segment; empty after an update, until the next replay.
    recordings: Vec<OnceLock<Arc<Recording>>>,
}

/// The handles that the steps use, by id.
#[derive(Default)]
pub(super) struct Uses {
    counts: FxHashMap<u64, usize>,
    /// The buffers that the host can map. A replay must check that none of them is mapped.
    pub pinned: FxHashMap<u64, Arc<Handle>>,
}

impl Uses {
    /// How many of the steps' arguments name the handle.
    pub(super) fn count(&self, handle: &Handle) -> usize {
        self.counts.get(&handle.id).copied().unwrap_or(0)
    }

    fn add(&mut self, step: &Step) {
        for OwnedArg { handle, .. } in &step.command.args {
            *self.counts.entry(handle.id).or_default() += 1;
            if handle.domain == Some(MemoryDomain::Host) {
                self.pinned.insert(handle.id, handle.clone());
            }
        }
    }

    fn remove(&mut self, step: &Step) {
        for OwnedArg { handle, .. } in &step.command.args {
            self.counts.entry(handle.id).and_modify(|count| *count -= 1);
            if self.count(handle) == 0 {
                self.counts.remove(&handle.id);
                self.pinned.remove(&handle.id);
            }
        }
    }
}

impl GraphContents {
    pub(super) fn new(steps: Vec<Step>) -> Self {
        let mut uses = Uses::default();
        steps.iter().for_each(|step| uses.add(step));
        Self { steps, uses, schedule: OnceLock::new(), retired: Mutex::default() }
    }

    /// The schedule, made now if there is none.
    pub(super) fn schedule(&self, core: &Arc<Core>) -> Result<&Schedule> {
        if let Some(schedule) = self.schedule.get() {
            return Ok(schedule);
        }
        let layout = Layout::new(core, &self.steps)?;
        let recordings = layout.segments.iter().map(|_| OnceLock::new()).collect();
        Ok(self.schedule.get_or_init(|| Schedule { layout, recordings }))
    }

    /// The steps of a segment, each with whether a barrier comes before it.
    pub(super) fn segment<'a>(
        &'a self,
        layout: &'a Layout,
        segment: usize,
    ) -> impl Iterator<Item = (bool, &'a Step)> {
        let order = &layout.order[layout.segments[segment].clone()];
        order.iter().map(|&Scheduled { step, after_barrier }| (after_barrier, &self.steps[step]))
    }

    /// A segment's command buffer, recorded now if it has none.
    pub(super) fn recording(&self, core: &Arc<Core>, segment: usize) -> Result<&Arc<Recording>> {
        let Schedule { layout, recordings } = self.schedule(core)?;
        if let Some(recording) = recordings[segment].get() {
            return Ok(recording);
        }
        let mut recording = Recording::new(self.recorder(core)?);
        for (after_barrier, step) in self.segment(layout, segment) {
            let (labels, operands) = (step.regions.names(), layout.operands(step));
            // SAFETY: the step was checked when it was captured, every operand has memory, and
            // steps conflict only across levels.
            unsafe { recording.add(after_barrier, labels, &step.command.action, &operands) }?;
        }
        let recording = recording.finish()?;
        Ok(recordings[segment].get_or_init(|| recording))
    }

    fn recorder(&self, core: &Core) -> Result<Recorder> {
        let unused = self.retired.lock().pop_front_if(|oldest| Arc::strong_count(oldest) == 1);
        match unused.and_then(Arc::into_inner) {
            Some(recording) => recording.into_recorder(),
            None => Recorder::replayable(core.queue()),
        }
    }

    /// Puts `step` in place of an updatable one.
    pub(super) fn replace(&mut self, index: usize, step: Step) {
        if !self.keeps_layout(&self.steps[index], &step) {
            self.schedule.take();
        } else if let Some(Schedule { layout, recordings }) = self.schedule.get_mut() {
            self.retired.get_mut().extend(recordings[layout.segment_of[index]].take());
        }
        self.uses.add(&step);
        self.uses.remove(&std::mem::replace(&mut self.steps[index], step));
    }

    /// Whether replacing `old` by `new` leaves the schedule valid. An updatable step is scheduled
    /// as if it used the whole of each buffer. So an argument can move within its buffer, or to a
    /// buffer that no step uses, without adding a dependency.
    fn keeps_layout(&self, old: &Step, new: &Step) -> bool {
        new.command.args.iter().all(|new| {
            let covers =
                |old: &OwnedArg| old.handle.id == new.handle.id && (old.write || !new.write);
            old.command.args.iter().any(covers) || self.uses.count(&new.handle) == 0
        })
    }
}
