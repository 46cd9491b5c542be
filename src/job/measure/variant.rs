//! One variant of a job on its device: loaded, checked, and ready to be timed.

use std::{collections::BTreeSet, hash::Hasher, sync::Arc};

use vkrun::{
    Compiler, Context, Error, ErrorKind, Result,
    bench::{Ceiling, Workload},
};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{
    devices::Devices,
    outputs::{self, Outputs},
    plan::Plan,
    usage,
};
use crate::job::{
    Activity, JobLoader, JobSpec, Observer, Prepared, Variables,
    error::{At, quoted_list, reported_error, require, wrong},
    report::results::{Check, Row},
};

/// A job that is timed becomes a graph, which takes memory for every repeat.
const MAX_DISPATCHES: u64 = 100_000;

/// Loads variants, and keeps what they share.
pub struct VariantLoader<'a> {
    pub plan: &'a Plan,
    pub devices: Devices,
    jobs: JobLoader,
    pub(in crate::job) observer: Arc<dyn Observer>,
    /// The last reference job that ran. Neighbours in a sweep mostly have the same one.
    reference: Option<(JobSpec, Outputs)>,
}

pub struct Variant {
    pub context: Context,
    pub prepared: Prepared,
    pub work: Vec<(Ceiling, f64)>,
    /// Those of the sweep and of the job.
    variables: Variables,
    /// The outputs that `--check` names.
    checked: Vec<String>,
}

impl<'a> VariantLoader<'a> {
    pub fn new(plan: &'a Plan, devices: Devices, compiler: Compiler) -> Self {
        let observer = devices.observer.clone();
        Self {
            plan,
            devices,
            jobs: JobLoader::new(compiler).isa(plan.wants_isa),
            observer,
            reference: None,
        }
    }

    /// The row of a variant of which nothing is known yet.
    pub fn blank_row(&self, spec: &JobSpec, variables: &Variables) -> Row {
        let name = self.plan.name.clone().unwrap_or_else(|| spec.name());
        let name = spec.variables(variables).and_then(|all| all.fill(&name)).unwrap_or(name);
        Row { name, params: variables.to_json(), ..Row::default() }
    }

    /// The variant's context. Also notes the device in `row`.
    pub fn context(
        &mut self,
        spec: &JobSpec,
        variables: &Variables,
        row: &mut Row,
    ) -> Result<Context> {
        let variables = spec.variables(variables)?;
        let selector = self.plan.device.as_ref().map(|text| variables.fill(text)).transpose()?;
        let context = self.devices.context(selector.as_deref())?;
        row.device = context.physical_device().name().to_owned();
        Ok(context)
    }

    /// Also notes the device and the kernels in `row`.
    pub fn load(
        &mut self,
        spec: &JobSpec,
        variables: &Variables,
        row: &mut Row,
    ) -> Result<Variant> {
        self.observer.activity(Activity::Other("loading"))?;
        let context = self.context(spec, variables, row)?;
        let variables = spec.variables(variables)?;
        let job = self.jobs.load(&spec.filled(&variables)?)?;
        let count = job.dispatch_count();
        require!(
            count <= MAX_DISPATCHES,
            "{count} dispatches are above the limit of {MAX_DISPATCHES} for a job that is timed"
        );
        let mut prepared = job.prepare(&context, &*self.observer)?;
        prepared.keep_originals()?;
        row.kernels = prepared.kernels().iter().map(usage::of).collect();
        let work = self.plan.work(&variables, usage::likely_arithmetic(prepared.kernels()))?;
        let checked = self.plan.checked.iter().map(|name| variables.fill(name));
        let checked = checked.collect::<Result<_>>()?;
        Ok(Variant { context, prepared, work, variables, checked })
    }

    /// If the plan asks for it, counts the variant's lines, and takes its work from them.
    pub fn count_lines(&self, variant: &mut Variant, row: &mut Row) -> Result<()> {
        if self.plan.counts_lines {
            row.listing = variant.prepared.count_lines(&*self.observer)?;
            variant.work.extend(
                self.plan.counted_work(
                    &row.listing,
                    usage::likely_arithmetic(variant.prepared.kernels()),
                ),
            );
        }
        Ok(())
    }

    /// Runs the variant once, and checks it against `--expect` and `--reference`.
    ///
    /// # Errors
    /// Of the kind `Validation` if its values are wrong, or the layer or the sanitizer finds an
    /// error in it.
    pub fn verify(&mut self, variant: &Variant) -> Result<Check> {
        let (prepared, errors) = (&variant.prepared, self.observer.error_count());
        prepared.run_and_wait(&*self.observer)?;
        if self.observer.error_count() > errors {
            let adapter = variant.context.adapter();
            return Err(reported_error(adapter.validation_modes(), adapter.sanitizer_modes()));
        }
        if let Some(mismatch) = prepared.check()?.first() {
            return Err(wrong(mismatch));
        }
        let Some(reference) = &self.plan.reference else {
            return Ok(if prepared.has_expectations() { Check::Reference } else { Check::None });
        };
        let reference = reference.filled(&variant.variables)?;
        let right = self.reference_outputs(reference, variant).at("the reference")?;
        let found = outputs::read(prepared, right.iter().map(|(name, _)| name))?;
        outputs::difference(&found, right, prepared.tolerance())
            .map_or(Ok(Check::Reference), |difference| Err(wrong(difference)))
    }

    fn reference_outputs(&mut self, spec: JobSpec, variant: &Variant) -> Result<&Outputs> {
        let entry = match self.reference.take() {
            Some(entry) if entry.0 == spec && variant.names_match(&entry.1) => entry,
            _ => {
                let reference = self.jobs.load(&spec)?;
                (
                    spec,
                    variant.prepared.run_reference(
                        &reference,
                        &variant.checked,
                        &*self.observer,
                    )?,
                )
            }
        };
        Ok(&self.reference.insert(entry).1)
    }
}

/// Says which kernels are about to be timed.
pub fn announce_timing(variants: &[&Variant], observer: &dyn Observer) -> Result<()> {
    let kernels = variants.iter().flat_map(|variant| variant.prepared.kernels());
    let names = quoted_list(BTreeSet::from_iter(kernels.map(|kernel| kernel.name())));
    observer.activity(Activity::Timing(&names))
}

/// Records why the row has no time.
pub fn fail(row: &mut Row, error: &Error) {
    row.check = if error.kind() == ErrorKind::Validation { Check::Failed } else { Check::None };
    row.reason = Some(error.to_string());
}

impl Variant {
    fn names_match(&self, outputs: &Outputs) -> bool {
        self.checked.is_empty() || self.checked.iter().eq(outputs.iter().map(|(name, _)| name))
    }

    /// What `--check` names, after a run.
    pub fn outputs(&self) -> Result<Outputs> {
        outputs::read(&self.prepared, &self.checked).at("--check")
    }

    /// A digest of the input. Variants that share it solve one problem.
    ///
    /// Outputs, and zeroed buffers that are written, stay out of it: the size of scratch space
    /// differs between variants of one problem. If nothing else is there, the sizes decide.
    pub fn problem(&self) -> u64 {
        let mut all: Vec<_> = self.prepared.resources().iter().collect();
        all.sort_by_key(|resource| resource.name());
        let inputs = all.iter().filter(|r| r.is_read() && !(r.is_written() && r.is_all_zeros()));
        let mut digest = Xxh3::new();
        for input in inputs.clone() {
            digest.write_u64(xxh3_64(input.data.bytes()));
        }
        if inputs.count() == 0 {
            all.iter().for_each(|resource| digest.write_u64(resource.size_bytes()));
        }
        digest.finish()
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
