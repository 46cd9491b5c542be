//! The HTML report: one file, with no script and nothing to fetch.

use plotters::style::RGBColor;
use vkrun::Result;

use super::{
    Report,
    charts::{self, Chart},
    columns::distinct,
    details, heat_map,
    results::{Check, Results, Row, params_text},
    table::Table,
    units,
};

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}

/// A page with a title, the report's heading and warnings, and its table, of which each row has
/// the class given: `good`, `bad` or none.
pub fn page(title: &str, report: &impl Report, classes: &[&str]) -> String {
    document(title, report, &table(&report.for_people(), classes))
}

fn document(title: &str, report: &impl Report, body: &str) -> String {
    let warnings: String = report.warnings().iter().map(|text| element("li", text)).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title} · vkrun</title>\n<style>\n{style}</style>\n\
         <header><h1>{title}</h1><p>{heading}</p></header>\n\
         <ul class=\"warnings\">{warnings}</ul>\n{body}\n</html>",
        title = escape(title),
        style = include_str!("report.css"),
        heading = escape(&report.heading()),
    )
}

pub fn of_results(results: &Results) -> Result<String> {
    let rows = &results.results;
    let (title, summary) = match distinct(rows.iter().map(|row| row.name.as_str()))[..] {
        [only] => (only, summary(rows)),
        _ => ("Benchmarks", String::new()),
    };
    let charts = charts::all(results).iter().map(figure).collect::<Result<String>>()?;
    let class = |row: &Row| match row {
        Row { check: Check::Failed, .. } => "bad",
        Row { winner: true, .. } => "good",
        _ => "",
    };
    let table = table(&results.for_people(), &rows.iter().map(class).collect::<Vec<_>>());
    let body = format!(
        "{summary}\n<section class=\"charts\">{charts}</section>\n<h2>Results</h2>\n{table}\n\
         {}<h2>Environment</h2>\n{}",
        String::from_iter(results.detailed_rows().map(in_detail)),
        environment(results)
    );
    Ok(document(title, results, &body))
}

fn in_detail(row: &Row) -> String {
    let mut html = String::new();
    if let Some(section) = details::passes(row) {
        let tables = section.tables.iter().map(|it| table(it, &vec![""; row.passes.len()]));
        let (title, text) = (element("h2", &section.title), escape(&section.text));
        html += &format!(
            "{title}\n<div class=\"passes\">{}</div><p class=\"note\">{text}</p>\n",
            String::from_iter(tables)
        );
    }
    if !row.listing.lines.is_empty() {
        let time =
            row.time_ns.map(|it| format!(": {}", units::time(it.median))).unwrap_or_default();
        html += &(element("h2", &format!("Lines of {}{time}", row.label()))
            + &heat_map::of(&row.listing));
    }
    for section in details::assembly(row) {
        html += &format!(
            "{}<pre class=\"scroll\">{}</pre>\n",
            element("h2", &section.title),
            escape(&section.text)
        );
    }
    html
}

/// The best row, by its rate if it has one, and how many were right.
fn summary(rows: &[Row]) -> String {
    // Counted work includes wasted work, so its rate ranks nothing.
    let rate = |row: &Row| row.gflops.or(row.gbps).filter(|_| row.listing.lines.is_empty());
    let speed = |row: &Row| Some(rate(row).unwrap_or(1.0 / row.time_ns?.median));
    let timed = rows.iter().filter_map(|row| Some((row, row.time()?, speed(row)?)));
    let mut tiles = Vec::new();
    if let Some((best, time, _)) = timed.clone().max_by(|a, b| a.2.total_cmp(&b.2)) {
        if timed.count() > 1 {
            tiles.push(("Fastest".to_owned(), params_text(&best.params)));
        }
        let title = format!("Time, ±{}", units::percent(time.uncertainty()));
        tiles.push((title, units::time(time.median())));
        for (unit, rate) in [("GB/s", best.gbps), ("GFLOP/s", best.gflops)] {
            tiles.extend(rate.map(|rate| (unit.to_owned(), units::significant(rate, 4))));
        }
        if let Some(bound) = &best.ceiling {
            tiles.push((format!("Of the {} ceiling", bound.name), units::percent(bound.share)));
        }
    }
    let right = rows.iter().filter(|row| matches!(row.check, Check::Reference | Check::Variants));
    let run = rows.iter().filter(|row| row.time_ns.is_some() || row.check == Check::Failed);
    tiles.push(("Checked and right".into(), format!("{} of {}", right.count(), run.count())));
    let tile = |(name, value): &(String, String)| {
        format!("<div>{}{}</div>", element("dt", name), element("dd", value))
    };
    format!("<dl class=\"summary\">{}</dl>", tiles.iter().map(tile).collect::<String>())
}

