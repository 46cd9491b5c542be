//! The elementwise functions.

use super::{
    Bool, Element, Elementwise, Expression, Float, Integer, Operand,
    elementwise::{Input, Rule},
    formula::Function,
};

/// A function that a [`Matmul`](super::Matmul) or a [`Conv2d`](super::Conv2d) applies to its
/// result.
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
    /// The constant `ACTIVATION` of the kernels.
    pub(super) fn constant(activation: Option<Self>) -> usize {
        activation.map_or(0, |it| it.function() as usize)
    }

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
    ($result:ty: $($(#[$doc:meta])* $name:ident<$bound:ident> = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name<T: $bound>(x: &impl Expression<Element = T>) -> Elementwise<'_, $result> {
            Elementwise::new(stringify!($name), Rule::Apply(Function::$function), [x.input()])
        }
    )*};
}

macro_rules! binary {
    ($result:ty: $($(#[$doc:meta])* $name:ident<$bound:ident> = $function:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// Each operand is a tensor, an elementwise operation or a number. Their shapes broadcast
        /// as in NumPy.
        pub fn $name<'a, T: $bound>(
            a: impl Into<Operand<'a, T>>,
            b: impl Into<Operand<'a, T>>,
        ) -> Elementwise<'a, $result> {
            let inputs = [a.into().0, b.into().0];
            Elementwise::new(stringify!($name), Rule::Apply(Function::$function), inputs)
        }
    )*};
}

unary! {
    T:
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
    /// `!x`: each bit of an integer flipped, or the opposite of a boolean.
    not<Integer> = Not;
}

unary! {
    Bool:
    /// Whether `x` is NaN.
    #[doc(alias = "isnan")]
    is_nan<Float> = IsNan;
    /// Whether `x` is infinite.
    #[doc(alias = "isinf")]
    is_inf<Float> = IsInf;
    /// Whether `x` is neither infinite nor NaN.
    #[doc(alias = "isfinite")]
    is_finite<Float> = IsFinite;
}

binary! {
    T:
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
    /// What is left of `a` after a division by `b` that rounds down, as Python's `%`. It has the
    /// sign of `b`. Integers give 0 where `b` is 0.
    #[doc(alias = "mod")]
    remainder<Element> = Remainder;
    /// What is left of `a` after a division by `b` that rounds toward zero, as the `%` of Rust and
    /// C. It is exact, and has the sign of `a`. Integers give 0 where `b` is 0.
    #[doc(alias = "rem")]
    fmod<Element> = Fmod;
    /// `a & b`, of bits or of booleans.
    and<Integer> = And;
    /// `a | b`, of bits or of booleans.
    or<Integer> = Or;
    /// `a ^ b`, of bits or of booleans.
    xor<Integer> = Xor;
    /// `a << b`. A count that is negative, or not less than the width, shifts every bit out.
    shl<Integer> = Shl;
    /// `a >> b`, which keeps the sign of a signed type. The count is as for [`shl`].
    shr<Integer> = Shr;
}

binary! {
    Bool:
    /// `a == b`. NaN equals nothing, and −0 equals +0.
    eq<Element> = Eq;
    /// `a != b`, which is true if either is NaN.
    ne<Element> = Ne;
    /// `a < b`, which is false if either is NaN.
    lt<Element> = Lt;
    /// `a <= b`, which is false if either is NaN.
    le<Element> = Le;
    /// `a > b`, which is false if either is NaN.
    gt<Element> = Gt;
    /// `a >= b`, which is false if either is NaN.
    ge<Element> = Ge;
}

/// `a` where `condition` is true, and `b` elsewhere. All three broadcast.
#[doc(alias("where", "select", "masked_fill"))]
pub fn where_<'a, T: Element>(
    condition: impl Into<Operand<'a, Bool>>,
    a: impl Into<Operand<'a, T>>,
    b: impl Into<Operand<'a, T>>,
) -> Elementwise<'a, T> {
    let inputs = [condition.into().0, a.into().0, b.into().0];
    Elementwise::new("where", Rule::Apply(Function::Select), inputs)
}

/// `minimum(maximum(x, low), high)`. All three broadcast.
#[doc(alias = "clip")]
pub fn clamp<'a, T: Element>(
    x: impl Into<Operand<'a, T>>,
    low: impl Into<Operand<'a, T>>,
    high: impl Into<Operand<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::new("clamp", Rule::Clamp, [x.into().0, low.into().0, high.into().0])
}

/// A copy of `x`, bit for bit. Of a permuted view, this is the transposition.
#[doc(alias("contiguous"))]
pub fn copy<T: Element>(x: &impl Expression<Element = T>) -> Elementwise<'_, T> {
    Elementwise::new("copy", Rule::Apply(Function::Cast), [x.input()])
}

/// `x` converted to `T`, as Rust's `as` does it: floats round to the nearest float, or toward zero
/// to an integer, which saturates; NaN becomes the integer 0; integers wrap. All but zero is true.
pub fn cast<T: Element>(x: &impl Expression) -> Elementwise<'_, T> {
    Elementwise::new("cast", Rule::Apply(Function::Cast), [x.input()])
}

/// `value` in every element of `shape`.
pub fn fill<T: Element>(value: T, shape: &[usize]) -> Elementwise<'_, T> {
    let inputs = [Operand::from(value).0];
    Elementwise::new("fill", Rule::Apply(Function::Cast), inputs).with_shape(shape)
}

/// 0, 1, 2 and so on through `shape`, in row-major order, each as a [`cast`] of a `u32`. For
/// another start or step, nest it in [`mul`] and [`add`].
#[doc(alias = "iota")]
pub fn arange<T: Element>(shape: &[usize]) -> Elementwise<'_, T> {
    Elementwise::new("arange", Rule::Apply(Function::Cast), [Input::Index]).with_shape(shape)
}

/// Random numbers that are uniform from 0 up to 1, which is left out.
///
/// Each depends only on the seed and on its element's index in row-major order, and has the same
/// bits on every device. The seed may be a tensor, so that each replay of a graph can have its own.
#[doc(alias = "rand")]
pub fn uniform<'a, T: Float>(
    shape: &'a [usize],
    seed: impl Into<Operand<'a, u32>>,
) -> Elementwise<'a, T> {
    let inputs = [Input::Index, seed.into().0];
    Elementwise::new("uniform", Rule::Apply(Function::Uniform), inputs).with_shape(shape)
}

/// Random numbers that are normal, with mean 0 and variance 1. They are made as `f32`, and are
/// within ±6.7. The seed is as for [`uniform`], whose numbers are independent of these.
#[doc(alias = "randn")]
pub fn normal<'a, T: Float>(
    shape: &'a [usize],
    seed: impl Into<Operand<'a, u32>>,
) -> Elementwise<'a, T> {
    let inputs = [Input::Index, seed.into().0];
    Elementwise::new("normal", Rule::ApplyInF32(Function::Normal), inputs).with_shape(shape)
}
