"""The elementwise functions. Operands broadcast, and may be anything that NumPy takes."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._array import Array, Operand
from ._creation import array, asarray
from ._dtypes import (
    BOOL,
    CODES,
    FLOAT32,
    FLOATS,
    INT32,
    INT64,
    DType,
    as_float,
    code_of,
    dtype_of,
    promote,
    rank_of,
)
from ._errors import ArgumentError
from ._fusion import Lazy, Term, compute_pending, converted, finished, fuse, fusing, term

Function = TypeVar("Function", bound=Callable[..., Array])

_COMPARISONS = frozenset(("eq", "ne", "lt", "le", "gt", "ge"))
_TESTS = _COMPARISONS | {"is_nan", "is_inf", "is_finite"}


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type in which these arrays, types and numbers are combined."""
    given = [it.item() if isinstance(it, np.generic) else it for it in arrays_and_dtypes]
    numbers = [it for it in given if isinstance(it, int | float)]
    others = (it for it in given if not isinstance(it, int | float))
    return promote(
        [dtype_of(it.dtype if isinstance(it, Array | np.ndarray) else it) for it in others], numbers
    )


def _common(terms: list[Term]) -> DType:
    dtypes = [it._dtype for it in terms if isinstance(it, Array)]
    return promote(dtypes, [it for it in terms if not isinstance(it, Array)])


def _apply(name: str, *operands: Operand, in_floats: bool = False) -> Array:
    terms = [term(it) for it in operands]
    dtype = as_float(_common(terms)) if in_floats else _common(terms)
    if name in _COMPARISONS and rank_of(dtype) == 1:
        dtype = _holding(dtype, [it for it in terms if isinstance(it, int)])
    if not isinstance(terms[0], Array) and len(terms) == 1:
        terms = [array(terms[0], dtype)]
    step = (name, code_of(dtype), *(converted(it, dtype) for it in terms))
    return finished(Lazy(BOOL if name in _TESTS else dtype, step), *terms)


def _holding(dtype: DType, numbers: list[int]) -> DType:
    """A comparison with a number that its type cannot hold is made in a wider one."""
    for wide in (dtype, dtype if dtype.itemsize > 1 else INT32):
        if all(np.iinfo(wide).min <= it <= np.iinfo(wide).max for it in numbers):
            return wide
    return INT64


def _one(name: str, x: Operand, in_floats: bool = False) -> Array:
    if type(x) is Array and (dtype := x._dtype) in FLOATS:
        return Array(_native.elementwise((name, CODES[dtype], x._tensor)), dtype)
    return _apply(name, x, in_floats=in_floats)


def _two(name: str, a: Operand, b: Operand, in_floats: bool = False) -> Array:
    """The usual cases come first, and skip the rules for types."""
    if type(a) is Array and (dtype := a._dtype) in (FLOATS if in_floats else CODES):
        if type(b) is Array and b._dtype is dtype:
            return Array(_native.elementwise((name, CODES[dtype], a._tensor, b._tensor)), dtype)
        if (type(b) is float or type(b) is int) and dtype in FLOATS:
            return Array(_native.elementwise((name, CODES[dtype], a._tensor, b)), dtype)
    elif (
        (type(a) is float or type(a) is int) and type(b) is Array and (dtype := b._dtype) in FLOATS
    ):
        return Array(_native.elementwise((name, CODES[dtype], a, b._tensor)), dtype)
    return _apply(name, a, b, in_floats=in_floats)


def _composed(function: Function) -> Function:
    """For a function of terms that is made of others, and is still one dispatch."""
    fused = fuse(function)

    @functools.wraps(function)
    def on_terms(*operands: Operand) -> Array:
        terms = [term(it) for it in operands]
        if terms and not any(isinstance(it, Array) for it in terms):
            terms[0] = array(terms[0])
        # Outside `fuse`, a lazy term is that of an update, and the result stays part of it.
        is_in_update = fusing.pending is None and any(isinstance(it, Lazy) for it in terms)
        return function(*terms) if is_in_update else fused(*terms)

    return on_terms  # type: ignore[return-value]


