//! Takes back what completed batches hold.

use super::Stream;
use crate::{error::Result, plan::pacer::MAX_IN_FLIGHT, raw::Point};

impl Stream {
    /// Recycles the completed batches.
    pub(in crate::context) fn collect(&mut self) -> Result<()> {
        self.pending_copies.forget_arrived();
        let Some(newest) = self.in_flight.back() else { return Ok(()) };
        self.timeline.has_reached(newest.value)?;
        let completed = self.timeline.seen();
        self.submissions.completed(completed);
        self.forget_hazards_if_idle(completed);
        while let Some(mut batch) = self.in_flight.pop_front_if(|batch| batch.value <= completed) {
            self.learn_from(&batch)?;
            // SAFETY: the timeline has passed it.
            unsafe { batch.reset() }?;
            if self.spare.len() <= MAX_IN_FLIGHT {
                self.spare.push(batch);
            }
        }
        Ok(())
    }

    /// Lets go of the resources of the batches that have been seen to complete, so that a context
    /// which goes idle after a read holds no dropped buffer. The rest of [`Self::collect`] calls
    /// the driver, and is left for a time when it can overlap the GPU's work.
    pub(in crate::context) fn release_resources(&mut self) {
        let seen = self.timeline.seen();
        self.forget_hazards_if_idle(seen);
        let completed = self.in_flight.partition_point(|batch| batch.value <= seen);
        for batch in self.in_flight.range_mut(..completed).rev() {
            if std::mem::replace(&mut batch.is_released, true) {
                break;
            }
            batch.resources.clear();
        }
    }

    /// Once the host has seen all work complete, the next command needs no barrier: the signal made
    /// every write available, and [a submission makes them visible][memory model].
    ///
    /// [memory model]: https://docs.vulkan.org/spec/latest/appendices/memorymodel.html#memory-model-vulkan-availability-visibility
    fn forget_hazards_if_idle(&mut self, completed: u64) {
        if completed + 1 == self.open.value && self.open.recorder.is_empty() {
            self.hazards.reset();
        }
    }

    /// Frees all that is kept only for reuse.
    pub(in crate::context) fn trim(&mut self) -> Result<()> {
        self.collect()?;
        self.spare.clear();
        self.queries.trim();
        Ok(())
    }

    /// Submits all queued work, and gives the point at which it is done. It does neither if the
    /// work waits for a user's semaphore, whose signal may be for the caller's own thread to give.
    pub(in crate::context) fn flush_unless_blocked(&mut self) -> Result<Option<Point>> {
        self.is_complete(self.foreign_write)?.then(|| self.flush()).transpose()
    }

    /// Whether it has no work that is queued or in flight, as of the last `collect`.
    pub(in crate::context) fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.open.is_empty()
    }
}
