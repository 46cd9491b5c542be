//! The way that commands take while something watches them: the validation layer, a labelled
//! region, a profile or one of vkrun's own checks. Otherwise all this costs one atomic load.

mod non_finite;
mod profiler;
mod region;

use std::{
    panic::Location,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::{Mutex, MutexGuard};
pub use region::Region;
pub(super) use region::Regions;

use self::{non_finite::Snapshots, profiler::Profiler};
use super::{Context, core::Streams, handle::Arg, stream::Stream};
use crate::{
    debug::{LayerPlan, Site, SpanKind},
    error::Result,
    message::BoundResource,
    raw::{Action, Launch, Operand},
    runtime::Adapter,
};

/// What watches a context's commands.
pub(super) struct Observer {
    /// The reasons to watch: the configuration, a profile, and each open region.
    reasons: AtomicUsize,
    is_validating: bool,
    /// Whether the layer's findings come after a shader ran, and need the journal.
    keeps_journal: bool,
    /// An older layer reports during the submission. It does not say which dispatch printed, and
    /// of those in one command buffer it names the wrong one at fault, and only one.
    submits_singly: bool,
    sets_checkpoints: bool,
    /// Cleared by the first finding, after which every result is suspect.
    checks_non_finite: AtomicBool,
    regions: Mutex<Regions>,
    profiler: Mutex<Option<Profiler>>,
}

impl Observer {
    pub(super) fn new(adapter: &Adapter) -> Self {
        let (modes, checks) = (adapter.validation_modes(), adapter.settings().checks);
        let is_validating = !modes.is_empty();
        Self {
            reasons: AtomicUsize::new(
                (is_validating || checks.non_finite || checks.checkpoints).into(),
            ),
            is_validating,
            keeps_journal: modes.instruments_shaders(),
            submits_singly: adapter
                .device()
                .layer_version()
                .is_some_and(|it| !LayerPlan::is_modern(it)),
            sets_checkpoints: checks.checkpoints,
            checks_non_finite: AtomicBool::new(checks.non_finite),
            regions: Mutex::default(),
            profiler: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.reasons.load(Relaxed) != 0
    }

    /// Whether a graph must be replayed command by command, and not from its command buffers.
    pub(super) fn needs_each_command(&self) -> bool {
        self.is_active()
            && (self.keeps_journal
                || self.sets_checkpoints
                || self.checks_non_finite.load(Relaxed)
                || self.profiler.lock().is_some())
    }
}

/// A command, as those who watch it need to know it.
pub(super) struct Command<'a, A> {
    pub name: &'a str,
    pub launch: Option<&'a Launch<'a>>,
    pub caller: Option<&'static Location<'static>>,
    pub regions: &'a Regions,
    pub cost: f32,
    pub args: A,
}

impl<'a, A: Iterator<Item = Arg<'a>> + Clone> Command<'_, A> {
    fn site(&self) -> Site {
        let parameters = self.launch.iter().flat_map(|launch| &launch.pipeline.parameters);
        let bindings = parameters.zip(self.args.clone()).filter_map(|(parameter, arg)| {
            let parameter = parameter.as_ref()?;
            Some(BoundResource {
                name: parameter.name.to_string(),
                set: parameter.set,
                binding: parameter.binding,
                element: parameter.element,
                resource: arg.handle.name.lock().clone(),
                size_bytes: arg.size,
            })
        });
        Site {
            kernel: self.launch.map(|launch| launch.pipeline.name.clone()),
            caller: self.caller,
            bindings: bindings.collect(),
            regions: self.regions.names().iter().map(ToString::to_string).collect(),
        }
    }
}

