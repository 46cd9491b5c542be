"""Reductions, prefix sums and sorting. Indices are `int32`."""

from __future__ import annotations

from numpy.typing import DTypeLike

from . import _native
from ._array import Array, Axes, Operand
from ._creation import asarray
from ._dtypes import (
    BOOL,
    FLOAT32,
    INT32,
    UINT8,
    UINT32,
    DType,
    as_float,
    code_of,
    dtype_of,
    promote,
)
from ._elementwise import sqrt
from ._errors import ArgumentError, axes_of, axis_of, count
from ._shapes import pad, reshape


def _as(x: Operand, dtype: DType | None = None) -> Array:
    value = asarray(x)
    code_of(value.dtype if dtype is None else dtype)
    return value if dtype is None else value.astype(dtype, copy=False)


def _floats(x: Operand) -> Array:
    value = asarray(x)
    return _as(value, as_float(value.dtype))


def _summable(x: Operand, dtype: DTypeLike | None) -> Array:
    """Bytes and booleans are summed in 32 bits, unless a type is given."""
    value = asarray(x)
    if dtype is None and value.dtype.itemsize == 1:
        dtype = UINT32 if value.dtype == UINT8 else INT32
    return _as(value, None if dtype is None else dtype_of(dtype))


def _reduce(name: str, x: Array, axis: Axes, keepdims: bool, correction: int = 0) -> Array:
    axes = sorted(axes_of(axis, x.ndim))
    tensor = _native.reduce(name, x._tensor, axes, bool(keepdims), correction)
    return Array(tensor, UINT32).view(INT32) if name.startswith("arg") else Array(tensor, x.dtype)


def sum(
    x: Operand, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The sum along these axes, or else all. Integers wrap, and are summed in at least 32 bits."""
    return _reduce("sum", _summable(x, dtype), axis, keepdims)


def prod(
    x: Operand, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The product along these axes, or else all. Integers are as for `sum`."""
    return _reduce("prod", _summable(x, dtype), axis, keepdims)


def min(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The least element, or NaN if there is one."""
    return _reduce("min", _as(x), axis, keepdims)


def max(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element, or NaN if there is one."""
    return _reduce("max", _as(x), axis, keepdims)


def argmin(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first least element. With no axis, it counts through the whole array."""
    return _reduce("argmin", _as(x), axis, keepdims)


def argmax(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first greatest element. With no axis, it counts through the whole array."""
    return _reduce("argmax", _as(x), axis, keepdims)


def mean(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The mean. Integers give `float32`."""
    return _reduce("mean", _floats(x), axis, keepdims)


def var(
    x: Operand, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The variance. `correction` is a whole number: 0 for a population, and 1 for a sample."""
    whole = (
        int(correction) if isinstance(correction, float) and correction.is_integer() else correction
    )
    return _reduce("variance", _floats(x), axis, keepdims, count(whole, "correction"))


def std(
    x: Operand, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The square root of `var`."""
    # In 16 bits, the variance could overflow where its root does not.
    source = _floats(x)
    wide = _as(source, promote([source.dtype, FLOAT32], []))
    return _as(sqrt(var(wide, axis, correction=correction, keepdims=keepdims)), source.dtype)


def any(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is other than 0."""
    return _reduce("any", _as(x, BOOL), axis, keepdims)


def all(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether no element is 0."""
    return _reduce("all", _as(x, BOOL), axis, keepdims)


def count_nonzero(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are other than 0."""
    return sum(_as(x, BOOL), axis, keepdims=keepdims)


def cumulative_sum(
    x: Operand,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Prefix sums along `axis`, which only a vector may leave out. Integers are as for `sum`."""
    source = _summable(x, dtype)
    if axis is None and source.ndim > 1:
        raise ArgumentError(f"an array of shape {source.shape} needs an axis")
    source = reshape(source, -1) if axis is None else source
    along = axis_of(axis or 0, source.ndim)
    sums = Array(_native.prefix_sum(source._tensor, along), source.dtype)
    return (
        pad(sums, [(int(it == along), 0) for it in range(sums.ndim)]) if include_initial else sums
    )


def _sorted(x: Operand, axis: int, descending: bool, kept: int | None) -> tuple[Array, Array]:
    source = _as(x)
    along = axis_of(axis, source.ndim)
    values, indices = _native.sort(source._tensor, along, bool(descending), kept, True)
    assert indices is not None
    return Array(values, source.dtype), Array(indices, UINT32).view(INT32)


def sort(x: Operand, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Array:
    """The elements in order along `axis`. NaN is the greatest, and the sort is always stable."""
    source = _as(x)
    values, _ = _native.sort(
        source._tensor, axis_of(axis, source.ndim), bool(descending), None, False
    )
    return Array(values, source.dtype)


def argsort(
    x: Operand, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """Where along `axis` each element of the `sort` comes from."""
    return _sorted(x, axis, descending, None)[1]


def top_k(x: Operand, k: int, /, axis: int = -1, *, largest: bool = True) -> tuple[Array, Array]:
    """The `k` greatest or least elements along `axis` in order, and their indices."""
    return _sorted(x, axis, largest, count(k, "k"))
