//! Numbers as they are printed, and as JSON.

use serde_json::Value;
use vkrun::{Scalar, ScalarType};

/// A value of `ty` as a reader expects it: an `f32` is 0.1, and not 0.10000000149011612.
pub fn shortest(value: Scalar, ty: ScalarType) -> Scalar {
    match value {
        Scalar::Float(value) if ty != ScalarType::F64 => {
            // In rare cases, rounding the short form to `f64` and then to `f32` gives a neighbour.
            let short = (value as f32).to_string().parse().ok();
            Scalar::Float(short.filter(|&it: &f64| it as f32 == value as f32).unwrap_or(value))
        }
        _ => value,
    }
}

/// A float as JSON, which has no numbers for NaN and the infinities.
pub fn json_float(value: f64) -> Value {
    match value {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if value.is_nan() => "NaN".into(),
        _ => value.into(),
    }
}

/// A value of any type as JSON.
#[allow(unreachable_patterns, reason = "`Scalar` is not exhaustive outside the library")]
pub fn json_scalar(value: Scalar) -> Value {
    match value {
        Scalar::Bool(value) => value.into(),
        Scalar::Float(value) => json_float(value),
        Scalar::Int(value) => serde_json::Number::from_i128(value)
            .map_or_else(|| value.to_string().into(), Value::from),
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_every_value() {
        let values = [f64::NAN.into(), f64::NEG_INFINITY.into(), u64::MAX.into(), 0.5.into()];
        let text = Value::from_iter(values.map(json_scalar)).to_string();
        assert_eq!(text, r#"["NaN","-Infinity",18446744073709551615,0.5]"#);
    }
}
