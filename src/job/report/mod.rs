//! Benchmark results, and the forms in which they are shown and saved.

mod charts;
mod columns;
mod details;
mod heat_map;
mod html;
mod listing;
mod plot;
pub mod results;
pub mod table;
pub mod units;

use std::path::Path;

use serde::Serialize;
use vkrun::Result;

pub use self::{
    columns::{distinct, identity},
    html::page,
    listing::Listing,
};
use self::{details::Section, results::Results, table::Table};
use crate::job::{
    error::{invalid, require},
    files,
};

/// Something that can be shown in every format.
pub trait Report: Serialize {
    /// What it is about, in a line.
    fn heading(&self) -> String;
    fn for_people(&self) -> Table;
    fn for_programs(&self) -> Table;
    fn warnings(&self) -> Vec<String>;
    fn html(&self) -> Result<String>;

    /// What follows the table.
    fn details(&self) -> Vec<Section> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    Json,
    Csv,
    Markdown,
    Html,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        let known = [
            ("json", Self::Json),
            ("csv", Self::Csv),
            ("md", Self::Markdown),
            ("html", Self::Html),
            ("txt", Self::Table),
        ];
        let found = known.into_iter().find(|(extension, _)| files::has_extension(path, extension));
        found.map(|(_, format)| format)
    }

    pub fn render(self, report: &impl Report) -> Result<String> {
        Ok(match self {
            Self::Table => {
                let heading = table::one_line(&report.heading());
                let details = report.details().into_iter().map(|it| it.to_terminal());
                let parts = [heading, report.for_people().to_terminal()].into_iter();
                Vec::from_iter(parts.chain(details)).join("\n\n")
            }
            Self::Json => serde_json::to_string(report).map_err(|cause| invalid!("{cause}"))?,
            Self::Csv => report.for_programs().to_csv(),
            Self::Markdown => {
                let heading = format!("**{}**", table::markdown(&report.heading()));
                let warnings = report.warnings().into_iter();
                let warnings = warnings.map(|warning| format!("> {}", table::markdown(&warning)));
                let parts = [heading, report.for_people().to_markdown()].into_iter();
                let details = report.details().into_iter().map(|it| it.to_markdown());
                parts.chain(details).chain(warnings).collect::<Vec<_>>().join("\n\n")
            }
            Self::Html => report.html()?,
        })
    }
}

/// Finds a mistyped folder before a long benchmark, and not after it.
pub fn require_folder_of(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    require!(folder.is_dir(), "there is no folder `{}`", folder.display());
    Ok(())
}

impl Report for Results {
    fn heading(&self) -> String {
        let describe = |device: &results::Device| {
            format!("{} ({} {})", device.name, device.driver, device.driver_version)
        };
        let devices: Vec<String> = self.environment.devices.iter().map(describe).collect();
        format!("{}, {} cache", devices.join(", "), self.environment.settings.cache)
    }

    fn for_people(&self) -> Table {
        columns::for_people(self)
    }

    fn for_programs(&self) -> Table {
        columns::for_programs(self)
    }

    fn warnings(&self) -> Vec<String> {
        columns::warnings(self)
    }

    fn html(&self) -> Result<String> {
        html::of_results(self)
    }

    fn details(&self) -> Vec<Section> {
        self.sections()
    }
}
