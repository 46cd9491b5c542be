//! The checks of `EXPECT`, over a buffer's bytes.

use std::cmp::Ordering;

use vkrun::{Extent, Result, Scalar, ScalarType};

use super::{
    script::{Check, Measure, Relation, Tolerance},
    types::DataType,
    unsupported,
};
use crate::{
    data::as_f64,
    error::{invalid, require, wrong},
    output::shortest,
};

/// Amber's tolerance for floats where none is given. Integers are exact.
const FLOAT_TOLERANCE: Tolerance = Tolerance::Percent(1e-6);
/// Amber's tolerance for a colour from 0 to 1: about half a step of 8 bits.
const COLOR_TOLERANCE: Tolerance = Tolerance::Absolute(0.002);

/// A buffer's contents on the host.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub name: &'a str,
    pub ty: &'a DataType,
    pub bytes: &'a [u8],
    /// Its size as an image, if it has one.
    pub extent: Option<Extent>,
}

/// Checks a buffer. `view` gives the contents of any, by its index.
pub fn check<'a>(check: &Check, buffer: usize, view: impl Fn(usize) -> View<'a>) -> Result<()> {
    match check {
        Check::Values { offset, relation, values, tolerances } => {
            view(buffer).values(*offset, *relation, values, tolerances)
        }
        Check::Pixels { corner, size, color, tolerances } => {
            view(buffer).pixels([*corner, *size], color, tolerances)
        }
        Check::Buffer { other, measure } => view(buffer).against(view(*other), *measure),
    }
}

impl Tolerance {
    /// One tolerance is for every component; several are for one each.
    fn of(tolerances: &[Self], component: usize) -> Option<Self> {
        tolerances.get(if tolerances.len() == 1 { 0 } else { component }).copied()
    }

    fn covers(self, difference: f64, expected: f64) -> bool {
        let most = match self {
            Self::Absolute(amount) => amount,
            Self::Percent(percent) => expected.abs() * percent / 100.0,
        };
        difference.is_finite() && difference.abs() <= most
    }
}

/// Equal if within the tolerance, or both NaN.
fn order(found: Scalar, expected: Scalar, tolerance: Option<Tolerance>) -> Option<Ordering> {
    let (difference, exact) = match (found, expected) {
        (Scalar::Int(a), Scalar::Int(b)) => ((a - b) as f64, Some(a.cmp(&b))),
        (Scalar::Float(a), Scalar::Float(b)) if a.is_nan() && b.is_nan() => {
            return Some(Ordering::Equal);
        }
        _ => (as_f64(found) - as_f64(expected), as_f64(found).partial_cmp(&as_f64(expected))),
    };
    let is_near = tolerance.is_some_and(|most| most.covers(difference, as_f64(expected)));
    if is_near { Some(Ordering::Equal) } else { exact }
}

