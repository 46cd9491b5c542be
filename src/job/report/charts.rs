//! What the HTML report plots: sweeps, distributions and rooflines.

use plotters::style::RGBColor;
use serde_json::{Map, Value};

use super::{
    columns::{distinct, param_names},
    plot::{Axis, GREY, PALETTE, Plot, PlotMark},
    results::{Device, Interval, Results, Row, param_text, params_text},
    table::one_line,
    units,
};

const HEIGHT: u32 = 300;
const MAX_DISTRIBUTIONS: usize = 16;

#[derive(Clone, Debug)]
pub struct Chart {
    pub title: String,
    pub caption: String,
    pub legend: Vec<(String, RGBColor)>,
    pub plot: Plot,
}

/// A row that has a time.
type Timed<'a> = (&'a Row, Interval);

pub fn all(results: &Results) -> Vec<Chart> {
    let timed: Vec<Timed> = results.results.iter().filter_map(|r| Some((r, r.time_ns?))).collect();
    let devices = &results.environment.devices;
    let varies =
        |name: &&String| distinct(timed.iter().map(|(r, _)| r.params.get(*name))).len() > 1;
    let variables: Vec<&String> = param_names(results.results.iter().map(|row| &row.params))
        .into_iter()
        .filter(varies)
        .collect();
    let sweeps = variables.iter().map(|name| sweep(name, &variables, &timed, devices));
    let rooflines = devices.iter().filter_map(|device| roofline(device, &timed));
    sweeps.chain(distributions(&timed, &variables)).chain(rooflines).collect()
}

/// The row's values of `variables`, as in `WG=64 N=1024`.
fn describe<'a>(row: &Row, variables: impl IntoIterator<Item = &'a &'a String>) -> String {
    let pair = |name: &&String| Some(((*name).clone(), row.params.get(*name)?.clone()));
    let params: Map<String, Value> = variables.into_iter().filter_map(pair).collect();
    params_text(&params)
}

