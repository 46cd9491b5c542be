//! Takes single samples of a workload on the device.

use std::time::{Duration, Instant};

use super::{
    Warning, Workload,
    sampling::larger_batch,
    stats::{quantile, sorted},
    suite::Reader,
};
use crate::{Context, DeviceKind, ErrorKind, Graph, Result, error::ensure};

/// Vulkan does not tell the size of a cache. This is twice that of the largest on a GPU today.
const EVICTION_BYTES: usize = 256 << 20;

/// A time is at least this, even where the work cost less than the timer's jitter.
const SHORTEST_NS: f64 = 1.0;

/// The time of one run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub ns: f64,
    pub wall_ns: f64,
}

impl Sample {
    pub fn of_wall_time(time: Duration, runs: usize) -> Self {
        let ns = (nanoseconds(time) / runs as f64).max(SHORTEST_NS);
        Self { ns, wall_ns: ns }
    }
}

/// A checked workload, recorded as a graph so that the host's speed stays out of its time.
pub(super) struct Timer<'a> {
    workload: &'a Workload<'a>,
    graph: Graph,
    pub batch: usize,
    /// What two timestamps measure with nothing between them; `None` without timestamps.
    overhead_ns: Option<f64>,
    evictor: Option<Reader>,
}

impl<'a> Timer<'a> {
    pub fn new(workload: &'a Workload<'a>, cold: bool) -> Result<Self> {
        let context = &workload.context;
        workload.verify()?;
        let mut timer = Self {
            workload,
            graph: record(workload, 1)?,
            batch: 1,
            overhead_ns: timestamp_overhead(context)?,
            // The cache is evicted by reading, which leaves clean lines. A fill would leave dirty
            // lines, and their write-back would be timed with the work.
            evictor: cold.then(|| Reader::of_size(context, EVICTION_BYTES)).transpose()?,
        };
        // Runs are batched only if they may repeat as they are: the second run of a batch would
        // find a warm cache, or the first run's output.
        if !cold && !workload.needs_reset() {
            // A first run may include the driver's compiler.
            timer.sample()?;
            while let Some(batch) = larger_batch(timer.batch, timer.sample()?.ns) {
                (timer.graph, timer.batch) = (record(workload, batch)?, batch);
            }
        }
        Ok(timer)
    }

    pub fn sample(&self) -> Result<Sample> {
        let context = &self.workload.context;
        self.workload.run_resets()?;
        if let Some(evictor) = &self.evictor {
            context.barrier()?;
            evictor.run(context)?;
        }
        context.wait()?;

        let began = Instant::now();
        let Some(overhead) = self.overhead_ns else {
            self.graph.replay()?;
            context.wait()?;
            return Ok(Sample::of_wall_time(began.elapsed(), self.batch));
        };
        let start = context.timestamp()?;
        self.graph.replay()?;
        let time = context.timestamp()?.since(&start)?;
        let wall = Sample::of_wall_time(began.elapsed(), self.batch);
        let ns = (nanoseconds(time) - overhead) / self.batch as f64;
        Ok(Sample { ns: ns.max(SHORTEST_NS), ..wall })
    }

    /// The warnings that are known before any sample is taken.
    pub fn warnings(&self) -> Vec<Warning> {
        let Workload { context, data_bytes, zero_data, .. } = self.workload;
        let cache = likely_cache_bytes(context.physical_device().kind());
        let fits = self.evictor.is_none() && data_bytes.is_some_and(|bytes| bytes <= cache);
        let mut warnings = device_warnings(context);
        warnings.extend(self.overhead_ns.is_none().then_some(Warning::NoTimestamps));
        warnings.extend(zero_data.then_some(Warning::ZeroData));
        warnings.extend(fits.then_some(Warning::FitsCache));
        warnings
    }
}

pub(super) fn device_warnings(context: &Context) -> Vec<Warning> {
    let software = context.physical_device().kind() == DeviceKind::Cpu;
    let software = software.then_some(Warning::SoftwareDevice);
    let validation = super::is_validated(context.adapter()).then_some(Warning::Validation);
    software.into_iter().chain(validation).collect()
}

fn likely_cache_bytes(kind: DeviceKind) -> u64 {
    if kind == DeviceKind::Discrete { 64 << 20 } else { 16 << 20 }
}

/// Runs never overlap, so that a batch gives the time of one run alone.
fn record(workload: &Workload<'_>, batch: usize) -> Result<Graph> {
    let (graph, ()) = workload.context.capture(|context| {
        (workload.run)(context)?;
        (1..batch).try_for_each(|_| context.barrier().and_then(|()| (workload.run)(context)))
    })?;
    ensure!(
        !graph.is_empty(),
        InvalidArgument,
        "there is nothing to time: the grid is empty, or the work was not queued on the context \
         that the workload's closure is given"
    );
    Ok(graph)
}

fn timestamp_overhead(context: &Context) -> Result<Option<f64>> {
    let empty_interval = |_| {
        context.wait()?;
        let start = context.timestamp()?;
        context.timestamp()?.since(&start).map(nanoseconds)
    };
    match (0..9).map(empty_interval).collect::<Result<Vec<f64>>>() {
        Ok(times) => Ok(Some(quantile(&sorted(&times), 0.5))),
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        Err(error) => Err(error),
    }
}

fn nanoseconds(time: Duration) -> f64 {
    time.as_nanos() as f64
}
