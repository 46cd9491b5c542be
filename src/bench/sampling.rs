//! Decides how many runs make a sample and when there are enough samples, and finds signs that the
//! samples are unreliable.

use std::{fmt, time::Duration};

use super::stats::{Estimate, FEWEST_SAMPLES, Ratio, quantile, sorted};

/// The target length of a sample, at which a timer overhead of microseconds is negligible.
const SAMPLE_NS: f64 = 1e6;
const LARGEST_BATCH: usize = 1024;

/// The count of samples at which the interval is first tested.
const FIRST_TEST: usize = 20;
const MOST_SAMPLES: usize = 10_000;

/// A workload is dropped once it is surely slower than its rival by this factor.
const DROP_FACTOR: f64 = 1.05;
/// The interquartile range, over the median, above which samples are noisy.
const NOISY: f64 = 0.05;
/// The change from the first third of the samples to the last that counts as drift.
const DRIFTING: f64 = 0.02;

/// A larger batch, if `batch` runs of `run_ns` each make too short a sample.
pub(super) fn larger_batch(batch: usize, run_ns: f64) -> Option<usize> {
    let wanted = ((SAMPLE_NS / run_ns) as usize).min(LARGEST_BATCH);
    (wanted >= 2 * batch).then_some(wanted)
}

/// Why sampling ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopReason {
    Precise,
    OutOfTime,
    Beaten,
}

/// The rule that ends sampling.
#[derive(Clone, Debug)]
pub(super) struct StopRule {
    pub precision: f64,
    pub min_time: Duration,
    pub max_time: Duration,
    pub rival: Option<Estimate>,
}

impl StopRule {
    /// Whether to stop at `count` samples, of which `estimate` gives the estimate.
    ///
    /// Stopping at the first tight interval would favour those that are tight by luck, so the
    /// interval is tested only each time that the count has doubled.
    pub fn decide(
        &self,
        count: usize,
        elapsed: Duration,
        estimate: impl Fn() -> Option<Estimate>,
    ) -> Option<StopReason> {
        if count < FEWEST_SAMPLES {
            return None;
        }
        let is_test_due =
            count.is_multiple_of(FIRST_TEST) && (count / FIRST_TEST).is_power_of_two();
        let is_precise = || estimate().is_some_and(|e| e.uncertainty() <= self.precision);
        let is_beaten = || {
            let both = self.rival.zip(estimate());
            both.is_some_and(|(rival, own)| own.low() > rival.high() * DROP_FACTOR)
        };
        if (is_test_due || count == FEWEST_SAMPLES) && is_beaten() {
            Some(StopReason::Beaten)
        } else if elapsed >= self.max_time || count >= MOST_SAMPLES {
            Some(if is_precise() { StopReason::Precise } else { StopReason::OutOfTime })
        } else {
            (is_test_due && elapsed >= self.min_time && is_precise()).then_some(StopReason::Precise)
        }
    }
}

/// A reason to doubt a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Warning {
    /// The middle half of the samples spans more than 5% of the median, or the time ran out
    /// before the interval was tight.
    Noise,
    /// The last third of the samples differs from the first by more than 2%, and not by chance.
    Drift,
    /// The device is a CPU.
    SoftwareDevice,
    /// The validation layer or the sanitizer is active.
    Validation,
    /// The device has no timestamps, so the time is wall time.
    NoTimestamps,
    /// All of the input is zeros.
    ZeroData,
    /// The cache was warm, and the data is small enough to stay in it.
    FitsCache,
}

impl Warning {
    /// A short name for files, such as `noise`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Noise => "noise",
            Self::Drift => "drift",
            Self::SoftwareDevice => "software-device",
            Self::Validation => "validation",
            Self::NoTimestamps => "no-timestamps",
            Self::ZeroData => "zero-data",
            Self::FitsCache => "fits-cache",
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Noise => "the samples are noisy; stop other work, or allow more time",
            Self::Drift => "the time drifted during the run; the clocks or the load changed",
            Self::SoftwareDevice => "this is a software device; its times say little about a GPU",
            Self::Validation => "validation is active, and slows everything down",
            Self::NoTimestamps => "the device has no timestamps; this is wall time",
            Self::ZeroData => "the data is all zeros, which can run faster than real data",
            Self::FitsCache => {
                "the data may fit the cache, so memory may look faster than it is; measure it cold"
            }
        })
    }
}

