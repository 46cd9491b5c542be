//! The built-in suite, as rows of results.

use vkrun::{
    ErrorKind, Result,
    bench::{Bench, Case, Ceiling, Ceilings, Figure},
};

use super::{devices::Devices, search::Measured, variant::fail};
use crate::job::{
    error::{require, suggest},
    report::results::{Check, Row},
};

/// The cases whose name holds any of `words`, or all if there are none.
pub fn select(words: &[String]) -> Result<Vec<Case>> {
    let names = || Case::ALL.iter().map(|case| case.name());
    for word in words {
        let is_known = names().any(|name| name.contains(word));
        require!(is_known, "the suite has no `{word}`; {}", suggest(word, "benchmarks", names()));
    }
    let is_wanted = |case: &Case| words.is_empty() || words.iter().any(|w| case.name().contains(w));
    Ok(Case::ALL.iter().copied().filter(is_wanted).collect())
}

pub fn run(
    cases: &[Case],
    devices: &mut Devices,
    selector: Option<&str>,
    bench: Bench,
) -> Result<Measured> {
    let context = devices.context(selector)?;
    let device = context.physical_device().name();
    let mut measured = Measured { rows: Vec::new(), errors: Vec::new() };
    let mut figures = Vec::new();
    let observer = devices.observer.clone();
    let bench = &devices.observed(bench);
    for case in cases.iter().take_while(|_| !observer.is_cancelled()) {
        observer.progress(measured.rows.len(), cases.len(), case.name());
        let mut row = Row { name: case.name().into(), device: device.into(), ..Row::default() };
        match case.run(&context, bench) {
            Ok(figure) => {
                row.check = Check::Reference;
                row.set_time(figure.measurement(), &work(&figure));
                figures.push(figure);
            }
            Err(error) => {
                fail(&mut row, &error);
                measured.errors.push(error);
            }
        }
        measured.rows.push(row);
    }

    let is_whole = cases == Case::ALL && !observer.is_cancelled();
    if is_whole && measured.errors.iter().all(|error| error.kind() == ErrorKind::Unsupported) {
        let ceilings = Ceilings::from_figures(&figures);
        ceilings.store(context.adapter());
        devices.set_ceilings(&context, ceilings);
    }
    Ok(measured)
}

fn work(figure: &Figure) -> Vec<(Ceiling, f64)> {
    let bytes = figure.bytes().map(|bytes| (Ceiling::Memory, bytes));
    bytes.into_iter().chain(figure.case().ceiling().zip(figure.operations())).collect()
}
