//! Medians and ratios with confidence intervals.
//!
//! Times are skewed and have outliers, so nothing here assumes a distribution.

use std::fmt;

/// The chance that an interval misses on one given side: 95% intervals.
const TAIL: f64 = 0.025;

/// The fewest samples whose range holds the true median 95% of the time.
pub(super) const FEWEST_SAMPLES: usize = 6;

/// A ratio this close to 1 is called the same, however sure the difference.
const NEGLIGIBLE: f64 = 0.01;

/// A median, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    median: f64,
    low: f64,
    high: f64,
}

impl Estimate {
    /// An estimate from its three figures, such as a baseline that an earlier run saved.
    ///
    /// `None` unless `0 < low <= median <= high`, all finite.
    pub fn new(median: f64, low: f64, high: f64) -> Option<Self> {
        let ordered = 0.0 < low && low <= median && median <= high && high.is_finite();
        ordered.then_some(Self { median, low, high })
    }

    /// The median of independent samples. The interval's ends are two of the samples.
    ///
    /// `None` for fewer than six samples, or if one is not positive and finite.
    pub fn from_samples(samples: &[f64]) -> Option<Self> {
        let usable = samples.iter().all(|sample| sample.is_finite() && *sample > 0.0);
        if samples.len() < FEWEST_SAMPLES || !usable {
            return None;
        }
        let sorted = sorted(samples);
        let outside = samples_outside(sorted.len());
        Self::new(quantile(&sorted, 0.5), sorted[outside], sorted[sorted.len() - 1 - outside])
    }

    /// The median.
    pub fn median(self) -> f64 {
        self.median
    }

    /// The interval's lower end.
    pub fn low(self) -> f64 {
        self.low
    }

    /// The interval's upper end.
    pub fn high(self) -> f64 {
        self.high
    }

    /// Half the interval's width, as a fraction of the median.
    pub fn uncertainty(self) -> f64 {
        (self.high - self.low) / (2.0 * self.median)
    }
}

/// How many of `n` sorted samples lie beyond each end of the median's interval.
///
/// The count of samples below the true median is binomial. Its terms are built up as logarithms,
/// because the first, 2⁻ⁿ, underflows.
fn samples_outside(n: usize) -> usize {
    let mut log_term = -(n as f64) * std::f64::consts::LN_2;
    let mut tail = 0.0;
    let first_too_likely = (0..n).find(|&k| {
        tail += log_term.exp();
        log_term += ((n - k) as f64 / (k + 1) as f64).ln();
        tail > TAIL
    });
    first_too_likely.unwrap_or(0).saturating_sub(1)
}

pub(super) fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// Interpolates between neighbours. `sorted` is not empty.
pub(super) fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let at = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
    below + (above - below) * at.fract()
}

/// B's time over A's, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio(Estimate);

/// What a [`Ratio`] says of B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// B takes at least 1% less time, and the whole interval is below 1.
    Faster,
    /// B takes at least 1% more time, and the whole interval is above 1.
    Slower,
    /// The difference is under 1%.
    Same,
    /// The difference is 1% or more, but noise could explain it.
    Inconclusive,
}

impl Ratio {
    /// `b` over `a`, for times that were measured apart, such as a saved baseline and today's run.
    /// Where both can run now, [`Bench::compare`](super::Bench::compare) is surer.
    ///
    /// The intervals' relative widths add in quadrature, each side by itself, which keeps
    /// their skew. What changed on the machine between the two is not in the interval.
    pub fn between(a: Estimate, b: Estimate) -> Self {
        let median = b.median / a.median;
        let down = (b.median / b.low).ln().hypot((a.high / a.median).ln());
        let up = (b.high / b.median).ln().hypot((a.median / a.low).ln());
        Self(Estimate { median, low: median / down.exp(), high: median * up.exp() })
    }

    /// The median ratio of samples that were taken in pairs, which cancels slow drift.
    pub(super) fn of_pairs(a: &[f64], b: &[f64]) -> Option<Self> {
        let ratios: Vec<f64> = a.iter().zip(b).map(|(a, b)| b / a).collect();
        Estimate::from_samples(&ratios).map(Self)
    }

    /// The ratio and its interval.
    pub fn estimate(self) -> Estimate {
        self.0
    }

