//! Finds the fastest of several candidates, and remembers it.

use std::{
    fmt::{Debug, Display},
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    Bench, Estimate, Measurement, Workload, device_key, is_validated,
    record::{Key, escape},
};
use crate::{
    Context, Error, ErrorKind, Result,
    error::{ensure, error},
};

/// Picks the fastest of several ways to do one thing, once for each device, driver and problem.
///
/// ```no_run
/// # use vkrun::{Buffer, Context, Shader, bench::{Tuner, Workload}};
/// # fn demo(ctx: &Context, shader: &Shader, x: &Buffer<f32>, y: &Buffer<f32>, right: &[f32])
/// # -> vkrun::Result<()> {
/// let tuned = Tuner::new(ctx, "scale").problem(x.len()).tune(&[64u32, 128, 256], |&size| {
///     // SAFETY: the shader stays inside its buffers at every workgroup size.
///     let kernel = unsafe { ctx.adapter().kernel(shader).spec("WG", size).build()? };
///     let run = move |ctx: &Context| {
///         ctx.dispatch(&kernel).bind("x", x).bind("y", y).threads(x.len()).run()
///     };
///     Ok(Workload::new(ctx, run).check(y, |y| y == right))
/// })?;
/// println!("workgroups of {}", tuned.winner());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tuner {
    device: Key,
    name: String,
    problem: String,
    bench: Bench,
    dir: Option<PathBuf>,
    cache: bool,
    validated: bool,
}

impl Tuner {
    /// `name` tells this choice from the program's others. Change it when the kernels change.
    pub fn new(context: &Context, name: &str) -> Self {
        Self {
            device: device_key("tuning", context.physical_device()),
            name: name.to_owned(),
            problem: String::new(),
            bench: Bench::new(),
            dir: context.adapter().cache_dir().map(Path::to_owned),
            cache: true,
            validated: is_validated(context.adapter()),
        }
    }

    /// What the winner depends on, such as a size. Each problem has its own winner.
    pub fn problem(mut self, problem: impl Display) -> Self {
        self.problem = problem.to_string();
        self
    }

    /// How to measure each candidate.
    pub fn bench(mut self, bench: Bench) -> Self {
        self.bench = bench;
        self
    }

    /// Where winners are remembered, in place of the adapter's cache folder.
    pub fn cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Whether to recall and remember winners. On by default; without it, every call searches.
    pub fn cache(mut self, cache: bool) -> Self {
        self.cache = cache;
        self
    }

    /// The remembered winner, or else the fastest candidate that `prepare` accepts and that
    /// passes its workload's checks. Clear losers are dropped after a few samples.
    ///
    /// Candidates are known by their `Debug` text. Another list of them is searched anew, and so
    /// is one in which another candidate has the winner's text.
    ///
    /// # Errors
    /// If no candidate works, or the device is lost.
    pub fn tune<'c, 'w, C: Debug>(
        &self,
        candidates: &'c [C],
        mut prepare: impl FnMut(&'c C) -> Result<Workload<'w>>,
    ) -> Result<Tuned<'c, C>> {
        ensure!(!candidates.is_empty(), InvalidArgument, "`{}` has no candidates", self.name);
        let labels: Vec<String> = candidates.iter().map(|each| format!("{each:?}")).collect();
        if let Some(index) = self.recall(&labels) {
            return Ok(Tuned { winner: &candidates[index], trials: Vec::new() });
        }

        let mut fastest = Fastest::default();
        let mut trials = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            let trial =
                prepare(candidate).and_then(|workload| fastest.measure(&self.bench, &workload));
            match &trial {
                Ok(measurement) => fastest.consider(index, measurement.time_ns()),
                Err(error) if error.kind() == ErrorKind::DeviceLost => return Err(error.clone()),
                Err(_) => {}
            }
            trials.push(trial);
        }