fn figure(chart: &Chart) -> Result<String> {
    let entry = |(text, RGBColor(r, g, b)): &(String, RGBColor)| {
        format!("<li><i style=\"background: rgb({r} {g} {b})\"></i>{}</li>", escape(text))
    };
    Ok(format!(
        "<figure>{}{}<ul class=\"legend\">{}</ul>{}</figure>\n",
        element("h3", &chart.title),
        chart.plot.to_svg()?,
        chart.legend.iter().map(entry).collect::<String>(),
        element("figcaption", &chart.caption),
    ))
}

fn table(table: &Table, classes: &[&str]) -> String {
    let cell = |tag: &str, is_numeric: bool, text: &str| {
        let class = if is_numeric { " class=\"number\"" } else { "" };
        format!("<{tag}{class}>{}</{tag}>", escape(text))
    };
    let header: String = table.columns.iter().map(|c| cell("th", c.is_numeric, &c.title)).collect();
    let rows = table.rows().zip(classes).map(|(row, class)| {
        let cells: String = row.map(|(column, text)| cell("td", column.is_numeric, text)).collect();
        format!("<tr class=\"{class}\">{cells}</tr>\n")
    });
    let rows: String = rows.collect();
    format!("<div class=\"scroll\"><table>\n<tr>{header}</tr>\n{rows}</table></div>")
}

fn environment(results: &Results) -> String {
    let environment = &results.environment;
    let settings = &environment.settings;
    let devices = environment.devices.iter().map(|device| {
        let (name, kind, api) = (&device.name, &device.kind, &device.api_version);
        let (driver, version) = (&device.driver, &device.driver_version);
        let gib = device.memory_bytes as f64 / f64::from(1 << 30);
        ("Device", format!("{name}: {kind}, {gib:.1} GiB, Vulkan {api}, {driver} {version}"))
    });
    let sampling = format!(
        "{} cache; {} warm-up, then {} to {} s, until ±{}",
        settings.cache,
        settings.warm_up_s.map_or("automatic".to_owned(), |seconds| format!("{seconds} s of")),
        settings.min_time_s,
        settings.max_time_s,
        units::percent(settings.precision)
    );
    let [(_, validation), (_, robustness)] = environment.switches();
    let others = [
        ("Host", format!("{} on {}, {} CPUs", environment.os, environment.arch, environment.cpus)),
        ("Sampling", sampling),
        ("Validation", validation),
        ("Robust buffer access", robustness),
        ("Run", format!("{} by vkrun {}", environment.date, environment.vkrun)),
        (
            "Command",
            environment.command.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
        ),
    ];
    let entries =
        devices.chain(others).map(|(name, text)| element("dt", name) + &element("dd", &text));
    format!("<dl class=\"environment\">{}</dl>", entries.collect::<String>())
}

/// As a POSIX shell needs it, so that the command can be pasted.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=:,./+%@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::job::report::{listing::Line, results::Pass};

    fn sample() -> Results {
        Results::read(Path::new("tests/formats/results-1.json")).unwrap()
    }

    #[test]
    fn a_sweep_gets_its_plots_and_fetches_nothing() {
        let html = of_results(&sample()).unwrap();
        for title in ["Speed by TILE", "Distribution of samples", "Roofline of"] {
            assert!(html.contains(&format!("<h3>{title}")), "{title}");
        }
        for fetch in ["<script", "<link", "src=", "href=", "url(", "NaN"] {
            assert!(!html.contains(fetch), "{fetch}");
        }
    }

    #[test]
    fn names_stay_text_everywhere() {
        let (mut results, name) = (sample(), "<b>&");
        results.environment.command.push(name.into());
        results.environment.devices[0].name = name.into();
        for (index, row) in results.results.iter_mut().enumerate() {
            (row.name, row.device, row.reason) = (name.into(), name.into(), Some(name.into()));
            row.params =
                [(name.into(), format!("{name}{}", index % 2).into())].into_iter().collect();
            row.params.insert("N".into(), (index / 2).into());
            row.passes = vec![Pass { name: name.into(), ..Default::default() }];
            row.kernels.iter_mut().for_each(|kernel| kernel.isa = Some(name.into()));
            let source = Some(format!("{name}:1"));
            row.listing.lines = vec![Line { source, text: name.into(), ..Default::default() }];
        }
        let html = of_results(&results).unwrap();
        assert!(html.contains("&lt;b&gt;&amp;") && !html.contains("<b>"));
    }

    #[test]
    fn rows_of_several_names_get_a_title_that_fits_any() {
        let mut results = sample();
        results.results[0].name = "another".into();
        assert!(of_results(&results).unwrap().contains("<h1>Benchmarks</h1>"));
    }

    #[test]
    fn results_without_times_still_make_a_page() {
        let mut results = sample();
        results.results.iter_mut().for_each(|row| row.time_ns = None);
        assert!(!of_results(&results).unwrap().contains("Distribution"));
        assert!(of_results(&Results::default()).unwrap().ends_with("</html>"));
    }
}
