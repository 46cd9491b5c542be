//! Times each command on the device, and the calls around it on the host.

use std::{
    panic::Location,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use super::{Command, Observer, Regions};
use crate::{
    context::{Context, stream::Stream},
    debug::{Profile, Span, SpanKind},
    error::{Result, ensure, error},
    plan::ticks::Clock,
    raw::Query,
};

/// The most commands in a profile, and the most host calls.
const MAX_SPANS: usize = 250_000;

/// A command between two timestamps.
struct Timed {
    name: String,
    kind: SpanKind,
    caller: Option<&'static Location<'static>>,
    regions: Regions,
    queries: [Query; 2],
}

/// A profile that is being recorded.
pub(super) struct Profiler {
    /// One moment on both clocks.
    origin: (Instant, u64),
    clock: Clock,
    commands: Vec<Timed>,
    host: Vec<Span>,
    dropped: u64,
}

impl Context {
    /// Starts to time every dispatch, copy and fill of this context, those of its graphs included.
    ///
    /// Each then runs alone, between barriers, so that its time is its own. Work that would have
    /// overlapped takes longer in all. This waits for the work so far, to align the two clocks.
    ///
    /// ```
    /// # fn main() -> vkrun::Result<()> {
    /// let ctx = vkrun::Context::new()?;
    /// ctx.start_profile()?;
    /// ctx.zeros::<f32>(1024)?.fill(1.0)?;
    /// let profile = ctx.finish_profile()?;
    /// println!("{profile}");
    /// let trace: String = profile.to_trace();
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the queue has no timestamps, a profile is being recorded, or this is a capture.
    pub fn start_profile(&self) -> Result<()> {
        self.forbid_capture("start a profile")?;
        self.wait()?;
        let (query, clock) = self.core.lock()?.main.timestamp()?;
        self.core.flush()?.wait()?;
        let origin = (Instant::now(), query.ticks()?);

        let observer = &self.core.observer;
        let mut profiler = observer.profiler.lock();
        ensure!(profiler.is_none(), InvalidArgument, "this context is being profiled already");
        let (commands, host) = (Vec::new(), Vec::new());
        *profiler = Some(Profiler { origin, clock, commands, host, dropped: 0 });
        observer.reasons.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Waits for the work since [`start_profile`](Self::start_profile), and gives its times.
    ///
    /// # Errors
    /// If no profile was started, the device is lost, or this is a capture.
    pub fn finish_profile(&self) -> Result<Profile> {
        self.wait()?;
        let observer = &self.core.observer;
        let profiler = observer.profiler.lock().take().ok_or_else(|| {
            error!(InvalidArgument, "this context is not being profiled; call `start_profile`")
        })?;
        observer.reasons.fetch_sub(1, Relaxed);
        // For what other threads queued during the first wait.
        self.core.wait(Duration::MAX)?;
        profiler.finish(self.physical_device().name())
    }
}

impl Profiler {
    fn finish(self, device: &str) -> Result<Profile> {
        let Self { origin, clock, commands, host, dropped } = self;
        let mut timed = Vec::with_capacity(commands.len());
        for Timed { name, kind, caller, regions, queries: [start, end] } in commands {
            let (start, end) = (start.ticks()?, end.ticks()?);
            let (start, duration) = (clock.between(origin.1, start), clock.between(start, end));
            timed.push((Span { name, kind, start, duration, caller }, regions));
        }
        let mut spans = region_spans(&timed);
        spans.extend(timed.into_iter().map(|(span, _)| span).chain(host));
        // Stable, so that a region comes before its first command.
        spans.sort_by_key(|span| span.start);
        Ok(Profile { device: device.to_owned(), spans, dropped })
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
    /// Puts timestamps around `record`, if a profile has room for them.
    pub(super) fn time<A>(
        &self,
        main: &mut Stream,
        kind: SpanKind,
        command: &Command<'_, A>,
        record: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> Result<()> {
        let mut profiler = self.profiler.lock();
        let Some(profiler) = &mut *profiler else { return record(main) };
        if profiler.commands.len() == MAX_SPANS {
            profiler.dropped += 1;
            return record(main);
        }
        let (start, _) = main.timestamp()?;
        record(main)?;
        match main.timestamp() {
            Ok((end, _)) => profiler.commands.push(Timed {
                name: command.name.to_owned(),
                kind,
                caller: command.caller,
                regions: command.regions.clone(),
                queries: [start, end],
            }),
            // The command is accepted, so its call must not fail.
            Err(_) => profiler.dropped += 1,
        }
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
