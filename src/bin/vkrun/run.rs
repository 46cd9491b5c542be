//! `vkrun run`: runs a shader or a job once.

use serde::{Serialize, Serializer};
use serde_json::Value;
use vkrun::{Result, Runtime};

use crate::{
    debugging::{Debugging, profile_json},
    error::Status,
    global::Global,
    job::{
        JobLoader,
        data::{Array, Mismatch, SYNTAX, Saves},
        measure::fill_constant,
    },
    job_args::JobArgs,
    messages,
    observer::Terminal,
    output, recovery, setup,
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
    #[command(flatten)]
    debugging: Debugging,
}

fn after_help() -> String {
    format!(
        "Data:\n  {}\n  TYPE is u8 to u64, i8 to i64, f16, bf16, f32 or f64. N may be a shape, as \
         in 480x640x4.\n\n{EXAMPLES}",
        SYNTAX.replace(" zeros", "\n  zeros")
    )
}

#[derive(Serialize)]
struct Report<'a> {
    device: &'a str,
    passed: bool,
    #[serde(serialize_with = "as_map")]
    outputs: &'a [(&'a str, Array)],
    mismatches: &'a [Mismatch],
    profile: Option<Value>,
    messages: Vec<Value>,
}

fn as_map<S: Serializer>(outputs: &[(&str, Array)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(outputs.iter().map(|(name, array)| (name, array)))
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        recovery::attempt("run", || self.run_job(global))?
    }

    fn run_job(self, global: &Global) -> Result<Status> {
        let spec = self.job.spec()?.map_file_text(fill_constant)?;
        let job = JobLoader::new(setup::compiler()).load(&spec)?;
        let config = setup::config(global)?.check_non_finite(self.debugging.check_nan);
        let runtime = Runtime::new(config)?;
        let context = setup::context(&runtime.default_adapter()?)?;
        let terminal = Terminal::new();
        let prepared = job.prepare(&context, &terminal)?;
        let profile = self.debugging.watch(&context, || prepared.run(&terminal))?;
        recovery::doing("reading the results".to_owned());

        let (outputs, mismatches) = (prepared.printed()?, prepared.check()?);
        let passed = mismatches.is_empty() && messages::error_count() == 0;
        // Files change last, once nothing else can fail.
        let staged = if passed { prepared.stage_saves()? } else { Saves::default() };
        if global.json {
            let (device, messages) = (context.physical_device().name(), messages::all_as_json());
            let (outputs, mismatches) = (&outputs, &mismatches);
            let profile = profile.as_ref().map(profile_json);
            output::print_json(&Report { device, passed, outputs, mismatches, profile, messages })?;
        } else {
            profile.iter().try_for_each(output::print)?;
            for (name, array) in &outputs {
                output::print(format_args!("{name} = {array}"))?;
            }
        }
        for mismatch in &mismatches {
            output::note(format_args!("error: {mismatch}"));
        }
        if !passed && prepared.has_saves() {
            output::note("nothing was saved, since a check failed");
        }
        staged.commit()?;
        Ok(Status::of_check(passed))
    }
}
