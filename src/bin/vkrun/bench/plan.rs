//! What is to be run: every variant of a sweep, and how each is checked and counted.

use std::path::PathBuf;

use vkrun::{Result, bench::Ceiling};

use super::{
    expression::Expression,
    sweep,
    variables::{Variables, used_in},
};
use crate::{
    error::{At, require},
    global::Global,
    job::JobSpec,
};

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Variants")]
pub struct VariantArgs {
    /// A variable and its values: 64,128,256, or a range such as 1..8, 0..90+10 or 32..1024*2.
    /// Any other argument can use it, as {NAME} or in arithmetic such as {ceil_div(N, NAME)}
    #[arg(long, value_name = "NAME=VALUES")]
    sweep: Vec<String>,

    /// A job that computes the right outputs. It can use the sweep's variables
    #[arg(long, value_name = "JOB.toml")]
    reference: Option<PathBuf>,

    /// Outputs to check against the reference or, without one, against the other variants
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    check: Vec<String>,

    /// The bytes that one run has to read and write, for GB/s
    #[arg(long, value_name = "EXPRESSION")]
    bytes: Option<String>,

    /// The operations that one run has to do, for GFLOP/s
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

#[derive(Debug)]
pub struct Plan {
    pub variants: Vec<Variables>,
    pub name: Option<String>,
    pub device: Option<String>,
    pub reference: Option<JobSpec>,
    pub checked: Vec<String>,
    arithmetic: Option<Ceiling>,
    bytes: Option<Expression>,
    flops: Option<Expression>,
}

impl Plan {
    /// Finds every mistake in expressions and variables that needs no values.
    pub fn new(args: &VariantArgs, jobs: &[&JobSpec], global: &Global) -> Result<Self> {
        let reference = args.reference.as_deref().map(JobSpec::from_file).transpose()?;
        let (bytes, flops) =
            (amount(&args.bytes).at("--bytes")?, amount(&args.flops).at("--flops")?);
        let amounts = bytes.iter().chain(&flops).flat_map(Expression::variables);
        let mut used: Vec<String> = amounts.map(str::to_owned).collect();
        for text in global.device.iter().chain(&args.name).chain(&args.check) {
            used.extend(used_in(text)?);
        }
        for job in jobs.iter().copied().chain(&reference) {
            job.map_text(|text| {
                used.extend(used_in(text)?);
                Ok(text.to_owned())
            })?;
        }
        Ok(Self {
            variants: sweep::variants(&args.sweep, used)?,
            name: args.name.clone(),
            device: global.device.clone(),
            reference,
            checked: args.check.clone(),
            arithmetic: args.arithmetic,
            bytes,
            flops,
        })
    }

    pub fn counts_work(&self) -> bool {
        self.bytes.is_some() || self.flops.is_some()
    }

    /// What one run does under each ceiling. `guess` is the kind of arithmetic, if none was given.
    pub fn work(&self, variables: &Variables, guess: Ceiling) -> Result<Vec<(Ceiling, f64)>> {
        let arithmetic = self.arithmetic.unwrap_or(guess);
        let flags =
            [("--bytes", &self.bytes, Ceiling::Memory), ("--flops", &self.flops, arithmetic)];
        let mut work = Vec::new();
        for (flag, expression, ceiling) in flags {
            let Some(expression) = expression else { continue };
            let amount = variables.evaluate(expression).at(flag)?;
            let is_positive = amount.to_f64() > 0.0;
            require!(is_positive, "{flag} is {amount}, but must be above 0");
            work.push((ceiling, amount.to_f64()));
        }
        Ok(work)
    }
}

/// The whole argument is an expression, so braces are optional, and only group.
fn amount(text: &Option<String>) -> Result<Option<Expression>> {
    text.as_ref()
        .map(|text| Expression::parse(&text.replace('{', "(").replace('}', ")")))
        .transpose()
}
