//! Turns commands into batches on one queue: barriers, pacing, submission and lifetimes.

mod batch;
mod foreign;
mod marks;
mod peer_copies;
mod recording;
mod recycling;
mod tally;
mod timing;
mod usage;

use std::{collections::VecDeque, sync::Arc};

use batch::Batch;
pub(super) use peer_copies::{CopyOutcome, PendingCopies};
pub(super) use recording::{EagerRun, Recording};
use timing::Queries;
use usage::Usage;

use crate::{
    error::{Error, Result},
    plan::{
        hazards::Hazards,
        pacer::{MAX_IN_FLIGHT, Pacer},
        ticks::Clock,
    },
    raw::{
        Action, Barrier, Device, Operand, Point, Queue, RecordingThread, Resource, Submissions,
        Timeline,
    },
};

/// Batches in order on one queue. Batch `n` raises the timeline to `n`.
pub(super) struct Stream {
    open: Batch,
    in_flight: VecDeque<Batch>,
    spare: Vec<Batch>,
    hazards: Hazards,
    pacer: Pacer,
    /// Whether long runs of dispatches are recorded on another thread.
    pub uses_thread: bool,
    /// That thread, between such runs. During one, the open batch has it.
    idle_thread: Option<RecordingThread>,
    usage: Usage,
    /// The last batch that waited for someone else's work, which counts as writing everything.
    foreign_write: u64,
    /// Why accepted work was lost, if some was.
    poison: Option<Error>,
    pub pending_copies: PendingCopies,
    clock: Option<Clock>,
    queries: Queries,
    submissions: Arc<Submissions>,
    timeline: Arc<Timeline>,
    queue: Arc<Queue>,
    device: Arc<Device>,
}

impl Stream {
    pub(super) fn new(device: &Arc<Device>, queue: &Arc<Queue>) -> Result<Self> {
        let timeline = Timeline::new(device)?;
        Ok(Self {
            open: Batch::new(queue)?,
            in_flight: VecDeque::with_capacity(MAX_IN_FLIGHT + 1),
            spare: Vec::with_capacity(MAX_IN_FLIGHT + 1),
            hazards: Hazards::default(),
            pacer: Pacer::default(),
            uses_thread: false,
            idle_thread: None,
            usage: Usage::default(),
            foreign_write: 0,
            poison: None,
            pending_copies: PendingCopies::default(),
            clock: Clock::new(queue.timestamp_bits(), device.info().limits().timestamp_period),
            queries: Queries::default(),
            submissions: Submissions::new(queue, &timeline),
            timeline,
            queue: queue.clone(),
            device: device.clone(),
        })
    }