impl View<'_> {
    /// Compares the numbers from byte `offset` on, padding aside.
    fn values(
        self,
        offset: usize,
        Relation(word, holds): Relation,
        values: &[Scalar],
        tolerances: &[Tolerance],
    ) -> Result<()> {
        let Self { name, ty, bytes, .. } = self;
        // From an offset inside a number or in padding, the elements are counted afresh.
        let (base, first) = ty.index_at(offset).map_or((offset, 0), |index| (0, index));
        let default =
            (ty.scalar.is_float() && matches!(word, "EQ" | "NE")).then_some(FLOAT_TOLERANCE);
        let (mut misses, mut first_miss) = (0, None);
        for (index, &expected) in (first..).zip(values) {
            let (at, size) = (base + ty.offset_of(index), bytes.len());
            let beyond = || invalid!("byte {at} is beyond `{name}`, which has {size} bytes");
            let found = ty.read(bytes, at).ok_or_else(beyond)?;
            let tolerance = Tolerance::of(tolerances, index % ty.numbers()).or(default);
            if !holds(order(found, expected, tolerance)) {
                misses += 1;
                first_miss.get_or_insert((at, [found, expected].map(|n| shortest(n, ty.scalar))));
            }
        }
        first_miss.map_or(Ok(()), |(at, [found, expected])| {
            Err(wrong(format!(
                "`{name}` has {found} at byte {at}, which is not {word} {expected} ({misses} of {} \
                 values are wrong)",
                values.len()
            )))
        })
    }

    /// Compares a rectangle of an image with a colour in 8 bits.
    fn pixels(
        self,
        [corner, size]: [[u32; 2]; 2],
        color: &[u8],
        tolerances: &[Tolerance],
    ) -> Result<()> {
        let Self { name, ty, bytes, extent } = self;
        let extent = extent.unwrap_or(Extent::d1((bytes.len() / ty.stride()) as u32));
        let [columns, rows] =
            [0, 1].map(|i| corner[i] as usize..corner[i] as usize + size[i] as usize);
        let (width, height) = (extent.width() as usize, extent.height() as usize);
        require!(columns.end <= width && rows.end <= height, "`{name}` is only {extent}");
        let channels = Channel::all(ty, color.len())?;
        for (x, y) in rows.flat_map(|y| columns.clone().map(move |x| (x, y))) {
            for (index, (channel, &expected)) in channels.iter().zip(color).enumerate() {
                let Some(channel) = channel else { continue };
                let at = ty.offset_of((y * width + x) * ty.numbers() + channel.position);
                let found = channel.color(ty.read(bytes, at).map_or(f64::NAN, as_f64));
                let wanted = f64::from(expected) / 255.0;
                let tolerance = Tolerance::of(tolerances, index).unwrap_or(COLOR_TOLERANCE);
                if !tolerance.covers(found - wanted, wanted) {
                    let (letter, found) = (&"RGBA"[index..=index], found * 255.0);
                    let text =
                        format!("`{name}` has {letter} = {found:.1} at {x}, {y}, not {expected}");
                    return Err(wrong(text));
                }
            }
        }
        Ok(())
    }

    /// Compares it with a buffer of the same type.
    fn against(self, other: Self, measure: Measure) -> Result<()> {
        let (a, b, size) = (self.name, other.name, self.bytes.len());
        if size != other.bytes.len() {
            return Err(wrong(format!(
                "`{a}` has {size} bytes, and `{b}` has {}",
                other.bytes.len()
            )));
        }
        let (what, distance, most) = match measure {
            Measure::Equal => return self.equals(other),
            Measure::RootMeanSquare(most) => {
                ("root mean square error", self.rms_error(other), most)
            }
            Measure::Histogram(most) => {
                ("histogram distance", self.histogram_distance(other)?, most)
            }
        };
        let text = || format!("the {what} of `{a}` and `{b}` is {distance}, not at most {most}");
        if distance <= most { Ok(()) } else { Err(wrong(text())) }
    }

    fn equals(self, other: Self) -> Result<()> {
        let (size, ty) = (self.ty.scalar.size_bytes(), self.ty);
        let pairs = self.bytes.chunks(size).zip(other.bytes.chunks(size));
        let mut differing = pairs.enumerate().filter(|(_, (a, b))| a != b).map(|(i, _)| i * size);
        let Some(at) = differing.next() else { return Ok(()) };
        let [a, b] = [self, other].map(|view| {
            let number = ty.read(view.bytes, at).map(|n| shortest(n, ty.scalar).to_string());
            format!("`{}` has {}", view.name, number.unwrap_or_default())
        });
        Err(wrong(format!("at byte {at}, {a} and {b} ({} values differ)", 1 + differing.count())))
    }

    fn rms_error(self, other: Self) -> f64 {
        let pairs = self.ty.read_all(self.bytes).zip(self.ty.read_all(other.bytes));
        let squares = pairs.map(|(a, b)| (as_f64(a) - as_f64(b)).powi(2));
        let (sum, count) = squares.fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
        (sum / f64::max(count, 1.0)).sqrt()
    }

    /// The earth mover's distance between the histograms of the channel that differs most: 1 is
    /// every pixel moved across the whole range.
    fn histogram_distance(self, other: Self) -> Result<f64> {
        let (channels, stride) = (self.ty.numbers(), self.ty.stride());
        require!(self.ty.scalar == ScalarType::U8, "histograms need channels of 8 unsigned bits");
        let pixels = (self.bytes.len() / stride).max(1) as f64;
        let of_channel = |channel| {
            let mut surplus = [0i64; 256];
            for (view, sign) in [(self, 1), (other, -1)] {
                let values = view.bytes.iter().skip(self.ty.offset_of(channel)).step_by(stride);
                values.for_each(|&value| surplus[usize::from(value)] += sign);
            }
            let carried = surplus.iter().scan(0, |carried, bin| {
                *carried += bin;
                Some(carried.abs())
            });
            carried.sum::<i64>() as f64 / pixels / 256.0
        };
        Ok((0..channels).map(of_channel).fold(0.0, f64::max))
    }
}

/// Where a colour lies in a texel, and how it is stored.
struct Channel {
    position: usize,
    /// The number that stands for 1.
    full: f64,
    is_srgb: bool,
}

impl Channel {
    /// The first `count` of red, green, blue and alpha; `None` for those that the texel lacks.
    fn all(ty: &DataType, count: usize) -> Result<Vec<Option<Self>>> {
        require!(!ty.format.is_empty(), "a matrix has no colour");
        if ty.format.contains("_PACK") {
            return Err(unsupported("the colours of a packed format"));
        }
        let (letters, kind) = ty.format.split_once('_').unwrap_or_default();
        let full = match (kind, 2f64.powi(8 * ty.scalar.size_bytes() as i32)) {
            ("UNORM" | "SRGB", range) => range - 1.0,
            ("SNORM", range) => range / 2.0 - 1.0,
            ("SFLOAT", _) => 1.0,
            _ => 255.0,
        };
        let channel = |letter| {
            let position =
                letters.chars().filter(char::is_ascii_alphabetic).position(|c| c == letter);
            Some(Self { position: position?, full, is_srgb: kind == "SRGB" && letter != 'A' })
        };
        Ok("RGBA".chars().take(count).map(channel).collect())
    }

    /// From 0 to 1, and linear.
    fn color(&self, stored: f64) -> f64 {
        match stored / self.full {
            value if !self.is_srgb => value,
            value @ ..=0.04045 => value / 12.92,
            value => ((value + 0.055) / 1.055).powf(2.4),
        }
    }
}
