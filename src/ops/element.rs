//! The types that a tensor can hold.

use std::fmt::{self, Debug};

use super::storage::{Storage, element_types};
use crate::{Pod, ScalarType, bf16, f16};

/// Private, so that its items are out of reach even through a bound on [`Element`].
pub(super) trait Sealed {
    const STORAGE: Storage;

    /// The value as a kernel holds it in a register.
    fn to_word(self) -> u32;
}

/// A type that a [`Tensor`](crate::Tensor) can hold: `f32`, [`f16`](struct@f16), [`bf16`], `i32`
/// or `u32`. No other crate can implement it, and later versions may add types.
///
/// It has no items of its own:
///
/// ```compile_fail,E0624
/// fn word<T: vkrun::ops::Element>(value: T) -> u32 {
///     value.to_word()
/// }
/// ```
#[expect(private_bounds, reason = "this is the seal")]
pub trait Element: Sealed + Pod + Debug + Send + Sync {}

/// A floating-point [`Element`].
pub trait Float: Element {}

macro_rules! float {
    (true, $rust:ident) => {
        impl Float for $rust {}
    };
    (false, $rust:ident) => {};
}

macro_rules! elements {
    ($($name:ident, $size:literal, $is_float:tt $(, $rust:ident: $to_word:expr)?;)*) => {
        $($(
            impl Element for $rust {}
            float!($is_float, $rust);

            impl Sealed for $rust {
                const STORAGE: Storage = Storage::$name;

                fn to_word(self) -> u32 {
                    $to_word(self)
                }
            }
        )?)*

        impl Storage {
            /// The type of the elements, or `None` if they are untyped bits.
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

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar_type() {
            Some(scalar) => write!(f, "{scalar}"),
            None => write!(f, "bits{}", 8 * self.size()),
        }
    }
}
