//! `vkrun compare`: two result files, or two jobs timed in turns.

use std::{path::PathBuf, sync::Arc};

use vkrun::Result;

use crate::{
    error::{Status, invalid, require},
    files,
    global::Global,
    interrupt,
    job::{
        compare::{Outcome, Pair, interleave},
        measure::VariantLoader,
        report::results::Results,
    },
    measure_args::MeasureArgs,
    observer::Terminal,
    recovery,
    sampling::parse_percent,
    setup,
};

pub const EXAMPLES: &str = "\
Examples:
  vkrun compare before.json after.json --fail-above 5%
  vkrun compare old.toml new.toml --check y
  vkrun compare old.comp new.comp --bind x=random:f32:1000000 --threads 1000000 --check x";

#[derive(Debug, clap::Args)]
#[command(mut_arg("save", |save| save.hide(true)), mut_arg("print", |print| print.hide(true)))]
#[command(mut_arg("target", |target| {
    let help = "The baseline: a result file, a job or a shader";
    target.required(true).index(1).value_name("A").help(help)
}))]
pub struct Args {
    /// What to hold against it
    #[arg(value_name = "B", index = 2)]
    second: PathBuf,

    /// Fail if B is surely slower by more than this, if a row is missing or wrong, if no row is in
    /// both, or if the devices differ
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,

    #[command(flatten)]
    measure: MeasureArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        let MeasureArgs { job, report, .. } = &self.measure;
        let a = job.target.as_ref().ok_or_else(|| invalid!("two files are needed"))?;
        require!(!job.has_save(), "`vkrun compare` saves no data; use --save with `vkrun run`");
        let b = &self.second;
        let mut outcome = Outcome::new(a.display().to_string(), b.display().to_string());
        match [a, b].map(|path| files::has_extension(path, "json")) {
            [true, true] => {
                require!(
                    !self.measure.needs_job(),
                    "these flags need two jobs; result files are compared as they are"
                );
                outcome.add_files(&Results::read(a)?, &Results::read(b)?)?;
            }
            [false, false] => {
                let specs = [job.spec_for(a)?, job.spec_for(b)?];
                let plan = self.measure.plan(&specs.each_ref(), &Default::default(), global)?;
                let terminal = Arc::new(Terminal::new());
                let loader = VariantLoader::new(
                    &plan,
                    setup::devices(global, &terminal)?,
                    setup::compiler(),
                );
                interrupt::defer();
                interleave(&specs, loader, self.measure.sampling.bench(), &mut outcome)?;
            }
            _ => {
                return Err(invalid!("give two result files (.json) or two jobs, not one of each"));
            }
        }
        outcome.gate(self.fail_above);
        report.emit(&outcome, global.json)?;
        if interrupt::is_requested() {
            return Ok(Status::Interrupted);
        }
        if recovery::has_restarted() {
            return Ok(Status::Unable);
        }
        let is_right = !outcome.results.iter().any(Pair::is_wrong);
        Ok(Status::of_check(is_right && outcome.failures.is_empty()))
    }
}