fn shortened(text: &str, most: usize) -> String {
    let text = one_line(text);
    if text.chars().count() <= most {
        text
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

/// What a sweep plot shows: a rate where there is one, since that compares across sizes.
struct Metric {
    unit: &'static str,
    rate: Option<fn(&Row) -> Option<f64>>,
    /// Nanoseconds in the unit, for a time.
    scale: f64,
    ceiling: Option<f64>,
}

impl Metric {
    fn choose(timed: &[Timed], devices: &[Device]) -> Self {
        let first = timed[0].0;
        let bound = first.ceiling.as_ref().map(|bound| bound.name.as_str());
        let ceiling = match devices {
            [only] => bound.and_then(|name| only.ceilings.get(name).copied()),
            _ => None,
        };
        let by_rate = |unit, rate| Self { unit, rate: Some(rate), scale: 1.0, ceiling };
        if first.gflops.is_some() && bound != Some("memory") {
            by_rate("GFLOP/s", |row| row.gflops)
        } else if first.gbps.is_some() {
            by_rate("GB/s", |row| row.gbps)
        } else {
            let longest = timed.iter().map(|(_, time)| time.median).fold(0.0, f64::max);
            let (scale, unit) = units::time_unit(longest);
            Self { unit, rate: None, scale, ceiling: None }
        }
    }

    /// The median and the two ends of its interval.
    fn of(&self, (row, time): &Timed) -> [f64; 3] {
        [time.median, time.low, time.high].map(|ns| match self.rate {
            Some(rate) => rate(row).unwrap_or(0.0) * time.median / ns,
            None => ns / self.scale,
        })
    }
}

/// One line for each setting of the other variables, or only dots where those are too many.
fn sweep(name: &String, variables: &[&String], timed: &[Timed], devices: &[Device]) -> Chart {
    let metric = Metric::choose(timed, devices);
    let value = |row: &Row| row.params.get(name).map(param_text).unwrap_or_default();
    let others = |row: &Row| describe(row, variables.iter().filter(|other| **other != name));
    let mut values = distinct(timed.iter().map(|(row, _)| value(row)));
    let number = |text: &String| text.parse().unwrap_or(f64::INFINITY);
    values.sort_by(|a, b| number(a).total_cmp(&number(b)));
    let x = |row: &Row| values.iter().position(|known| *known == value(row)).unwrap_or(0) as f64;

    let settings = distinct(timed.iter().map(|(row, _)| others(row)));
    let series = settings.iter().zip(PALETTE).filter(|_| settings.len() <= PALETTE.len());
    let legend: Vec<(String, RGBColor)> = series.map(|(text, c)| (text.clone(), c)).collect();
    let mut marks = Vec::new();
    for (setting, colour) in &legend {
        let own = timed.iter().filter(|(row, _)| others(row) == *setting);
        let mut points: Vec<_> = own.map(|each| (x(each.0), metric.of(each)[0])).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        marks.push(PlotMark::Line(points, *colour));
    }
    for each @ (row, _) in timed {
        let line = legend.iter().find(|(setting, _)| *setting == others(row));
        let (colour, opacity) = line.map_or((PALETTE[0], 0.5), |&(_, colour)| (colour, 1.0));
        let (x, [median, one_end, other_end]) = (x(row), metric.of(each));
        marks.push(PlotMark::Line(vec![(x, one_end), (x, other_end)], colour));
        marks.push(PlotMark::Dot((x, median), colour, if row.winner { 6 } else { 3 }, opacity));
    }
    let right = values.len() as f64 - 0.5;
    let best = timed.iter().map(|each| metric.of(each)[0]).fold(0.0, f64::max);
    // A ceiling far above the results would flatten them.
    let ceiling = metric.ceiling.filter(|&ceiling| ceiling < 4.0 * best);
    if let Some(ceiling) = ceiling {
        marks.insert(0, PlotMark::Line(vec![(-0.5, ceiling), (right, ceiling)], GREY));
        marks.push(PlotMark::Label((right, ceiling), "ceiling".into()));
    }

    let top = best.max(ceiling.unwrap_or(0.0));
    let labels: Vec<String> = values.iter().map(|value| shortened(value, 16)).collect();
    let widest = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
    let (what, better) =
        if metric.rate.is_some() { ("Speed", "Higher") } else { ("Time", "Lower") };
    Chart {
        title: format!("{what} by {name}"),
        caption: format!(
            "{better} is better. Bars are 95% intervals, and a large dot is a winner."
        ),
        legend: legend.into_iter().filter(|(setting, _)| !setting.is_empty()).collect(),
        plot: Plot {
            x: Axis::categories(name, labels, 60 / (widest + 2)),
            y: Axis::linear(metric.unit, 0.0, top * 1.12),
            height: HEIGHT,
            marks,
        },
    }
}

/// Each row's samples around its own median, so that rows of any size share an axis.
fn distributions(timed: &[Timed], variables: &[&String]) -> Option<Chart> {
    let mut shown = timed.to_vec();
    if shown.len() > MAX_DISTRIBUTIONS {
        shown.sort_by(|a, b| b.0.winner.cmp(&a.0.winner).then(a.1.median.total_cmp(&b.1.median)));
        shown.truncate(MAX_DISTRIBUTIONS);
    }
    shown.reverse();
    let (mut marks, mut distances) = (Vec::new(), Vec::new());
    for (line, (row, time)) in shown.iter().enumerate() {
        let (y, percent) = (line as f64, |ns: f64| (ns / time.median - 1.0) * 100.0);
        for (index, &ns) in row.samples_ns.iter().enumerate() {
            let order = index as f64 / row.samples_ns.len() as f64 - 0.5;
            marks.push(PlotMark::Dot((percent(ns), y - 0.6 * order), PALETTE[0], 2, 0.3));
            distances.push(percent(ns).abs());
        }
        marks.push(PlotMark::Line(
            vec![(percent(time.low), y), (percent(time.high), y)],
            PALETTE[1],
        ));
    }
    distances.sort_by(f64::total_cmp);
    let reach = (distances.get(distances.len() * 95 / 100)? * 1.5).max(1.0);

    let name =
        |row: &Row| if variables.is_empty() { row.name.clone() } else { describe(row, variables) };
    let labels = shown.iter().map(|(row, _)| shortened(&name(row), 28)).collect();
    let which = if timed.len() > shown.len() { " of the fastest rows" } else { "" };
    Some(Chart {
        title: format!("Distribution of samples{which}"),
        caption: "Later samples lie lower, so a slant is drift. Outliers sit at the edge.".into(),
        legend: vec![("sample".into(), PALETTE[0]), ("95% interval".into(), PALETTE[1])],
        plot: Plot {
            x: Axis::linear("time, % from the median", -reach, reach),
            y: Axis::categories("", labels, MAX_DISTRIBUTIONS),
            height: HEIGHT.max(62 + 18 * shown.len() as u32),
            marks,
        },
    })
}

fn roofline(device: &Device, timed: &[Timed]) -> Option<Chart> {
    let bandwidth = device.ceilings.get("memory")?.log10();
    let mut roofs: Vec<_> = device.ceilings.iter().filter(|(name, _)| *name != "memory").collect();
    // Another kind of arithmetic's ceiling says nothing about these results.
    let binds = |name: &String| {
        timed.iter().any(|(row, _)| row.ceiling.as_ref().is_some_and(|bound| bound.name == *name))
    };
    if roofs.iter().any(|(name, _)| binds(name)) {
        roofs.retain(|(name, _)| binds(name));
    }
    roofs.sort_by(|a, b| b.1.total_cmp(a.1));
    let top = roofs.first()?.1.log10();
    let own = timed.iter().filter(|(row, _)| row.device == device.name);
    let place = |row: &Row| Some(((row.gflops? / row.gbps?).log10(), row.gflops?.log10()));
    let points: Vec<_> = own.filter_map(|(row, _)| Some((place(row)?, row.winner))).collect();

    let ridge = top - bandwidth;
    let left = points.iter().map(|((x, _), _)| x - 0.4).fold(ridge - 3.0, f64::min);
    let right = points.iter().map(|((x, _), _)| x + 0.4).fold(ridge + 1.0, f64::max);
    let bottom = points.iter().map(|((_, y), _)| y - 0.2).fold(left + bandwidth, f64::min);
    let highest = points.iter().map(|((_, y), _)| *y).fold(top, f64::max);

    let mut marks = vec![PlotMark::Line(vec![(left, left + bandwidth), (ridge, top)], GREY)];
    let rate = |name: &str| units::significant(device.ceilings[name], 3);
    let mut legend = vec![(format!("memory {} GB/s", rate("memory")), GREY)];
    for (&(name, roof), &colour) in roofs.iter().zip(&PALETTE[1..]) {
        let y = roof.log10();
        marks.push(PlotMark::Line(vec![(y - bandwidth, y), (right, y)], colour));
        legend.push((format!("{name} {} GFLOP/s", rate(name)), colour));
    }
    let dot = |&(at, winner)| PlotMark::Dot(at, PALETTE[0], if winner { 6 } else { 4 }, 0.6);
    marks.extend(points.iter().map(dot));
    let caption = match points.len() {
        0 => "The device's ceilings. Give --bytes and --flops to place a shader under them.",
        _ => "Each dot is a result. Left of the bend, memory is its limit.",
    };
    Some(Chart {
        title: format!("Roofline of {}", device.name),
        caption: caption.into(),
        legend,
        plot: Plot {
            x: Axis::logarithmic("operations a byte", left, right),
            y: Axis::logarithmic("GFLOP/s", bottom, highest + 0.3),
            height: HEIGHT,
            marks,
        },
    })
}
