//! Checks and times every variant of a job, and picks the winners when tuning.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use vkrun::{
    Error, ErrorKind, Result,
    bench::{Bench, Fastest},
};

use super::{
    outputs::{Agreement, Outputs, Vote},
    variant::{Variant, VariantLoader, announce_timing, fail},
};
use crate::job::{
    Activity, JobSpec, Observer, Variables,
    data::Tolerance,
    error::{SavedError, wrong},
    report::results::{Check, Row, Warning},
};

/// Variants compete if they have the same device, input, and counts of bytes and operations.
type TuningKey = (usize, u64, Vec<u64>);

pub struct Search<'a> {
    pub loader: VariantLoader<'a>,
    observer: Arc<dyn Observer>,
    spec: &'a JobSpec,
    bench: Bench,
    tunes: bool,
    shows_ceilings: bool,
    fastest: HashMap<TuningKey, Fastest>,
}

/// The rows, in the order of the plan's variants, and the errors behind those without a time.
pub struct Measured {
    pub rows: Vec<Row>,
    pub errors: Vec<Error>,
}

/// All that one variant gave.
#[derive(Deserialize, Serialize)]
struct Outcome {
    row: Row,
    error: Option<SavedError>,
    tuning_key: Option<TuningKey>,
}

impl<'a> Search<'a> {
    pub fn new(
        loader: VariantLoader<'a>,
        spec: &'a JobSpec,
        bench: Bench,
        tunes: bool,
        ceilings: bool,
    ) -> Self {
        let shows_ceilings = ceilings && loader.plan.counts_work();
        let observer = loader.observer.clone();
        let bench = loader.devices.observed(bench);
        Self { loader, observer, spec, bench, tunes, shows_ceilings, fastest: HashMap::new() }
    }

    pub fn run(&mut self) -> Measured {
        let mut measured = Measured { rows: Vec::new(), errors: Vec::new() };
        let agreements = self.vote();
        for (index, variables) in self.variants() {
            // This comes first, so that the results list the device of a recalled variant too.
            let mut row = self.loader.blank_row(self.spec, variables);
            _ = self.loader.context(self.spec, variables, &mut row);
            let outcome = self
                .observer
                .clone()
                .once(&unit_key(index), || self.outcome(index, row, agreements.get(&index)));
            let Some(Outcome { row, error, tuning_key }) = outcome else { break };
            if let Some((key, time)) = tuning_key.zip(row.time()) {
                self.fastest.entry(key).or_default().consider(index, time);
            }
            measured.rows.push(row);
            measured.errors.extend(error.map(SavedError::restore));
            if measured.errors.last().is_some_and(|error| error.kind() == ErrorKind::DeviceLost) {
                break;
            }
        }
        for (index, _) in self.fastest.values().filter_map(Fastest::get) {
            measured.rows[index].winner = true;
        }
        measured
    }

