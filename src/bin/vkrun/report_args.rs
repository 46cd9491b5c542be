//! The flags that say where a report goes.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use vkrun::Result;

use crate::{
    error::invalid,
    files,
    job::report::{Format, Report, require_folder_of, table},
    output,
};

/// Where a report goes.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// How to print the results
    #[arg(
        id = "as",
        long = "as",
        value_name = "FORMAT",
        value_parser = format_parser(),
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

fn format_parser() -> impl TypedValueParser<Value = Format> {
    let named = PossibleValue::new;
    let names =
        [named("table"), named("json"), named("csv"), named("markdown").alias("md"), named("html")];
    PossibleValuesParser::new(names).map(|name| match &*name {
        "table" => Format::Table,
        "json" => Format::Json,
        "csv" => Format::Csv,
        "html" => Format::Html,
        _ => Format::Markdown,
    })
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
