//! Arrays of `f64` on the host, their placement in device memory, and the comparison.

use std::any::type_name;

use vkrun::{
    Context, Feature, Result, Tensor, bf16, f16,
    ops::{Bool, Element},
};

use crate::support::has_or_skip;

/// The relative error of one rounding to `f32`.
pub const F32_ERROR: f64 = f32::EPSILON as f64 / 2.0;

/// Runs `body` for each `i` below `count`. Tests are not optimised, and then an iterator takes ten
/// times as long for each of the millions of elements here.
macro_rules! for_each {
    ($i:ident < $count:expr => $body:expr) => {
        let (mut $i, count) = (0, $count);
        while $i < count {
            $body;
            $i += 1;
        }
    };
}

/// Fills outputs beforehand. No test computes it. A byte holds its greatest value instead.
const POISON: f64 = 57_344.0;

pub trait Number: Element {
    /// The relative error of rounding a result to this type, in either direction.
    const ERROR: f64;
    /// Below this, a device may flush to zero.
    const TINY: f64;
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;

    /// Whether the device has this type. If not, the test says that it leaves the type out.
    fn is_on(ctx: &Context) -> bool {
        let features: &[Feature] = match size_of::<Self>() {
            2 => &[Feature::StorageBuffer16BitAccess],
            8 if Self::ERROR > 0.0 => &[Feature::ShaderInt64, Feature::ShaderFloat64],
            8 => &[Feature::ShaderInt64],
            _ => &[],
        };
        features.iter().all(|&feature| has_or_skip(ctx.physical_device(), feature))
    }
}

macro_rules! numbers {
    ($($T:ty: $error:expr, $tiny:expr, $from:expr, $to:expr;)*) => {$(
        impl Number for $T {
            const ERROR: f64 = $error;
            const TINY: f64 = $tiny;
            fn from_f64(value: f64) -> Self {
                $from(value)
            }
            fn to_f64(self) -> f64 {
                $to(self)
            }
        }
    )*};
}

numbers! {
    f64: f64::EPSILON, 2.3e-308, f64::from, f64::from;
    f32: 2.0 * F32_ERROR, 1.2e-38, |x| x as f32, f64::from;
    f16: 1.0 / 1024.0, 6e-8, f16::from_f64, f64::from;
    bf16: 1.0 / 256.0, 1.2e-38, bf16::from_f64, f64::from;
    i64: 0.0, 0.0, |x| x as i64, |x| x as f64;
    i32: 0.0, 0.0, |x| x as i32, f64::from;
    u32: 0.0, 0.0, |x| x as u32, f64::from;
    i8: 0.0, 0.0, |x| x as i8, f64::from;
    u8: 0.0, 0.0, |x| x as u8, f64::from;
    Bool: 0.0, 0.0, |x| Bool::from(x != 0.0), |x| f64::from(bool::from(x));
}

/// The relative error of one rounding in the type in which `T` is computed.
pub fn step_error<T: Number>() -> f64 {
    if T::ERROR == 0.0 { 0.0 } else { F32_ERROR.min(T::ERROR / 2.0) }
}

/// How a tensor lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Dense,
    /// Dense, from an odd element.
    Offset,
    /// With a gap after each row, which keeps the rows aligned.
    Padded,
    /// With the last two axes exchanged.
    Transposed,
    /// On every third element.
    Spread,
}

pub const VIEWS: [Place; 4] = [Place::Offset, Place::Padded, Place::Transposed, Place::Spread];

impl Place {
    /// The strides, the offset, and the length of a buffer with room to spare at its end.
    fn layout(self, shape: &[usize]) -> (Vec<usize>, usize, usize) {
        let mut inside_out: Vec<usize> = (0..shape.len()).rev().collect();
        if self == Self::Transposed && shape.len() > 1 {
            inside_out.swap(0, 1);
        }
        let (mut strides, mut step) =
            (vec![0; shape.len()], if self == Self::Spread { 3 } else { 1 });
        for axis in inside_out {
            strides[axis] = step;
            step *= shape[axis];
            if self == Self::Padded {
                step = step.next_multiple_of(8) + 8;
            }
        }
        let offset = match self {
            Self::Offset => 1,
            Self::Padded => 24,
            _ => 0,
        };
        (strides, offset, offset + step + 9)
    }
}

