//! The most that a device can do, and how near a kernel comes.

use std::{collections::BTreeMap, fmt, str::FromStr};

use super::{Bench, Case, Figure, device_key, is_validated, record::Key};
use crate::{
    Adapter, Context, Error, ErrorKind, Result,
    error::{error, list},
};

/// A resource that bounds a kernel's speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Ceiling {
    /// Bytes read from and written to device memory.
    Memory,
    /// `f32` operations; a multiply-add counts as two, here and below.
    F32,
    /// `f16` operations.
    F16,
    /// 32-bit integer operations.
    Integer,
    /// Operations in cooperative matrix products, with `f16` operands and `f32` sums.
    Matrix,
}

impl Ceiling {
    const ALL: [Self; 5] = [Self::Memory, Self::F32, Self::F16, Self::Integer, Self::Matrix];

    /// Its name, such as `memory`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Integer => "integer",
            Self::Matrix => "matrix",
        }
    }
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Ceiling {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| {
            error!(InvalidArgument, "`{text}` is not a ceiling; they are {}", list(Self::ALL))
        })
    }
}

/// The highest rates that the built-in suite reached on one device.
///
/// A rate is in bytes or operations a nanosecond, which is GB/s or GFLOP/s.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ceilings(BTreeMap<Ceiling, f64>);

impl Ceilings {
    /// The device's ceilings, from the adapter's cache folder, or else measured, in a few
    /// seconds, and stored there.
    ///
    /// # Errors
    /// If a ceiling's kernel gives wrong values, or cannot run for lack of anything but a feature.
    pub fn of(context: &Context) -> Result<Self> {
        if let Some(cached) = Self::cached(context.adapter()) {
            return Ok(cached);
        }
        let mut figures = Vec::new();
        for case in Case::ALL.iter().filter(|case| case.ceiling().is_some()) {
            match case.run(context, &Bench::new()) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                figure => figures.push(figure?),
            }
        }
        let ceilings = Self::from_figures(&figures);
        ceilings.store(context.adapter());
        Ok(ceilings)
    }

    /// The ceilings that were stored for this device and driver, unless they lack one that every
    /// device has. It measures nothing.
    pub fn cached(adapter: &Adapter) -> Option<Self> {
        let stored = Self::decode(&key(adapter).load(adapter.cache_dir()?)?)?;
        let universal = [Ceiling::Memory, Ceiling::F32, Ceiling::Integer];
        universal.iter().all(|ceiling| stored.0.contains_key(ceiling)).then_some(stored)
    }

    /// The best rate among `figures` for each ceiling, for a program that runs the [`Case`]s
    /// itself, to show their progress or to choose its own [`Bench`].
    pub fn from_figures(figures: &[Figure]) -> Self {
        let mut rates = BTreeMap::new();
        for figure in figures {
            let Some(ceiling) = figure.case().ceiling() else { continue };
            let work = figure.bytes().or(figure.operations()).unwrap_or(0.0);
            let best = rates.entry(ceiling).or_insert(0.0);
            *best = f64::max(*best, work / figure.measurement().time_ns().median());
        }
        Self(rates)
    }

    /// Makes these the ceilings that [`of`](Self::of) and [`cached`](Self::cached) find, if the
    /// adapter has a cache folder that can be written.
    pub fn store(&self, adapter: &Adapter) {
        let values: Vec<_> = self.iter().map(|(c, rate)| (c.name(), rate.to_string())).collect();
        if let Some(dir) = adapter.cache_dir() {
            key(adapter).store(dir, &values);
        }
    }

    /// Each ceiling that the device has, with its rate.
    pub fn iter(&self) -> impl Iterator<Item = (Ceiling, f64)> {
        self.0.iter().map(|(&ceiling, &rate)| (ceiling, rate))
    }

    /// The ceiling that limits a run of `time_ns`, and the share of it that the run reaches. `work`
    /// gives the run's bytes or operations under each ceiling.
    pub fn share(&self, work: &[(Ceiling, f64)], time_ns: f64) -> Option<(Ceiling, f64)> {
        let share = |&(ceiling, amount)| Some((ceiling, amount / time_ns / self.0.get(&ceiling)?));
        work.iter().filter_map(share).max_by(|a: &(_, f64), b| a.1.total_cmp(&b.1))
    }

    /// Skips the ceilings of later versions.
    fn decode(values: &[(String, String)]) -> Option<Self> {
        let known = values.iter().filter_map(|(name, rate)| Some((name.parse().ok()?, rate)));
        let rate = |text: &str| text.parse().ok().filter(|r: &f64| r.is_normal() && *r > 0.0);
        known.map(|(ceiling, text)| Some((ceiling, rate(text)?))).collect::<Option<_>>().map(Self)
    }
}

/// Ceilings that were measured under validation are kept apart from the true ones.
fn key(adapter: &Adapter) -> Key {
    device_key("ceilings", adapter.physical_device()).with("validation", is_validated(adapter))
}

#[cfg(test)]
mod tests {
    use super::{Ceiling::*, *};

    fn decode(values: &[(&str, &str)]) -> Option<Ceilings> {
        Ceilings::decode(&values.iter().map(|&(a, b)| (a.into(), b.into())).collect::<Vec<_>>())
    }

    #[test]
    fn the_ceiling_that_takes_longest_binds() {
        let ceilings = decode(&[("memory", "100"), ("f32", "1000"), ("later", "?")]).unwrap();
        assert_eq!(ceilings.share(&[(Memory, 500.0), (F32, 1000.0)], 10.0), Some((Memory, 0.5)));
        assert_eq!(ceilings.share(&[(Memory, 500.0), (F32, 8000.0)], 10.0), Some((F32, 0.8)));
        assert_eq!(ceilings.share(&[(Matrix, 1.0)], 10.0), None);
    }

    #[test]
    fn impossible_rates_are_not_read() {
        for rate in ["0", "-1", "inf", "NaN", "fast"] {
            assert_eq!(decode(&[("memory", rate)]), None);
        }
    }
}
