//! Commands recorded once, to be replayed in many batches.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::tally::Tally;
use crate::{
    error::Result,
    plan::pacer::MeasuredCost,
    raw::{Action, Barrier, Operand, Pipeline, Recorder, Resource},
};

/// A command buffer with all that it uses. It starts with a barrier, so it can follow anything.
pub(in crate::context) struct Recording {
    pub(super) recorder: Recorder,
    /// Each resource, and whether it is written.
    pub(super) resources: Vec<(Arc<Resource>, bool)>,
    /// Each kernel, with its workgroups.
    pub(super) kernels: Tally<Pipeline>,
    pub(super) commands: usize,
    transfer_cost: f32,
    pub(super) measured: MeasuredCost,
}

impl Recording {
    /// `recorder` must be replayable and empty.
    pub(in crate::context) fn new(recorder: Recorder) -> Self {
        Self {
            recorder,
            resources: Vec::new(),
            kernels: Tally::default(),
            commands: 0,
            transfer_cost: 0.0,
            measured: MeasuredCost::default(),
        }
    }

    /// # Safety
    ///
    /// As for [`Stream::record`](super::Stream::record), and `after_barrier` must be true if the
    /// command conflicts with one since the last barrier.
    pub(in crate::context) unsafe fn add(
        &mut self,
        after_barrier: bool,
        labels: &[Arc<str>],
        action: &Action<'_>,
        operands: &[Operand<'_>],
    ) -> Result<()> {
        let mut encoder = self.recorder.encoder()?;
        if after_barrier || self.commands == 0 {
            encoder.barrier(Barrier::Commands);
        }
        encoder.set_labels(labels);
        self.commands += 1;
        self.resources.extend(operands.iter().map(|op| (op.resource.clone(), op.write)));
        match action {
            Action::Dispatch(call) => self.kernels.add(&call.pipeline, call.group_count()),
            _ => self.transfer_cost += action.cost(operands),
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

    /// The expected GPU time in nanoseconds. Until it has been timed as a whole, that is the sum of
    /// its kernels' estimates, which is too high by up to the number of kernels.
    pub(in crate::context) fn cost(&self) -> f32 {
        self.measured.get().unwrap_or_else(|| {
            let dispatches = self.kernels.counted().map(|(kernel, groups)| kernel.cost.of(groups));
            self.transfer_cost + dispatches.sum::<f32>()
        })
    }

    /// The emptied recorder, for another recording.
    pub(in crate::context) fn into_recorder(mut self) -> Result<Recorder> {
        // SAFETY: batches share a recording while it is pending, so its sole owner's is not.
        unsafe { self.recorder.reset() }?;
        Ok(self.recorder)
    }
}

/// One run of a recording's commands that is recorded afresh, and may spread over many batches. It
/// adds up their times, so that the recording learns its own.
pub(in crate::context) struct EagerRun {
    recording: Arc<Recording>,
    nanoseconds: AtomicU64,
    /// The commands whose batches have not been timed yet.
    untimed: AtomicU64,
}

impl EagerRun {
    pub(in crate::context) fn new(recording: &Arc<Recording>) -> Arc<Self> {
        let untimed = AtomicU64::new(recording.commands as u64);
        Arc::new(Self { recording: recording.clone(), nanoseconds: AtomicU64::new(0), untimed })
    }

    /// Notes a completed batch that held `commands` of the run. The stream's lock orders the calls.
    pub(super) fn add_batch(&self, time: Duration, commands: u64) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        if self.untimed.fetch_sub(commands, Relaxed) == commands {
            self.recording.measured.set(Duration::from_nanos(self.nanoseconds.load(Relaxed)));
        }
    }
}