/// The warnings that the samples give reason for. They must be in the order taken.
pub(super) fn sample_warnings(samples: &[f64], stop: StopReason) -> impl Iterator<Item = Warning> {
    let sorted = sorted(samples);
    let spread = (quantile(&sorted, 0.75) - quantile(&sorted, 0.25)) / quantile(&sorted, 0.5);
    let third = samples.len() / 3;
    let ends = Estimate::from_samples(&samples[..third])
        .zip(Estimate::from_samples(&samples[samples.len() - third..]));
    let change = ends.map(|(first, last)| Ratio::between(first, last).estimate());
    let drifts = change.is_some_and(|c| c.low() > 1.0 + DRIFTING || c.high() < 1.0 - DRIFTING);
    let noisy = spread > NOISY || stop == StopReason::OutOfTime;
    [noisy.then_some(Warning::Noise), drifts.then_some(Warning::Drift)].into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::bench::stats::tests::{SHAPES, bell, covers, rate};

    const RULE: StopRule = StopRule {
        precision: 0.02,
        min_time: Duration::ZERO,
        max_time: Duration::from_millis(500),
        rival: None,
    };

    /// Each sample takes a millisecond.
    fn run(rule: &StopRule, mut sample: impl FnMut() -> f64) -> (Vec<f64>, StopReason) {
        let mut samples = Vec::new();
        loop {
            samples.push(sample());
            let elapsed = Duration::from_millis(samples.len() as u64);
            if let Some(stop) =
                rule.decide(samples.len(), elapsed, || Estimate::from_samples(&samples))
            {
                return (samples, stop);
            }
        }
    }

    fn outcome(rule: StopRule, width: f64) -> (usize, StopReason) {
        let rng = &mut Rng::with_seed(1);
        let (samples, stop) = run(&rule, || bell(rng, width));
        (samples.len(), stop)
    }

    #[test]
    fn only_short_runs_are_batched() {
        assert_eq!(larger_batch(1, 2500.0), Some(400));
        assert_eq!(larger_batch(400, 2400.0), None);
        assert_eq!(larger_batch(1, 1.0), Some(LARGEST_BATCH));
        assert_eq!(larger_batch(1, 6e5), None);
    }

    #[test]
    fn sampling_ends_when_the_interval_is_tight_or_the_time_is_up() {
        assert_eq!(outcome(RULE, 0.001), (20, StopReason::Precise));
        assert_eq!(outcome(RULE, 1.0), (500, StopReason::OutOfTime));
        let patient = StopRule { min_time: Duration::from_millis(100), ..RULE };
        assert_eq!(outcome(patient, 0.001), (160, StopReason::Precise));
        let hasty = StopRule { max_time: Duration::ZERO, ..RULE };
        assert_eq!(outcome(hasty, 1.0), (FEWEST_SAMPLES, StopReason::OutOfTime));
    }

    #[test]
    fn only_a_clear_loser_is_dropped_early() {
        let against = |time| StopRule { rival: Estimate::new(time, time, time), ..RULE };
        assert_eq!(outcome(against(0.5), 0.001), (FEWEST_SAMPLES, StopReason::Beaten));
        assert_eq!(outcome(against(0.97), 0.001), (20, StopReason::Precise));
    }

    #[test]
    fn stopping_early_keeps_the_stated_rate() {
        let rng = &mut Rng::with_seed(2);
        for shape in SHAPES {
            let rate =
                rate(|| covers(Estimate::from_samples(&run(&RULE, || shape(rng)).0).unwrap(), 1.0));
            assert!(rate > 0.935, "{rate}");
        }
    }

    #[test]
    fn noise_and_drift_are_told_apart() {
        let rng = &mut Rng::with_seed(3);
        let mut found = |width, slope: f64, stop| {
            let time = |i| bell(rng, width) * (1.0 + slope * f64::from(i) / 90.0);
            sample_warnings(&(0..90).map(time).collect::<Vec<_>>(), stop).collect::<Vec<_>>()
        };
        assert_eq!(found(0.005, 0.0, StopReason::Precise), []);
        assert_eq!(found(0.005, 0.0, StopReason::OutOfTime), [Warning::Noise]);
        assert_eq!(found(0.1, 0.0, StopReason::Precise), [Warning::Noise]);
        assert_eq!(found(0.005, 0.06, StopReason::Precise), [Warning::Drift]);
        assert_eq!(found(0.005, -0.06, StopReason::Precise), [Warning::Drift]);
    }
}
