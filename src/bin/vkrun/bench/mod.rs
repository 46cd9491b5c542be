//! `vkrun bench`: measures a shader or a job, or runs the built-in suite.

mod expression;
#[cfg(test)]
mod fuzz;
pub mod machine;
pub mod outputs;
pub mod plan;
pub mod sampling;
pub mod search;
mod suite;
mod sweep;
pub mod trial;
mod usage;
pub mod variables;

use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use vkrun::{ErrorKind, Result};

use self::{
    machine::Machine,
    plan::{Plan, VariantArgs},
    sampling::SamplingArgs,
    search::{Found, Search},
    trial::Loader,
    variables::Variables,
};
use crate::{
    error::{At, Status, require},
    files,
    global::Global,
    interrupt,
    job::{JobArgs, JobSpec},
    output,
    report::{self, ReportArgs, distinct},
};

pub const EXAMPLES: &str = "\
Examples:
  vkrun bench
  vkrun bench scale.comp --bind x=random:f32:1000000 --push factor=2 --threads 1000000 --bytes 8e6
  vkrun bench job.toml --sweep WG=64,128,256 -D WG={WG} --check y --tune --out report.html";

/// The flags that `vkrun bench` and `vkrun compare` share.
#[derive(Debug, clap::Args)]
pub struct MeasureArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub variants: VariantArgs,
    #[command(flatten)]
    pub sampling: SamplingArgs,
    #[command(flatten)]
    pub report: ReportArgs,
}

impl MeasureArgs {
    /// Whether any flag is given that only a job can use.
    pub fn needs_job(&self) -> bool {
        self.variants != VariantArgs::default() || !self.job.is_empty()
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("print", |print| print.hide(true)))]
pub struct Args {
    /// Run only the built-in benchmarks whose name holds one of these words
    #[arg(long, value_name = "WORD", value_delimiter = ',', conflicts_with = "target")]
    only: Vec<String>,

    /// Find the fastest variant for each device and input, and drop slow ones early
    #[arg(long, requires = "sweep")]
    tune: bool,

    /// Save the winner as a job file. For several winners use a variable, as in best-{N}.toml
    #[arg(long, value_name = "JOB.toml", requires = "tune")]
    save_winner: Option<String>,

    /// Do not show shares of the device's ceilings, which take seconds to measure the first time
    #[arg(long)]
    no_ceilings: bool,

    #[command(flatten)]
    measure: MeasureArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        if self.measure.job.target.is_some() {
            self.run_job(global)
        } else {
            self.run_suite(global)
        }
    }

    fn run_suite(&self, global: &Global) -> Result<Status> {
        require!(
            !self.measure.needs_job(),
            "these flags need a shader or a job file; the built-in suite takes none of them"
        );
        let cases = suite::select(&self.only)?;
        let mut machine = Machine::start(global)?;
        interrupt::defer();
        let bench = self.measure.sampling.bench();
        let found = suite::run(&cases, &mut machine, global.device.as_deref(), &bench)?;
        // Only a missing feature excuses a built-in benchmark.
        let faults = found.errors.iter().filter(|error| error.kind() != ErrorKind::Unsupported);
        let status = faults.map(Status::of).min().unwrap_or_else(|| found.status());
        self.finish(&machine, found, status, global)
    }

    fn run_job(&self, global: &Global) -> Result<Status> {
        let spec = self.measure.job.spec()?;
        let plan = Plan::new(&self.measure.variants, &[&spec], global)?;
        if let Some(pattern) = &self.save_winner {
            winner_path(pattern, &plan.variants[0])?;
        }
        let loader = Loader::new(&plan, Machine::start(global)?);
        let mut search =
            Search::new(loader, &spec, self.measure.sampling.bench(), self.tune, !self.no_ceilings);
        interrupt::defer();
        let found = search.run();
        if let Some(error) = found.common_error() {
            return Err(error.clone());
        }

        let winners = plan.variants.iter().zip(&found.rows).filter(|(_, row)| row.winner);
        let winners: Vec<&Variables> = winners.map(|(variables, _)| variables).collect();
        let saved =
            self.save_winner.as_ref().map_or(Ok(()), |to| save_winners(&spec, &winners, to));
        let mut status = found.status();
        if let Err(error) = saved {
            output::note(format_args!("error: {error}"));
            status = status.max(Status::of(&error));
        }
        self.finish(&search.loader.machine, found, status, global)
    }

    fn finish(
        &self,
        machine: &Machine,
        found: Found,
        status: Status,
        global: &Global,
    ) -> Result<Status> {
        let results = machine.results(found.rows, &self.measure.sampling);
        // The table has room for one line of each reason.
        for row in &results.results {
            if let Some(reason) = row.reason.as_ref().filter(|reason| reason.contains('\n')) {
                output::note(format_args!("{}: {reason}", row.label()));
            }
        }
        self.measure.report.emit(&results, global.json)?;
        Ok(if results.interrupted { Status::Interrupted } else { status })
    }
}

impl Found {
    /// A variant that does not compile or fit is no failure, as long as another one runs.
    fn status(&self) -> Status {
        let has = |kind| self.errors.iter().any(|error| error.kind() == kind);
        match self.errors.first() {
            _ if has(ErrorKind::DeviceLost) => Status::Unable,
            _ if has(ErrorKind::Validation) => Status::CheckFailed,
            Some(first) if self.errors.len() == self.rows.len() => Status::of(first),
            _ => Status::Success,
        }
    }

    /// The error, if every variant met the same one: a table would only repeat it.
    fn common_error(&self) -> Option<&vkrun::Error> {
        let first = self.errors.first().filter(|first| first.kind() != ErrorKind::Validation)?;
        let is_same = |error: &vkrun::Error| error.to_string() == first.to_string();
        (self.errors.len() == self.rows.len() && self.errors.iter().all(is_same)).then_some(first)
    }
}

fn winner_path(pattern: &str, variables: &Variables) -> Result<PathBuf> {
    let path = PathBuf::from(variables.fill(pattern).at("--save-winner")?);
    require!(files::has_extension(&path, "toml"), "the name after --save-winner must end in .toml");
    report::require_folder_of(&path)?;
    Ok(path)
}

fn save_winners(spec: &JobSpec, winners: &[&Variables], pattern: &str) -> Result<()> {
    let paths = winners.iter().map(|winner| winner_path(pattern, winner));
    let paths = paths.collect::<Result<Vec<_>>>()?;
    require!(
        distinct(paths.iter().map(Path::new)).len() == paths.len(),
        "there are {} winners, one for each device and input; put a variable in the name after \
         --save-winner, as in best-{{N}}.toml",
        winners.len()
    );
    for (winner, path) in winners.iter().zip(&paths) {
        spec.map_text(|text| winner.fill(text))?.save(path)?;
        output::note(format_args!("saved {winner} as {}", path.display()));
    }
    Ok(())
}

/// On standard error, and only if that is a terminal.
pub fn progress(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {eta:>4} {wide_msg}");
    ProgressBar::new(steps as u64).with_style(style.expect("the template is valid"))
}
