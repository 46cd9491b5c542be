//! The one table of element types.
//!
//! The build script includes this file too, and `scripts/refresh-shaders` has it write
//! `shaders/ops/storage.glsl`. So it uses nothing else of the crate.

/// Calls the macro `$then` with the table. A row has the type's name, its size in bytes, its kind,
/// and, unless only kernels use it, its Rust type and its form in a register.
macro_rules! element_types {
    ($then:ident) => {
        $then! {
            F32, 4, Float, f32: f32::to_bits;
            I32, 4, Signed, i32: i32::cast_unsigned;
            U32, 4, Unsigned, u32: u32::from;
            F16, 2, Float, f16: |x: f16| x.to_f32().to_bits();
            Bf16, 2, Float, bf16: |x: bf16| x.to_f32().to_bits();
            Bits16, 2, Unsigned;
            U8, 1, Unsigned, u8: u32::from;
            I8, 1, Signed, i8: |x: i8| i32::from(x).cast_unsigned();
            Bool, 1, Unsigned, Bool: bool::from;
            I64, 8, Signed, i64: i64::cast_unsigned;
            F64, 8, Float, f64: f64::to_bits;
        }
    };
}
pub(super) use element_types;

#[derive(PartialEq)]
enum Kind {
    Float,
    Signed,
    Unsigned,
}

macro_rules! storage {
    ($($name:ident, $size:literal, $kind:ident $(, $rust:ident: $to_register:expr)?;)*) => {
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

            fn kind(self) -> Kind {
                match self {
                    $(Self::$name => Kind::$kind),*
                }
            }
        }
    };
}
element_types!(storage);

impl Storage {
    pub fn is_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// Whether it is an integer with a sign.
    pub fn is_signed(self) -> bool {
        self.kind() == Kind::Signed
    }

    /// The type in which elements are moved without changing a bit.
    pub fn bits(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::Bits16,
            4 => Self::U32,
            _ => Self::I64,
        }
    }

    /// The type in which elements are computed.
    pub fn widened(self) -> Self {
        match self.kind() {
            _ if self.size() == 8 => self,
            Kind::Float => Self::F32,
            Kind::Signed => Self::I32,
            Kind::Unsigned => Self::U32,
        }
    }

    /// The text of `storage.glsl`.
    #[allow(dead_code, reason = "the build script uses it")]
    pub fn glsl() -> String {
        let name = |storage: &Self| format!("{storage:?}").to_uppercase();
        let test = |test: &str, has: fn(&&Self) -> bool| {
            let types = Self::ALL.iter().filter(has).map(|it| format!("(type) == {}", name(it)));
            format!("#define {test}(type) ({})\n", types.collect::<Vec<_>>().join(" || "))
        };
        let number = |it: &Self| format!("const uint {} = {};\n", name(it), *it as u32);
        [
            "// The element types. scripts/refresh-shaders writes this from \
             src/ops/storage.rs.\n\n",
            &Self::ALL.iter().map(number).collect::<String>(),
            "\n",
            &test("IS_FLOAT", |it| it.is_float()),
            &test("IS_SIGNED", |it| it.is_signed()),
            &test("IS_NARROW", |it| it.size() == 2),
            &test("IS_BYTE", |it| it.size() == 1),
        ]
        .concat()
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
