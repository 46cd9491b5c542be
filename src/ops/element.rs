//! The types that a tensor can hold.

use std::fmt::Debug;

use crate::{Pod, bf16, f16};

/// How a kernel reads and writes elements. The numbers are those of `tensor.glsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    F32,
    I32,
    U32,
    F16,
    Bf16,
    Bits16,
}

impl Storage {
    pub fn size(self) -> usize {
        match self {
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F16 | Self::Bf16 | Self::Bits16 => 2,
        }
    }

    /// The type in which elements are moved without changing a bit.
    pub fn bits(self) -> Self {
        if self.size() == 2 { Self::Bits16 } else { Self::U32 }
    }

    /// The type in which elements are computed.
    pub fn widened(self) -> Self {
        if self.size() == 2 { Self::F32 } else { self }
    }
}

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

macro_rules! elements {
    ($($rust:ident is $storage:ident: $to_word:expr;)*) => {$(
        impl Element for $rust {}

        impl Sealed for $rust {
            const STORAGE: Storage = Storage::$storage;

            fn to_word(self) -> u32 {
                $to_word(self)
            }
        }
    )*};
}

elements! {
    f32 is F32: f32::to_bits;
    f16 is F16: |x: f16| x.to_f32().to_bits();
    bf16 is Bf16: |x: bf16| x.to_f32().to_bits();
    i32 is I32: i32::cast_unsigned;
    u32 is U32: u32::from;
}

impl Float for f32 {}
impl Float for f16 {}
impl Float for bf16 {}
