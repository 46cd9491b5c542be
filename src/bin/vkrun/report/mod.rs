//! Benchmark results, and the forms in which they are shown and saved.

mod charts;
mod columns;
mod html;
mod plot;
pub mod results;
pub mod table;
pub mod units;

use std::path::{Path, PathBuf};

use serde::Serialize;
use vkrun::Result;

pub use self::{
    columns::{distinct, identity},
    html::page,
};
use self::{results::Results, table::Table};
use crate::{
    error::{invalid, require},
    files, output,
};

/// Something that can be shown in every format.
pub trait Report: Serialize {
    /// What it is about, in a line.
    fn heading(&self) -> String;
    fn for_people(&self) -> Table;
    fn for_programs(&self) -> Table;
    fn warnings(&self) -> Vec<String>;
    fn html(&self) -> Result<String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
    Html,
}

impl Format {
    fn of_file(path: &Path) -> Option<Self> {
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

    fn render(self, report: &impl Report) -> Result<String> {
        Ok(match self {
            Self::Table => {
                let heading = table::one_line(&report.heading());
                format!("{heading}\n\n{}", report.for_people().to_terminal())
            }
            Self::Json => serde_json::to_string(report).map_err(|cause| invalid!("{cause}"))?,
            Self::Csv => report.for_programs().to_csv(),
            Self::Markdown => {
                let heading = format!("**{}**", table::markdown(&report.heading()));
                let warnings = report.warnings().into_iter();
                let warnings = warnings.map(|warning| format!("> {}", table::markdown(&warning)));
                let parts = [heading, report.for_people().to_markdown()].into_iter();
                parts.chain(warnings).collect::<Vec<_>>().join("\n\n")
            }
            Self::Html => report.html()?,
        })
    }
}

/// Where a report goes.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// How to print the results
    #[arg(
        id = "as",
        long = "as",
        value_name = "FORMAT",
        value_enum,
        default_value = "table",
        conflicts_with = "json"
    )]
    format: Format,

    /// Also write a .json, .csv, .md, .html or .txt file; may be repeated
    #[arg(short, long, value_name = "FILE", value_parser = parse_destination)]
    out: Vec<(PathBuf, Format)>,
}

fn parse_destination(text: &str) -> Result<(PathBuf, Format)> {
    let path = PathBuf::from(text);
    let format = Format::of_file(&path)
        .ok_or_else(|| invalid!("its name must end in .json, .csv, .md, .html or .txt"))?;
    require_folder_of(&path)?;
    Ok((path, format))
}

/// Finds a mistyped folder before a long benchmark, and not after it.
pub fn require_folder_of(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    require!(folder.is_dir(), "there is no folder `{}`", folder.display());
    Ok(())
}

impl ReportArgs {
    /// Tries every destination, so that one failure does not lose the results.
    pub fn emit(&self, report: &impl Report, json: bool) -> Result<()> {
        let save =
            |(path, format): &(PathBuf, Format)| files::write(path, format.render(report)? + "\n");
        let saved = self.out.iter().map(save).fold(Ok(()), Result::and);
        if json {
            output::print_json(report)?;
        } else {
            output::print(self.format.render(report)?)?;
        }
        for warning in report.warnings() {
            log::warn!("{}", table::one_line(&warning));
        }
        saved
    }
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
}
