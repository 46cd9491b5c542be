//! Checks and times every variant of a job, and picks the winners when tuning.

use std::collections::HashMap;

use indicatif::ProgressBar;
use vkrun::{
    Error, ErrorKind, Result,
    bench::{Bench, Estimate},
};

use super::{
    outputs::{Standing, Vote},
    progress,
    trial::{Loader, Trial, fail},
    variables::Variables,
};
use crate::{
    error::wrong,
    files::Staged,
    interrupt,
    job::JobSpec,
    report::results::{Check, Row, Warning},
};

/// Variants compete if they have the same device, input, and counts of bytes and operations.
type Contest = (usize, u64, Vec<u64>);

pub struct Search<'a> {
    pub loader: Loader<'a>,
    spec: &'a JobSpec,
    bench: Bench,
    tunes: bool,
    shows_ceilings: bool,
    /// The index and the time of the best variant so far.
    leaders: HashMap<Contest, (usize, Estimate)>,
    bar: ProgressBar,
}

/// The rows, in the order of the plan's variants, and the errors behind those without a time.
pub struct Found {
    pub rows: Vec<Row>,
    pub errors: Vec<Error>,
}

impl<'a> Search<'a> {
    pub fn new(
        loader: Loader<'a>,
        spec: &'a JobSpec,
        bench: Bench,
        tunes: bool,
        ceilings: bool,
    ) -> Self {
        let shows_ceilings = ceilings && loader.plan.counts_work();
        let bar = progress(loader.plan.variants.len());
        Self { loader, spec, bench, tunes, shows_ceilings, leaders: HashMap::new(), bar }
    }

    pub fn run(&mut self) -> Found {
        let mut found = Found { rows: Vec::new(), errors: Vec::new() };
        let standings = self.vote();
        self.bar.reset();
        for (index, variables) in self.loader.plan.variants.iter().enumerate() {
            if interrupt::is_requested() {
                break;
            }
            let mut row = self.loader.blank_row(self.spec, variables);
            self.bar.set_message(format!("timing {}", row.label()));
            let outcome = self.measure(index, variables, standings.get(&index), &mut row);
            if outcome.as_ref().is_err_and(interrupt::may_have_caused) {
                break;
            }
            found.errors.extend(outcome.err().inspect(|error| fail(&mut row, error)));
            log::info!("finished {}", row.label());
            found.rows.push(row);
            self.bar.inc(1);
            if found.errors.last().is_some_and(|error| error.kind() == ErrorKind::DeviceLost) {
                break;
            }
        }
        self.bar.finish_and_clear();
        for &(index, _) in self.leaders.values() {
            found.rows[index].winner = true;
        }
        found
    }

    /// Runs each variant once, if they are to be checked against each other. One that fails here
    /// has no standing, and says why when its turn comes to be timed.
    fn vote(&mut self) -> HashMap<usize, Standing> {
        let plan = self.loader.plan;
        let mut vote = Vote::default();
        if plan.checked.is_empty() || plan.reference.is_some() {
            return HashMap::new();
        }
        for (index, variables) in plan.variants.iter().enumerate() {
            if interrupt::is_requested() {
                break;
            }
            self.bar.set_message(format!("checking {variables}"));
            let ballot =
                self.loader.load(self.spec, variables, &mut Row::default()).and_then(|trial| {
                    let problem = trial.problem()?;
                    self.loader.verify(&trial, variables)?;
                    Ok((problem, trial.outputs()?, trial.prepared.tolerance()))
                });
            if let Ok((problem, outputs, tolerance)) = ballot {
                vote.cast(index, problem, outputs, tolerance);
            }
            self.bar.inc(1);
        }
        vote.count().collect()
    }

    fn measure(
        &mut self,
        index: usize,
        variables: &Variables,
        standing: Option<&Standing>,
        row: &mut Row,
    ) -> Result<()> {
        let trial = self.loader.load(self.spec, variables, row)?;
        let contest = self.tunes.then(|| contest(&trial)).transpose()?;
        row.check = match (self.loader.verify(&trial, variables)?, standing) {
            (_, Some(Standing::Wrong(objection))) => return Err(wrong(objection)),
            (Check::None, Some(Standing::Agreed)) => Check::Variants,
            (Check::None, None) => trial.outputs().map(|_| Check::None)?,
            (check, _) => check,
        };
        trial.prepared.stage_saves()?.into_iter().try_for_each(Staged::commit)?;
        if row.check == Check::None {
            row.warnings.push(unchecked());
        }

        let rival = contest.as_ref().and_then(|contest| Some(self.leaders.get(contest)?.1));
        let measurement = self.bench.clone().rival(rival).measure(&trial.workload())?;
        row.set_time(&measurement, &trial.work);
        let time = measurement.time_ns();
        if let Some(contest) = contest.filter(|_| rival.is_none_or(|r| time.median() < r.median()))
        {
            self.leaders.insert(contest, (index, time));
        }
        if self.shows_ceilings {
            self.bar.set_message("measuring the device's ceilings");
            row.set_share(self.loader.machine.ceilings(&trial.context), &trial.work);
        }
        Ok(())
    }
}

fn contest(trial: &Trial) -> Result<Contest> {
    let work = trial.work.iter().map(|(_, amount)| amount.to_bits()).collect();
    Ok((trial.context.physical_device().index(), trial.problem()?, work))
}

pub fn unchecked() -> Warning {
    let cure = "use --expect, --reference, or --check on two or more variants";
    Warning::new("unchecked", format!("the values were not checked; {cure}"))
}