    /// Adds a command, behind a barrier if it needs one. After a failure it was not accepted.
    ///
    /// # Safety
    ///
    /// The operands must be this device's, be those that the action documents, and meet Vulkan's
    /// rules for it.
    #[inline]
    pub(super) unsafe fn record(
        &mut self,
        action: &Action<'_>,
        operands: &[Operand<'_>],
    ) -> Result<()> {
        let cost = action.cost(operands);
        self.make_room(cost, matches!(action, Action::Dispatch(_)))?;
        // SAFETY: the caller's promise.
        unsafe { self.record_in_open_batch(action, operands, cost) }
    }

    /// [`Self::record`], after [`Self::make_room`].
    ///
    /// # Safety
    ///
    /// As for `record`.
    #[inline(always)]
    pub(super) unsafe fn record_in_open_batch(
        &mut self,
        action: &Action<'_>,
        operands: &[Operand<'_>],
        cost: f32,
    ) -> Result<()> {
        let mut needs_barrier = self.hazards.is_unknown();
        for operand in operands {
            let index = self.hold(*operand);
            needs_barrier |= self.hazards.conflicts(&operand.access(index));
        }
        if let Action::Dispatch(call) = action {
            self.open.kernels.add(&call.pipeline, call.group_count());
        }
        self.open.recorder.open()?;
        self.hazards.begin_command(needs_barrier);
        for operand in operands {
            self.hazards.note(operand.access(self.usage.index(operand.resource)));
        }
        self.pacer.add(1, cost);
        // SAFETY: the caller's promise, and the batch now holds what the command uses.
        unsafe { self.open.recorder.record(needs_barrier, action, operands) }
    }

    /// [`Self::record`], for a command of an eager run, whose batches are all timed.
    ///
    /// # Safety
    ///
    /// As for `record`.
    pub(super) unsafe fn record_in_run(
        &mut self,
        run: &Arc<EagerRun>,
        action: &Action<'_>,
        operands: &[Operand<'_>],
    ) -> Result<()> {
        let cost = action.cost(operands);
        self.make_room(cost, false)?;
        self.start_timer()?;
        // SAFETY: the caller's promise.
        unsafe { self.record_in_open_batch(action, operands, cost) }?;
        self.open.eager_runs.add(run, 1);
        Ok(())
    }

    /// Adds recorded commands, which were made for this stream's queue family.
    pub(super) fn replay(&mut self, recording: &Arc<Recording>) -> Result<()> {
        let cost = recording.cost();
        self.make_room(cost, true)?;
        self.end_commands()?;
        self.open.recorder.append(&recording.recorder);
        self.open.recordings.add(recording, 1);
        for (resource, write) in &recording.resources {
            self.note_use(resource, *write);
        }
        for (kernel, _) in &recording.kernels.0 {
            self.open.kernels.add(kernel, 0);
        }
        self.hazards.admit_unknown();
        self.pacer.add(recording.commands, cost);
        Ok(())
    }

    /// Orders all later commands after all earlier ones.
    pub(super) fn barrier(&mut self) -> Result<()> {
        let mut encoder = self.open.recorder.encoder()?;
        if self.hazards.reset() {
            encoder.barrier(Barrier::Commands);
        }
        Ok(())
    }

    /// Makes the open batch, and so all later ones, wait for a point. It must have been submitted
    /// already, or be the host's to signal: a queue that waits for its own later work never ends.
    pub(super) fn wait_for(&mut self, point: Point) {
        let same = |known: &&mut Point| Arc::ptr_eq(&known.timeline, &point.timeline);
        match self.open.waits.iter_mut().find(same) {
            Some(known) => known.value = known.value.max(point.value),
            None => self.open.waits.push(point),
        }
    }

    /// As [`Self::wait_for`], where the host writes memory for later commands and then signals.
    pub(super) fn wait_for_host(&mut self, point: Point) -> Result<()> {
        self.open.recorder.encoder()?.barrier(Barrier::FromHost);
        self.wait_for(point);
        Ok(())
    }

    /// Counts an operand as used by the open batch, which keeps it alive. Returns the stream's
    /// number for its resource.
    #[inline(always)]
    pub(super) fn hold(&mut self, operand: Operand<'_>) -> usize {
        let (index, is_first) = self.note_use(operand.resource, operand.write);
        if is_first {
            self.open.resources.push(operand.resource.clone());
        }
        index
    }

    /// Returns the resource's number, and whether this is its first use in the open batch.
    #[inline(always)]
    fn note_use(&mut self, resource: &Resource, write: bool) -> (usize, bool) {
        let index = self.usage.index(resource);
        let last = &mut self.usage.entries[index];
        if write {
            last.write = self.open.value;
            self.open.needs_host_barrier |= resource.is_read_by_host();
        }
        (index, std::mem::replace(&mut last.any, self.open.value) != self.open.value)
    }

    /// The last batch that must complete before someone else may use an operand so.
    pub(super) fn last_conflict(&self, operand: Operand<'_>) -> u64 {
        let last = self.usage.get(operand.resource);
        self.foreign_write.max(if operand.write { last.any } else { last.write })
    }

    /// The value of the batch being recorded.
    pub(super) fn open_value(&self) -> u64 {
        self.open.value
    }

    pub(super) fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    pub(super) fn is_complete(&self, value: u64) -> Result<bool> {
        Ok(value < self.open.value && self.timeline.has_reached(value)?)
    }

    /// Whether any work comes after batch `value` and may not be done yet.
    pub(super) fn has_work_after(&self, value: u64) -> Result<bool> {
        let last = self.open.value - u64::from(self.open.recorder.is_empty());
        Ok(last > value && !self.is_complete(last)?)
    }

    /// Whether it has as many batches in flight as it usually may.
    #[inline]
    pub(super) fn is_deep(&self) -> bool {
        self.in_flight.len() >= MAX_IN_FLIGHT
    }

    /// The batch to wait for before adding work, if too many are in flight even with `allowance`
    /// more than usual.
    pub(super) fn backlog(&self, allowance: usize) -> Option<Point> {
        let excess = self.in_flight.len().checked_sub(MAX_IN_FLIGHT + allowance)?;
        Some(self.point(self.in_flight[excess].value))
    }

    fn point(&self, value: u64) -> Point {
        Point { timeline: self.timeline.clone(), value }
    }

    /// Submits all queued work, and gives the point at which it is done.
    pub(super) fn flush(&mut self) -> Result<Point> {
        self.flush_to(self.open.value - u64::from(self.open.is_empty()))
    }

    /// Makes sure that batch `value` is submitted, and gives its point.
    pub(super) fn flush_to(&mut self, value: u64) -> Result<Point> {
        if value == self.open.value {
            self.submit()?;
            self.pacer = Pacer::default();
        }
        Ok(self.point(value))
    }

    /// Submits a full batch before more is added, so that a failure refuses only the new work.
    #[inline]
    pub(super) fn make_room(&mut self, cost: f32, dispatches: bool) -> Result<()> {
        if self.pacer.is_full(cost) {
            self.submit_and_go_on(dispatches)?;
        }
        if dispatches && self.open.started.is_none() && self.pacer.wants_timing(cost) {
            self.start_timer()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn submit_and_go_on(&mut self, dispatches: bool) -> Result<()> {
        self.submit()?;
        self.pacer.go_on();
        if dispatches && self.uses_thread && self.pacer.is_long_run() {
            let thread = self.idle_thread.take();
            let thread = thread.unwrap_or_else(|| RecordingThread::new(&self.device));
            self.open.recorder.set_thread(Some(thread));
        }
        Ok(())
    }

    /// After a failure the batch stays open, and later commands join it.
    fn submit(&mut self) -> Result<()> {
        self.check_poison()?;
        self.idle_thread = self.open.recorder.set_thread(None).or(self.idle_thread.take());
        self.stop_timer()?;
        if self.open.needs_host_barrier {
            self.open.recorder.encoder()?.barrier(Barrier::ToHost);
            self.open.needs_host_barrier = false;
        }
        self.end_commands()?;
        if self.spare.is_empty() {
            self.spare.push(Batch::new(&self.queue)?);
        }
        let (done, Batch { recorder, waits, signals, .. }) =
            (self.point(self.open.value), &self.open);
        self.submissions.prepare(done.value, self.open.kernels.0.iter().map(|(kernel, _)| kernel));
        // SAFETY: the commands were ended, and the batch holds all they use until it is collected.
        unsafe { recorder.submit(&self.queue, waits, signals.iter().chain([&done])) }?;
        self.submissions.submitted(done.value);
        if let Some(mut next) = self.spare.pop() {
            next.value = done.value + 1;
            self.in_flight.push_back(std::mem::replace(&mut self.open, next));
        }
        // Tidying up now overlaps the GPU's work. If it fails, the next call that waits finds out.
        if self.in_flight.len() > 1
            && let Err(error) = self.collect()
        {
            log::debug!("completed batches stay held for now: {error}");
        }
        Ok(())
    }

    fn end_commands(&mut self) -> Result<()> {
        self.open.recorder.end().map_err(|cause| self.poison(cause))
    }

    /// Notes that accepted work is lost. Every later call gets the error that this returns.
    pub(super) fn poison(&mut self, cause: Error) -> Error {
        let lost =
            || cause.context("queued work was lost, so this context is unusable; make a new one");
        self.poison.get_or_insert_with(lost).clone()
    }

    /// Makes sure that the open batch never runs, and hands back the reason.
    pub(super) fn abandon(&mut self, cause: Error) -> Error {
        self.poison.get_or_insert(cause).clone()
    }

    #[inline]
    pub(super) fn check_poison(&self) -> Result<()> {
        match &self.poison {
            Some(cause) => Err(cause.clone()),
            None => self.pending_copies.check(),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.check_poison().is_ok()
            && self.device.alive().is_ok()
            && let Err(error) = self.flush()
        {
            log::warn!("a context was dropped with work that cannot be submitted: {error}");
        }
        if let Err(error) = self.timeline.drain(self.open.value - 1) {
            log::error!("leaking a context's resources, which may still be in use: {error}");
            let in_use = (std::mem::take(&mut self.in_flight), std::mem::take(&mut self.queries));
            std::mem::forget((in_use, self.timeline.clone()));
        }
    }
}
