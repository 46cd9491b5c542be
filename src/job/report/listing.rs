//! The source of a job's shaders, with each line's counts beside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use vkrun::{LineCount, LineCounter, Result};

use super::{table::Table, units};

/// A longer run of lines with no code is left out.
const MAX_GAP: usize = 8;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Listing {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Line>,
    /// The largest that any of the kernels ran with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subgroup_size: Option<u32>,
    /// The text of each file, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Line {
    /// As `file:line`. Null stands for all the code that has no line.
    pub source: Option<String>,
    pub text: String,
    pub executions: u64,
    /// The share of its subgroups' lanes that ran it.
    pub active: Option<f64>,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub flops: u64,
    pub sectors: u64,
    /// The fewest sectors that could hold its bytes, over the number that it touched.
    pub coalescing: Option<f64>,
    /// The passes over shared memory that conflicts added.
    pub bank_conflicts: u64,
    /// How many times as many passes it took as it would have without conflicts.
    pub bank_ways: Option<f64>,
}

/// A row of the listing.
pub struct ListedLine<'a> {
    pub number: Option<usize>,
    pub text: &'a str,
    pub counts: Option<&'a Line>,
}

/// The titles of the columns of counts.
pub const TITLES: [&str; 7] =
    ["executions", "active", "read", "written", "coalesced", "conflicts", "flops"];

impl Line {
    /// The sum of what several kernels did on one line.
    fn new(counts: &[LineCount]) -> Self {
        let sum = |of: fn(&LineCount) -> u64| counts.iter().map(of).sum::<u64>();
        let ratio = |a: u64, b: u64| (b > 0).then(|| a as f64 / b as f64);
        let (executions, sectors) = (sum(|it| it.executions), sum(|it| it.sectors));
        let (passes, fewest_passes) =
            (sum(|it| it.shared_passes), sum(|it| it.fewest_shared_passes));
        Self {
            source: counts[0].source.as_ref().map(ToString::to_string),
            text: counts[0].text.clone(),
            executions,
            active: ratio(executions, sum(|it| it.lanes)),
            bytes_read: sum(|it| it.bytes_read),
            bytes_written: sum(|it| it.bytes_written),
            flops: sum(|it| it.flops),
            sectors,
            coalescing: ratio(sum(|it| it.fewest_sectors), sectors),
            bank_conflicts: passes.saturating_sub(fewest_passes),
            bank_ways: ratio(passes, fewest_passes),
        }
    }

    fn place(&self) -> Option<(&str, usize)> {
        let (file, number) = self.source.as_ref()?.rsplit_once(':')?;
        Some((file, number.parse().ok()?))
    }

    /// The text under each of the [`TITLES`].
    pub fn cells(&self) -> [Option<String>; 7] {
        let share = |it: f64| format!("{:.0}%", 100.0 * it);
        let unless_zero = |amount: u64, show: fn(u64) -> String| (amount > 0).then(|| show(amount));
        let ways = |it: f64| {
            if it > 1.0 { format!("{}-way", (it * 10.0).round() / 10.0) } else { "none".into() }
        };
        [
            Some(units::count(self.executions)),
            self.active.map(share),
            unless_zero(self.bytes_read, units::bytes),
            unless_zero(self.bytes_written, units::bytes),
            self.coalescing.map(share),
            self.bank_ways.map(ways),
            unless_zero(self.flops, units::count),
        ]
    }
}

impl Listing {
    pub fn new(counters: &[LineCounter]) -> Result<Self> {
        let (mut listing, mut counts) = (Self::default(), Vec::new());
        for counter in counters {
            counts.extend(counter.lines()?);
            listing.subgroup_size = listing.subgroup_size.max(Some(counter.subgroup_size()?));
            listing.sources.extend(counter.sources().iter().cloned());
        }
        counts.sort_by_cached_key(|it| {
            it.source.as_ref().map(|at| (at.file().to_owned(), at.line()))
        });
        listing.lines = counts.chunk_by(|a, b| a.source == b.source).map(Line::new).collect();
        if listing.lines.iter().all(|line| line.source.is_none()) {
            log::warn!(
                "the SPIR-V has no lines; give the source, or compile it with debug information \
                 (-g)"
            );
        }
        Ok(listing)
    }

    pub fn bytes(&self) -> u64 {
        self.lines.iter().map(|line| line.bytes_read + line.bytes_written).sum()
    }

    pub fn flops(&self) -> u64 {
        self.lines.iter().map(|line| line.flops).sum()
    }

    /// Each file's name, and its lines from the first that has code to the last.
    pub fn files(&self) -> Vec<(&str, Vec<ListedLine<'_>>)> {
        let file_of = |line: &Line| line.place().map(|(file, _)| file.to_owned());
        let files = self.lines.chunk_by(|a, b| file_of(a) == file_of(b));
        files
            .map(|lines| {
                (lines[0].place().map_or("code with no line", |it| it.0), self.listed(lines))
            })
            .collect()
    }

    fn listed<'a>(&'a self, lines: &'a [Line]) -> Vec<ListedLine<'a>> {
        let source = lines[0].place().and_then(|(file, _)| self.sources.get(file));
        let source = Vec::from_iter(source.into_iter().flat_map(|text| text.lines()));
        let text_of = |number: usize| source.get(number.wrapping_sub(1)).copied();
        let (mut listed, mut next) = (Vec::new(), None);
        for line in lines {
            let number = line.place().map(|(_, number)| number);
            let gap = next.zip(number).map_or(0..0, |(next, number)| next..number);
            // After a `#line` directive the numbers are not those of the file.
            if gap.len() <= MAX_GAP && number.and_then(text_of) == Some(&line.text) {
                let without_code = |it| ListedLine {
                    number: Some(it),
                    text: text_of(it).unwrap_or(""),
                    counts: None,
                };
                listed.extend(gap.map(without_code));
            } else if !gap.is_empty() {
                listed.push(ListedLine { number: None, text: "⋮", counts: None });
            }
            listed.push(ListedLine { number, text: &line.text, counts: Some(line) });
            next = number.map(|it| it.saturating_add(1));
        }
        listed
    }

    /// The totals, and what the figures rest on.
    pub fn summary(&self) -> String {
        format!(
            "{} of buffer traffic and {} flops. Coalescing and conflicts are modelled, for \
             subgroups of {}.",
            units::bytes(self.bytes()),
            units::count(self.flops()),
            self.subgroup_size.unwrap_or(0)
        )
    }

    /// A table for each file, whose last column is the source.
    pub fn tables(&self) -> Vec<Table> {
        let table = |(file, lines): &(&str, Vec<ListedLine<'_>>)| {
            let add = |table: Table, (column, title): (usize, &&str)| {
                table.number(title, lines, |line| line.counts?.cells()[column].take())
            };
            let counts = TITLES.iter().enumerate().fold(Table::default(), add);
            let numbered = counts.number("line", lines, |line| Some(line.number?.to_string()));
            numbered
                .without_empty_columns()
                .text(file, lines, |line| Some(line.text.replace('\t', "    ")))
        };
        self.files().iter().map(table).collect()
    }

    pub fn to_terminal(&self) -> String {
        let tables = self.tables().into_iter().map(|table| table.to_terminal());
        Vec::from_iter(tables.chain([self.summary()])).join("\n\n")
    }
}
