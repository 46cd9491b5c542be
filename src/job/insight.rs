//! Extra runs of a job that show where its time goes: the counts of its lines, and the time of each
//! of its passes.

use std::collections::BTreeMap;

use vkrun::{Result, SpanKind};

use super::{
    Activity, Observer, Prepared,
    memory::Memory,
    report::{Listing, results::Pass},
};

/// The runs of which a pass's time is the median.
const PROFILED_RUNS: usize = 7;

impl Prepared {
    /// Runs the job once more from its first data, in buffers of its own, with counters on its
    /// lines.
    pub fn count_lines(&self, observer: &dyn Observer) -> Result<Listing> {
        let Self { job, context, .. } = self;
        observer.activity(Activity::Other("counting the lines"))?;
        let mut counters = Vec::new();
        for loaded in job.schedule.with_each_kernel() {
            // SAFETY: as for the plain kernel, the user answers for the shader.
            let counter = unsafe { loaded.kernel_builder(context).count_lines(context) };
            counters.push(loaded.origin.locate(counter)?);
        }
        let memory = Memory::upload_all(&job.resources, context)?;
        let arguments = job.all_arguments(&memory, context)?;
        for (index, loaded) in job.schedule.in_order() {
            let run =
                |_| counters[loaded.kernel].dispatch(context).arguments(&arguments[index]).run();
            loaded.origin.locate((0..loaded.repeat).try_for_each(run))?;
        }
        Listing::new(&counters)
    }

    /// The time in each dispatch of the job file, over all rounds and repeats. It is empty for a
    /// job of one dispatch, and where the device cannot time them all.
    pub fn pass_times(&self, observer: &dyn Observer) -> Result<Vec<Pass>> {
        let schedule = &self.job.schedule;
        let with_work = || schedule.in_order().map(|(_, it)| it).filter(|it| !it.size.is_empty());
        let dispatches = || with_work().flat_map(|it| (0..it.repeat).map(move |_| it));
        let mut passes: BTreeMap<usize, (Pass, [f64; PROFILED_RUNS])> = BTreeMap::new();
        for loaded in dispatches() {
            let name = self.kernels()[loaded.kernel].name().to_owned();
            let new = || (Pass { name, ..Pass::default() }, Default::default());
            passes.entry(loaded.position).or_insert_with(new).0.dispatches += 1;
        }
        if passes.len() < 2 {
            return Ok(Vec::new());
        }
        for run in 0..PROFILED_RUNS {
            observer.activity(Activity::NextSample)?;
            self.restore()?;
            match self.context.start_profile() {
                Err(error) if error.kind() == vkrun::ErrorKind::Unsupported => {
                    return Ok(Vec::new());
                }
                started => started?,
            }
            let recorded = self.record(&self.context);
            let profile = recorded.and(self.context.finish_profile())?;
            let spans = profile.spans().iter().filter(|span| span.kind == SpanKind::Dispatch);
            if spans.clone().count() != dispatches().count() || observer.is_cancelled() {
                return Ok(Vec::new());
            }
            for (loaded, span) in dispatches().zip(spans) {
                passes
                    .entry(loaded.position)
                    .and_modify(|(_, times)| times[run] += span.duration.as_nanos() as f64);
            }
        }
        let with_median = |(pass, mut times): (Pass, [f64; PROFILED_RUNS])| {
            times.sort_by(f64::total_cmp);
            Pass { time_ns: times[PROFILED_RUNS / 2], ..pass }
        };
        Ok(passes.into_values().map(with_median).collect())
    }
}
