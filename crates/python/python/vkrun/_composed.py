"""The elementwise functions that are made of others. Each is still one dispatch."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ._array import Array, Operand
from ._creation import array, asarray
from ._dtypes import BOOL, FLOAT32, FLOATS, as_float, promote
from ._elementwise import (
    abs,
    apply,
    astype,
    binary,
    ceil,
    common_dtype,
    cos,
    divide,
    equal,
    exp,
    floor,
    fmod,
    greater,
    less,
    log,
    not_equal,
    result_type,
    round,
    sin,
    square,
    subtract,
    tanh,
    where,
)
from ._errors import ArgumentError
from ._fusion import Lazy, fuse, fusing, term

Function = TypeVar("Function", bound=Callable[..., Array])


def _composed(function: Function) -> Function:
    """Fuses a function of terms."""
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


def _in_wide_floats(x: Operand, function: Callable[[Array], Array]) -> Array:
    """Computes in at least `float32`, so that a 16-bit result is rounded only once."""
    value = asarray(x)
    dtype = as_float(value.dtype)
    return function(value.astype(promote([dtype, FLOAT32], []))).astype(dtype)


@_composed
def tan(x: Operand, /) -> Array:
    """The tangent of `x` radians."""
    return _in_wide_floats(x, lambda it: sin(it) / cos(it))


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

    return _in_wide_floats(x, compute)


@_composed
def expm1(x: Operand, /) -> Array:
    """`exp(x) - 1`, which is accurate near 0 too."""

    def compute(it: Array) -> Array:
        half = tanh(it / 2)
        return where(abs(it) < 0.5, 2 * half / (1 - half), exp(it) - 1)

    return _in_wide_floats(x, compute)


@_composed
def log2(x: Operand, /) -> Array:
    """The logarithm to base 2."""
    return _in_wide_floats(x, lambda it: _logarithm(it, 2))


@_composed
def log10(x: Operand, /) -> Array:
    """The logarithm to base 10."""
    return _in_wide_floats(x, lambda it: _logarithm(it, 10))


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
        return apply("div", x1, x2) - is_below
    return where(equal(x2, 0), divide(x1, x2), round(subtract(x1, rest) / x2) - is_below)


def pow(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ** x2`. Integers wrap, and an integer's exponent must not be negative."""
    base, exponent = term(x1), term(x2)
    if type(exponent) is int and exponent == 2 and isinstance(base, Array) and base.dtype != BOOL:
        return square(base)
    if common_dtype([base, exponent]) in FLOATS:
        return binary("pow", base, exponent, in_floats=True)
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
