//! One variant of a job on its device: loaded, checked, and ready to be timed.

use std::hash::Hasher;

use vkrun::{
    Context, Error, ErrorKind, Feature, Result,
    bench::{Ceiling, Workload},
};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{
    machine::Machine,
    outputs::{self, Outputs},
    plan::Plan,
    usage,
    variables::Variables,
};
use crate::{
    error::{At, require, wrong},
    job::{DataCache, Job, JobSpec, Prepared},
    messages,
    report::results::{Check, Row},
};

/// A job that is timed becomes a graph, which takes memory for every repeat.
const MAX_DISPATCHES: u64 = 100_000;

/// Loads variants, and keeps what they share.
pub struct Loader<'a> {
    pub plan: &'a Plan,
    pub machine: Machine,
    data: DataCache,
    /// The last reference job that ran. Neighbours in a sweep mostly have the same one.
    reference: Option<(JobSpec, Outputs)>,
}

pub struct Trial {
    pub context: Context,
    pub prepared: Prepared,
    pub work: Vec<(Ceiling, f64)>,
    /// The outputs that `--check` names.
    checked: Vec<String>,
}

impl<'a> Loader<'a> {
    pub fn new(plan: &'a Plan, machine: Machine) -> Self {
        Self { plan, machine, data: DataCache::default(), reference: None }
    }

    /// The row of a variant of which nothing is known yet.
    pub fn blank_row(&self, spec: &JobSpec, variables: &Variables) -> Row {
        let name = self.plan.name.clone().unwrap_or_else(|| spec.name());
        let name = variables.fill(&name).unwrap_or(name);
        Row { name, params: variables.to_json(), ..Row::default() }
    }

    /// Also notes the device and the kernels in `row`.
    pub fn load(&mut self, spec: &JobSpec, variables: &Variables, row: &mut Row) -> Result<Trial> {
        let selector = self.plan.device.as_ref().map(|text| variables.fill(text)).transpose()?;
        let context = self.machine.context(selector.as_deref())?;
        row.device = context.physical_device().name().to_owned();
        let spec = spec.map_text(|text| variables.fill(text))?;
        let job = Job::load(&spec, &mut self.data)?;
        let count = job.dispatch_count();
        require!(
            count <= MAX_DISPATCHES,
            "{count} dispatches are above the limit of {MAX_DISPATCHES} for a job that is timed"
        );
        let mut prepared = job.prepare(&context)?;
        prepared.keep_originals()?;
        row.kernels = prepared.kernels().into_iter().map(usage::of).collect();
        let work = self.plan.work(variables, likely_arithmetic(&prepared))?;
        let checked = self.plan.checked.iter().map(|name| variables.fill(name));
        Ok(Trial { context, prepared, work, checked: checked.collect::<Result<_>>()? })
    }

    /// Runs the trial once, and holds it against `--expect` and `--reference`.
    ///
    /// # Errors
    /// Of the kind `Validation` if its values are wrong, or the layer finds an error in it.
    pub fn verify(&mut self, trial: &Trial, variables: &Variables) -> Result<Check> {
        let (prepared, errors) = (&trial.prepared, messages::error_count());
        prepared.record(&trial.context)?;
        trial.context.wait()?;
        if messages::error_count() > errors {
            return Err(wrong("the validation layer reported an error"));
        }
        if let Some(mismatch) = prepared.check()?.first() {
            return Err(wrong(mismatch));
        }
        let Some(reference) = &self.plan.reference else {
            return Ok(if prepared.has_expectations() { Check::Reference } else { Check::None });
        };
        let reference = reference.map_text(|text| variables.fill(text))?;
        let right = self.reference_outputs(reference, trial).at("the reference")?;
        let found = outputs::read(prepared, right.iter().map(|(name, _)| name))?;
        outputs::difference(&found, right, prepared.tolerance())
            .map_or(Ok(Check::Reference), |difference| Err(wrong(difference)))
    }

    fn reference_outputs(&mut self, spec: JobSpec, trial: &Trial) -> Result<&Outputs> {
        let entry = match self.reference.take() {
            Some(entry) if entry.0 == spec && trial.names_match(&entry.1) => entry,
            _ => {
                let reference = Job::load(&spec, &mut self.data)?.prepare(&trial.context)?;
                let mut names = trial.checked.clone();
                if names.is_empty() {
                    let own = written(&trial.prepared);
                    names.extend(written(&reference).into_iter().filter(|name| own.contains(name)));
                }
                require!(
                    !names.is_empty(),
                    "it writes no buffer that the job writes too; give the output one name in both"
                );
                reference.record(&trial.context)?;
                (spec, outputs::read(&reference, &names)?)
            }
        };
        Ok(&self.reference.insert(entry).1)
    }
}

fn written(prepared: &Prepared) -> Vec<String> {
    let written = prepared.resources().iter().filter(|resource| resource.is_written());
    written.map(|resource| resource.name().to_owned()).collect()
}

/// Records why the row has no time.
pub fn fail(row: &mut Row, error: &Error) {
    row.check = if error.kind() == ErrorKind::Validation { Check::Failed } else { Check::None };
    row.reason = Some(error.to_string());
}

fn likely_arithmetic(prepared: &Prepared) -> Ceiling {
    let needs = |feature| {
        let kernels = prepared.kernels();
        kernels.iter().any(|k| k.shader().requirements().features().contains(&feature))
    };
    let kinds =
        [(Feature::CooperativeMatrix, Ceiling::Matrix), (Feature::ShaderFloat16, Ceiling::F16)];
    kinds.into_iter().find(|&(feature, _)| needs(feature)).map_or(Ceiling::F32, |(_, kind)| kind)
}

impl Trial {
    fn names_match(&self, outputs: &Outputs) -> bool {
        self.checked.is_empty() || self.checked.iter().eq(outputs.iter().map(|(name, _)| name))
    }

    /// What `--check` names, after a run.
    pub fn outputs(&self) -> Result<Outputs> {
        outputs::read(&self.prepared, &self.checked).at("--check")
    }

    /// A digest of the input, taken before any run. Variants that share it solve one problem.
    ///
    /// Outputs, and zeroed buffers that are written, stay out of it: the size of scratch space
    /// differs between variants of one problem. If nothing else is there, the sizes decide.
    pub fn problem(&self) -> Result<u64> {
        let mut all: Vec<_> = self.prepared.resources().iter().collect();
        all.sort_by_key(|resource| resource.name());
        let inputs = all.iter().filter(|r| r.is_read() && !(r.is_written() && r.is_all_zeros()));
        let mut digest = Xxh3::new();
        for input in inputs.clone() {
            digest.write_u64(xxh3_64(self.prepared.read(input.name())?.bytes()));
        }
        if inputs.count() == 0 {
            all.iter().for_each(|resource| digest.write_u64(resource.size_bytes()));
        }
        Ok(digest.finish())
    }

    pub fn workload(&self) -> Workload<'_> {
        let resources = self.prepared.resources();
        let bytes = resources.iter().map(|resource| resource.size_bytes()).sum();
        let mut inputs = resources.iter().filter(|resource| resource.is_read()).peekable();
        let all_zeros = inputs.peek().is_some() && inputs.all(|input| input.is_all_zeros());
        let workload = Workload::new(&self.context, |context| self.prepared.record(context))
            .data_bytes(bytes)
            .zero_data(all_zeros);
        if resources.iter().any(|resource| resource.is_read() && resource.is_written()) {
            return workload.reset(|_| self.prepared.restore());
        }
        workload
    }
}
