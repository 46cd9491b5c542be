//! The flags that `vkrun bench` and `vkrun compare` share.

use std::path::{Path, PathBuf};

use vkrun::{Result, bench::Ceiling};

use crate::{
    error::require,
    global::Global,
    insight::InsightArgs,
    job::{
        JobSpec,
        measure::{Plan, PlanOptions},
    },
    job_args::{JobArgs, split_names},
    report_args::ReportArgs,
    sampling::SamplingArgs,
};

#[derive(Debug, clap::Args)]
pub struct MeasureArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    variants: VariantArgs,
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

    pub fn reference(&self) -> Option<&Path> {
        self.variants.reference.as_deref()
    }

    pub fn plan(&self, jobs: &[&JobSpec], insight: &InsightArgs, global: &Global) -> Result<Plan> {
        let VariantArgs { sweep, reference, check, bytes, flops, arithmetic, name } =
            self.variants.clone();
        let (device, check) = (global.device.clone(), split_names(&check));
        let InsightArgs { lines, isa, .. } = *insight;
        Plan::new(
            &PlanOptions {
                sweep,
                reference,
                check,
                bytes,
                flops,
                arithmetic,
                name,
                device,
                lines,
                isa,
            },
            jobs,
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Variants")]
struct VariantArgs {
    /// A variable and its values: 64,128,256, or a range such as 1..8, 0..90+10 or 32..1024*2.
    /// Any other argument can use it, as {NAME} or in arithmetic such as {ceil_div(N, NAME)}
    #[arg(long, value_name = "NAME=VALUES")]
    sweep: Vec<String>,

    /// A job that computes the right outputs. It can use the sweep's variables
    #[arg(long, value_name = "JOB.toml")]
    reference: Option<PathBuf>,

    /// Outputs to check against the reference or, without one, against the other variants
    #[arg(long, value_name = "NAME")]
    check: Vec<String>,

    /// The bytes that one run has to read and write, for GB/s [default: counted by --lines]
    #[arg(long, value_name = "EXPRESSION")]
    bytes: Option<String>,

    /// The operations that one run has to do, for GFLOP/s [default: counted by --lines]
    #[arg(long, value_name = "EXPRESSION")]
    flops: Option<String>,

    /// The ceiling for --flops: f32, f16, integer or matrix [default: by the shader's features]
    #[arg(long, value_name = "KIND", requires = "flops", value_parser = parse_arithmetic)]
    arithmetic: Option<Ceiling>,

    /// The name of the result's rows, by which `compare` matches them [default: the file's]
    #[arg(long)]
    name: Option<String>,
}

fn parse_arithmetic(text: &str) -> Result<Ceiling> {
    let ceiling = text.parse()?;
    require!(ceiling != Ceiling::Memory, "use --bytes for memory");
    Ok(ceiling)
}
