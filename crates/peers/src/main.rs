//! Runs the same verified workloads on vkrun, plain `ash`, wgpu and vulkano, and prints a table.
//!
//! For each row, every contestant first tries its tunings and keeps the fastest. They then take
//! turns, so that a noisy moment hits all alike, and each figure is the median of those runs.

#[path = "../../../benches/runtime/contest/mod.rs"]
mod contest;
mod on_vulkano;
mod on_wgpu;
mod start;
mod table;

use std::process::ExitCode;
use std::time::Duration;

use lexopt::prelude::*;

use contest::{
    Contestant, Result, Sizes, Workload, clocks::Clocks, floor::Floor, median, ours::Vkrun,
    workloads,
};
use table::{Row, Table, Times};
use {on_vulkano::Vulkano, on_wgpu::Wgpu};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entrant {
    Vkrun,
    Ash,
    Wgpu,
    Vulkano,
}

impl Entrant {
    const ALL: [(&str, Self); 4] = [
        ("vkrun", Self::Vkrun),
        ("ash", Self::Ash),
        ("wgpu", Self::Wgpu),
        ("vulkano", Self::Vulkano),
    ];

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|&(known, _)| known == name).map(|(_, entrant)| entrant)
    }

    fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    fn open(self, device_name: &str) -> Result<Box<dyn Contestant>> {
        Ok(match self {
            Self::Vkrun => Box::new(Vkrun::open()?),
            Self::Ash => Box::new(Floor::open(device_name)?),
            Self::Wgpu => Box::new(Wgpu::open(device_name)?),
            Self::Vulkano => Box::new(Vulkano::open(device_name)?),
        })
    }
}

#[derive(Default)]
struct Options {
    rows: Vec<Row>,
    entrants: Vec<Entrant>,
    runs: Option<usize>,
    verbose: bool,
}

fn usage() -> String {
    let rows: Vec<_> = Row::all().map(|(name, _)| name).collect();
    format!(
        "Usage: peers [WORKLOAD...] [CONTESTANT...] [--runs N] [-v]\n\n\
         Workloads:   {}\n\
         Contestants: {}\n\n\
         With none of a kind named, all run. VKRUN_DEVICE picks the device for all of them.\n\
         --runs N     take the median of N runs (default: 9, or 5 where a run is slow)\n\
         -v           show every tuning's figure and every run, on standard error",
        rows.join(" "),
        Entrant::ALL.map(|(name, _)| name).join(" "),
    )
}

fn main() -> ExitCode {
    match parse_and_run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn parse_and_run() -> Result<()> {
    let (mut options, mut parser) = (Options::default(), lexopt::Parser::from_env());
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => {
                println!("{}", usage());
                return Ok(());
            }
            Short('v') => options.verbose = true,
            Long("runs") => options.runs = Some(parser.value()?.parse::<usize>()?.max(1)),
            Long(start::OPTION) => {
                let entrant = Entrant::named(&parser.value()?.string()?).ok_or_else(usage)?;
                return start::first_result(entrant, &parser.value()?.string()?);
            }
            Value(word) => {
                let word = word.string()?;
                match (Entrant::named(&word), Row::all().find(|&(name, _)| name == word)) {
                    (Some(entrant), _) => options.entrants.push(entrant),
                    (_, Some((_, row))) => options.rows.push(row),
                    _ => return Err(format!("`{word}` is unknown\n\n{}", usage()).into()),
                }
            }
            _ => return Err(argument.unexpected().into()),
        }
    }
    if options.entrants.is_empty() {
        options.entrants = Entrant::ALL.map(|(_, entrant)| entrant).to_vec();
    }
    run(&options)
}

fn run(options: &Options) -> Result<()> {
    let adapter = vkrun::runtime()?.default_adapter()?;
    let device = adapter.physical_device();
    let sizes = Sizes::for_device(device);
    println!("{}, driver {}\n\n{}", device.name(), device.driver_version(), Table::header());

    let (mut table, mut clocks) = (Table::new(sizes), Clocks::new(device)?);
    for (name, row) in Row::all() {
        if !options.rows.is_empty() && !options.rows.contains(&row) {
            continue;
        }
        let race = Race { name, row, sizes, options };
        let times = match row {
            Row::Start => race.start(device.name())?,
            Row::Workload(workload) => race.workload(workload, device.name(), &mut clocks)?,
        };
        if !times.is_empty() {
            println!("{}", table.line(row, &times));
        }
    }
    Ok(())
}

/// The measurement of one row.
struct Race<'a> {
    name: &'a str,
    row: Row,
    sizes: Sizes,
    options: &'a Options,
}

impl Race<'_> {
    fn start(&self, device_name: &str) -> Result<Times> {
        // No bar refers to the floor here, and each sample takes long.
        let entrants = self.options.entrants.iter().filter(|&&entrant| entrant != Entrant::Ash);
        let mut runners = Vec::new();
        for &entrant in entrants {
            let run = move || start::measure(entrant, device_name);
            self.blame(entrant, run())?; // fills the caches
            runners.push((entrant, run));
        }
        self.take_turns(runners, 5, || Ok(()))
    }

    fn workload(
        &self,
        workload: Workload,
        device_name: &str,
        clocks: &mut Clocks,
    ) -> Result<Times> {
        // Each row starts afresh: pools that an earlier one filled would slow some contestants.
        let open = |&entrant: &Entrant| Ok((entrant, entrant.open(device_name)?));
        let mut contestants: Vec<_> =
            self.options.entrants.iter().map(open).collect::<Result<_>>()?;
        let mut runners = Vec::new();
        for &mut (entrant, ref mut contestant) in &mut contestants {
            let trial = self.blame(entrant, contestant.enter(workload, self.sizes))?;
            let Some(mut trial) = trial else { continue };
            clocks.raise()?;
            for (tuning, time) in self.blame(entrant, trial.tune())? {
                self.note(entrant, &[time], &format!("{tuning:?}"));
            }
            runners.push((entrant, move || trial.run()));
        }
        let is_slow =
            workloads::bytes(workload, self.sizes).is_some() || workload == Workload::BuildLarge;
        self.take_turns(runners, if is_slow { 5 } else { 9 }, || clocks.raise())
    }

    fn take_turns(
        &self,
        mut runners: Vec<(Entrant, impl FnMut() -> Result<Duration>)>,
        default_runs: usize,
        mut before_round: impl FnMut() -> Result<()>,
    ) -> Result<Times> {
        let mut samples = vec![Vec::new(); runners.len()];
        for _ in 0..self.options.runs.unwrap_or(default_runs) {
            before_round()?;
            for ((entrant, run), samples) in runners.iter_mut().zip(&mut samples) {
                samples.push(self.blame(*entrant, run())?);
            }
        }
        let summary = |(&(entrant, _), samples): (&(Entrant, _), Vec<_>)| {
            self.note(entrant, &samples, "are the runs");
            (entrant, median(samples))
        };
        Ok(runners.iter().zip(samples).map(summary).collect())
    }

    fn blame<T>(&self, entrant: Entrant, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| format!("{} on {}: {error}", self.name, entrant.name()).into())
    }

    fn note(&self, entrant: Entrant, times: &[Duration], text: &str) {
        if self.options.verbose {
            let figure = |&time| table::rounded(self.row.figure(time, self.sizes).0);
            let figures: Vec<_> = times.iter().map(figure).collect();
            eprintln!("{} on {}: {} {text}", self.name, entrant.name(), figures.join(" "));
        }
    }
}
