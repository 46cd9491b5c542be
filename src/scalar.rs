//! The number types that host and shader share.

use std::{any::TypeId, fmt, str::FromStr};

use half::{bf16, f16};

use crate::error::{Error, Result, error, list};

macro_rules! scalar_types {
    ($($variant:ident $rust:ident $value:ident,)*) => {
        /// The type of one number in a buffer or a constant.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ScalarType {
            /// A shader's `bool`, which takes four bytes.
            Bool,
            $(#[doc = concat!("`", stringify!($rust), "`")] $variant,)*
        }

        impl ScalarType {
            const ALL: &[Self] = &[Self::Bool, $(Self::$variant,)*];

            /// The scalar type of the Rust type `T`, if it is a number or an array of up to
            /// four, as `[f32; 4]` is for `vec4`.
            #[inline]
            pub fn of<T: 'static>() -> Option<Self> {
                $(if is_made_of::<T, $rust>() {
                    return Some(Self::$variant);
                })*
                None
            }

            /// Its size in bytes.
            pub const fn size_bytes(self) -> usize {
                match self {
                    Self::Bool => 4,
                    $(Self::$variant => size_of::<$rust>(),)*
                }
            }

            /// Its name in Rust, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self {
                    Self::Bool => "bool",
                    $(Self::$variant => stringify!($rust),)*
                }
            }
        }

        $(impl From<$rust> for Scalar {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::$value(value.into())
            }
        })*
    };
}

scalar_types! {
    U8 u8 Int,
    U16 u16 Int,
    U32 u32 Int,
    U64 u64 Int,
    I8 i8 Int,
    I16 i16 Int,
    I32 i32 Int,
    I64 i64 Int,
    F16 f16 Float,
    Bf16 bf16 Float,
    F32 f32 Float,
    F64 f64 Float,
}

#[inline]
fn is_made_of<T: 'static, S: 'static>() -> bool {
    let id = TypeId::of::<T>();
    id == TypeId::of::<S>()
        || id == TypeId::of::<[S; 2]>()
        || id == TypeId::of::<[S; 3]>()
        || id == TypeId::of::<[S; 4]>()
}

impl ScalarType {
    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether it is a signed integer type.
    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ScalarType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|ty| ty.name().eq_ignore_ascii_case(text));
        found.copied().ok_or_else(|| {
            error!(InvalidArgument, "`{text}` is not a type; the types are {}", list(Self::ALL))
        })
    }
}

/// A value for a constant. It takes on the type that the shader declares, if it fits.
///
/// An integer fits an integer type that holds it, a float type that holds it exactly, and, as 0
/// or 1, a `bool`. A float fits only float types: it is rounded, but may not overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// Any integer.
    Int(i128),
    /// Any floating-point number.
    Float(f64),
}

impl From<bool> for Scalar {
    #[inline]
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<usize> for Scalar {
    #[inline]
    fn from(value: usize) -> Self {
        Self::Int(value as i128)
    }
}

impl Scalar {
    /// The value's bits as a `ty`, in the low `ty.size_bytes()` bytes.
    ///
    /// # Errors
    /// If the value does not fit the type.
    #[inline]
    pub fn to_bits(self, ty: ScalarType) -> Result<u64> {
        let bits = match self {
            Self::Bool(value) => (ty == ScalarType::Bool).then_some(value.into()),
            Self::Int(value) if ty.is_float() => float_bits(value as f64, ty).filter(
                |&bits| matches!(Self::from_bits(bits, ty), Self::Float(f) if f as i128 == value),
            ),
            Self::Int(value) => integer_bits(value, ty),
            Self::Float(value) => float_bits(value, ty),
        };
        bits.ok_or_else(|| self.misfit(ty))
    }

    /// The value of a `ty` whose bits are the low `ty.size_bytes()` bytes of `bits`.
    pub fn from_bits(bits: u64, ty: ScalarType) -> Self {
        let unused = 64 - 8 * ty.size_bytes() as u32;
        match ty {
            ScalarType::Bool => Self::Bool(bits as u32 != 0),
            ScalarType::F16 => f16::from_bits(bits as u16).into(),
            ScalarType::Bf16 => bf16::from_bits(bits as u16).into(),
            ScalarType::F32 => f32::from_bits(bits as u32).into(),
            ScalarType::F64 => f64::from_bits(bits).into(),
            _ if ty.is_signed_integer() => ((bits << unused) as i64 >> unused).into(),
            _ => (bits << unused >> unused).into(),
        }
    }

