//! The flags that say how to measure.

use std::time::Duration;

use vkrun::{Result, bench::Bench};

use crate::{error::invalid, job::report::results::Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Cache {
    /// Each run finds the cache as the last one left it
    Warm,
    /// The data is pushed out of the cache before each run
    Cold,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Measurement")]
pub struct SamplingArgs {
    /// The state of the device's cache at the start of a run
    #[arg(long, value_enum, default_value = "warm")]
    cache: Cache,

    /// How long to run before samples count [default: 1.5s on a GPU that has been idle, else 50ms]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    warm_up: Option<Duration>,

    /// How long to sample, at least
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = parse_time)]
    min_time: Duration,

    /// When to stop sampling even if the interval is not tight; six samples are always taken
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_time)]
    max_time: Duration,

    /// How tight the median's 95% interval has to be, either way
    #[arg(long, value_name = "PERCENT", default_value = "0.5%", value_parser = parse_percent)]
    precision: f64,
}

impl SamplingArgs {
    pub fn bench(&self) -> Bench {
        let bench = Bench::new()
            .cold_cache(self.cache == Cache::Cold)
            .min_time(self.min_time)
            .max_time(self.max_time)
            .precision(self.precision);
        match self.warm_up {
            Some(time) => bench.warm_up(time),
            None => bench,
        }
    }

    pub fn settings(&self) -> Settings {
        Settings {
            cache: if self.cache == Cache::Cold { "cold" } else { "warm" }.to_owned(),
            warm_up_s: self.warm_up.map(|time| time.as_secs_f64()),
            min_time_s: self.min_time.as_secs_f64(),
            max_time_s: self.max_time.as_secs_f64(),
            precision: self.precision,
        }
    }
}

pub fn parse_time(text: &str) -> Result<Duration> {
    let (number, per_second) = match text.strip_suffix("ms") {
        Some(number) => (number, 1000.0),
        None => (text.strip_suffix('s').unwrap_or(text), 1.0),
    };
    let time =
        number.parse().ok().and_then(|n: f64| Duration::try_from_secs_f64(n / per_second).ok());
    time.ok_or_else(|| invalid!("expected a time, such as 2s or 500ms"))
}

/// As a fraction. The sign is required, since `0.05` could mean either.
pub fn parse_percent(text: &str) -> Result<f64> {
    let number = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    let fraction = number.filter(|n| n.is_finite() && *n >= 0.0).map(|n| n / 100.0);
    fraction.ok_or_else(|| invalid!("expected a percentage with its sign, such as 5%"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_percentages_parse_or_are_refused() {
        let millis = |text| parse_time(text).ok().map(|time| time.as_millis());
        assert_eq!(["250ms", "1.5s", "2"].map(millis), [Some(250), Some(1500), Some(2000)]);
        assert_eq!(["-1s", "nan", "1e99", "s"].map(millis), [None; 4]);
        assert_eq!(parse_percent("5%").unwrap(), 0.05);
        assert!(["5", "-1%", "nan%"].iter().all(|text| parse_percent(text).is_err()));
    }
}
