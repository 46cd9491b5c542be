//! Commands recorded once, to be replayed in many batches.

use std::sync::Arc;

use super::batch::Workload;
use crate::{
    error::Result,
    raw::{Action, Barrier, Operand, Recorder, Resource},
};

/// A command buffer with all that it uses. It starts with a barrier, so it can follow anything.
pub(in crate::context) struct Recording {
    pub(super) recorder: Recorder,
    /// Each resource, and whether it is written.
    pub(super) resources: Vec<(Arc<Resource>, bool)>,
    pub(super) workload: Workload,
    pub(super) commands: usize,
    transfer_cost: f32,
}

impl Recording {
    /// `recorder` must be replayable and empty.
    pub(in crate::context) fn new(recorder: Recorder) -> Self {
        let workload = Workload::default();
        Self { recorder, resources: Vec::new(), workload, commands: 0, transfer_cost: 0.0 }
    }

    /// # Safety
    ///
    /// As for [`Stream::record`](super::Stream::record), and `after_barrier` must be true if the
    /// command conflicts with one since the last barrier.
    pub(in crate::context) unsafe fn add<'a>(
        &mut self,
        after_barrier: bool,
        labels: &[Arc<str>],
        action: &Action<'_>,
        operands: impl Iterator<Item = Operand<'a>> + Clone,
    ) -> Result<()> {
        let mut encoder = self.recorder.encoder()?;
        if after_barrier || self.commands == 0 {
            encoder.barrier(Barrier::Commands);
        }
        encoder.set_labels(labels);
        self.commands += 1;
        self.resources.extend(operands.clone().map(|op| (op.resource.clone(), op.write)));
        match action {
            Action::Dispatch(launch) => self.workload.add(&launch.pipeline, launch.group_count()),
            _ => self.transfer_cost += action.cost(operands.clone()),
        }
        // SAFETY: the caller's promise, and the recording now holds what the command uses.
        unsafe { encoder.encode(action, operands) }
    }

    pub(in crate::context) fn finish(mut self) -> Result<Arc<Self>> {
        self.recorder.end()?;
        self.resources.sort_unstable_by_key(|(resource, write)| (resource.id(), !write));
        self.resources.dedup_by_key(|(resource, _)| resource.id());
        Ok(Arc::new(self))
    }

    /// The expected GPU time in nanoseconds.
    pub(in crate::context) fn cost(&self) -> f32 {
        let dispatches = self.workload.0.iter().map(|(pipeline, groups)| pipeline.cost.of(*groups));
        self.transfer_cost + dispatches.sum::<f32>()
    }

    /// The emptied recorder, for another recording.
    pub(in crate::context) fn into_recorder(mut self) -> Result<Recorder> {
        // SAFETY: batches share a recording while it is pending, so its sole owner's is not.
        unsafe { self.recorder.reset() }?;
        Ok(self.recorder)
    }
}
