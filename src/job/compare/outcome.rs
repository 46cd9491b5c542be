//! Judges the matching rows of two sets of results, and reports on them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use vkrun::{Result, bench::Ratio};

use super::matching::match_rows;
use crate::job::report::{
    self, Report, distinct,
    results::{Check, FORMAT_VERSION, Interval, Results, Row, Warning, label},
    table::{Table, one_line},
    units,
};

/// What `vkrun compare` found.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Outcome {
    format_version: u64,
    a: String,
    b: String,
    pub results: Vec<Pair>,
    pub warnings: Vec<Warning>,
    /// Why `--fail-above` fails; empty if it passes or was not given.
    pub failures: Vec<String>,
    /// The validation layer's messages.
    pub messages: Vec<Value>,
}

/// One row of A against the same row of B.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Pair {
    name: String,
    params: Map<String, Value>,
    /// B's time over A's.
    ratio: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    verdict: String,
    reason: Option<String>,
    a: Option<Side>,
    b: Option<Side>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Side {
    device: String,
    check: Check,
    time_ns: Option<Interval>,
}

impl Pair {
    /// `paired` is the ratio of rows that were timed in turns.
    pub fn new(a: Option<&Row>, b: Option<&Row>, paired: Option<Ratio>) -> Self {
        let side =
            |row: &Row| Side { device: row.device.clone(), check: row.check, time_ns: row.time_ns };
        let (name, params) =
            a.or(b).map(|r| (r.name.clone(), r.params.clone())).unwrap_or_default();
        let pair = Self { name, params, a: a.map(side), b: b.map(side), ..Self::default() };
        match judge(a, b) {
            Ok(apart) => {
                let ratio = paired.unwrap_or(apart);
                let Interval { median, low, high } = ratio.estimate().into();
                let verdict = ratio.verdict().to_string();
                Self { ratio: Some(median), low: Some(low), high: Some(high), verdict, ..pair }
            }
            Err((verdict, reason)) => {
                Self { verdict: verdict.into(), reason: Some(reason), ..pair }
            }
        }
    }

    /// Of a variant in which a kernel crashed or timed out.
    pub fn stopped(row: &Row, reason: String) -> Self {
        Self {
            verdict: "failed".into(),
            reason: Some(reason),
            ..Self::new(Some(row), Some(row), None)
        }
    }

    /// How the time has moved from A to B, in a line.
    pub fn movement(&self) -> Option<String> {
        let [a, b] =
            [&self.a, &self.b].map(|side| Some(units::time(side.as_ref()?.time_ns?.median)));
        let name = one_line(&label(&self.name, &self.params));
        Some(format!(
            "{name}: from {} to {}, {:.3}× the time ({})",
            a?, b?, self.ratio?, self.verdict
        ))
    }

    pub fn is_wrong(&self) -> bool {
        self.a.iter().chain(&self.b).any(|side| side.check == Check::Failed)
    }

    fn devices_differ(&self) -> Option<String> {
        let (a, b) = (&self.a.as_ref()?.device, &self.b.as_ref()?.device);
        (a != b).then(|| format!("the devices differ: {a} and {b}"))
    }

    fn failure(&self, limit: f64) -> Option<String> {
        let label = label(&self.name, &self.params);
        match self.low {
            Some(low) if low <= 1.0 + limit => None,
            Some(low) => Some(format!("{label} is at least {} slower", units::percent(low - 1.0))),
            None => self.reason.as_ref().map(|reason| format!("{label}: {reason}")),
        }
    }
}

/// The ratio, or else the verdict and its reason.
fn judge(a: Option<&Row>, b: Option<&Row>) -> Result<Ratio, (&'static str, String)> {
    let why = |row: &Row| row.reason.clone().unwrap_or_else(|| "no reason is given".to_owned());
    for (side, row) in [("B", b), ("A", a)] {
        if let Some(row) = row.filter(|row| row.check == Check::Failed) {
            return Err(("failed", format!("{side} is wrong: {}", why(row))));
        }
    }
    let a = a.ok_or(("missing", "A has no such row".to_owned()))?;
    let b = b.ok_or(("missing", "B has no such row".to_owned()))?;
    let (time_a, time_b) = a.time().zip(b.time()).ok_or_else(|| {
        // If one of two jobs cannot run, neither is timed. The row of the job that could not run
        // has the reason.
        if b.reason.is_some() || a.time_ns.is_some() {
            ("failed", format!("B did not run: {}", why(b)))
        } else {
            ("missing", format!("A did not run: {}", why(a)))
        }
    })?;
    Ok(Ratio::between(time_a, time_b))
}

/// Whether the row could not run for a reason other than wrong values, such as a missing feature.
fn is_absent(row: &Row) -> bool {
    row.time_ns.is_none() && row.check != Check::Failed
}

impl Outcome {
    pub fn new(a: String, b: String) -> Self {
        let (results, warnings, failures, messages) = Default::default();
        Self { format_version: FORMAT_VERSION, a, b, results, warnings, failures, messages }
    }

