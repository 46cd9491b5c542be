//! The element types of tensors, as a value and as a Rust type.

use std::cell::OnceCell;

use pyo3::prelude::*;
use vkrun::{
    Result, Scalar, ScalarType, Tensor, bf16, f16,
    ops::{self, Bool, Elementwise},
};

use crate::error::{exception, invalid};

/// A type that tensors hold, with its place in [`AnyTensor`] and [`AnyExpression`].
pub trait Element: ops::Element {
    const TYPE: Type;

    fn wrap(tensor: Tensor<Self>) -> AnyTensor;
    fn tensor(any: &AnyTensor) -> Option<&Tensor<Self>>;
    fn wrap_expression(expression: Elementwise<'_, Self>) -> AnyExpression<'_>;
    fn expression<'a>(any: &'a OnceCell<AnyExpression<'a>>) -> Option<&'a Elementwise<'a, Self>>;

    /// A float rounds, and overflows to infinity. An integer must fit.
    fn from_scalar(value: Scalar) -> Result<Self> {
        let float = vkrun::job::data::as_f64(value);
        let bits = match Self::TYPE {
            Type::Bool => u64::from(float != 0.0),
            Type::F64 => float.to_bits(),
            Type::F32 => (float as f32).to_bits().into(),
            Type::F16 => f16::from_f64(float).to_bits().into(),
            Type::Bf16 => bf16::from_f64(float).to_bits().into(),
            _ => {
                let whole = if let Scalar::Bool(it) = value { u8::from(it).into() } else { value };
                whole.to_bits(Self::TYPE.scalar().unwrap_or(ScalarType::U8))?
            }
        };
        Ok(bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<Self>()]))
    }
}

macro_rules! types {
    ($($variant:ident $rust:ident $name:literal,)*) => {
        /// Python names one by its index in [`Type::NAMES`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Type {
            $($variant),*
        }

        impl Type {
            #[inline]
            pub fn scalar(self) -> Option<ScalarType> {
                match self {
                    $(Self::$variant => ScalarType::of::<$rust>()),*
                }
            }

            const ALL: &[Self] = &[$(Self::$variant),*];
            /// As NumPy has them.
            pub const NAMES: [&str; Self::ALL.len()] = [$($name),*];
        }

        pub enum AnyTensor {
            $($variant(Tensor<$rust>)),*
        }

        impl AnyTensor {
            pub fn ty(&self) -> Type {
                match self {
                    $(Self::$variant(_) => Type::$variant),*
                }
            }
        }

        pub enum AnyExpression<'a> {
            $($variant(Elementwise<'a, $rust>)),*
        }

        $(impl Element for $rust {
            const TYPE: Type = Type::$variant;

            fn wrap(tensor: Tensor<Self>) -> AnyTensor {
                AnyTensor::$variant(tensor)
            }

            fn tensor(any: &AnyTensor) -> Option<&Tensor<Self>> {
                if let AnyTensor::$variant(tensor) = any { Some(tensor) } else { None }
            }

            fn wrap_expression(expression: Elementwise<'_, Self>) -> AnyExpression<'_> {
                AnyExpression::$variant(expression)
            }

            fn expression<'a>(
                any: &'a OnceCell<AnyExpression<'a>>,
            ) -> Option<&'a Elementwise<'a, Self>> {
                if let AnyExpression::$variant(it) = any.get()? { Some(it) } else { None }
            }
        })*

        /// Evaluates `$body` with `$tensor` as the typed tensor in an [`AnyTensor`].
        macro_rules! with_tensor {
            ($any:expr, $tensor:ident => $body:expr) => {
                match $any {
                    $($crate::types::AnyTensor::$variant($tensor) => $body),*
                }
            };
        }
    };
}

types! {
    F32 f32 "float32",
    F16 f16 "float16",
    Bf16 bf16 "bfloat16",
    F64 f64 "float64",
    I32 i32 "int32",
    U32 u32 "uint32",
    I64 i64 "int64",
    I8 i8 "int8",
    U8 u8 "uint8",
    Bool Bool "bool",
}

/// Evaluates `$body` with `$T` as the Rust type of a [`Type`], or returns an error if that is not
/// of the kind.
macro_rules! with_type {
    (any $($rest:tt)*) => {
        $crate::types::with_type!(@ "number", [F32 f32, F16 vkrun::f16, Bf16 vkrun::bf16, F64 f64,
            I32 i32, U32 u32, I64 i64, I8 i8, U8 u8, Bool vkrun::ops::Bool] $($rest)*)
    };
    (float $($rest:tt)*) => {
        $crate::types::with_type!(@ "float", [F32 f32, F16 vkrun::f16, Bf16 vkrun::bf16, F64 f64]
            $($rest)*)
    };
    (integer $($rest:tt)*) => {
        $crate::types::with_type!(@ "integer", [I32 i32, U32 u32, I64 i64, I8 i8, U8 u8,
            Bool vkrun::ops::Bool] $($rest)*)
    };
    (@ $kind:literal, [$($variant:ident $rust:ty),*] $T:ident = $ty:expr => $body:expr) => {
        match $ty {
            $($crate::types::Type::$variant => {
                type $T = $rust;
                $body
            })*
            #[allow(unreachable_patterns, reason = "only some kinds leave types out")]
            other => return Err($crate::error::invalid!("{} is no {} type", other.name(), $kind)),
        }
    };
}

#[allow(clippy::single_component_path_imports, reason = "it gives the macros a path")]
pub(crate) use {with_tensor, with_type};

impl Type {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl FromPyObject<'_, '_> for Type {
    type Error = PyErr;

    fn extract(code: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let code: usize = code.extract()?;
        Self::ALL.get(code).copied().ok_or_else(|| exception(invalid!("there is no type {code}")))
    }
}
