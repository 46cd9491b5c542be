//! The types that a tensor can hold.

use std::fmt::{self, Debug};

use super::storage::{Storage, element_types};
use crate::{Pod, ScalarType, bf16, f16};

/// Private, so that its items are out of reach even through a bound on [`Element`].
pub(super) trait Sealed {
    const STORAGE: Storage;

    /// The value as a kernel holds it in a register.
    fn to_register(self) -> u64;
}

/// A type that a [`Tensor`](crate::Tensor) can hold: `f32`, [`f16`](struct@f16), [`bf16`], `i32`,
/// `u32`, `i8`, `u8` or [`Bool`], and on devices that have them, `i64` and `f64`. No other crate
/// can implement it, and later versions may add types.
///
/// It has no items of its own:
///
/// ```compile_fail,E0624
/// fn register<T: vkrun::ops::Element>(value: T) -> u64 {
///     value.to_register()
/// }
/// ```
#[expect(private_bounds, reason = "this is the seal")]
pub trait Element: Sealed + Pod + Debug + Send + Sync {}

/// A floating-point [`Element`].
pub trait Float: Element {}

/// An [`Element`] that has bit operations: an integer or a [`Bool`].
pub trait Integer: Element {}

/// A boolean in a tensor, as comparisons give it. It takes one byte, and any byte but zero is true.
///
/// Rust's `bool` cannot be an element, because a kernel may leave any byte in a buffer.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    /// The byte 1.
    pub const TRUE: Self = Self(1);
    /// The byte 0.
    pub const FALSE: Self = Self(0);
}

// SAFETY: it is a transparent `u8`, and every value of that is allowed.
unsafe impl bytemuck::Zeroable for Bool {}
// SAFETY: as above.
unsafe impl Pod for Bool {}

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        *self == bool::from(*other)
    }
}

impl PartialEq<bool> for Bool {
    fn eq(&self, other: &bool) -> bool {
        bool::from(*self) == *other
    }
}

impl Eq for Bool {}

impl Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&bool::from(*self), f)
    }
}

macro_rules! kind {
    (Float, $rust:ident) => {
        impl Float for $rust {}
    };
    ($other:ident, $rust:ident) => {
        impl Integer for $rust {}
    };
}

macro_rules! elements {
    ($($name:ident, $size:literal, $kind:ident $(, $rust:ident: $to_register:expr)?;)*) => {
        $($(
            impl Element for $rust {}
            kind!($kind, $rust);

            impl Sealed for $rust {
                const STORAGE: Storage = Storage::$name;

                fn to_register(self) -> u64 {
                    u64::from($to_register(self))
                }
            }
        )?)*

        impl Storage {
            /// The type of the elements, or `None` if they are booleans or untyped bits.
            #[inline]
            pub(super) fn scalar_type(self) -> Option<ScalarType> {
                match self {
                    $($(Self::$name => ScalarType::of::<$rust>(),)?)*
                    _ => None,
                }
            }
        }
    };
}
element_types!(elements);

impl Storage {
    /// The register that holds `value` in this type. A float is rounded to at least `f32`.
    pub(super) fn register(self, value: f64) -> u64 {
        match self.widened() {
            Self::F64 => value.to_register(),
            Self::F32 => (value as f32).to_register(),
            Self::I64 => (value as i64).to_register(),
            Self::I32 => (value as i32).to_register(),
            _ => (value as u32).to_register(),
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar_type() {
            Some(scalar) => write!(f, "{scalar}"),
            None if *self == Self::Bool => f.write_str("bool"),
            None => write!(f, "bits{}", 8 * self.size()),
        }
    }
}
