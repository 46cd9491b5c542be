//! What is to be run: every variant of a sweep, and how each is checked and counted.

use std::path::PathBuf;

use vkrun::{Result, bench::Ceiling};

use super::sweep;
use crate::job::{
    JobSpec,
    error::{At, invalid, require},
    expression::Expression,
    report::Listing,
    variables::{Variables, used_in},
};

/// What the flags of the same names say.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    pub sweep: Vec<String>,
    pub reference: Option<PathBuf>,
    pub check: Vec<String>,
    pub bytes: Option<String>,
    pub flops: Option<String>,
    pub arithmetic: Option<Ceiling>,
    pub name: Option<String>,
    pub device: Option<String>,
    pub lines: bool,
    pub isa: bool,
}

#[derive(Debug)]
pub struct Plan {
    /// The values of the sweep. Each job adds its own variables to them.
    pub variants: Vec<Variables>,
    pub counts_lines: bool,
    pub wants_isa: bool,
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
    pub fn new(options: &PlanOptions, jobs: &[&JobSpec]) -> Result<Self> {
        let reference = options.reference.as_deref().map(JobSpec::from_file).transpose()?;
        let (bytes, flops) =
            (amount(&options.bytes).at("--bytes")?, amount(&options.flops).at("--flops")?);
        let amounts = bytes.iter().chain(&flops).flat_map(Expression::variables);
        let mut used: Vec<String> = amounts.map(str::to_owned).collect();
        for text in options.device.iter().chain(&options.name).chain(&options.check) {
            used.extend(used_in(text)?);
        }
        let mut definitions = Vec::new();
        for job in jobs.iter().copied().chain(&reference) {
            used.extend(job.used_variables()?);
            definitions.extend(job.definitions()?);
        }
        let variants = sweep::variants(&options.sweep, used.clone(), &definitions)?;
        for sweep in &options.sweep {
            used.extend(used_in(sweep)?);
        }
        for job in jobs {
            job.check_assignments_are_used(&used)?;
            if let Some(name) = job.assigned().find(|name| variants[0].has(name)) {
                return Err(invalid!("both --sweep and --set give `{name}` a value"));
            }
        }
        Ok(Self {
            variants,
            counts_lines: options.lines,
            wants_isa: options.isa,
            name: options.name.clone(),
            device: options.device.clone(),
            reference,
            checked: options.check.clone(),
            arithmetic: options.arithmetic,
            bytes,
            flops,
        })
    }

    pub fn counts_work(&self) -> bool {
        self.bytes.is_some() || self.flops.is_some() || self.counts_lines
    }

    /// What the lines' counts give in place of a `--bytes` or a `--flops` that was left out.
    pub fn counted_work(&self, listing: &Listing, guess: Ceiling) -> Vec<(Ceiling, f64)> {
        let bytes = self.bytes.is_none().then(|| (Ceiling::Memory, listing.bytes() as f64));
        let flops = self
            .flops
            .is_none()
            .then(|| (self.arithmetic.unwrap_or(guess), listing.flops() as f64));
        bytes.into_iter().chain(flops).filter(|&(_, amount)| amount > 0.0).collect()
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
