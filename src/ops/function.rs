//! The elementwise functions.

use super::{Element, Elementwise, Float, Operand, kernel::Source};
use crate::Tensor;

/// The numbers are those of `activation.glsl`, `function.glsl` and `elementwise.comp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum Function {
    Identity, Relu, Gelu, GeluTanh, Silu, Sigmoid, Tanh,
    Neg, Abs, Recip, Sqrt, Rsqrt, Exp, Log, Sin, Cos, Erf, Floor, Ceil, Round,
    Add, Sub, Mul, Div, Minimum, Maximum, Pow,
    Gather,
}

impl Function {
    /// The shader that implements the function, as `function.glsl` divides them up.
    pub fn source(self) -> Source {
        use Function::*;
        match self {
            Gelu | GeluTanh | Silu | Sigmoid | Tanh | Erf => Source::Gate,
            Exp | Log | Sin | Cos | Pow => Source::Transcendental,
            _ => Source::Elementwise,
        }
    }
}

/// A function that a [`Matmul`](super::Matmul) applies to its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// As [`relu`].
    Relu,
    /// As [`gelu`].
    Gelu,
    /// As [`gelu_tanh`].
    GeluTanh,
    /// As [`silu`].
    Silu,
    /// As [`sigmoid`].
    Sigmoid,
    /// As [`tanh`].
    Tanh,
}

impl Activation {
    pub(super) fn function(self) -> Function {
        match self {
            Self::Relu => Function::Relu,
            Self::Gelu => Function::Gelu,
            Self::GeluTanh => Function::GeluTanh,
            Self::Silu => Function::Silu,
            Self::Sigmoid => Function::Sigmoid,
            Self::Tanh => Function::Tanh,
        }
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident<$bound:ident> = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name<T: $bound>(x: &Tensor<T>) -> Elementwise<'_, T> {
            Elementwise::new(stringify!($name), Function::$function, x.into(), None)
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident<$bound:ident> = $function:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// Each operand is a tensor or a number. Their shapes broadcast as in NumPy.
        pub fn $name<'a, T: $bound>(
            a: impl Into<Operand<'a, T>>,
            b: impl Into<Operand<'a, T>>,
        ) -> Elementwise<'a, T> {
            Elementwise::new(stringify!($name), Function::$function, a.into(), Some(b.into()))
        }
    )*};
}

unary! {
    /// `-x`. Integers wrap.
    neg<Element> = Neg;
    /// `|x|`. Integers wrap.
    abs<Element> = Abs;
    /// `max(x, 0)`.
    relu<Element> = Relu;
    /// `x · Φ(x)`, where `Φ` is the standard normal distribution function.
    gelu<Float> = Gelu;
    /// [`gelu`] with its usual approximation by `tanh`.
    gelu_tanh<Float> = GeluTanh;
    /// `x · sigmoid(x)`.
    silu<Float> = Silu;
    /// `1 / (1 + exp(-x))`.
    sigmoid<Float> = Sigmoid;
    /// The hyperbolic tangent.
    tanh<Float> = Tanh;
    /// `1 / x`.
    recip<Float> = Recip;
    /// The square root.
    sqrt<Float> = Sqrt;
    /// `1 / sqrt(x)`.
    rsqrt<Float> = Rsqrt;
    /// `e` to the power `x`.
    exp<Float> = Exp;
    /// The natural logarithm.
    log<Float> = Log;
    /// The sine of `x` radians.
    sin<Float> = Sin;
    /// The cosine of `x` radians.
    cos<Float> = Cos;
    /// The error function.
    erf<Float> = Erf;
    /// The greatest integer that is not above `x`.
    floor<Float> = Floor;
    /// The least integer that is not below `x`.
    ceil<Float> = Ceil;
    /// The nearest integer, or the even one of two.
    round<Float> = Round;
}

binary! {
    /// `a + b`. Integers wrap.
    add<Element> = Add;
    /// `a - b`. Integers wrap.
    sub<Element> = Sub;
    /// `a · b`. Integers wrap.
    mul<Element> = Mul;
    /// `a / b`. Integers round toward zero, and give 0 where `b` is 0.
    div<Element> = Div;
    /// The lesser of `a` and `b`, or NaN if either is.
    minimum<Element> = Minimum;
    /// The greater of `a` and `b`, or NaN if either is.
    maximum<Element> = Maximum;
    /// `a` to the power `b`, with the special cases of C's `pow`.
    pow<Float> = Pow;
}
