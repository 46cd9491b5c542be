//! Two jobs, checked and then timed in turns, for each variant of a sweep.

use vkrun::{
    Error, ErrorKind, Result,
    bench::{Bench, Ratio},
};

use super::outcome::{Outcome, Pair};
use crate::{
    bench::{
        MeasureArgs,
        machine::Machine,
        outputs,
        plan::Plan,
        progress,
        search::unchecked,
        trial::{Loader, Trial, fail},
        variables::Variables,
    },
    error::wrong,
    global::Global,
    interrupt,
    job::JobSpec,
    messages,
    report::{
        distinct,
        results::{Check, Row},
    },
};

/// Adds a row for each variant.
pub fn interleave(
    specs: &[JobSpec; 2],
    args: &MeasureArgs,
    global: &Global,
    outcome: &mut Outcome,
) -> Result<()> {
    let plan = Plan::new(&args.variants, &specs.each_ref(), global)?;
    let mut loader = Loader::new(&plan, Machine::start(global)?);
    let (mut warnings, mut errors) = (Vec::new(), Vec::new());
    let bar = progress(plan.variants.len());
    interrupt::defer();
    for variables in plan.variants.iter().take_while(|_| !interrupt::is_requested()) {
        bar.set_message(variables.to_string());
        let mut rows = specs.each_ref().map(|spec| loader.blank_row(spec, variables));
        let timed = time_pair(&mut loader, specs, variables, &args.sampling.bench(), &mut rows);
        if timed.as_ref().is_err_and(interrupt::may_have_caused) {
            break;
        }
        outcome.results.push(Pair::new(Some(&rows[0]), Some(&rows[1]), timed.clone().ok()));
        warnings.extend(rows.into_iter().flat_map(|row| row.warnings));
        errors.extend(timed.err());
        bar.inc(1);
    }
    bar.finish_and_clear();

    let is_fatal = |error: &&Error| match error.kind() {
        ErrorKind::DeviceLost => true,
        ErrorKind::Validation => false,
        _ => errors.len() == outcome.results.len(),
    };
    if let Some(error) = errors.iter().find(is_fatal) {
        return Err(error.clone());
    }
    outcome.warnings.extend(distinct(warnings));
    outcome.messages = messages::all_as_json();
    Ok(())
}

/// An error is also noted in the row of the side that caused it, or in B's if it is about both.
fn time_pair(
    loader: &mut Loader<'_>,
    specs: &[JobSpec; 2],
    variables: &Variables,
    bench: &Bench,
    rows: &mut [Row; 2],
) -> Result<Ratio> {
    let [a, b] = [0, 1].map(|side| {
        let row = &mut rows[side];
        let trial = loader.load(&specs[side], variables, row).and_then(|trial| {
            row.check = loader.verify(&trial, variables)?;
            Ok(trial)
        });
        trial.inspect_err(|error| fail(row, error))
    });
    let (a, b) = (a?, b?);
    let comparison =
        check_pair(&a, &b, rows).and_then(|()| bench.compare(&a.workload(), &b.workload()));
    let comparison = comparison.inspect_err(|error| fail(&mut rows[1], error))?;
    rows[0].set_time(comparison.a(), &a.work);
    rows[1].set_time(comparison.b(), &b.work);
    Ok(comparison.ratio())
}

/// Holds B's outputs against A's, unless each has passed a check of its own.
fn check_pair(a: &Trial, b: &Trial, rows: &mut [Row; 2]) -> Result<()> {
    if rows.iter().all(|row| row.check == Check::Reference) {
        return Ok(());
    }
    let right = a.outputs()?;
    if let Some(difference) = outputs::difference(&b.outputs()?, &right, b.prepared.tolerance()) {
        return Err(wrong(format!("it differs from A: {difference}")));
    }
    for row in rows.iter_mut().filter(|row| row.check == Check::None) {
        if right.is_empty() {
            row.warnings.push(unchecked());
        } else {
            row.check = Check::Variants;
        }
    }
    Ok(())
}