    /// The plan's variants with their indices, until the observer cancels.
    fn variants(&self) -> impl Iterator<Item = (usize, &'a Variables)> + use<'a> {
        let observer = self.observer.clone();
        self.loader.plan.variants.iter().enumerate().take_while(move |_| !observer.is_cancelled())
    }

    fn progress(&self, index: usize, what: &str) {
        self.observer.progress(index, self.loader.plan.variants.len(), what);
    }

    /// None if cancelling ended it.
    fn outcome(
        &mut self,
        index: usize,
        mut row: Row,
        agreement: Option<&Agreement>,
    ) -> Option<Outcome> {
        self.progress(index, &format!("timing {}", row.label()));
        let observer = self.observer.clone();
        let measured =
            match observer.attempt(&unit_key(index), || self.measure(index, agreement, &mut row)) {
                Ok(Err(error)) if observer.may_have_caused(&error) => return None,
                Ok(measured) => measured.inspect_err(|error| fail(&mut row, error)),
                Err(stop) => {
                    (row.check, row.reason) = (Check::Failed, Some(stop.to_string()));
                    Err(stop)
                }
            };
        log::info!("finished {}", row.label());
        let error = measured.as_ref().err().map(SavedError::new);
        Some(Outcome { row, error, tuning_key: measured.ok().flatten() })
    }

    /// Runs each variant once, if they are to be checked against each other. One that fails here
    /// is left out, and says why when its turn comes to be timed.
    fn vote(&mut self) -> HashMap<usize, Agreement> {
        let plan = self.loader.plan;
        if plan.checked.is_empty() || plan.reference.is_some() {
            return HashMap::new();
        }
        let observer = self.observer.clone();
        let agreements = observer.once("agreements", || {
            // A crash loses the outputs that were collected so far. So after the first crash, find
            // all other variants that crash before keeping any outputs.
            for (index, variables) in self.variants().filter(|_| observer.has_restarted()) {
                if observer.recall(&checked_key(index)).is_none() {
                    _ = self.outputs(index, variables);
                }
            }
            let mut vote = Vote::default();
            for (index, variables) in self.variants() {
                if let Ok((problem, outputs, tolerance)) = self.outputs(index, variables) {
                    vote.cast(index, problem, outputs, tolerance);
                }
            }
            Some(Vec::from_iter(vote.count()))
        });
        agreements.into_iter().flatten().collect()
    }

    /// A variant's problem, and its outputs after one run.
    fn outputs(
        &mut self,
        index: usize,
        variables: &Variables,
    ) -> Result<(u64, Outputs, Tolerance)> {
        self.progress(index, &format!("checking {variables}"));
        let outputs = self.observer.attempt(&unit_key(index), || {
            let variant = self.loader.load(self.spec, variables, &mut Row::default())?;
            self.loader.verify(&variant)?;
            Ok((variant.problem(), variant.outputs()?, variant.prepared.tolerance()))
        })?;
        self.observer.keep(&checked_key(index), &());
        outputs
    }

    /// When tuning, gives the key of the variants that this one competes with.
    fn measure(
        &mut self,
        index: usize,
        agreement: Option<&Agreement>,
        row: &mut Row,
    ) -> Result<Option<TuningKey>> {
        let variables = &self.loader.plan.variants[index];
        let mut variant = self.loader.load(self.spec, variables, row)?;
        // The key leaves out the work that is counted, in which competing variants differ.
        let key = self.tunes.then(|| tuning_key(&variant));
        let check = self.loader.verify(&variant).and_then(|check| match (check, agreement) {
            (_, Some(Agreement::Wrong(reason))) => Err(wrong(reason)),
            (Check::None, Some(Agreement::Agreed)) => Ok(Check::Variants),
            (Check::None, None) => variant.outputs().map(|_| Check::None),
            (check, _) => Ok(check),
        });
        let is_wrong = check.as_ref().is_err_and(|error| error.kind() == ErrorKind::Validation);
        if check.is_ok() || is_wrong && variant.prepared.saves_failed() {
            variant.prepared.stage_saves()?.commit()?;
        }
        row.check = check?;
        self.loader.count_lines(&mut variant, row)?;
        if row.check == Check::None {
            row.warnings.push(unchecked());
        }

        let fastest =
            key.as_ref().and_then(|key| self.fastest.get(key)).copied().unwrap_or_default();
        announce_timing(&[&variant], &*self.observer)?;
        row.set_time(&fastest.measure(&self.bench, &variant.workload())?, &variant.work);
        if !row.dropped {
            row.passes = variant.prepared.pass_times(&*self.observer)?;
        }
        if self.shows_ceilings {
            let what = "measuring the device's ceilings";
            self.progress(index, what);
            self.observer.activity(Activity::Other(what))?;
            row.set_share(self.loader.devices.ceilings(&variant.context), &variant.work);
        }
        Ok(key)
    }
}

fn unit_key(index: usize) -> String {
    format!("variant {index}")
}

/// It is remembered once a variant has run for the vote.
fn checked_key(index: usize) -> String {
    format!("checked {index}")
}

fn tuning_key(variant: &Variant) -> TuningKey {
    let work = variant.work.iter().map(|(_, amount)| amount.to_bits()).collect();
    (variant.context.physical_device().index(), variant.problem(), work)
}

pub fn unchecked() -> Warning {
    let cure = "use --expect, --reference, or --check on two or more variants";
    Warning::new("unchecked", format!("the values were not checked; {cure}"))
}
