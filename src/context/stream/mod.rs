//! Turns commands into batches on one queue: barriers, pacing, submission and lifetimes.

mod batch;
mod deliveries;
mod foreign;
mod marks;
mod recording;
mod timing;

use std::{collections::VecDeque, sync::Arc};

use batch::Batch;
pub(super) use deliveries::{Deliveries, Delivery};
pub(super) use recording::Recording;
use timing::Queries;

use crate::{
    error::{Error, Result},
    plan::{
        hazards::{Hazards, grow},
        pacer::{MAX_IN_FLIGHT, Pacer},
        ticks::Clock,
    },
    raw::{Action, Barrier, Device, Flight, Operand, Point, Queue, Resource, Timeline},
};

/// The values of the last batches to use and to write a resource; 0 for none.
///
/// A resource outlives its batches, so what a new one inherits with its id is long complete.
#[derive(Clone, Copy, Default)]
struct LastUse {
    any: u64,
    write: u64,
}

/// Batches in order on one queue. Batch `n` raises the timeline to `n`.
pub(super) struct Stream {
    open: Batch,
    in_flight: VecDeque<Batch>,
    spare: Vec<Batch>,
    hazards: Hazards,
    pacer: Pacer,
    /// By resource id.
    last_use: Vec<LastUse>,
    /// The last batch that waited for someone else's work, which counts as writing everything.
    foreign_write: u64,
    /// Why accepted work was lost, if some was.
    poison: Option<Error>,
    pub deliveries: Deliveries,
    clock: Option<Clock>,
    queries: Queries,
    flight: Arc<Flight>,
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
            last_use: Vec::new(),
            foreign_write: 0,
            poison: None,
            deliveries: Deliveries::default(),
            clock: Clock::new(queue.timestamp_bits(), device.info().limits().timestamp_period),
            queries: Queries::default(),
            flight: Flight::new(queue, &timeline),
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
    pub(super) unsafe fn record<'a>(
        &mut self,
        action: &Action<'_>,
        operands: impl Iterator<Item = Operand<'a>> + Clone,
    ) -> Result<()> {
        let cost = action.cost(operands.clone());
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
    pub(super) unsafe fn record_in_open_batch<'a>(
        &mut self,
        action: &Action<'_>,
        operands: impl Iterator<Item = Operand<'a>> + Clone,
        cost: f32,
    ) -> Result<()> {
        for operand in operands.clone() {
            self.hold(operand);
        }
        if let Action::Dispatch(launch) = action {
            self.open.workload.add(&launch.pipeline, launch.group_count());
        }
        let mut encoder = self.open.recorder.encoder()?;
        if self.hazards.admit(operands.clone().map(|operand| operand.access())) {
            encoder.barrier(Barrier::Commands);
        }
        self.pacer.add(1, cost);
        // SAFETY: the caller's promise, and the batch now holds what the command uses.
        unsafe { encoder.encode(action, operands) }
    }

    /// Adds recorded commands, which were made for this stream's queue family.
    pub(super) fn replay(&mut self, recording: &Arc<Recording>) -> Result<()> {
        let cost = recording.cost();
        self.make_room(cost, true)?;
        self.end_commands()?;
        self.open.recorder.append(&recording.recorder);
        self.open.recordings.push(recording.clone());
        for (resource, write) in &recording.resources {
            self.note_use(resource, *write);
        }
        for (pipeline, groups) in &recording.workload.0 {
            self.open.workload.add(pipeline, *groups);
        }
        self.hazards.admit_unknown();
        self.pacer.add(recording.commands, cost);
        Ok(())
    }

    /// Orders all later commands after all earlier ones.
    pub(super) fn barrier(&mut self) -> Result<()> {
        let mut encoder = self.open.recorder.encoder()?;
        if self.hazards.settle() {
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

    /// Counts an operand as used by the open batch, which keeps it alive.
    #[inline(always)]
    pub(super) fn hold(&mut self, operand: Operand<'_>) {
        if self.note_use(operand.resource, operand.write) {
            self.open.resources.push(operand.resource.clone());
        }
    }

    /// Says whether this is the resource's first use in the open batch.
    #[inline(always)]
    fn note_use(&mut self, resource: &Resource, write: bool) -> bool {
        if resource.id() >= self.last_use.len() {
            grow(&mut self.last_use, resource.id());
        }
        let last = &mut self.last_use[resource.id()];
        if write {
            last.write = self.open.value;
            self.open.owes_host_barrier |= resource.is_mapped();
        }
        std::mem::replace(&mut last.any, self.open.value) != self.open.value
    }

    /// The last batch that must complete before someone else may use an operand so.
    pub(super) fn last_conflict(&self, operand: Operand<'_>) -> u64 {
        let last = self.last_use.get(operand.resource.id()).copied().unwrap_or_default();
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

    /// The batch to wait for before adding work, if too many are in flight.
    #[inline]
    pub(super) fn backlog(&mut self) -> Option<Point> {
        (self.in_flight.len() >= MAX_IN_FLIGHT).then(|| self.point(self.in_flight[0].value))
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
            self.submit()?;
            self.pacer.go_on();
        }
        if dispatches
            && self.open.started.is_none()
            && self.clock.is_some()
            && self.pacer.wants_timing(cost)
        {
            self.start_timer()?;
        }
        Ok(())
    }

    /// After a failure the batch stays open, and later commands join it.
    fn submit(&mut self) -> Result<()> {
        self.check_poison()?;
        self.stop_timer()?;
        if self.open.owes_host_barrier {
            self.open.recorder.encoder()?.barrier(Barrier::ToHost);
            self.open.owes_host_barrier = false;
        }
        self.end_commands()?;
        if self.spare.is_empty() {
            self.spare.push(Batch::new(&self.queue)?);
        }
        let (done, Batch { recorder, waits, signals, .. }) =
            (self.point(self.open.value), &self.open);
        self.flight.depart(done.value, self.open.workload.0.iter().map(|(kernel, _)| kernel));
        // SAFETY: the commands were ended, and the batch holds all they use until it is collected.
        unsafe { recorder.submit(&self.queue, waits, signals.iter().chain([&done])) }?;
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
        self.poison.clone().map_or_else(|| self.deliveries.check(), Err)
    }

    /// Recycles the completed batches.
    pub(super) fn collect(&mut self) -> Result<()> {
        self.deliveries.forget_arrived();
        let Some(newest) = self.in_flight.back() else { return Ok(()) };
        self.timeline.has_reached(newest.value)?;
        let completed = self.timeline.seen();
        self.flight.land(completed);
        while let Some(mut batch) = self.in_flight.pop_front_if(|batch| batch.value <= completed) {
            self.learn_from(&batch)?;
            // SAFETY: the timeline has passed it.
            unsafe { batch.reset() }?;
            self.spare.push(batch);
        }
        Ok(())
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
