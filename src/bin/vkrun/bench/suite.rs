//! `vkrun bench` with no shader: the built-in suite.

use vkrun::{
    ErrorKind, Result,
    bench::{Bench, Case, Ceiling, Ceilings, Figure},
};

use super::{machine::Machine, progress, search::Found, trial::fail};
use crate::{
    error::{require, suggest},
    interrupt,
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
    machine: &mut Machine,
    selector: Option<&str>,
    bench: &Bench,
) -> Result<Found> {
    let context = machine.context(selector)?;
    let device = context.physical_device().name();
    let mut found = Found { rows: Vec::new(), errors: Vec::new() };
    let mut figures = Vec::new();
    let bar = progress(cases.len());
    for case in cases.iter().take_while(|_| !interrupt::is_requested()) {
        bar.set_message(case.name());
        let mut row = Row { name: case.name().into(), device: device.into(), ..Row::default() };
        match case.run(&context, bench) {
            Ok(figure) => {
                row.check = Check::Reference;
                row.set_time(figure.measurement(), &work(&figure));
                figures.push(figure);
            }
            Err(error) => {
                fail(&mut row, &error);
                found.errors.push(error);
            }
        }
        found.rows.push(row);
        bar.inc(1);
    }
    bar.finish_and_clear();

    let is_whole = cases == Case::ALL && !interrupt::is_requested();
    if is_whole && found.errors.iter().all(|error| error.kind() == ErrorKind::Unsupported) {
        let ceilings = Ceilings::from_figures(&figures);
        ceilings.store(context.adapter());
        machine.set_ceilings(&context, ceilings);
    }
    Ok(found)
}

fn work(figure: &Figure) -> Vec<(Ceiling, f64)> {
    let bytes = figure.bytes().map(|bytes| (Ceiling::Memory, bytes));
    bytes.into_iter().chain(figure.case().ceiling().zip(figure.operations())).collect()
}