def update(x: Array, function: Callable[[Operand, Operand], Array], other: Operand) -> Array:
    """`function(x, other)`, in the memory of `x`.

    A read-only `x` gives a new array, which `y[::-1] += 1` then assigns to `y`.
    """
    compute_pending()
    name, is_read_only = _IN_PLACE.get(function), x._tensor.is_read_only
    if name and type(x) is type(other) is Array and x._dtype is other._dtype and not is_read_only:
        _native.elementwise((name, code_of(x._dtype), x._tensor, other._tensor), x._tensor)
        return x
    result = function(Lazy.of(x), other)
    if rank_of(result.dtype) > rank_of(x.dtype):
        raise ArgumentError(f"a result of {result.dtype} cannot be stored in an array of {x.dtype}")
    out = x.copy() if is_read_only else x
    Lazy.of(astype(Lazy.of(result), x.dtype, copy=False))._store(out)
    return out


def astype(x: Operand, dtype: DTypeLike, /, *, copy: bool = True) -> Array:
    """`x` as another type. A float goes toward zero to an integer, and saturates; NaN becomes 0.

    A type that vkrun does not compute with is converted on the host, by NumPy's rules.
    """
    source, wanted = asarray(x), dtype_of(dtype)
    if source.dtype == wanted:
        if not copy:
            return source
        if not isinstance(source, Lazy) or wanted not in CODES:
            return source.copy()
    if source.dtype in CODES and wanted in CODES:
        return finished(Lazy(wanted, ("cast", CODES[wanted], source)), source)
    # The device has no kernel for the other types.
    return array(source.numpy(), wanted)


def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array:
    """`x1` where `condition` is true, and `x2` elsewhere."""
    test, terms = term(condition), [term(x1), term(x2)]
    dtype = _common(terms)
    step = (
        "where_",
        code_of(dtype),
        converted(test, BOOL),
        *(converted(it, dtype) for it in terms),
    )
    return finished(Lazy(dtype, step), test, *terms)


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """`x`, brought within the bounds that are given."""
    if min is None:
        return positive(x) if max is None else minimum(x, max)
    return maximum(x, min) if max is None else _apply("clamp", x, min, max)


def add(x1: Operand, x2: Operand, /) -> Array:
    """`x1 + x2`. Integers wrap."""
    return _two("add", x1, x2)


def subtract(x1: Operand, x2: Operand, /) -> Array:
    """`x1 - x2`. Integers wrap."""
    return _two("sub", x1, x2)


def multiply(x1: Operand, x2: Operand, /) -> Array:
    """`x1 * x2`. Integers wrap."""
    return _two("mul", x1, x2)


def divide(x1: Operand, x2: Operand, /) -> Array:
    """`x1 / x2`. Integers give `float32`."""
    return _two("div", x1, x2, in_floats=True)


def remainder(x1: Operand, x2: Operand, /) -> Array:
    """`x1 % x2`, which has the sign of `x2`. Integers give 0 where `x2` is 0."""
    return _two("remainder", x1, x2)


def fmod(x1: Operand, x2: Operand, /) -> Array:
    """The remainder that has the sign of `x1`, as in C."""
    return _two("fmod", x1, x2)


def minimum(x1: Operand, x2: Operand, /) -> Array:
    """The lesser of the two, or NaN if either is."""
    return _two("minimum", x1, x2)


def maximum(x1: Operand, x2: Operand, /) -> Array:
    """The greater of the two, or NaN if either is."""
    return _two("maximum", x1, x2)


def equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 == x2`."""
    return _apply("eq", x1, x2)


def not_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 != x2`."""
    return _apply("ne", x1, x2)


def less(x1: Operand, x2: Operand, /) -> Array:
    """`x1 < x2`."""
    return _apply("lt", x1, x2)


def less_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 <= x2`."""
    return _apply("le", x1, x2)


def greater(x1: Operand, x2: Operand, /) -> Array:
    """`x1 > x2`."""
    return _apply("gt", x1, x2)