    /// Rows match by name and parameters. One that ran on neither side is left out.
    pub fn add_files(&mut self, a: &Results, b: &Results) -> Result<()> {
        let matches = match_rows(&a.results, &b.results)?;
        let taken: HashSet<usize> = matches.iter().flatten().copied().collect();
        let of_a =
            a.results.iter().zip(matches).map(|(row, i)| (Some(row), i.map(|i| &b.results[i])));
        let only_in_b = (0..b.results.len()).filter(|i| !taken.contains(i)).map(|i| &b.results[i]);
        for (row_a, row_b) in of_a.chain(only_in_b.map(|row| (None, Some(row)))) {
            if !row_a.into_iter().chain(row_b).all(is_absent) {
                self.results.push(Pair::new(row_a, row_b, None));
            }
        }
        let files = (a.device != b.device)
            .then(|| format!("the devices differ: {} and {}", a.device, b.device));
        self.failures =
            distinct(files.into_iter().chain(self.results.iter().filter_map(Pair::devices_differ)));
        self.warnings.extend(other_differences(a, b));
        Ok(())
    }

    /// Applies `--fail-above`. Without a limit nothing fails: each would-be failure becomes a
    /// warning, unless the table already shows it.
    pub fn gate(&mut self, limit: Option<f64>) {
        if self.results.iter().all(|pair| pair.ratio.is_none()) {
            self.failures.push("no row was measured on both sides".to_owned());
        }
        match limit {
            Some(limit) => {
                self.failures.extend(self.results.iter().filter_map(|p| p.failure(limit)))
            }
            None => self
                .warnings
                .extend(self.failures.drain(..).map(|text| Warning::new("incomparable", text))),
        }
    }
}

fn other_differences(a: &Results, b: &Results) -> impl Iterator<Item = Warning> {
    let facts = |results: &Results| {
        let environment = &results.environment;
        let drivers = environment.devices.iter().map(|device| device.driver_version.as_str());
        let [validation, robustness] = environment.switches();
        [
            ("the driver", drivers.collect::<Vec<_>>().join(", ")),
            ("the cache", environment.settings.cache.clone()),
            validation,
            robustness,
        ]
    };
    let differing = facts(a).into_iter().zip(facts(b)).filter(|(a, b)| a != b);
    differing.map(|((what, a), (_, b))| {
        Warning::new("conditions", format!("{what} differs: {a} in A and {b} in B"))
    })
}

fn median(side: Option<&Side>) -> Option<f64> {
    Some(side?.time_ns?.median)
}

impl Report for Outcome {
    fn heading(&self) -> String {
        format!("A is {}, and B is {}", self.a, self.b)
    }

    fn for_people(&self) -> Table {
        let pairs = &self.results;
        let first_line = |text: &str| text.lines().next().map(str::to_owned);
        Table::default()
            .text("name", pairs, |pair| Some(label(&pair.name, &pair.params)))
            .number("A", pairs, |pair| median(pair.a.as_ref()).map(units::time))
            .number("B", pairs, |pair| median(pair.b.as_ref()).map(units::time))
            .number("B / A", pairs, |pair| Some(format!("{:.3}", pair.ratio?)))
            .number("95% interval", pairs, |p| Some(format!("{:.3} to {:.3}", p.low?, p.high?)))
            .text("verdict", pairs, |pair| Some(pair.verdict.clone()))
            .text("notes", pairs, |pair| first_line(pair.reason.as_ref()?))
            .without_empty_columns()
    }

    fn for_programs(&self) -> Table {
        let pairs = &self.results;
        let exact = |value: Option<f64>| value.map(|value| value.to_string());
        report::identity(pairs, "params.", |pair| (&pair.name, &pair.params))
            .number("a_ns", pairs, |pair| exact(median(pair.a.as_ref())))
            .number("b_ns", pairs, |pair| exact(median(pair.b.as_ref())))
            .number("ratio", pairs, |pair| exact(pair.ratio))
            .number("low", pairs, |pair| exact(pair.low))
            .number("high", pairs, |pair| exact(pair.high))
            .text("verdict", pairs, |pair| Some(pair.verdict.clone()))
            .text("reason", pairs, |pair| pair.reason.clone())
    }

    fn warnings(&self) -> Vec<String> {
        let failures = self.failures.iter().map(|failure| format!("the gate fails: {failure}"));
        self.warnings.iter().map(Warning::to_string).chain(failures).collect()
    }

