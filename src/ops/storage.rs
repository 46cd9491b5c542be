//! The one table of element types.
//!
//! The build script includes this file too, and `scripts/refresh-shaders` has it write
//! `shaders/ops/storage.glsl`. So it uses nothing else of the crate.

/// Calls the macro `$then` with the table. A row has the type's name, its size in bytes, whether
/// it is a float, and, unless only kernels use it, its Rust type and its form in a register.
macro_rules! element_types {
    ($then:ident) => {
        $then! {
            F32, 4, true, f32: f32::to_bits;
            I32, 4, false, i32: i32::cast_unsigned;
            U32, 4, false, u32: u32::from;
            F16, 2, true, f16: |x: f16| x.to_f32().to_bits();
            Bf16, 2, true, bf16: |x: bf16| x.to_f32().to_bits();
            Bits16, 2, false;
        }
    };
}
pub(super) use element_types;

macro_rules! storage {
    ($($name:ident, $size:literal, $is_float:literal $(, $rust:ident: $to_word:expr)?;)*) => {
        /// How a kernel reads and writes elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Storage {
            $($name),*
        }

        impl Storage {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// In bytes.
            pub fn size(self) -> usize {
                match self {
                    $(Self::$name => $size),*
                }
            }

            pub fn is_float(self) -> bool {
                match self {
                    $(Self::$name => $is_float),*
                }
            }
        }
    };
}
element_types!(storage);

impl Storage {
    /// The type in which elements are moved without changing a bit.
    pub fn bits(self) -> Self {
        if self.size() == 2 { Self::Bits16 } else { Self::U32 }
    }

    /// The type in which elements are computed.
    pub fn widened(self) -> Self {
        if self.is_float() { Self::F32 } else { self }
    }

    /// The text of `storage.glsl`.
    #[allow(dead_code, reason = "the build script uses it")]
    pub fn glsl() -> String {
        let name = |storage: &Self| format!("{storage:?}").to_uppercase();
        let one_of = |has: fn(&&Self) -> bool| {
            let tests = Self::ALL.iter().filter(has).map(|it| format!("(type) == {}", name(it)));
            tests.collect::<Vec<_>>().join(" || ")
        };
        let numbers: Vec<_> =
            Self::ALL.iter().map(|it| format!("{} = {}", name(it), *it as u32)).collect();
        format!(
            "// The element types. scripts/refresh-shaders writes this from src/ops/storage.rs.\n\n\
             const uint {};\n\n#define IS_FLOAT(type) ({})\n#define IS_NARROW(type) ({})\n",
            numbers.join(", "),
            one_of(|it| it.is_float()),
            one_of(|it| it.size() == 2),
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_shaders_have_this_table() {
        let in_shaders = include_str!("../../shaders/ops/storage.glsl");
        assert!(
            in_shaders.lines().eq(super::Storage::glsl().lines()),
            "run scripts/refresh-shaders"
        );
    }
}
