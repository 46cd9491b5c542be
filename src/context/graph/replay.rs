//! Queues a graph's work.

use std::panic::Location;

use parking_lot::MutexGuard;

use super::{Graph, layout::Layout};
use crate::{
    context::{
        capture::{self, Capture, CaptureScope},
        command::{Arg, Caller, Command},
        core::Streams,
        hook::Observed,
        stream::EagerRun,
    },
    error::{ErrorKind, Result},
    plan::pacer::BUDGET,
};

impl Graph {
    /// Queues the graph's work on its context, in order with eager work, even while an earlier
    /// replay is pending.
    ///
    /// On a thread that is capturing on that context, its steps join the capture as they are now.
    /// Later updates of this graph do not reach the new one.
    ///
    /// # Errors
    /// If a buffer that it uses is mapped. If the driver fails, the graph may have been queued in
    /// part.
    #[doc(alias = "cudaGraphLaunch")]
    #[track_caller]
    pub fn replay(&self) -> Result<()> {
        let core = &self.context.core;
        core.adapter.device().alive()?;
        let layout = &self.contents.schedule(core)?.layout;
        if let Some(capture) = capture::on_this_thread(core, CaptureScope::Implicit) {
            return self.add_to(&capture, layout);
        }
        if core.observer.is_active() {
            self.note_eager(Location::caller());
        }
        // In strict mode a finding of the sanitizer is an error, which waits until all has run.
        let mut finding = Ok(());
        for segment in 0..layout.segments.len() {
            match core.observer.needs_each_command() {
                true => self.run_observed(layout, segment, &mut finding),
                false => self.run(layout, segment),
            }?;
        }
        finding.and(self.context.adapter().deliver_messages())
    }

    /// Tells the captures that other threads have open of a replay that does not join them.
    #[cold]
    fn note_eager(&self, caller: Caller) {
        for step in &self.contents.steps {
            step.command.with_command(|command| {
                capture::note_eager(&self.context.core, &Command { caller, ..*command });
            });
        }
    }

    /// Adds the steps to another capture in level order, because the sharing of memory between
    /// temporaries relies on that order.
    fn add_to(&self, capture: &Capture, layout: &Layout) -> Result<()> {
        let around = self.context.core.observer.regions();
        // Explicit barriers cannot be derived from the operands. So if the graph has any, every
        // barrier between its levels is added to the capture as an explicit one.
        let keeps_barriers = self.contents.steps.iter().any(|step| step.explicit_barrier);
        for segment in 0..layout.segments.len() {
            for (after_barrier, step) in self.contents.segment(layout, segment) {
                if after_barrier && keeps_barriers {
                    capture.add_barrier()?;
                }
                let mut command = step.command.clone();
                for arg in &mut command.args {
                    arg.handle = layout.backing(&arg.handle).clone();
                }
                capture.add_owned(command, around.with(&step.regions))?;
            }
        }
        Ok(())
    }

    fn lock(&self) -> Result<MutexGuard<'_, Streams>> {
        let core = &self.context.core;
        let streams = core.lock()?;
        let mut pinned = self.contents.uses.pinned.values();
        pinned.try_for_each(|handle| Arg::whole(handle, false).check(core))?;
        Ok(streams)
    }

    /// Queues one segment. If it is expected to run long, or its time is unknown, its steps are
    /// recorded again one by one, because only then can it be split into batches that are short
    /// enough for the driver's watchdog. The cost of recording is negligible beside such work.
    fn run(&self, layout: &Layout, segment: usize) -> Result<()> {
        let recording = self.contents.recording(&self.context.core, segment)?;
        if recording.cost() < BUDGET {
            return self.lock()?.main.replay(recording);
        }
        let run = EagerRun::new(recording);
        for (after_barrier, step) in self.contents.segment(layout, segment) {
            let main = &mut self.lock()?.main;
            if after_barrier {
                main.barrier()?;
            }
            // SAFETY: the step was checked when it was captured, and every operand has memory.
            unsafe { main.record_in_run(&run, &step.command.action, &layout.operands(step)) }?;
        }
        Ok(())
    }

    fn run_observed(
        &self,
        layout: &Layout,
        segment: usize,
        finding: &mut Result<()>,
    ) -> Result<()> {
        let core = &self.context.core;
        let around = core.observer.regions();
        for (after_barrier, step) in self.contents.segment(layout, segment) {
            if after_barrier {
                core.lock()?.main.barrier()?;
            }
            let (operands, regions) = (&layout.operands(step), &around.with(&step.regions));
            let outcome = step.command.with_command(|command| {
                let observed = Observed { core, command, operands, regions };
                // SAFETY: the step was checked when it was captured, and every operand has memory.
                unsafe { observed.record(|| self.lock(), |_| Ok(())) }
            });
            match outcome {
                Err(error) if error.kind() == ErrorKind::Validation => {
                    *finding = finding.clone().and(Err(error))
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }
}