/// The buffer index of each element, in row-major order.
fn indices(shape: &[usize], strides: &[usize], offset: usize) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![offset], |starts, (&size, &stride)| {
        let mut all = vec![0; starts.len() * size];
        let (from, to) = (&starts[..], &mut all[..]);
        for_each!(i < to.len() => to[i] = from[i / size] + i % size * stride);
        all
    })
}

/// The sum of the products of two rows.
pub fn dot(row: &[f64], other: &[f64]) -> f64 {
    assert_eq!(row.len(), other.len());
    let mut sum = 0.0;
    for_each!(i < row.len() => sum += row[i] * other[i]);
    sum
}

#[derive(Clone, Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Array {
    pub fn new(shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().collect();
        assert_eq!(values.len(), shape.iter().product::<usize>());
        Self { shape: shape.to_vec(), values }
    }

    /// With `value` of each element's index, in order.
    pub fn generate(shape: &[usize], mut value: impl FnMut(usize) -> f64) -> Self {
        let mut values = vec![0.0; shape.iter().product()];
        let slots = &mut values[..];
        for_each!(i < slots.len() => slots[i] = value(i));
        Self { shape: shape.to_vec(), values }
    }

    /// Values that `T` holds exactly: floats within ±2, or integers within ±2,000, or bytes within
    /// ±100.
    pub fn random<T: Number>(shape: &[usize], seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let size = match size_of::<T>() {
            1 => 100.0,
            _ if T::ERROR == 0.0 => 2000.0,
            _ => 2.0,
        };
        // With 36 places, which is far more than `f32` has, sums of doubles are exact on the host.
        let unit = 2f64.powi(36);
        let mut fraction = || (rng.f64() * 2.0 * unit).floor() / unit - 1.0;
        let draw = |_| T::from_f64(fraction() * size).to_f64();
        Self::generate(shape, draw)
    }

    /// With `value` of each element's coordinates.
    pub fn from_fn(shape: &[usize], value: impl Fn(&[usize]) -> f64) -> Self {
        let mut at = vec![0; shape.len()];
        let element = |_| {
            let element = value(&at);
            for (place, &size) in at.iter_mut().zip(shape).rev() {
                *place = (*place + 1) % size;
                if *place > 0 {
                    break;
                }
            }
            element
        };
        Self::generate(shape, element)
    }

    pub fn index(&self, at: &[usize]) -> usize {
        let (mut index, shape) = (0, &self.shape[..]);
        for_each!(axis < at.len() => index = index * shape[axis] + at[axis]);
        index
    }

    pub fn get(&self, at: &[usize]) -> f64 {
        self.values[self.index(at)]
    }

    /// Replaces each row along `axis` by as many values.
    pub fn map_along(&self, axis: usize, f: impl Fn(&[f64]) -> Vec<f64>) -> Self {
        let mut axes = Vec::from_iter(0..self.shape.len());
        axes.swap(axis, self.shape.len() - 1);
        self.permute(&axes).map_rows(f).permute(&axes)
    }

    pub fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        let values = &self.values[..];
        Self::generate(&self.shape, |i| f(values[i]))
    }

    /// `other` broadcasts to this shape.
    pub fn zip(&self, other: &Self, f: impl Fn(f64, f64) -> f64) -> Self {
        let (own, other) = (&self.values[..], &other.broadcast(&self.shape).values[..]);
        Self::generate(&self.shape, |i| f(own[i], other[i]))
    }

    fn pick(&self, shape: &[usize], strides: &[usize]) -> Self {
        let (values, indices) = (&self.values[..], &indices(shape, strides, 0)[..]);
        Self::generate(shape, |i| values[indices[i]])
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let mut strides = vec![0; shape.len() - self.shape.len()];
        let own = Place::Dense.layout(&self.shape).0.into_iter().zip(&self.shape);
        strides.extend(own.map(|(stride, &size)| if size == 1 { 0 } else { stride }));
        self.pick(shape, &strides)
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        let order = |dims: &[usize]| axes.iter().map(|&axis| dims[axis]).collect::<Vec<_>>();
        self.pick(&order(&self.shape), &order(&Place::Dense.layout(&self.shape).0))
    }

    /// Replaces each row along the last axis by as many values.
    pub fn map_rows(&self, f: impl Fn(&[f64]) -> Vec<f64>) -> Self {
        let length = self.shape[self.shape.len() - 1];
        Self::new(&self.shape, Vec::from_iter(self.values.chunks(length.max(1)).map(f)).concat())
    }

    /// Replaces each row along `axis`, which is not empty, by one value.
    pub fn reduce(&self, axis: usize, f: impl Fn(&[f64]) -> f64) -> Self {
        let axes: Vec<_> =
            (0..self.shape.len()).filter(|&other| other != axis).chain([axis]).collect();
        let rows = self.permute(&axes);
        Self::new(&rows.shape[..axes.len() - 1], rows.values.chunks(self.shape[axis]).map(f))
    }

    /// On the device. The rest of the buffer would spoil any result that it reached.
    pub fn at<T: Number>(&self, ctx: &Context, place: Place) -> Result<Tensor<T>> {
        let (strides, offset, len) = place.layout(&self.shape);
        let mut data = [T::from_f64(if T::ERROR == 0.0 { POISON } else { f64::NAN })].repeat(len);
        let indices = &indices(&self.shape, &strides, offset)[..];
        let (slots, values) = (&mut data[..], &self.values[..]);
        for_each!(i < indices.len() => slots[indices[i]] = T::from_f64(values[i]));
        Tensor::strided(ctx.upload(&data)?, &self.shape, &strides, offset)
    }

    pub fn dense<T: Number>(&self, ctx: &Context) -> Result<Tensor<T>> {
        self.at(ctx, Place::Dense)
    }

    /// Asserts that `run` writes these values into a poisoned output, and nothing around it. A
    /// value may be off by its own rounding, and by `slack` for the arithmetic before that.
    #[track_caller]
    pub fn check<T: Number>(
        &self,
        ctx: &Context,
        place: Place,
        slack: impl Fn(f64) -> f64,
        run: impl FnOnce(&Tensor<T>) -> Result<()>,
    ) -> Result<()> {
        let (strides, offset, len) = place.layout(&self.shape);
        let poison = T::from_f64(POISON);
        let buffer = ctx.upload(&[poison].repeat(len))?;
        let out = Tensor::strided(buffer, &self.shape, &strides, offset)?;
        run(&out)?;
        let found = &mut out.buffer().to_vec()?[..];
        let what = format!("{} {:?} at {place:?}", type_name::<T>(), self.shape);
        let is_close = |actual: f64, expected: f64| {
            if T::from_f64(expected).to_f64().is_finite() {
                (actual - expected).abs() <= T::ERROR * expected.abs() + T::TINY + slack(expected)
            } else {
                actual == expected * f64::INFINITY || actual.is_nan() && expected.is_nan()
            }
        };
        let (values, indices) = (&self.values[..], &indices(&self.shape, &strides, offset)[..]);
        for_each!(i < indices.len() => {
            let (actual, expected) = (found[indices[i]].to_f64(), values[i]);
            let is_right = actual == expected || is_close(actual, expected);
            assert!(is_right, "{what}: element {i} is {actual:e}, but should be {expected:e}");
            found[indices[i]] = poison;
        });
        let poison = poison.to_f64();
        for_each!(i < len => {
            assert!(found[i].to_f64() == poison, "{what}: {i} is outside the output, but was written");
        });
        Ok(())
    }
}

/// No slack beyond the result's rounding.
pub fn exact(_: f64) -> f64 {
    0.0
}