def greater_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >= x2`."""
    return _apply("ge", x1, x2)


def bitwise_and(x1: Operand, x2: Operand, /) -> Array:
    """`x1 & x2`."""
    return _two("and", x1, x2)


def bitwise_or(x1: Operand, x2: Operand, /) -> Array:
    """`x1 | x2`."""
    return _two("or", x1, x2)


def bitwise_xor(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ^ x2`."""
    return _two("xor", x1, x2)


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 << x2`."""
    return _two("shl", x1, x2)


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >> x2`."""
    return _two("shr", x1, x2)


def bitwise_invert(x: Operand, /) -> Array:
    """`~x`."""
    return _one("not", x)


def positive(x: Operand, /) -> Array:
    """`+x`, which is a copy."""
    return _one("copy", x)


def negative(x: Operand, /) -> Array:
    """`-x`. Integers wrap."""
    return _one("neg", x)


def abs(x: Operand, /) -> Array:
    """The magnitude. Integers wrap."""
    return _one("abs", x)


def relu(x: Operand, /) -> Array:
    """`maximum(x, 0)`."""
    return _one("relu", x)


def reciprocal(x: Operand, /) -> Array:
    """`1 / x`."""
    return _one("recip", x, in_floats=True)


def sqrt(x: Operand, /) -> Array:
    """The square root."""
    return _one("sqrt", x, in_floats=True)


def rsqrt(x: Operand, /) -> Array:
    """`1 / sqrt(x)`."""
    return _one("rsqrt", x, in_floats=True)


def exp(x: Operand, /) -> Array:
    """e to the power `x`."""
    return _one("exp", x, in_floats=True)


def log(x: Operand, /) -> Array:
    """The natural logarithm."""
    return _one("log", x, in_floats=True)


def sin(x: Operand, /) -> Array:
    """The sine of `x` radians."""
    return _one("sin", x, in_floats=True)


def cos(x: Operand, /) -> Array:
    """The cosine of `x` radians."""
    return _one("cos", x, in_floats=True)


def tanh(x: Operand, /) -> Array:
    """The hyperbolic tangent."""
    return _one("tanh", x, in_floats=True)


def erf(x: Operand, /) -> Array:
    """The error function."""
    return _one("erf", x, in_floats=True)


def sigmoid(x: Operand, /) -> Array:
    """`1 / (1 + exp(-x))`."""
    return _one("sigmoid", x, in_floats=True)


def silu(x: Operand, /) -> Array:
    """`x * sigmoid(x)`."""
    return _one("silu", x, in_floats=True)


def gelu(x: Operand, /) -> Array:
    """`x` times the standard normal distribution function of `x`."""
    return _one("gelu", x, in_floats=True)


def gelu_tanh(x: Operand, /) -> Array:
    """`gelu` with its usual approximation by `tanh`."""
    return _one("gelu_tanh", x, in_floats=True)


def isnan(x: Operand, /) -> Array:
    """Whether `x` is NaN."""
    return _apply("is_nan", x, in_floats=True)


def isinf(x: Operand, /) -> Array:
    """Whether `x` is infinite."""
    return _apply("is_inf", x, in_floats=True)


def isfinite(x: Operand, /) -> Array:
    """Whether `x` is neither infinite nor NaN."""
    return _apply("is_finite", x, in_floats=True)


def _whole(name: str, x: Operand) -> Array:
    value = asarray(x)
    return _one(name if value.dtype in FLOATS else "copy", value)


def floor(x: Operand, /) -> Array:
    """The greatest integer that is not above `x`."""
    return _whole("floor", x)


def ceil(x: Operand, /) -> Array:
    """The least integer that is not below `x`."""
    return _whole("ceil", x)


def round(x: Operand, /) -> Array:
    """The nearest integer, or the even one of two."""
    return _whole("round", x)


@_composed
def trunc(x: Operand, /) -> Array:
    """The nearest integer toward zero."""
    return where(less(x, 0), ceil(x), floor(x))


@_composed
def sign(x: Operand, /) -> Array:
    """-1, 0 or 1, or NaN if `x` is."""
    return (
        where(greater(x, 0), 1, x)
        if asarray(x).dtype.kind in "ub"
        else where(greater(x, 0), 1, where(less(x, 0), -1, x))
    )


def square(x: Operand, /) -> Array:
    """`x * x`."""
    value = asarray(x)
    return multiply(value, value)


def _widely(x: Operand, function: Callable[[Array], Array]) -> Array:
    """Computes in at least `float32`, so that a 16-bit result is rounded only once."""
    value = asarray(x)
    dtype = as_float(value.dtype)
    return function(value.astype(promote([dtype, FLOAT32], []))).astype(dtype)


@_composed
def tan(x: Operand, /) -> Array:
    """The tangent of `x` radians."""
    return _widely(x, lambda it: sin(it) / cos(it))


def _logarithm(x: Array, base: int) -> Array:
    """A result within its own error of an integer is that, so that a power of the base is exact."""
    rough = log(x) / math.log(base)
    whole = round(rough)
    return where(
        abs(rough - whole) <= abs(whole) * (1.5 * float(np.finfo(x.dtype).eps)), whole, rough
    )


@_composed
def log1p(x: Operand, /) -> Array:
    """`log(1 + x)`, which is accurate near 0 too."""

    def compute(it: Array) -> Array:
        # The quotient makes up for what the sum has lost by rounding.
        held = it + 1
        return where((held == 1) | (it == math.inf), it, log(held) * (it / (held - 1)))

    return _widely(x, compute)


@_composed
def expm1(x: Operand, /) -> Array:
    """`exp(x) - 1`, which is accurate near 0 too."""

    def compute(it: Array) -> Array:
        half = tanh(it / 2)
        return where(abs(it) < 0.5, 2 * half / (1 - half), exp(it) - 1)

    return _widely(x, compute)


@_composed
def log2(x: Operand, /) -> Array:
    """The logarithm to base 2."""
    return _widely(x, lambda it: _logarithm(it, 2))


@_composed
def log10(x: Operand, /) -> Array:
    """The logarithm to base 10."""
    return _widely(x, lambda it: _logarithm(it, 10))


@_composed
def floor_divide(x1: Operand, x2: Operand, /) -> Array:
    """`x1 // x2`. Integers give 0 where `x2` is 0."""
    dtype = result_type(x1, x2)
    if dtype.itemsize == 2:
        wide = (astype(it, dtype).astype(FLOAT32) for it in (x1, x2))
        return floor_divide(*wide).astype(dtype)
    rest = fmod(x1, x2)
    is_below = (rest != 0) & ((rest < 0) != less(x2, 0))
    if dtype not in FLOATS:
        return _apply("div", x1, x2) - is_below
    return where(equal(x2, 0), divide(x1, x2), round(subtract(x1, rest) / x2) - is_below)