        let (index, time) = fastest.get().ok_or_else(|| self.none_works(&labels, &trials))?;
        // A candidate that ran out of memory might win another time, so the winner is then not
        // stored.
        let starved = failures(&trials).any(|error| error.kind() == ErrorKind::OutOfMemory);
        if let Some(dir) = self.folder().filter(|_| !starved && !self.bench.is_interrupted()) {
            let values = [("winner", labels[index].clone()), ("ns", time.median().to_string())];
            self.key(&labels).store(dir, &values);
        }
        Ok(Tuned { winner: &candidates[index], trials })
    }

    fn folder(&self) -> Option<&Path> {
        self.dir.as_deref().filter(|_| self.cache)
    }

    fn key(&self, labels: &[String]) -> Key {
        let all: Vec<String> = labels.iter().map(|label| escape(label)).collect();
        (self.device.clone())
            .with("name", &self.name)
            .with("problem", &self.problem)
            .with("candidates", format_args!("{:016x}", xxh3_64(all.join("\n").as_bytes())))
            .with("cache", if self.bench.is_cold() { "cold" } else { "warm" })
            .with("validation", self.validated)
    }

    fn recall(&self, labels: &[String]) -> Option<usize> {
        let values = self.key(labels).load(self.folder()?)?;
        let (_, winner) = values.iter().find(|(name, _)| name == "winner")?;
        let mut named = (0..labels.len()).filter(|&index| escape(&labels[index]) == *winner);
        // If two candidates have the winner's text, one of them may be a candidate that failed its
        // checks.
        named.next().filter(|_| named.next().is_none())
    }

    fn none_works(&self, labels: &[String], trials: &[Result<Measurement>]) -> Error {
        let what = format!("no candidate of `{}` works", self.name);
        match failures(trials).next() {
            Some(first) => first.clone().context(format_args!("{what}; `{}`", labels[0])),
            None => error!(InvalidArgument, "{what}"),
        }
    }
}

/// The fastest so far among candidates that solve one problem. All tuning goes through it: that of
/// a [`Tuner`], and that of a job's variants. It is no part of the stable API.
#[derive(Clone, Copy, Debug, Default)]
#[doc(hidden)]
pub struct Fastest(Option<(usize, Estimate)>);

impl Fastest {
    /// Times a candidate, and stops early if it is clearly slower than the fastest.
    pub fn measure(&self, bench: &Bench, workload: &Workload<'_>) -> Result<Measurement> {
        bench.clone().rival(self.0.map(|(_, time)| time)).measure(workload)
    }

    /// Of equal candidates, the first stays.
    pub fn consider(&mut self, index: usize, time: Estimate) {
        if self.0.is_none_or(|(_, best)| time.median() < best.median()) {
            self.0 = Some((index, time));
        }
    }

    /// Its index and its time.
    pub fn get(&self) -> Option<(usize, Estimate)> {
        self.0
    }
}

fn failures(trials: &[Result<Measurement>]) -> impl Iterator<Item = &Error> {
    trials.iter().filter_map(|trial| trial.as_ref().err())
}

/// What a [`Tuner`] found.
#[derive(Clone, Debug)]
pub struct Tuned<'c, C> {
    winner: &'c C,
    trials: Vec<Result<Measurement>>,
}

impl<'c, C> Tuned<'c, C> {
    /// The fastest candidate.
    pub fn winner(&self) -> &'c C {
        self.winner
    }

    /// For each candidate, its time or why it has none. Empty if the winner was remembered.
    pub fn trials(&self) -> &[Result<Measurement>] {
        &self.trials
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample_tuner() -> Tuner {
        Tuner {
            device: Key::new("tuning").with("device", "Example GPU").with("driver", "example 1.2"),
            name: "scale".into(),
            problem: "4096".into(),
            bench: Bench::new(),
            dir: Some("tests/formats".into()),
            cache: true,
            validated: false,
        }
    }

    fn recalled(tuner: Tuner, candidates: &[u32]) -> Option<u32> {
        let tuned = tuner.tune(candidates, |_| Err(error!(Unsupported, "it searched")));
        tuned.ok().map(|tuned| *tuned.winner())
    }

    #[test]
    fn a_record_of_version_1_is_still_read() {
        assert_eq!(recalled(sample_tuner(), &[64, 128, 256]), Some(128));
    }

    #[test]
    fn a_winner_is_not_recalled_by_a_text_that_two_candidates_have() {
        let dir = tempfile::tempdir().unwrap();
        let tuner = sample_tuner().cache_dir(dir.path());
        tuner.key(&["7".into(), "7".into()]).store(dir.path(), &[("winner", "7".into())]);
        assert_eq!(recalled(tuner, &[7, 7]), None);
    }

    #[test]
    fn a_record_is_not_used_for_anything_else() {
        let other_driver = Key::new("tuning").with("device", "Example GPU").with("driver", "1.3");
        let others = [
            Tuner { device: other_driver, ..sample_tuner() },
            Tuner { name: "blur".into(), ..sample_tuner() },
            Tuner { validated: true, ..sample_tuner() },
            sample_tuner().problem(8192),
            sample_tuner().bench(Bench::new().cold_cache(true)),
            sample_tuner().cache(false),
            sample_tuner().cache(false).cache_dir("tests/formats"),
        ];
        for tuner in others {
            assert_eq!(recalled(tuner, &[64, 128, 256]), None);
        }
        assert_eq!(recalled(sample_tuner(), &[64, 128, 256, 512]), None);
    }
}
