//! Warm-up, sampling, and what comes of them.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Estimate, Ratio, Warning, Workload,
    sampling::{StopReason, StopRule, sample_warnings},
    timer::{Sample, Timer},
    warm_up,
};
use crate::{Result, error::error};

/// How to measure. The defaults suit a kernel of microseconds to a hundred milliseconds.
#[derive(Clone)]
#[must_use]
pub struct Bench {
    warm_up: Option<Duration>,
    rule: StopRule,
    cold: bool,
    interrupt: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Default for Bench {
    fn default() -> Self {
        let rule = StopRule {
            precision: 0.005,
            min_time: Duration::from_millis(100),
            max_time: Duration::from_secs(1),
            rival: None,
        };
        Self { warm_up: None, rule, cold: false, interrupt: Arc::new(|| false) }
    }
}

impl fmt::Debug for Bench {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bench")
            .field("warm_up", &self.warm_up)
            .field("rule", &self.rule)
            .field("cold", &self.cold)
            .finish_non_exhaustive()
    }
}

impl Bench {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long to run before samples count, so that the clocks rise. The work runs at least once.
    ///
    /// The default is 1.5 s on a GPU that has not been measured in the last second, and else 50 ms.
    pub fn warm_up(mut self, time: Duration) -> Self {
        self.warm_up = Some(time);
        self
    }

    /// How long to sample even if the interval is tight at once: 100 ms.
    pub fn min_time(mut self, time: Duration) -> Self {
        self.rule.min_time = time;
        self
    }

    /// When to stop even if the interval is not tight: after 1 s, and at least six samples.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.rule.max_time = time;
        self
    }

    /// The [uncertainty](Estimate::uncertainty) at which the interval is tight: 0.005.
    pub fn precision(mut self, fraction: f64) -> Self {
        self.rule.precision = fraction;
        self
    }

    /// Whether to push the data out of the device's caches before each run. Off by default.
    pub fn cold_cache(mut self, cold: bool) -> Self {
        self.cold = cold;
        self
    }

    /// [Drops](Measurement::was_dropped) a workload as soon as it is surely 5% slower than
    /// `time_ns`. A search of your own passes its best time so far, as the [`Tuner`](super::Tuner)
    /// does. It does not apply to [`compare`](Self::compare).
    pub fn rival(mut self, time_ns: Option<Estimate>) -> Self {
        self.rule.rival = time_ns;
        self
    }

    /// Acts as if the time were up once `is_requested` says so, as after Ctrl-C.
    pub fn interrupt(mut self, is_requested: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.interrupt = Arc::new(is_requested);
        self
    }

    /// Checks the workload, then times it.
    ///
    /// # Errors
    /// [`Validation`](crate::ErrorKind::Validation) if a check fails, and the workload's own.
    pub fn measure(&self, workload: &Workload<'_>) -> Result<Measurement> {
        let timer = Timer::new(workload, self.cold)?;
        let device = workload.context.physical_device();
        let measurement = self
            .warm(warm_up::needed_by(device), || timer.sample())
            .and_then(|()| self.collect(timer.batch, timer.warnings(), || timer.sample()));
        warm_up::note_busy(device);
        workload.run_resets()?;
        measurement
    }

    /// Checks two workloads, then times them in turns, so that drift hits both alike.
    /// The ratio is `b`'s time over `a`'s, and it is the ratio's interval that has to be tight.
    ///
    /// # Errors
    /// As [`measure`](Self::measure).
    pub fn compare(&self, a: &Workload<'_>, b: &Workload<'_>) -> Result<Comparison> {
        let timer_a = Timer::new(a, self.cold)?;
        a.run_resets()?;
        let timers = [timer_a, Timer::new(b, self.cold)?];
        let take = |side: usize| {
            // The other workload has just filled the cache, so one untimed run warms it for this
            // one.
            if !self.cold {
                timers[side].sample()?;
            }
            timers[side].sample()
        };
        let [device_a, device_b] = [a, b].map(|workload| workload.context.physical_device());
        let needed = warm_up::needed_by(device_a).max(warm_up::needed_by(device_b));
        self.warm(needed, || take(0).and(take(1)))?;

        let rule =
            StopRule { rival: None, max_time: self.rule.max_time.saturating_mul(2), ..self.rule };
        let (mut series, began) = ([Series::default(), Series::default()], Instant::now());
        let ratio = |[a, b]: &[Series; 2]| Ratio::of_pairs(&a.ns, &b.ns);
        let stop = loop {
            // A B, B A, A B: neither side always goes first.
            let first = series[0].ns.len() % 2;
            for side in [first, 1 - first] {
                series[side].push(take(side)?);
            }
            let estimate = || ratio(&series).map(Ratio::estimate);
            if let Some(stop) = rule.decide(series[0].ns.len(), self.elapsed(began), estimate) {
                break stop;
            }
        };
        warm_up::note_busy(device_b);
        a.run_resets().and(b.run_resets())?;

        let ratio = ratio(&series).ok_or_else(unusable_times)?;
        let [series_a, series_b] = series;
        let a = series_a.finish(stop, timers[0].batch, timers[0].warnings())?;
        let b = series_b.finish(stop, timers[1].batch, timers[1].warnings())?;
        Ok(Comparison { a, b, ratio })
    }

    pub(super) fn collect(
        &self,
        batch: usize,
        warnings: Vec<Warning>,
        mut sample: impl FnMut() -> Result<Sample>,
    ) -> Result<Measurement> {
        let (mut series, began) = (Series::default(), Instant::now());
        loop {
            series.push(sample()?);
            let estimate = || Estimate::from_samples(&series.ns);
            if let Some(stop) = self.rule.decide(series.ns.len(), self.elapsed(began), estimate) {
                return series.finish(stop, batch, warnings);
            }
        }
    }

    pub(super) fn is_cold(&self) -> bool {
        self.cold
    }

    pub(super) fn is_interrupted(&self) -> bool {
        (self.interrupt)()
    }

    pub(super) fn warm(
        &self,
        default: Duration,
        mut sample: impl FnMut() -> Result<Sample>,
    ) -> Result<()> {
        sample()?;
        let began = Instant::now();
        while self.elapsed(began) < self.warm_up.unwrap_or(default) {
            sample()?;
        }
        Ok(())
    }

    fn elapsed(&self, since: Instant) -> Duration {
        if self.is_interrupted() { Duration::MAX } else { since.elapsed() }
    }
}

