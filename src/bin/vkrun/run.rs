//! `vkrun run`: runs a shader or a job once.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, IsTerminal},
    path::PathBuf,
};

use serde::{Serialize, Serializer};
use serde_json::Value;
use vkrun::{Profile, Result, Runtime};

use crate::{
    debugging::Debugging,
    error::{At, Status},
    global::Global,
    insight::{InsightArgs, warn_of_no_assembly},
    job::{
        JobLoader, JobSpec,
        data::{Array, Mismatch, Printed, SYNTAX, Saves},
        info::profile_json,
        report::Listing,
    },
    job_args::{JobArgs, split_names},
    messages,
    observer::Terminal,
    output, recovery, setup, watch,
};

const EXAMPLES: &str = "\
Examples:
  vkrun run scale.comp --bind x=list:f32:1,2,3 --push factor=2 --threads 3 --print x
  vkrun run saxpy.comp --bind x=x.npy --bind y=zeros:f32:1024 --push a=2 --push n=1024 \\
      --threads 1024 --save y=out.npy --expect y=reference.npy
  vkrun run job.toml --validate";

#[derive(Debug, clap::Args)]
#[command(after_help = after_help(), mut_arg("target", |target| target.required(true)))]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,

    /// A job that computes the right outputs. It gets this job's variables
    #[arg(long, value_name = "JOB.toml", help_heading = "Outputs")]
    reference: Option<PathBuf>,

    /// The outputs to hold against the reference [default: all that both jobs write]
    #[arg(long, value_name = "NAME", requires = "reference", help_heading = "Outputs")]
    check: Vec<String>,

    #[command(flatten)]
    debugging: Debugging,
    #[command(flatten)]
    insight: InsightArgs,
}

fn after_help() -> String {
    format!(
        "Data:\n  {}\n  TYPE is u8 to u64, i8 to i64, f16, bf16, f32, f64 or struct. N may be a \
         shape, as in 480x640x4.\n\n{EXAMPLES}",
        SYNTAX.replace(" zeros", "\n  zeros")
    )
}

#[derive(Serialize)]
struct Report<'a> {
    device: &'a str,
    passed: bool,
    #[serde(serialize_with = "as_map")]
    outputs: &'a [(&'a str, Array)],
    shapes: BTreeMap<&'a str, &'a [usize]>,
    mismatches: &'a [Mismatch],
    #[serde(serialize_with = "as_profile")]
    profile: Option<Profile>,
    #[serde(flatten)]
    listing: Listing,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    isa: Vec<Assembly<'a>>,
    messages: Vec<Value>,
}

#[derive(Serialize)]
struct Assembly<'a> {
    kernel: &'a str,
    text: String,
}

fn as_map<S: Serializer>(outputs: &[(&str, Array)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(outputs.iter().map(|(name, array)| (name, array)))
}

fn as_profile<S: Serializer>(profile: &Option<Profile>, serializer: S) -> Result<S::Ok, S::Error> {
    profile.as_ref().map(profile_json).serialize(serializer)
}

impl Report<'_> {
    fn print(&self) -> Result<()> {
        for Assembly { kernel, text } in &self.isa {
            output::print(format_args!("; kernel `{kernel}` on {}\n{text}", self.device))?;
        }
        if !self.listing.lines.is_empty() {
            output::print(self.listing.to_terminal())?;
        }
        self.profile.iter().try_for_each(output::print)?;
        let is_for_terminal = io::stdout().is_terminal();
        let mut outputs = self.outputs.iter();
        outputs
            .try_for_each(|(name, array)| output::print(Printed { name, array, is_for_terminal }))
    }
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        if self.insight.watch {
            return watch::run(|| self.input_files());
        }
        recovery::attempt("run", || self.run_job(global))?
    }

    /// The job and its reference, and the names after `--check`, all with their variables filled
    /// in.
    fn jobs(&self) -> Result<(JobSpec, Option<JobSpec>, Vec<String>)> {
        let mut checked = split_names(&self.check);
        let (job, reference) =
            self.job.spec()?.filled_for_one_run(self.reference.as_deref(), &mut checked)?;
        Ok((job, reference, checked))
    }

    fn input_files(&self) -> BTreeSet<PathBuf> {
        let jobs = self.jobs().into_iter().flat_map(|(job, reference, _)| [Some(job), reference]);
        let read = jobs.flatten().flat_map(|job| job.input_files(&setup::compiler()));
        self.job.target.iter().chain(&self.reference).cloned().chain(read).collect()
    }

    fn run_job(self, global: &Global) -> Result<Status> {
        let (spec, reference, checked) = self.jobs()?;
        let mut loader = JobLoader::new(setup::compiler()).isa(self.insight.isa);
        let job = loader.load(&spec)?;
        let reference = reference.map(|it| loader.load(&it)).transpose().at("the reference")?;
        let config = setup::config(global)?.check_non_finite(self.debugging.check_nan);
        let runtime = Runtime::new(config)?;
        let context = setup::context(&runtime.default_adapter()?)?;
        let terminal = Terminal::new();
        let prepared = job.prepare(&context, &terminal)?;
        let profile = self.debugging.watch(&context, || prepared.run(&terminal))?;
        recovery::doing("reading the results".to_owned());

        let (outputs, mut mismatches) = (prepared.printed()?, prepared.check()?);
        if let Some(reference) = &reference {
            let right =
                prepared.run_reference(reference, &checked, &terminal).at("the reference")?;
            mismatches.extend(prepared.check_against(&right).at("the reference")?);
        }
        // The counting kernels lack the checks that have kept a broken shader from doing harm.
        let counts_lines = self.insight.lines && messages::error_count() == 0;
        let listing =
            if counts_lines { prepared.count_lines(&terminal)? } else { Listing::default() };
        let device = context.physical_device().name();
        let kernels = prepared.kernels().iter();
        let isa = Vec::from_iter(
            kernels.filter_map(|it| Some(Assembly { kernel: it.name(), text: it.isa()? })),
        );
        if self.insight.isa && isa.is_empty() {
            warn_of_no_assembly(device);
        }

        let passed = mismatches.is_empty() && messages::error_count() == 0;
        let saves = passed || prepared.saves_failed();
        // Files change last, once nothing else can fail.
        let staged = if saves { prepared.stage_saves()? } else { Saves::default() };
        let report = Report {
            device,
            passed,
            outputs: &outputs,
            shapes: outputs.iter().map(|(name, array)| (*name, array.element_shape())).collect(),
            mismatches: &mismatches,
            profile,
            listing,
            isa,
            messages: messages::all_as_json(),
        };
        if global.json { output::print_json(&report) } else { report.print() }?;
        for mismatch in &mismatches {
            output::note(format_args!("error: {mismatch}"));
        }
        if !saves && prepared.has_saves() {
            output::note(
                "nothing was saved, since a check failed; --save-failed saves all the same",
            );
        }
        staged.commit()?;
        Ok(Status::of_check(passed))
    }
}