    #[cold]
    fn misfit(self, ty: ScalarType) -> Error {
        let why = match self {
            Self::Bool(_) => "is a bool, but the type is",
            Self::Float(_) if !ty.is_float() => "is a float, but the type is",
            Self::Int(_) if ty.is_float() => "has no exact value in",
            _ => "is out of range for",
        };
        error!(InvalidArgument, "{self} {why} {ty}")
    }
}

#[inline]
fn integer_bits(value: i128, ty: ScalarType) -> Option<u64> {
    let width = 8 * ty.size_bytes() as u32;
    let range = match ty {
        ScalarType::Bool => 0..2,
        _ if ty.is_signed_integer() => -(1 << (width - 1))..1 << (width - 1),
        _ => 0..1 << width,
    };
    range.contains(&value).then_some(value as u64 & u64::MAX >> (64 - width))
}

#[inline]
fn float_bits(value: f64, ty: ScalarType) -> Option<u64> {
    let (bits, finite) = match ty {
        ScalarType::F16 => {
            (f16::from_f64(value).to_bits().into(), f16::from_f64(value).is_finite())
        }
        ScalarType::Bf16 => {
            (bf16::from_f64(value).to_bits().into(), bf16::from_f64(value).is_finite())
        }
        ScalarType::F32 => ((value as f32).to_bits().into(), (value as f32).is_finite()),
        ScalarType::F64 => (value.to_bits(), true),
        _ => return None,
    };
    (finite || !value.is_finite()).then_some(bits)
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// Reads `true`, `false`, a decimal or `0x` integer, or a float (`inf` and `nan` too).
impl FromStr for Scalar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let parsed = match lower.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(Self::from),
            None => (lower.parse().map(Self::Bool).ok())
                .or_else(|| lower.parse().map(Self::Int).ok())
                .or_else(|| lower.parse().map(Self::Float).ok()),
        };
        parsed.ok_or_else(|| error!(InvalidArgument, "`{text}` is not a number, `true` or `false`"))
    }
}

#[cfg(test)]
mod tests {
    use super::{ScalarType::*, *};

    fn bits(value: impl Into<Scalar>, ty: ScalarType) -> Result<u64, String> {
        value.into().to_bits(ty).map_err(|e| e.to_string())
    }

    #[test]
    fn values_that_fit_take_the_declared_type() {
        assert_eq!(bits(255, U8), Ok(0xff));
        assert_eq!(bits(-128, I8), Ok(0x80));
        assert_eq!(bits(u64::MAX, U64), Ok(u64::MAX));
        assert_eq!(bits(2, F32), Ok(0x4000_0000));
        assert_eq!(bits(1.0, F16), Ok(0x3c00));
        assert_eq!(bits(f64::NEG_INFINITY, F32), Ok(0xff80_0000));
        assert_eq!(bits(1, Bool), Ok(1));
        assert_eq!(Scalar::from_bits(0x80, I8), Scalar::Int(-128));
    }

    #[test]
    fn values_that_would_change_are_refused() {
        assert_eq!(bits(256, U8).unwrap_err(), "256 is out of range for u8");
        assert_eq!(bits(-1, U32).unwrap_err(), "-1 is out of range for u32");
        assert_eq!(bits(2.0, U32).unwrap_err(), "2.0 is a float, but the type is u32");
        assert_eq!(bits(1e5, F16).unwrap_err(), "100000.0 is out of range for f16");
        assert_eq!(bits(16_777_217, F32).unwrap_err(), "16777217 has no exact value in f32");
        assert_eq!(bits(true, F32).unwrap_err(), "true is a bool, but the type is f32");
    }

    #[test]
    fn rust_types_map_to_their_scalars() {
        assert_eq!(ScalarType::of::<[f32; 4]>(), Some(F32));
        assert_eq!(ScalarType::of::<bf16>(), Some(Bf16));
        assert_eq!(ScalarType::of::<String>(), None);
    }

    #[test]
    fn text_parses_to_the_narrowest_kind() {
        let parsed = ["TRUE", "-3", "0xFF", "1e3"].map(|t| t.parse::<Scalar>().unwrap());
        assert_eq!(parsed, [true.into(), (-3).into(), 255.into(), 1000.0.into()]);
        assert!("1,5".parse::<Scalar>().is_err());
    }
}