#[derive(Default)]
struct Series {
    ns: Vec<f64>,
    wall_ns: Vec<f64>,
}

impl Series {
    fn push(&mut self, sample: Sample) {
        self.ns.push(sample.ns);
        self.wall_ns.push(sample.wall_ns);
    }

    fn finish(
        self,
        stop: StopReason,
        batch: usize,
        mut warnings: Vec<Warning>,
    ) -> Result<Measurement> {
        warnings.extend(sample_warnings(&self.ns, stop));
        Ok(Measurement {
            time: Estimate::from_samples(&self.ns).ok_or_else(unusable_times)?,
            wall: Estimate::from_samples(&self.wall_ns).ok_or_else(unusable_times)?,
            samples: self.ns,
            batch,
            dropped: stop == StopReason::Beaten,
            warnings,
        })
    }
}

fn unusable_times() -> crate::Error {
    error!(Driver, "the device's clock gave times that are not finite")
}

/// How long one run of a workload takes.
#[derive(Clone, Debug)]
pub struct Measurement {
    time: Estimate,
    wall: Estimate,
    samples: Vec<f64>,
    batch: usize,
    dropped: bool,
    warnings: Vec<Warning>,
}

impl Measurement {
    /// The time of one run in nanoseconds, by the device's timestamps.
    pub fn time_ns(&self) -> Estimate {
        self.time
    }

    /// The same by the host's clock, with the run's share of one submission and wait.
    pub fn wall_ns(&self) -> Estimate {
        self.wall
    }

    /// The samples behind [`time_ns`](Self::time_ns), in the order taken.
    pub fn samples_ns(&self) -> &[f64] {
        &self.samples
    }

    /// How many runs each sample is the mean of.
    pub fn batch(&self) -> usize {
        self.batch
    }

    /// Whether sampling ended early because the [rival](Bench::rival) is clearly faster.
    pub fn was_dropped(&self) -> bool {
        self.dropped
    }

    /// Reasons to doubt it.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

/// Two workloads, timed in turns.
#[derive(Clone, Debug)]
pub struct Comparison {
    a: Measurement,
    b: Measurement,
    ratio: Ratio,
}

impl Comparison {
    /// The first workload's time.
    pub fn a(&self) -> &Measurement {
        &self.a
    }

    /// The second workload's time.
    pub fn b(&self) -> &Measurement {
        &self.b
    }

    /// The second's time over the first's: the median over pairs of neighbouring samples.
    pub fn ratio(&self) -> Ratio {
        self.ratio
    }
}
