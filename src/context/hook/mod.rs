//! The one place where a command meets all that observes it: labels, checkpoints, the profiler,
//! the validation layer's journal, the sanitizer and the check for NaNs.

mod non_finite;
mod sanitizer;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use parking_lot::MutexGuard;

use self::{non_finite::Snapshots, sanitizer::SanitizedRun};
use super::{
    command::Command,
    core::{Core, Streams},
    handle::Handle,
    observer::{Regions, Subject},
    stream::Stream,
};
use crate::{
    debug::{CallSite, SpanKind, not_checked},
    error::{Error, ErrorKind, Result},
    message::{BoundResource, Message},
    plan::memory::MemoryDomain,
    raw::{Action, Operand},
};

/// A command on its way to the main stream of a context that is being observed.
pub(super) struct Observed<'a> {
    pub core: &'a Arc<Core>,
    pub command: &'a Command<'a>,
    /// The memory of the command's operands, in their order.
    pub operands: &'a [Operand<'a>],
    pub regions: &'a Regions,
}

impl<'a> Observed<'a> {
    /// Records the command. `lock` gives the streams, once it has checked that the operands may be
    /// used. `append` runs right after the command, and writes the commands of an `Action::Raw`.
    ///
    /// In strict mode the sanitizer's first finding is an error, which comes after the command has run.
    ///
    /// # Safety
    ///
    /// As for [`Stream::record`].
    pub(super) unsafe fn record(
        &self,
        lock: impl Fn() -> Result<MutexGuard<'a, Streams>>,
        append: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> Result<()> {
        let checks_non_finite = &self.core.observer.checks_non_finite;
        let snapshots = if checks_non_finite.load(Relaxed) { Snapshots::new(self)? } else { None };
        let dispatch = self.command.action.dispatch();
        let run = match dispatch.and_then(|it| Some((it.pipeline.sanitized.as_deref()?, it.groups)))
        {
            Some((kernel, Some(groups))) => Some(SanitizedRun::new(self, kernel, groups)?),
            Some((kernel, None)) => {
                Some(SanitizedRun::new(self, kernel, self.indirect_grid(&lock)?)?)
            }
            None => None,
        };
        let with_hidden = run.as_ref().map(SanitizedRun::operands).transpose()?;
        let operands = with_hidden.as_deref().unwrap_or(self.operands);

        let mut streams = lock()?;
        snapshots.iter().try_for_each(|snapshots| snapshots.take_before(&mut streams.main))?;
        run.iter().try_for_each(|run| run.prepare(&mut streams.main))?;
        let cost = self.command.action.cost(operands);
        self.surround(&mut streams.main, cost, |main| {
            // SAFETY: the caller's promise, a sanitized kernel has its buffer, and `surround` has
            // made room.
            unsafe { main.record_in_open_batch(self.command.action, operands, cost) }?;
            append(main)
        })?;
        match self.finish_checks(streams, snapshots.as_ref(), run.as_ref()) {
            Ok(findings) => self.core.adapter.message_queue().deliver_now(findings),
            Err(error) => self.abandon_checks(error),
        }
    }

    /// Waits for the checks of a recorded command, and gives the sanitizer's findings.
    fn finish_checks(
        &self,
        mut streams: MutexGuard<'_, Streams>,
        snapshots: Option<&Snapshots<'_>>,
        run: Option<&SanitizedRun<'_>>,
    ) -> Result<Vec<Message>> {
        let copied = snapshots.map(|it| it.take_after(&mut streams.main)).transpose()?;
        let logged = run.map(|run| run.read_back(&mut streams.main)).transpose()?;
        drop(streams);
        logged.or(copied).iter().try_for_each(|done| self.core.wait_for_results(done))?;

        if let Some(snapshots) = snapshots
            && let Some(message) = snapshots.compare(|| self.site())?
            && self.core.observer.checks_non_finite.swap(false, Relaxed)
        {
            self.core.adapter.message_queue().push(message);
        }
        let Some(run) = run else {
            self.note_writes();
            return Ok(Vec::new());
        };
        run.finish()
    }

    /// The command will run although its checks have failed, so an error would have the caller
    /// queue it twice. Only a context that has failed, or an interrupted wait, still gives one.
    fn abandon_checks(&self, error: Error) -> Result<()> {
        self.note_writes();
        drop(self.core.lock_now()?);
        let mut notice = not_checked(format!("the findings of a dispatch were not read: {error}"));
        self.site().annotate(&mut notice, None);
        self.core.adapter.message_queue().deliver_now(vec![notice])?;
        if error.kind() == ErrorKind::Interrupted { Err(error) } else { Ok(()) }
    }

    /// Tells the sanitizer what a command without its checks has written.
    fn note_writes(&self) {
        match (self.command.action, self.command.operands.bound) {
            (Action::Copy, &[from, to]) => to.note_copy_of(from),
            _ => self
                .command
                .operands
                .iter()
                .filter(|arg| arg.write)
                .for_each(|arg| arg.note_written()),
        }
    }

    /// Waits for the grid of an indirect dispatch.
    fn indirect_grid(
        &self,
        lock: impl FnOnce() -> Result<MutexGuard<'a, Streams>>,
    ) -> Result<[u32; 3]> {
        let Some(&arguments) = self.operands.last() else { return Ok([0; 3]) };
        let size = size_of::<[u32; 3]>() as u64;
        let copy = Handle::buffer(self.core, size, MemoryDomain::Host)?;
        let done = {
            let main = &mut lock()?.main;
            let ends = [Operand { size, ..arguments }, Operand::write(copy.resource()?, 0, size)];
            // SAFETY: both are this device's buffers, and the arguments were checked to hold a grid.
            unsafe { main.record(&Action::Copy, &ends) }?;
            main.flush()?
        };
        self.core.wait_for_results(&done)?;
        Ok(bytemuck::pod_read_unaligned(host_bytes(&copy)?))
    }

    /// Surrounds `record`, which adds the command to `main`, with marks and timestamps, and ties
    /// the layer's findings to it.
    fn surround(
        &self,
        main: &mut Stream,
        cost: f32,
        record: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> Result<()> {
        let Self { core, command, regions, .. } = *self;
        let (observer, message_queue) = (&core.observer, core.adapter.message_queue());
        let dispatch = command.action.dispatch();
        let name = command.name();
        let _host = observer.host_span(&name);

        // A full batch goes first, so that nothing found or timed in it is taken for this command's.
        main.make_room(cost, dispatch.is_some())?;
        let mut encoder = main.encoder()?;
        encoder.set_labels(regions.names());
        if let Some(dispatch) = dispatch.filter(|_| observer.sets_checkpoints) {
            encoder.checkpoint(&dispatch.pipeline);
        }
        let commands = encoder.id();

        let kind = if dispatch.is_some() { SpanKind::Dispatch } else { SpanKind::Transfer };
        let unlabelled = dispatch.filter(|_| command.label.is_none());
        let kernel = unlabelled.and_then(|dispatch| dispatch.pipeline.identity.as_ref());
        let subject = Subject { name: &name, kernel, kind, caller: command.caller, regions };
        observer.time(main, subject, |main| match observer.is_validating {
            true => message_queue.with_call_site(|| self.site(), || record(main)).0,
            false => record(main),
        })?;

        if observer.keeps_journal && dispatch.is_some() {
            let site = Arc::new(self.site());
            main.keep(message_queue.journal.add_dispatch(commands, site.clone()));
            let count = observer.dispatches.fetch_add(1, Relaxed).wrapping_add(1);
            let most = core.adapter.device().workarounds().max_batch_dispatches;
            if most.is_some_and(|most| count.is_multiple_of(most))
                && let (Err(error), _) =
                    message_queue.with_call_site(|| CallSite::clone(&site), || main.flush())
            {
                log::debug!("the dispatch stays queued for the next flush: {error}");
            }
        }
        Ok(())
    }

    /// For each bound operand, its binding. A texel buffer's second operand has none.
    fn bindings(&self) -> impl Iterator<Item = Option<BoundResource>> {
        let parameters =
            self.command.action.dispatch().into_iter().flat_map(|it| &it.pipeline.parameters);
        parameters.zip(self.command.operands.bound).map(|(parameter, arg)| {
            let parameter = parameter.as_ref()?;
            Some(BoundResource {
                name: parameter.name.to_string(),
                set: parameter.set,
                binding: parameter.binding,
                element: parameter.element,
                resource: arg.handle.name.lock().clone(),
                size_bytes: arg.size,
            })
        })
    }

    /// The command, as a message describes it.
    fn site(&self) -> CallSite {
        CallSite {
            kernel: self.command.action.dispatch().map(|_| self.command.name().into_owned()),
            caller: Some(self.command.caller),
            bindings: self.bindings().flatten().collect(),
            regions: self.regions.names().iter().map(ToString::to_string).collect(),
        }
    }
}

/// The contents of a buffer in host memory that a check has made for itself.
fn host_bytes(copy: &Handle) -> Result<&[u8]> {
    // SAFETY: the buffer is ours alone, its last write is done, and `copy` keeps it mapped.
    Ok(unsafe { copy.resource()?.buffer().acquire(0..copy.size)?.as_ref() })
}
