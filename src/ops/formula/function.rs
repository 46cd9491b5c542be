//! The functions that a step of a formula can apply.

macro_rules! functions {
    ($($arity:literal => $($function:ident $name:literal)*;)*) => {
        /// Each is in `shaders/ops/elementwise`, under its name, for every family of types that has
        /// it. The first six have the numbers of `activation.glsl`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(in crate::ops) enum Function {
            Cast,
            $($($function,)*)*
        }

        impl Function {
            pub(super) fn name(self) -> &'static str {
                match self {
                    Self::Cast => "cast",
                    $($(Self::$function => $name,)*)*
                }
            }

            #[inline]
            pub(super) fn arity(self) -> usize {
                match self {
                    Self::Cast => 1,
                    $($(Self::$function)|* => $arity,)*
                }
            }
        }
    };
}

functions! {
    1 => Relu "relu" Gelu "gelu" GeluTanh "gelu_tanh" Silu "silu" Sigmoid "sigmoid" Tanh "tanh"
        Neg "neg" Abs "abs" Not "not" Recip "recip" Sqrt "sqrt" Rsqrt "rsqrt" Exp "exp" Log "log"
        Sin "sin" Cos "cos" Erf "erf" Floor "floor" Ceil "ceil" Round "round"
        IsNan "is_nan" IsInf "is_inf" IsFinite "is_finite";
    2 => Add "add" Sub "sub" Mul "mul" Div "div" Remainder "remainder" Fmod "fmod" Pow "pow"
        Minimum "minimum" Maximum "maximum" Eq "eq" Ne "ne" Lt "lt" Le "le" Gt "gt" Ge "ge"
        And "and" Or "or" Xor "xor" Shl "shl" Shr "shr" Uniform "uniform" Normal "normal";
    3 => Select "select";
}

impl Function {
    /// Whether it gives a boolean for operands of any type.
    pub(super) fn is_test(self) -> bool {
        use Function::*;
        matches!(self, IsNan | IsInf | IsFinite | Eq | Ne | Lt | Le | Gt | Ge)
    }
}