impl Context {
    /// [`Context::submit`] under observation.
    #[cold]
    #[inline(never)]
    pub(super) fn submit_observed<'a>(
        &self,
        action: &Action<'_>,
        args: impl Iterator<Item = Arg<'a>> + Clone,
    ) -> Result<()> {
        let lock = || {
            let streams = self.core.lock()?;
            args.clone().try_for_each(|arg| arg.check(&self.core)).map(|()| streams)
        };
        let (operands, regions) =
            (args.clone().filter_map(Arg::operand), self.core.observer.regions());
        // SAFETY: the caller checked the arguments, and `lock` checks that they are this device's.
        unsafe { self.record_observed(action, args.clone(), operands, &regions, lock) }?;
        self.adapter().deliver_messages()
    }

    /// Records a command under observation. `lock` gives the streams, once it has checked that the
    /// arguments may be used.
    ///
    /// # Safety
    ///
    /// As for [`Stream::record`]. `args` and `operands` must correspond.
    pub(super) unsafe fn record_observed<'a, 's>(
        &'s self,
        action: &Action<'_>,
        args: impl Iterator<Item = Arg<'a>> + Clone,
        operands: impl Iterator<Item = Operand<'a>> + Clone,
        regions: &Regions,
        lock: impl FnOnce() -> Result<MutexGuard<'s, Streams>>,
    ) -> Result<()> {
        let (name, launch) = match action {
            Action::Dispatch(launch) => (launch.pipeline.name.as_str(), Some(launch)),
            Action::Fill(_) | Action::ClearImage => ("fill", None),
            Action::PrepareImage => ("prepare image", None),
            _ => ("copy", None),
        };
        let (caller, cost) = (launch.map(|launch| launch.caller), action.cost(operands.clone()));
        let command = Command { name, launch, caller, regions, cost, args };

        let checked = launch.filter(|_| self.core.observer.checks_non_finite.load(Relaxed));
        let snapshots = checked.map(|launch| Snapshots::new(self, launch, operands.clone()));
        let snapshots = snapshots.transpose()?;

        let mut streams = lock()?;
        snapshots.iter().try_for_each(|snapshots| snapshots.take_before(&mut streams.main))?;
        // SAFETY: the caller's promise.
        let record =
            |main: &mut Stream| unsafe { main.record_in_open_batch(action, operands, cost) };
        self.watch(&mut streams.main, &command, record)?;
        let Some(snapshots) = snapshots else { return Ok(()) };
        let done = snapshots.take_after(&mut streams.main)?;
        drop(streams);
        done.wait()?;
        if let Some(message) = snapshots.compare(|| command.site())?
            && self.core.observer.checks_non_finite.swap(false, Relaxed)
        {
            self.adapter().inbox().post(message);
        }
        Ok(())
    }

    /// Surrounds `record`, which adds the command to `main`, with all that watches it.
    pub(super) fn watch<'a>(
        &self,
        main: &mut Stream,
        command: &Command<'_, impl Iterator<Item = Arg<'a>> + Clone>,
        record: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> Result<()> {
        let (observer, inbox) = (&self.core.observer, self.adapter().inbox());
        let _host = observer.host_span(command.name);
        // A full batch goes first, so that nothing found or timed in it is taken for this command's.
        main.make_room(command.cost, command.launch.is_some())?;
        let mut encoder = main.encoder()?;
        encoder.set_labels(command.regions.names());
        if let Some(launch) = command.launch.filter(|_| observer.sets_checkpoints) {
            encoder.checkpoint(&launch.pipeline);
        }
        let commands = encoder.id();

        let kind = if command.launch.is_some() { SpanKind::Dispatch } else { SpanKind::Transfer };
        observer.time(main, kind, command, |main| match observer.is_validating {
            true => inbox.blaming(|| command.site(), || record(main)).0,
            false => record(main),
        })?;

        if observer.keeps_journal && command.launch.is_some() {
            let site = Arc::new(command.site());
            main.keep(inbox.journal.add_dispatch(commands, site.clone()));
            if observer.submits_singly
                && let (Err(error), _) = inbox.blaming(|| Site::clone(&site), || main.flush())
            {
                log::debug!("the dispatch stays queued for the next flush: {error}");
            }
        }
        Ok(())
    }
}
