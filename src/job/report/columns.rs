//! Results as tables: one for people, and one for programs.

use serde_json::{Map, Value};

use super::{
    results::{KernelUsage, Results, Row, param_text},
    table::Table,
    units,
};

/// Each item once, in the order of first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

type Params = Map<String, Value>;

pub fn param_names<'a>(rows: impl Iterator<Item = &'a Params>) -> Vec<&'a String> {
    distinct(rows.flat_map(Map::keys))
}

/// The rows' names and parameters. `prefix` keeps a variable such as `batch` apart from our own
/// column of that name.
pub fn identity<R>(rows: &[R], prefix: &str, of: fn(&R) -> (&str, &Params)) -> Table {
    let named = Table::default().text("name", rows, |row| Some(of(row).0.to_owned()));
    let add = |table: Table, name: &String| {
        table.text(&format!("{prefix}{name}"), rows, |row| of(row).1.get(name).map(param_text))
    };
    param_names(rows.iter().map(|row| of(row).1)).into_iter().fold(named, add)
}

/// The most that any of the row's kernels takes.
fn usage(row: &Row, of: fn(&KernelUsage) -> Option<u64>) -> Option<String> {
    row.kernels.iter().filter_map(of).max().map(|most| most.to_string())
}

pub fn for_people(results: &Results) -> Table {
    let rows = &results.results;
    let rate = |rate: f64| units::significant(rate, 4);
    let share = |row: &Row| {
        row.ceiling.as_ref().map(|bound| format!("{:.0}% of {}", bound.share * 100.0, bound.name))
    };
    let is_spread =
        distinct(rows.iter().filter_map(|row| Some((row.host.as_ref()?, &row.device)))).len() > 1;
    identity(rows, "", |row| (&row.name, &row.params))
        .text("host", rows, |row| row.host.clone().filter(|_| is_spread))
        .text("device", rows, |row| is_spread.then(|| row.device.clone()))
        .number("time", rows, |row| row.time_ns.map(|time| units::time(time.median)))
        .number("±", rows, |row| row.time().map(|time| units::percent(time.uncertainty())))
        .number("wall", rows, |row| row.wall_ns.map(|time| units::time(time.median)))
        .number("GB/s", rows, |row| row.gbps.map(rate))
        .number("GFLOP/s", rows, |row| row.gflops.map(rate))
        .number("ceiling", rows, share)
        .number("registers", rows, |row| usage(row, |kernel| kernel.registers))
        .number("shared", rows, |row| usage(row, |kernel| kernel.shared_bytes))
        .number("spills", rows, |row| usage(row, |kernel| kernel.spills))
        .text("check", rows, |row| Some(row.check.name().to_owned()))
        .text("notes", rows, |row| Some(notes(row, rows)))
        .without_empty_columns()
}

/// Leaves out the warnings that every timed row has: those are said once, under the table.
fn notes(row: &Row, all: &[Row]) -> String {
    let timed = || all.iter().filter(|other| other.time_ns.is_some());
    let own = row.warnings.iter().filter(|w| !timed().all(|other| other.warnings.contains(w)));
    let marks = [row.winner.then_some("winner"), row.dropped.then_some("dropped")];
    let reason = row.reason.as_deref().and_then(|reason| reason.lines().next());
    let notes = marks.into_iter().flatten().chain(reason).chain(own.map(|w| w.id.as_str()));
    notes.collect::<Vec<_>>().join(", ")
}

/// What each warning in the table means.
pub fn warnings(results: &Results) -> Vec<String> {
    let all = distinct(results.results.iter().flat_map(|row| &row.warnings));
    let texts = all.into_iter().map(ToString::to_string);
    let cut = results.interrupted.then(|| "interrupted: some results are missing".to_owned());
    texts.chain(cut).collect()
}

pub fn for_programs(results: &Results) -> Table {
    let rows = &results.results;
    let exact = |value: Option<f64>| value.map(|value| value.to_string());
    let ids = |row: &Row| Vec::from_iter(row.warnings.iter().map(|w| w.id.as_str())).join(" ");
    let table = identity(rows, "params.", |row| (&row.name, &row.params))
        .text("device", rows, |row| Some(row.device.clone()))
        .text("check", rows, |row| Some(row.check.name().to_owned()))
        .number("median_ns", rows, |row| exact(row.time_ns.map(|time| time.median)))
        .number("low_ns", rows, |row| exact(row.time_ns.map(|time| time.low)))
        .number("high_ns", rows, |row| exact(row.time_ns.map(|time| time.high)))
        .number("wall_ns", rows, |row| exact(row.wall_ns.map(|time| time.median)))
        .number("gbps", rows, |row| exact(row.gbps))
        .number("gflops", rows, |row| exact(row.gflops))
        .text("ceiling", rows, |row| row.ceiling.as_ref().map(|bound| bound.name.clone()))
        .number("share", rows, |row| exact(row.ceiling.as_ref().map(|bound| bound.share)))
        .number("registers", rows, |row| usage(row, |kernel| kernel.registers))
        .number("shared_bytes", rows, |row| usage(row, |kernel| kernel.shared_bytes))
        .number("spills", rows, |row| usage(row, |kernel| kernel.spills))
        .number("sample_count", rows, |row| Some(row.sample_count.to_string()))
        .number("batch", rows, |row| Some(row.batch.to_string()))
        .text("winner", rows, |row| Some(row.winner.to_string()))
        .text("dropped", rows, |row| Some(row.dropped.to_string()))
        .text("warnings", rows, |row| Some(ids(row)))
        .text("reason", rows, |row| row.reason.clone());
    match rows.iter().any(|row| row.host.is_some()) {
        true => table.text("host", rows, |row| row.host.clone()),
        false => table,
    }
}