def pow(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ** x2`. Integers wrap, and an integer's exponent must not be negative."""
    base, exponent = term(x1), term(x2)
    if type(exponent) is int and exponent == 2 and isinstance(base, Array) and base.dtype != BOOL:
        return square(base)
    if _common([base, exponent]) in FLOATS:
        return _two("pow", base, exponent, in_floats=True)
    return _integer_power(base, exponent)


@_composed
def _integer_power(base: Any, exponent: Any) -> Array:
    """By squaring, for each bit that the exponent has or may have."""
    dtype = result_type(base, exponent, 0)
    if isinstance(exponent, Array):
        exponent = exponent.astype(dtype)
        bits = [(exponent >> bit) & 1 for bit in range(np.iinfo(dtype).max.bit_length())]
    elif 0 <= exponent < 2**64:
        bits = [exponent >> bit & 1 for bit in range(builtins.max(1, exponent.bit_length()))]
    else:
        raise ArgumentError("an integer's exponent must be from 0 to 2**64 - 1")
    factor = Lazy.of(asarray(base, dtype))
    result = where(bits[0], factor, 1)
    for bit in bits[1:]:
        factor = Lazy.of(factor * factor)
        result = where(bit, result * factor, result)
    return result


@_composed
def logical_and(x1: Operand, x2: Operand, /) -> Array:
    """Whether both are other than 0."""
    return not_equal(x1, 0) & not_equal(x2, 0)


@_composed
def logical_or(x1: Operand, x2: Operand, /) -> Array:
    """Whether either is other than 0."""
    return not_equal(x1, 0) | not_equal(x2, 0)


@_composed
def logical_xor(x1: Operand, x2: Operand, /) -> Array:
    """Whether just one is other than 0."""
    return not_equal(x1, 0) ^ not_equal(x2, 0)


def logical_not(x: Operand, /) -> Array:
    """Whether `x` is 0."""
    return equal(x, False)


_IN_PLACE: dict[Callable[..., Array], str] = {add: "add", subtract: "sub", multiply: "mul"}