    fn html(&self) -> Result<String> {
        let class = |pair: &Pair| match pair.verdict.as_str() {
            "faster" => "good",
            "same" | "inconclusive" => "",
            _ => "bad",
        };
        Ok(report::page("Comparison", self, &self.results.iter().map(class).collect::<Vec<_>>()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A time of ±1%.
    fn row(name: &str, median: f64) -> Row {
        let time = Interval { median, low: median * 0.99, high: median * 1.01 };
        Row { name: name.into(), time_ns: Some(time), ..Row::default() }
    }

    fn unrun(name: &str, check: Check) -> Row {
        Row { name: name.into(), check, ..Row::default() }
    }

    fn file(results: Vec<Row>) -> Results {
        Results { results, ..Results::default() }
    }

    /// The verdicts, and whether a gate at 5% passes.
    fn compared(a: Results, b: Results) -> (String, bool) {
        let mut outcome = Outcome::new("a".into(), "b".into());
        outcome.add_files(&a, &b).unwrap();
        outcome.gate(Some(0.05));
        let verdicts: Vec<_> = outcome.results.iter().map(|pair| pair.verdict.as_str()).collect();
        (verdicts.join(" "), outcome.failures.is_empty())
    }

    #[test]
    fn the_gate_fails_only_when_the_whole_interval_is_above_it() {
        let cases = [
            (90.0, "faster", true),
            (100.9, "same", true),
            (101.2, "inconclusive", true),
            (106.0, "slower", true),
            (107.0, "slower", false),
        ];
        for (time, verdict, passes) in cases {
            let found = compared(file(vec![row("k", 100.0)]), file(vec![row("k", time)]));
            assert_eq!(found, (verdict.into(), passes), "{time}");
        }
    }

    #[test]
    fn the_gate_fails_on_a_missing_or_wrong_row() {
        let base = |extra: Option<Row>| file([row("k", 1.0)].into_iter().chain(extra).collect());
        let cases = [
            (Some(row("x", 1.0)), None, "same missing", false),
            (None, Some(row("x", 1.0)), "same missing", false),
            (Some(row("x", 1.0)), Some(unrun("x", Check::Failed)), "same failed", false),
            (
                Some(row("x", 1.0)),
                Some(Row { check: Check::Failed, ..row("x", 0.1) }),
                "same failed",
                false,
            ),
            (Some(row("x", 1.0)), Some(unrun("x", Check::None)), "same failed", false),
            (Some(unrun("x", Check::None)), Some(unrun("x", Check::None)), "same", true),
        ];
        for (a, b, verdicts, passes) in cases {
            assert_eq!(compared(base(a), base(b)), (verdicts.into(), passes));
        }
    }

    #[test]
    fn the_gate_fails_on_no_common_rows_or_different_devices() {
        assert_eq!(compared(file(vec![]), file(vec![])), (String::new(), false));
        let here = || file(vec![row("k", 1.0)]);
        let there = Results { device: "other".into(), ..here() };
        assert_eq!(compared(here(), there), ("same".into(), false));
        let swapped = file(vec![Row { device: "other".into(), ..row("k", 1.0) }]);
        assert_eq!(compared(here(), swapped), ("same".into(), false));
    }

    #[test]
    fn rows_match_by_name_and_parameters_in_any_order() {
        let with = |params: &str, time| Row {
            params: serde_json::from_str(params).unwrap(),
            ..row("k", time)
        };
        let a = file(vec![with(r#"{"A":1,"B":2}"#, 1.0), with(r#"{"A":2,"B":1}"#, 2.0)]);
        let b = file(vec![with(r#"{"B":1,"A":2}"#, 2.0), with(r#"{"B":2,"A":1}"#, 1.0)]);
        assert_eq!(compared(a, b), ("same same".into(), true));
    }

    #[test]
    fn numbers_match_by_value_after_those_that_are_spelled_alike() {
        let swept = |values: &[(&str, f64)]| {
            let with = |&(value, time): &(&str, f64)| Row {
                params: serde_json::from_str(&format!(r#"{{"F":{value}}}"#)).unwrap(),
                ..row("k", time)
            };
            file(values.iter().map(with).collect())
        };
        let a = swept(&[("1.0", 1.0), (r#""1e3""#, 2.0), (r#""0.50""#, 3.0), (r#""0x10""#, 4.0)]);
        let b = swept(&[("16", 4.0), ("0.5", 3.0), ("1000", 2.0), ("1", 1.0)]);
        assert_eq!(compared(a, b), ("same same same same".into(), true));
        let (a, b) = (swept(&[("1.0", 1.0), ("1", 2.0)]), swept(&[("1", 2.0)]));
        assert_eq!(compared(a, b), ("missing same".into(), false));
        let (a, b) = (swept(&[("9007199254740993", 1.0)]), swept(&[("9007199254740992", 1.0)]));
        assert_eq!(compared(a, b), ("missing missing".into(), false));
    }

    #[test]
    fn a_damaged_file_that_still_reads_can_be_compared_and_shown() {
        let sample = std::fs::read_to_string("tests/formats/results-1-failures.json").unwrap();
        let a = Results::parse(&sample).unwrap();
        crate::job::fuzz::fuzz(&[sample.as_bytes()], |bytes| {
            let Ok(b) = Results::parse(&String::from_utf8_lossy(bytes)) else { return false };
            let mut outcome = Outcome::new("a".into(), "b".into());
            let is_compared = outcome.add_files(&a, &b).is_ok();
            outcome.gate(Some(0.05));
            outcome.html().is_ok() && is_compared
        });
    }
}
