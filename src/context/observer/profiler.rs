//! Times each command on the device, and the calls around it on the host.

use std::{
    collections::VecDeque,
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Observer, Regions};
use crate::{
    context::stream::Stream,
    debug::{Profile, Span, SpanKind},
    error::{Result, ensure, error},
    plan::{
        kernel_names::{KernelIdentity, KernelNames},
        ticks::Clock,
    },
    raw::Query,
};

/// The most commands in a profile, and the most host calls.
const MAX_SPANS: usize = 250_000;

/// What a profile says of a command, besides its times.
pub(in crate::context) struct Subject<'a> {
    pub name: &'a str,
    /// The kernel, if `name` is only its shader's, which other kernels may have too.
    pub kernel: Option<&'a KernelIdentity>,
    pub kind: SpanKind,
    pub caller: &'static Location<'static>,
    pub regions: &'a Regions,
}

/// The timestamps around a command, which have not been read yet.
struct Pending {
    /// The batch that writes them.
    batch: u64,
    queries: [Query; 2],
}

/// A profile that is being recorded.
pub(in crate::context) struct Profiler {
    /// One moment on the host's clock and on the device's.
    origin: (Instant, u64),
    clock: Clock,
    commands: Vec<(Span, Regions)>,
    /// For the last of `commands`, whose times are still zero.
    pending: VecDeque<Pending>,
    kernel_names: KernelNames,
    host: Vec<Span>,
    dropped: u64,
}

impl Profiler {
    /// Reads the times of the commands in batches up to `completed`. That frees their queries for
    /// reuse, which matters because a driver may spend hundreds of bytes on each.
    fn read_times(&mut self, completed: u64) -> Result<()> {
        while let Some(Pending { queries, .. }) =
            self.pending.front().filter(|it| it.batch <= completed)
        {
            let (start, end) = (queries[0].ticks()?, queries[1].ticks()?);
            let index = self.commands.len() - self.pending.len();
            let (span, _) = &mut self.commands[index];
            span.start = self.clock.between(self.origin.1, start);
            span.duration = self.clock.between(start, end);
            self.pending.pop_front();
        }
        Ok(())
    }

    /// All of its commands must have completed.
    pub(in crate::context) fn finish(mut self, device: &str) -> Result<Profile> {
        self.read_times(u64::MAX)?;
        for (name, commands) in self.kernel_names.into_new_names() {
            commands.into_iter().for_each(|index| self.commands[index].0.name.clone_from(&name));
        }
        let mut spans = region_spans(&self.commands);
        spans.extend(self.commands.into_iter().map(|(span, _)| span).chain(self.host));
        // Stable, so that a region comes before its first command.
        spans.sort_by_key(|span| span.start);
        Ok(Profile { device: device.to_owned(), spans, dropped: self.dropped })
    }
}

/// A span for each run of consecutive commands in one region, outer regions first.
fn region_spans(commands: &[(Span, Regions)]) -> Vec<Span> {
    let deepest = commands.iter().map(|(_, regions)| regions.names().len()).max().unwrap_or(0);
    let at_depth = |depth: usize| {
        let region =
            move |(_, regions): &(Span, Regions)| regions.names().get(depth).map(Arc::as_ptr);
        commands.chunk_by(move |a, b| region(a) == region(b)).filter_map(move |run| {
            let ((first, regions), (last, _)) = (run.first()?, run.last()?);
            Some(Span {
                name: regions.names().get(depth)?.to_string(),
                kind: SpanKind::Region,
                start: first.start,
                duration: (last.start + last.duration).saturating_sub(first.start),
                caller: None,
            })
        })
    };
    (0..deepest).flat_map(at_depth).collect()
}

impl Observer {
    /// `now` and `ticks` are the same moment on the host's clock and on the device's.
    pub(in crate::context) fn start_profile(
        &self,
        now: Instant,
        ticks: u64,
        clock: Clock,
    ) -> Result<()> {
        let mut profiler = self.profiler.lock();
        ensure!(profiler.is_none(), InvalidArgument, "this context is being profiled already");
        *profiler = Some(Profiler {
            origin: (now, ticks),
            clock,
            commands: Vec::new(),
            pending: VecDeque::new(),
            kernel_names: KernelNames::default(),
            host: Vec::new(),
            dropped: 0,
        });
        self.add_reason();
        Ok(())
    }

    pub(in crate::context) fn stop_profile(&self) -> Result<Profiler> {
        let profiler = self.profiler.lock().take().ok_or_else(|| {
            error!(InvalidArgument, "this context is not being profiled; call `start_profile`")
        })?;
        self.remove_reason();
        Ok(profiler)
    }

    /// Puts timestamps around `record`, if a profile has room for them.
    pub(in crate::context) fn time(
        &self,
        main: &mut Stream,
        Subject { name, kernel, kind, caller, regions }: Subject<'_>,
        record: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> Result<()> {
        let mut profiler = self.profiler.lock();
        let Some(profiler) = &mut *profiler else { return record(main) };
        profiler.read_times(main.timeline().seen())?;
        if profiler.commands.len() == MAX_SPANS {
            profiler.dropped += 1;
            return record(main);
        }
        let (start, _) = main.timestamp()?;
        record(main)?;
        let Ok((end, _)) = main.timestamp() else {
            // The command is accepted, so its call must not fail.
            profiler.dropped += 1;
            return Ok(());
        };
        profiler.pending.push_back(Pending { batch: main.open_value(), queries: [start, end] });
        if let Some(kernel) = kernel {
            profiler.kernel_names.add(name, kernel, profiler.commands.len());
        }
        let (name, caller) = (name.to_owned(), Some(caller));
        let span = Span { name, kind, start: Duration::ZERO, duration: Duration::ZERO, caller };
        profiler.commands.push((span, regions.clone()));
        Ok(())
    }

    /// Counts the time until the guard is dropped as the host's, if there is a profile.
    #[inline]
    pub(in crate::context) fn host_span<'a>(&'a self, name: &'a str) -> Option<HostSpan<'a>> {
        (self.is_active() && self.profiler.lock().is_some()).then(|| HostSpan {
            observer: self,
            name,
            start: Instant::now(),
        })
    }
}

pub(in crate::context) struct HostSpan<'a> {
    observer: &'a Observer,
    name: &'a str,
    start: Instant,
}

impl Drop for HostSpan<'_> {
    fn drop(&mut self) {
        let duration = self.start.elapsed();
        if let Some(profiler) = &mut *self.observer.profiler.lock()
            && profiler.host.len() < MAX_SPANS
        {
            let (name, start) = (self.name.to_owned(), self.start - profiler.origin.0);
            profiler.host.push(Span { name, kind: SpanKind::Host, start, duration, caller: None });
        }
    }
}
