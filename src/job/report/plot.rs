//! Draws a plot as SVG. What to plot is decided in `charts`.

use std::ops::Range;

use plotters::{
    coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter},
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};
use vkrun::Result;

use crate::job::error::invalid;

pub type Point = (f64, f64);

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
pub const GREY: RGBColor = RGBColor(110, 118, 129);
const GRID: RGBColor = RGBColor(232, 235, 239);
const INK: RGBColor = RGBColor(60, 66, 74);

const WIDTH: u32 = 540;
const FONT_SIZE: u32 = 15;
/// A little above the mean width of a character at that size.
const CHARACTER_WIDTH: u32 = 7;

/// A linear axis with labelled ticks. For a logarithmic one, plot logarithms.
#[derive(Clone, Debug)]
pub struct Axis {
    pub title: String,
    pub range: Range<f64>,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From `low` to `high`, with about five ticks at round numbers.
    pub fn linear(title: &str, low: f64, high: f64) -> Self {
        let rough = (high - low) / 6.0;
        let decade = 10f64.powf(rough.log10().floor());
        let step =
            decade * [1.0, 2.0, 5.0].into_iter().find(|m| m * decade >= rough).unwrap_or(10.0);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let multiples = (low / step).ceil() as i64..=(high / step).floor() as i64;
        let ticks = multiples.map(|i| i as f64 * step).map(|at| (at, format!("{at:.decimals$}")));
        Self { title: title.to_owned(), range: low..high, ticks: ticks.collect() }
    }

    /// Between two base-10 logarithms, with a tick at each power of ten.
    pub fn logarithmic(title: &str, low: f64, high: f64) -> Self {
        let label = |power: i32| match power {
            -3..=6 => 10f64.powi(power).to_string(),
            _ => format!("1e{power}"),
        };
        let ticks = (low.ceil() as i32..=high.floor() as i32).map(|p| (f64::from(p), label(p)));
        Self { title: title.to_owned(), range: low..high, ticks: ticks.collect() }
    }

    /// The labels at 0, 1, 2 and so on, of which at most `shown` get a tick.
    pub fn categories(title: &str, labels: Vec<String>, shown: usize) -> Self {
        let (range, stride) =
            (-0.5..labels.len() as f64 - 0.5, labels.len().div_ceil(shown.max(1)));
        let ticks = labels.into_iter().enumerate().map(|(at, label)| (at as f64, label));
        Self { title: title.to_owned(), range, ticks: ticks.step_by(stride).collect() }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let fraction = (value - self.range.start) / (self.range.end - self.range.start);
        from + (fraction.clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(at, _)| at).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(at, _)| at == value);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub enum PlotMark {
    Line(Vec<Point>, RGBColor),
    /// A point, with the radius in pixels and the opacity.
    Dot(Point, RGBColor, u32, f64),
    /// Text that ends just above the point.
    Label(Point, String),
}

/// What lies beyond an axis is drawn at its edge.
#[derive(Clone, Debug)]
pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    pub height: u32,
    pub marks: Vec<PlotMark>,
}

impl Plot {
    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(&mut svg).map_err(|cause| invalid!("cannot draw a plot: {cause}"))?;
        Ok(svg)
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let area = SVGBackend::with_string(svg, (WIDTH, self.height)).into_drawing_area();
        let font = ("sans-serif", FONT_SIZE).into_font().color(&INK);
        let widest = self.y.ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
        let title_width = if self.y.title.is_empty() { 0 } else { 24 };
        let mut chart = ChartBuilder::on(&area)
            .margin(10)
            .x_label_area_size(42)
            .y_label_area_size(widest as u32 * CHARACTER_WIDTH + title_width + 12)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        (chart.configure_mesh())
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(GREY)
            .label_style(font.clone())
            .x_desc(&self.x.title)
            .y_desc(&self.y.title)
            .draw()?;

        let (canvas, font) = (chart.plotting_area(), font.pos(Pos::new(HPos::Right, VPos::Bottom)));
        for mark in &self.marks {
            match mark {
                PlotMark::Line(points, colour) => {
                    canvas.draw(&PathElement::new(points.clone(), colour.stroke_width(2)))?;
                }
                PlotMark::Dot(at, colour, radius, opacity) => {
                    canvas.draw(&Circle::new(*at, *radius, colour.mix(*opacity).filled()))?;
                }
                PlotMark::Label(at, text) => {
                    let text = Text::new(text.clone(), (-4, -2), font.clone());
                    canvas.draw(&(EmptyElement::at(*at) + text))?;
                }
            }
        }
        area.present()
    }
}
