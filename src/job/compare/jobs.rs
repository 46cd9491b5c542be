//! Two jobs, checked and then timed in turns, for each variant of a sweep.

use serde::{Deserialize, Serialize};
use vkrun::{
    Error, ErrorKind, Result,
    bench::{Bench, Ratio},
};

use super::outcome::{Outcome, Pair};
use crate::job::{
    JobSpec, Variables,
    error::{SavedError, wrong},
    measure::{
        outputs, unchecked,
        variant::{Variant, VariantLoader, announce_timing, fail},
    },
    report::{
        distinct,
        results::{Check, Row, Warning},
    },
};

/// Adds a row for each variant.
pub fn interleave(
    specs: &[JobSpec; 2],
    mut loader: VariantLoader<'_>,
    bench: Bench,
    outcome: &mut Outcome,
) -> Result<()> {
    let observer = loader.observer.clone();
    let bench = loader.devices.observed(bench);
    let (mut warnings, mut errors) = (Vec::new(), Vec::new());
    let variants = &loader.plan.variants;
    for (index, variables) in variants.iter().enumerate().take_while(|_| !observer.is_cancelled()) {
        observer.progress(index, variants.len(), &variables.to_string());
        let key = format!("variant {index}");
        let compared =
            observer.once(&key, || compare_variant(&key, &mut loader, specs, variables, &bench));
        let Some(compared) = compared else { break };
        outcome.results.push(compared.pair);
        warnings.extend(compared.warnings);
        errors.extend(compared.error.map(SavedError::restore));
    }

    let is_fatal = |error: &&Error| match error.kind() {
        ErrorKind::DeviceLost => true,
        ErrorKind::Validation => false,
        _ => errors.len() == outcome.results.len(),
    };
    if let Some(error) = errors.iter().find(is_fatal) {
        return Err(error.clone());
    }
    outcome.warnings.extend(distinct(warnings));
    outcome.messages = observer.messages();
    Ok(())
}

/// All that one variant gave.
#[derive(Deserialize, Serialize)]
struct Compared {
    pair: Pair,
    warnings: Vec<Warning>,
    error: Option<SavedError>,
}

/// None if cancelling ended it.
fn compare_variant(
    key: &str,
    loader: &mut VariantLoader<'_>,
    specs: &[JobSpec; 2],
    variables: &Variables,
    bench: &Bench,
) -> Option<Compared> {
    let mut rows = specs.each_ref().map(|spec| loader.blank_row(spec, variables));
    let observer = loader.observer.clone();
    let (pair, error) = match observer
        .attempt(key, || time_pair(loader, specs, variables, bench, &mut rows))
    {
        Ok(Err(error)) if observer.may_have_caused(&error) => return None,
        Ok(timed) => (Pair::new(Some(&rows[0]), Some(&rows[1]), timed.clone().ok()), timed.err()),
        Err(stop) => (Pair::stopped(&rows[0], stop.to_string()), None),
    };
    let warnings = rows.into_iter().flat_map(|row| row.warnings).collect();
    Some(Compared { pair, warnings, error: error.as_ref().map(SavedError::new) })
}

/// An error is also noted in the row of the side that caused it, or in B's if it is about both.
fn time_pair(
    loader: &mut VariantLoader<'_>,
    specs: &[JobSpec; 2],
    variables: &Variables,
    bench: &Bench,
    rows: &mut [Row; 2],
) -> Result<Ratio> {
    let [a, b] = [0, 1].map(|side| {
        let row = &mut rows[side];
        let variant = loader.load(&specs[side], variables, row).and_then(|variant| {
            row.check = loader.verify(&variant)?;
            Ok(variant)
        });
        variant.inspect_err(|error| fail(row, error))
    });
    let (a, b) = (a?, b?);
    let comparison = check_pair(&a, &b, rows).and_then(|()| {
        announce_timing(&[&a, &b], &*loader.observer)?;
        bench.compare(&a.workload(), &b.workload())
    });
    let comparison = comparison.inspect_err(|error| fail(&mut rows[1], error))?;
    rows[0].set_time(comparison.a(), &a.work);
    rows[1].set_time(comparison.b(), &b.work);
    Ok(comparison.ratio())
}

/// Compares B's outputs with A's, unless each has passed a check of its own.
fn check_pair(a: &Variant, b: &Variant, rows: &mut [Row; 2]) -> Result<()> {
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
