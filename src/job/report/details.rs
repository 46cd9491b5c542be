//! What follows the table of results: passes, lines and assembly.

use super::{
    results::{Results, Row},
    table::Table,
    units,
};

/// Only so many rows, the fastest, are shown in detail. The JSON has the figures of all.
const MAX_DETAILED_ROWS: usize = 8;

pub struct Section {
    pub title: String,
    pub tables: Vec<Table>,
    /// It follows the tables.
    pub text: String,
}

impl Results {
    fn detailed_indices(&self) -> Vec<usize> {
        let time = |index: &usize| self.results[*index].time_ns.map_or(f64::MAX, |it| it.median);
        let mut indices = Vec::from_iter(0..self.results.len());
        indices.sort_by(|a, b| time(a).total_cmp(&time(b)));
        indices.truncate(MAX_DETAILED_ROWS);
        indices.sort();
        indices
    }

    pub(super) fn detailed_rows(&self) -> impl Iterator<Item = &Row> {
        self.detailed_indices().into_iter().map(|index| &self.results[index])
    }

    /// Drops the long texts of the rows that are not shown in detail, so that the largest sweep can
    /// be read back.
    pub fn without_unshown_sources(mut self) -> Self {
        let shown = self.detailed_indices();
        for (_, row) in self.results.iter_mut().enumerate().filter(|(it, _)| !shown.contains(it)) {
            row.listing.sources.clear();
            row.kernels.iter_mut().for_each(|kernel| kernel.isa = None);
        }
        self
    }

    pub(super) fn sections(&self) -> Vec<Section> {
        let of_row = |row| passes(row).into_iter().chain(lines(row)).chain(assembly(row));
        self.detailed_rows().flat_map(of_row).collect()
    }
}

pub(super) fn passes(row: &Row) -> Option<Section> {
    let (passes, whole) = (&row.passes, row.time_ns.filter(|_| !row.passes.is_empty())?.median);
    let sum: f64 = passes.iter().map(|pass| pass.time_ns).sum();
    let table = Table::default()
        .text("pass", passes, |pass| Some(pass.name.clone()))
        .number("dispatches", passes, |pass| Some(pass.dispatches.to_string()))
        .number("time", passes, |pass| Some(units::time(pass.time_ns)))
        .number("share", passes, |pass| Some(units::percent(pass.time_ns / sum.max(1.0))));
    let text = format!(
        "Timed one dispatch at a time, they take {}; the whole takes {}.",
        units::time(sum),
        units::time(whole)
    );
    Some(Section { title: format!("Passes of {}", row.label()), tables: vec![table], text })
}

fn lines(row: &Row) -> Option<Section> {
    let listing = Some(&row.listing).filter(|it| !it.lines.is_empty())?;
    Some(Section {
        title: format!("Lines of {}", row.label()),
        tables: listing.tables(),
        text: listing.summary(),
    })
}

pub(super) fn assembly(row: &Row) -> impl Iterator<Item = Section> {
    row.kernels.iter().filter_map(|kernel| {
        let title = format!("Assembly of `{}` in {}", kernel.name, row.label());
        Some(Section { title, tables: Vec::new(), text: kernel.isa.clone()? })
    })
}

impl Section {
    pub fn to_terminal(&self) -> String {
        let tables = self.tables.iter().map(Table::to_terminal);
        let parts = [super::table::one_line(&self.title)]
            .into_iter()
            .chain(tables)
            .chain([self.text.clone()]);
        Vec::from_iter(parts).join("\n\n")
    }

    /// An indented block is shown as it is, whatever it holds.
    pub fn to_markdown(&self) -> String {
        Vec::from_iter(self.to_terminal().lines().map(|line| format!("    {line}"))).join("\n")
    }
}