    /// What it says of B.
    pub fn verdict(self) -> Verdict {
        match self.0 {
            Estimate { median, .. } if (median - 1.0).abs() < NEGLIGIBLE => Verdict::Same,
            Estimate { low, .. } if low > 1.0 => Verdict::Slower,
            Estimate { high, .. } if high < 1.0 => Verdict::Faster,
            _ => Verdict::Inconclusive,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Same => "same",
            Self::Inconclusive => "inconclusive",
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use fastrand::Rng;

    use super::*;

    pub const TRIALS: usize = 2000;

    /// Shapes that real timings have. Each has the median 1.
    pub const SHAPES: [fn(&mut Rng) -> f64; 4] = [
        |rng| bell(rng, 0.05),
        |rng| 0.9 + 0.1 * -(1.0 - rng.f64()).log2(),
        |rng| match bell(rng, 0.02) {
            time if time > 1.0 && rng.f64() < 0.2 => time * 10.0,
            time => time,
        },
        |rng| 0.8 + 0.4 * rng.f64(),
    ];

    /// Log-normal, with the median 1.
    pub fn bell(rng: &mut Rng, width: f64) -> f64 {
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
        (width * normal * (std::f64::consts::TAU * rng.f64()).cos()).exp()
    }

    pub fn rate(mut happens: impl FnMut() -> bool) -> f64 {
        (0..TRIALS).filter(|_| happens()).count() as f64 / TRIALS as f64
    }

    pub fn covers(estimate: Estimate, truth: f64) -> bool {
        (estimate.low..=estimate.high).contains(&truth)
    }

    fn draw(rng: &mut Rng, shape: fn(&mut Rng) -> f64, n: usize, median: f64) -> Vec<f64> {
        (0..n).map(|_| median * shape(rng)).collect()
    }

    fn apart(a: &[f64], b: &[f64]) -> Ratio {
        Ratio::between(Estimate::from_samples(a).unwrap(), Estimate::from_samples(b).unwrap())
    }

    /// 95%, less three standard errors of 2,000 trials, and not so wide as to say nothing.
    const STATED_RATE: std::ops::Range<f64> = 0.935..0.99;

    #[test]
    fn interval_ends_are_the_ranks_of_the_sign_test() {
        let outside = [6, 8, 9, 20, 100, 10_000].map(samples_outside);
        assert_eq!(outside, [0, 0, 1, 5, 39, 4901]);
        let ramp: Vec<f64> = (1..=20).rev().map(f64::from).collect();
        assert_eq!(Estimate::from_samples(&ramp), Estimate::new(10.5, 6.0, 15.0));
    }

    #[test]
    fn too_few_or_impossible_samples_give_no_estimate() {
        assert_eq!(Estimate::from_samples(&[1.0; 5]), None);
        for bad in [0.0, -1.0, f64::NAN, f64::INFINITY] {
            assert_eq!(Estimate::from_samples(&[1.0, 1.0, 1.0, 1.0, 1.0, bad]), None);
        }
        assert_eq!(Estimate::new(1.0, 2.0, 3.0), None);
    }

    #[test]
    fn intervals_cover_the_true_median_at_their_stated_rate() {
        let rng = &mut Rng::with_seed(1);
        for shape in SHAPES {
            for n in [6, 20, 101] {
                let rate = rate(|| {
                    covers(Estimate::from_samples(&draw(rng, shape, n, 7.0)).unwrap(), 7.0)
                });
                assert!(STATED_RATE.contains(&rate), "{rate} with {n} samples");
            }
        }
    }

    #[test]
    fn intervals_cover_the_true_ratio_at_their_stated_rate() {
        let rng = &mut Rng::with_seed(2);
        let paired = |a: &[f64], b: &[f64]| Ratio::of_pairs(a, b).unwrap();
        for shape in SHAPES {
            for ratio in [apart, paired] {
                let rate = rate(|| {
                    covers(ratio(&draw(rng, shape, 40, 2.0), &draw(rng, shape, 40, 3.0)).0, 1.5)
                });
                assert!(STATED_RATE.contains(&rate), "{rate}");
            }
        }
    }

    #[test]
    fn equal_inputs_are_rarely_called_different() {
        let rng = &mut Rng::with_seed(3);
        for shape in SHAPES {
            let rate = rate(|| {
                let ratio = apart(&draw(rng, shape, 30, 1.0), &draw(rng, shape, 30, 1.0));
                matches!(ratio.verdict(), Verdict::Faster | Verdict::Slower)
            });
            assert!(rate < 0.05, "{rate}");
        }
    }

    #[test]
    fn pairs_find_three_percent_under_a_drift_that_hides_it_otherwise() {
        let rng = &mut Rng::with_seed(4);
        let mut drifting = |median: f64| -> Vec<f64> {
            (0..30).map(|i| median * (1.0 + 0.02 * f64::from(i)) * bell(rng, 0.005)).collect()
        };
        let (a, b) = (drifting(1.0), drifting(1.03));
        assert_eq!(Ratio::of_pairs(&a, &b).unwrap().verdict(), Verdict::Slower);
        assert_eq!(Ratio::of_pairs(&b, &a).unwrap().verdict(), Verdict::Faster);
        assert_eq!(apart(&a, &b).verdict(), Verdict::Inconclusive);
    }

    #[test]
    fn a_sure_difference_under_one_percent_is_the_same() {
        assert_eq!(apart(&[1000.0; 9], &[1009.0; 9]).verdict(), Verdict::Same);
        assert_eq!(apart(&[1000.0; 9], &[1011.0; 9]).verdict(), Verdict::Slower);
    }
}
