"""The elementwise functions. Operands broadcast, and may be anything that NumPy takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._array import Array, Operand
from ._creation import array, asarray
from ._dtypes import (
    BOOL,
    CODES,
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
from ._fusion import Lazy, Term, compute_pending, converted, finished, term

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


def common_dtype(terms: list[Term]) -> DType:
    dtypes = [it._dtype for it in terms if isinstance(it, Array)]
    return promote(dtypes, [it for it in terms if not isinstance(it, Array)])


def apply(name: str, *operands: Operand, in_floats: bool = False) -> Array:
    terms = [term(it) for it in operands]
    dtype = as_float(common_dtype(terms)) if in_floats else common_dtype(terms)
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


def _unary(name: str, x: Operand, in_floats: bool = False) -> Array:
    if type(x) is Array and (dtype := x._dtype) in FLOATS:
        return Array(_native.elementwise((name, CODES[dtype], x._tensor)), dtype)
    return apply(name, x, in_floats=in_floats)


def binary(name: str, a: Operand, b: Operand, in_floats: bool = False) -> Array:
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
    return apply(name, a, b, in_floats=in_floats)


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
    dtype = common_dtype(terms)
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
    return maximum(x, min) if max is None else apply("clamp", x, min, max)


def add(x1: Operand, x2: Operand, /) -> Array:
    """`x1 + x2`. Integers wrap."""
    return binary("add", x1, x2)


def subtract(x1: Operand, x2: Operand, /) -> Array:
    """`x1 - x2`. Integers wrap."""
    return binary("sub", x1, x2)


def multiply(x1: Operand, x2: Operand, /) -> Array:
    """`x1 * x2`. Integers wrap."""
    return binary("mul", x1, x2)


def divide(x1: Operand, x2: Operand, /) -> Array:
    """`x1 / x2`. Integers give `float32`."""
    return binary("div", x1, x2, in_floats=True)


def remainder(x1: Operand, x2: Operand, /) -> Array:
    """`x1 % x2`, which has the sign of `x2`. Integers give 0 where `x2` is 0."""
    return binary("remainder", x1, x2)


def fmod(x1: Operand, x2: Operand, /) -> Array:
    """The remainder that has the sign of `x1`, as in C."""
    return binary("fmod", x1, x2)


def minimum(x1: Operand, x2: Operand, /) -> Array:
    """The lesser of the two, or NaN if either is."""
    return binary("minimum", x1, x2)


def maximum(x1: Operand, x2: Operand, /) -> Array:
    """The greater of the two, or NaN if either is."""
    return binary("maximum", x1, x2)


def equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 == x2`."""
    return apply("eq", x1, x2)


def not_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 != x2`."""
    return apply("ne", x1, x2)


def less(x1: Operand, x2: Operand, /) -> Array:
    """`x1 < x2`."""
    return apply("lt", x1, x2)


def less_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 <= x2`."""
    return apply("le", x1, x2)


def greater(x1: Operand, x2: Operand, /) -> Array:
    """`x1 > x2`."""
    return apply("gt", x1, x2)


def greater_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >= x2`."""
    return apply("ge", x1, x2)


def bitwise_and(x1: Operand, x2: Operand, /) -> Array:
    """`x1 & x2`."""
    return binary("and", x1, x2)


def bitwise_or(x1: Operand, x2: Operand, /) -> Array:
    """`x1 | x2`."""
    return binary("or", x1, x2)


def bitwise_xor(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ^ x2`."""
    return binary("xor", x1, x2)


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 << x2`."""
    return binary("shl", x1, x2)


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >> x2`."""
    return binary("shr", x1, x2)


def bitwise_invert(x: Operand, /) -> Array:
    """`~x`."""
    return _unary("not", x)


def positive(x: Operand, /) -> Array:
    """`+x`, which is a copy."""
    return _unary("copy", x)


def negative(x: Operand, /) -> Array:
    """`-x`. Integers wrap."""
    return _unary("neg", x)


def abs(x: Operand, /) -> Array:
    """The magnitude. Integers wrap."""
    return _unary("abs", x)


def relu(x: Operand, /) -> Array:
    """`maximum(x, 0)`."""
    return _unary("relu", x)


def reciprocal(x: Operand, /) -> Array:
    """`1 / x`."""
    return _unary("recip", x, in_floats=True)


def sqrt(x: Operand, /) -> Array:
    """The square root."""
    return _unary("sqrt", x, in_floats=True)


def rsqrt(x: Operand, /) -> Array:
    """`1 / sqrt(x)`."""
    return _unary("rsqrt", x, in_floats=True)


def exp(x: Operand, /) -> Array:
    """e to the power `x`."""
    return _unary("exp", x, in_floats=True)


def log(x: Operand, /) -> Array:
    """The natural logarithm."""
    return _unary("log", x, in_floats=True)


def sin(x: Operand, /) -> Array:
    """The sine of `x` radians."""
    return _unary("sin", x, in_floats=True)


def cos(x: Operand, /) -> Array:
    """The cosine of `x` radians."""
    return _unary("cos", x, in_floats=True)


def tanh(x: Operand, /) -> Array:
    """The hyperbolic tangent."""
    return _unary("tanh", x, in_floats=True)


def erf(x: Operand, /) -> Array:
    """The error function."""
    return _unary("erf", x, in_floats=True)


def sigmoid(x: Operand, /) -> Array:
    """`1 / (1 + exp(-x))`."""
    return _unary("sigmoid", x, in_floats=True)


def silu(x: Operand, /) -> Array:
    """`x * sigmoid(x)`."""
    return _unary("silu", x, in_floats=True)


def gelu(x: Operand, /) -> Array:
    """`x` times the standard normal distribution function of `x`."""
    return _unary("gelu", x, in_floats=True)


def gelu_tanh(x: Operand, /) -> Array:
    """`gelu` with its usual approximation by `tanh`."""
    return _unary("gelu_tanh", x, in_floats=True)


def isnan(x: Operand, /) -> Array:
    """Whether `x` is NaN."""
    return apply("is_nan", x, in_floats=True)


def isinf(x: Operand, /) -> Array:
    """Whether `x` is infinite."""
    return apply("is_inf", x, in_floats=True)


def isfinite(x: Operand, /) -> Array:
    """Whether `x` is neither infinite nor NaN."""
    return apply("is_finite", x, in_floats=True)


def _whole(name: str, x: Operand) -> Array:
    value = asarray(x)
    return _unary(name if value.dtype in FLOATS else "copy", value)


def floor(x: Operand, /) -> Array:
    """The greatest integer that is not above `x`."""
    return _whole("floor", x)


def ceil(x: Operand, /) -> Array:
    """The least integer that is not below `x`."""
    return _whole("ceil", x)


def round(x: Operand, /) -> Array:
    """The nearest integer, or the even one of two."""
    return _whole("round", x)


def square(x: Operand, /) -> Array:
    """`x * x`."""
    value = asarray(x)
    return multiply(value, value)


def logical_not(x: Operand, /) -> Array:
    """Whether `x` is 0."""
    return equal(x, False)


_IN_PLACE: dict[Callable[..., Array], str] = {add: "add", subtract: "sub", multiply: "mul"}
