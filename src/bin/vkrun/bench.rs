//! `vkrun bench`: measures a shader or a job, or runs the built-in suite.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use vkrun::{ErrorKind, Result};

use crate::{
    error::{At, Status, require},
    files,
    global::Global,
    insight::{InsightArgs, warn_of_no_assembly},
    interrupt,
    job::{
        JobSpec, Variables,
        measure::{Devices, Measured, Search, VariantLoader, suite},
        report::{self, distinct},
    },
    measure_args::MeasureArgs,
    observer::Terminal,
    output, recovery, setup, watch,
};

pub const EXAMPLES: &str = "\
Examples:
  vkrun bench
  vkrun bench scale.comp --bind x=random:f32:1000000 --push factor=2 --threads 1000000 --bytes 8e6
  vkrun bench job.toml --sweep WG=64,128,256 -D WG={WG} --check y --tune --out report.html";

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
    #[command(flatten)]
    insight: InsightArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        match &self.measure.job.target {
            None => self.run_suite(global),
            Some(_) if !self.insight.watch => self.run_job(global),
            Some(target) => watch::bench(|| {
                let named = [Some(&**target), self.measure.reference()].into_iter().flatten();
                named
                    .map(Path::to_owned)
                    .chain(self.input_files(global).unwrap_or_default())
                    .collect()
            }),
        }
    }

    /// What the first and the last variants read. Reading the includes of thousands would be slow.
    fn input_files(&self, global: &Global) -> Result<Vec<PathBuf>> {
        const MOST_AT_EACH_END: usize = 32;
        let spec = self.measure.job.spec()?;
        let plan = self.measure.plan(&[&spec], &self.insight, global)?;
        let ends = plan
            .variants
            .iter()
            .take(MOST_AT_EACH_END)
            .chain(plan.variants.iter().skip(MOST_AT_EACH_END).rev().take(MOST_AT_EACH_END));
        let mut files = Vec::new();
        for variables in ends.filter_map(|it| spec.variables(it).ok()) {
            let jobs = [&spec]
                .into_iter()
                .chain(&plan.reference)
                .filter_map(|it| it.filled(&variables).ok());
            files.extend(jobs.flat_map(|job| job.input_files(&setup::compiler())));
        }
        Ok(files)
    }

    fn run_suite(&self, global: &Global) -> Result<Status> {
        require!(
            !self.measure.needs_job() && self.insight == InsightArgs::default(),
            "these flags need a shader or a job file; the built-in suite takes none of them"
        );
        let cases = suite::select(&self.only)?;
        let terminal = Arc::new(Terminal::new());
        let mut devices = setup::devices(global, &terminal)?;
        interrupt::defer();
        let bench = self.measure.sampling.bench();
        let measured = suite::run(&cases, &mut devices, global.device.as_deref(), bench)?;
        terminal.clear();
        // A built-in benchmark that cannot run counts as a failure, unless the cause is a missing
        // feature.
        let faults = measured.errors.iter().filter(|error| error.kind() != ErrorKind::Unsupported);
        let status = faults.map(Status::of).min().unwrap_or_else(|| status_of(&measured));
        self.finish(&devices, measured, status, global)
    }

    fn run_job(&self, global: &Global) -> Result<Status> {
        let spec = self.measure.job.spec()?;
        let plan = self.measure.plan(&[&spec], &self.insight, global)?;
        if let Some(pattern) = &self.save_winner {
            winner_path(pattern, &spec.variables(&plan.variants[0])?)?;
        }
        let terminal = Arc::new(Terminal::new());
        let loader =
            VariantLoader::new(&plan, setup::devices(global, &terminal)?, setup::compiler());
        let mut search =
            Search::new(loader, &spec, self.measure.sampling.bench(), self.tune, !self.no_ceilings);
        interrupt::defer();
        let measured = search.run();
        terminal.clear();
        if let Some(error) = common_error(&measured).filter(|_| !recovery::has_restarted()) {
            return Err(error.clone());
        }

        let winners = plan.variants.iter().zip(&measured.rows).filter(|(_, row)| row.winner);
        let winners: Vec<&Variables> = winners.map(|(variables, _)| variables).collect();
        let saved =
            self.save_winner.as_ref().map_or(Ok(()), |to| save_winners(&spec, &winners, to));
        let mut status = status_of(&measured);
        if let Err(error) = saved {
            output::note(format_args!("error: {error}"));
            status = status.max(Status::of(&error));
        }
        self.finish(&search.loader.devices, measured, status, global)
    }

    fn finish(
        &self,
        devices: &Devices,
        measured: Measured,
        status: Status,
        global: &Global,
    ) -> Result<Status> {
        let arguments = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let command = ["vkrun".to_owned()].into_iter().chain(arguments).collect();
        let results = devices.results(measured.rows, self.measure.sampling.settings(), command);
        let results = results.without_unshown_sources();
        let mut kernels = results.results.iter().flat_map(|row| &row.kernels);
        if self.insight.isa && kernels.all(|kernel| kernel.isa.is_none()) {
            warn_of_no_assembly(&results.device);
        }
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

/// A variant that does not compile or fit is no failure, as long as another one runs.
fn status_of(measured: &Measured) -> Status {
    let has = |kind| measured.errors.iter().any(|error| error.kind() == kind);
    match measured.errors.first() {
        _ if has(ErrorKind::DeviceLost) || recovery::has_restarted() => Status::Unable,
        _ if has(ErrorKind::Validation) => Status::CheckFailed,
        Some(first) if measured.errors.len() == measured.rows.len() => Status::of(first),
        _ => Status::Success,
    }
}

/// The error, if every variant met the same one: a table would only repeat it.
fn common_error(measured: &Measured) -> Option<&vkrun::Error> {
    let first = measured.errors.first().filter(|first| first.kind() != ErrorKind::Validation)?;
    let is_same = |error: &vkrun::Error| error.to_string() == first.to_string();
    (measured.errors.len() == measured.rows.len() && measured.errors.iter().all(is_same))
        .then_some(first)
}

fn winner_path(pattern: &str, variables: &Variables) -> Result<PathBuf> {
    let path = PathBuf::from(variables.fill(pattern).at("--save-winner")?);
    require!(files::has_extension(&path, "toml"), "the name after --save-winner must end in .toml");
    report::require_folder_of(&path)?;
    Ok(path)
}

fn save_winners(spec: &JobSpec, winners: &[&Variables], pattern: &str) -> Result<()> {
    let paths = winners.iter().map(|winner| winner_path(pattern, &spec.variables(winner)?));
    let paths = paths.collect::<Result<Vec<_>>>()?;
    require!(
        distinct(paths.iter().map(Path::new)).len() == paths.len(),
        "there are {} winners, one for each device and input; put a variable in the name after \
         --save-winner, as in best-{{N}}.toml",
        winners.len()
    );
    for (winner, path) in winners.iter().zip(&paths) {
        spec.filled(winner)?.save(path)?;
        output::note(format_args!("saved {winner} as {}", path.display()));
    }
    Ok(())
}
