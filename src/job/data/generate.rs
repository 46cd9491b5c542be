//! Arrays made from a rule.

use vkrun::{Result, Scalar, ScalarType};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Array, Element,
    array::{as_f64, full_scale},
};
use crate::job::error::{At, invalid, require};

#[derive(Clone, Debug, PartialEq)]
pub struct Generator {
    /// None stands for the binding's struct.
    pub(super) ty: Option<ScalarType>,
    pub(super) shape: Vec<usize>,
    pub(super) pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pattern {
    Zeros,
    /// Zeros too, which a buffer does not get.
    Uninit,
    Fill(Scalar),
    /// 0, 1, 2 and so on. Integers wrap.
    Iota,
    /// Uniform, from the first bound up to but not including the second.
    Random(Option<(Scalar, Scalar)>),
    List(Vec<Scalar>),
}

impl Generator {
    /// Each member of a struct is generated as an array of its own, named `NAME.MEMBER`.
    pub(super) fn generate(&self, name: &str, seed: u64, element: &Element) -> Result<Array> {
        if let Some(ty) = self.ty {
            return self.numbers(ty, self.shape.clone(), name, seed);
        }
        let record = element.record().ok_or_else(|| {
            invalid!("`struct` needs a binding that is a struct, or an array of them")
        })?;
        let mut array = Array::of_records(record, &self.shape)?;
        for member in record.member_names() {
            let (places, name) = (record.member(member)?, format!("{name}.{member}"));
            let shape = [&self.shape[..], &[places.len()]].concat();
            let values =
                self.numbers(places[0].ty, shape, &name, seed).at(format_args!("`{name}`"))?;
            array.set_member(member, &values)?;
        }
        Ok(array)
    }

    fn numbers(&self, ty: ScalarType, shape: Vec<usize>, name: &str, seed: u64) -> Result<Array> {
        let stream = xxh3_64_with_seed(name.as_bytes(), seed);
        match &self.pattern {
            Pattern::Zeros | Pattern::Uninit => Array::zeros(ty, shape),
            Pattern::Fill(value) => {
                let bits = literal_bits(*value, ty)?;
                Array::from_bits(ty, shape, |_| Ok(bits))
            }
            Pattern::Iota if ty.is_float() => {
                Array::from_bits(ty, shape, |index| Scalar::Float(index as f64).to_bits(ty))
            }
            Pattern::Iota if ty == ScalarType::Bool => {
                Array::from_bits(ty, shape, |index| Ok(index as u64 % 2))
            }
            Pattern::Iota => Array::from_bits(ty, shape, |index| Ok(index as u64)),
            Pattern::Random(bounds) if ty.is_float() => random_floats(ty, shape, *bounds, stream),
            Pattern::Random(bounds) => random_integers(ty, shape, *bounds, stream),
            Pattern::List(values) => {
                Array::from_bits(ty, shape, |index| literal_bits(values[index], ty))
            }
        }
    }
}

/// In a list of floats, `1001` is rounded just as `1001.0` is.
fn literal_bits(value: Scalar, ty: ScalarType) -> Result<u64> {
    match value {
        Scalar::Int(value) if ty.is_float() => Scalar::Float(value as f64).to_bits(ty),
        _ => value.to_bits(ty),
    }
}

/// Output `index` of SplitMix64. Saved references depend on these values, so they can never
/// change, which no general crate of random numbers promises.
fn random_bits(stream: u64, index: usize) -> u64 {
    let mut z = stream.wrapping_add((index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

fn random_floats(
    ty: ScalarType,
    shape: Vec<usize>,
    bounds: Option<(Scalar, Scalar)>,
    stream: u64,
) -> Result<Array> {
    let rounded = |value| literal_bits(value, ty).map(|bits| as_f64(Scalar::from_bits(bits, ty)));
    let (low, high) = bounds.unwrap_or((0.into(), 1.into()));
    let (low, high) = (rounded(low)?, rounded(high)?);
    require!(low < high && (high - low).is_finite(), "{low:?} to {high:?} is no finite range");
    let low_bits = Scalar::Float(low).to_bits(ty)?;
    Array::from_bits(ty, shape, |index| {
        let unit = (random_bits(stream, index) >> 11) as f64 / (1u64 << 53) as f64;
        let bits = Scalar::Float(low + unit * (high - low)).to_bits(ty)?;
        // A value that rounds up to `high` becomes `low`. Rounding alone gives `low` only half the
        // probability of other values.
        Ok(if as_f64(Scalar::from_bits(bits, ty)) < high { bits } else { low_bits })
    })
}

fn random_integers(
    ty: ScalarType,
    shape: Vec<usize>,
    bounds: Option<(Scalar, Scalar)>,
    stream: u64,
) -> Result<Array> {
    let (low, count) = match bounds {
        None if ty == ScalarType::Bool => (0, 2),
        None => (0, u128::from(full_scale(ty)) + 1),
        Some((Scalar::Int(low), Scalar::Int(high))) if low < high => {
            Scalar::Int(high - 1).to_bits(ty)?;
            (Scalar::Int(low).to_bits(ty)?, high.abs_diff(low))
        }
        Some((low, high)) => return Err(invalid!("{low} to {high} is no range of integers")),
    };
    Array::from_bits(ty, shape, |index| {
        Ok(low.wrapping_add(((u128::from(random_bits(stream, index)) * count) >> 64) as u64))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::data::source::tests::load;

    fn values(source: &str) -> Vec<f64> {
        let array = load(source);
        (0..array.len()).map(|index| as_f64(array.get(index))).collect()
    }

    #[test]
    fn rules_give_their_values() {
        assert_eq!(values("fill:i16:2:-7"), [-7.0, -7.0]);
        assert_eq!(values("iota:bf16:3"), [0.0, 1.0, 2.0]);
        assert_eq!(values("iota:u8:258")[255..], [255.0, 0.0, 1.0]);
        assert_eq!(values("list:f16: 1, 2.5, 2049,"), [1.0, 2.5, 2048.0]);
        assert!(values("list:f32:").is_empty());
        assert_eq!(load("zeros:f32:2x1e1").shape(), [2, 10]);
    }

    #[test]
    fn random_values_fill_their_range_and_stay_inside() {
        let cases = [
            ("random:bf16:9999", 0.0, 255.0 / 256.0),
            ("random:f16:9999:-2048:-2040", -2048.0, -2041.0),
            ("random:i8:9999", -128.0, 127.0),
            ("random:i32:9999:-3:4", -3.0, 3.0),
        ];
        for (source, low, high) in cases {
            let values = values(source);
            let least = values.iter().copied().fold(f64::INFINITY, f64::min);
            let most = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            assert_eq!((least, most), (low, high), "{source}");
        }
    }
}
