"""Making arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._array import Array, host_bytes
from ._dtypes import (
    FLOAT32,
    INT32,
    UINT32,
    DType,
    Number,
    carrier,
    code_of,
    dtype_of,
    promote,
    rank_of,
)
from ._errors import ArgumentError, count, real, shape_of

Shape: TypeAlias = int | Sequence[int]


def on_host(data: Any, dtype: DType | None) -> NDArray[Any]:
    """NumPy's data keeps its type, and Python's numbers get 32 bits."""
    try:
        host = np.asarray(data, dtype)
        if dtype is None and not _has_dtype(data) and host.dtype.kind in "iuf":
            host = np.asarray(data, FLOAT32 if host.dtype.kind == "f" else INT32)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"that cannot be an array: {error}") from None
    return host.astype(dtype_of(host.dtype), copy=False)


def _has_dtype(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return hasattr(data, "dtype") or not isinstance(data, int | float | list | tuple | range)


def array(data: Any, /, dtype: DTypeLike | None = None, *, exportable: bool = False) -> Array:
    """A new array with a copy of `data`, which is anything that NumPy takes, with any strides.

    Python's numbers become `float32` and `int32`. On NVIDIA, an `exportable` array reaches PyTorch
    and CuPy as CUDA memory.
    """
    wanted = None if dtype is None else dtype_of(dtype)
    if not isinstance(data, Array):
        data = on_host(data, wanted)
    if exportable:
        shared = empty(data.shape, data.dtype if wanted is None else wanted, exportable=True)
        shared[...] = data
        return shared
    if isinstance(data, Array):
        return data.astype(data.dtype if wanted is None else wanted)
    tensor = _native.Tensor.upload(*carrier(data.dtype, data.shape), host_bytes(data))
    return Array(tensor, data.dtype)


def asarray(data: Any, /, dtype: DTypeLike | None = None, *, copy: bool | None = None) -> Array:
    """As `array`, but an array that is on the device and has that type is not copied."""
    if isinstance(data, Array) and not copy and (dtype is None or dtype_of(dtype) == data.dtype):
        return data
    if copy is False:
        raise ArgumentError("that array needs a copy")
    return array(data, dtype)


def _allocate(shape: Shape, dtype: DTypeLike | None, zeroed: bool, exportable: bool) -> Array:
    # As in NumPy, a type that is a row adds its axes to the shape.
    base, row = dtype.subdtype if isinstance(dtype, np.dtype) and dtype.subdtype else (dtype, ())
    element = dtype_of(base)
    layout = carrier(element, shape_of(shape) + row)
    if exportable:
        return Array(_native.Tensor.allocate_exportable(*layout), element)
    return Array(_native.Tensor.allocate(*layout, zeroed), element)


def empty(shape: Shape, dtype: DTypeLike | None = None, *, exportable: bool = False) -> Array:
    """A new array that holds whatever its memory last held. The default type is `float32`."""
    return _allocate(shape, dtype, False, exportable)


def zeros(shape: Shape, dtype: DTypeLike | None = None, *, exportable: bool = False) -> Array:
    """A new array of zeros. The default type is `float32`."""
    # A capture's own zeros are made once, and a fill is part of every replay.
    if _native.is_capturing() and not exportable:
        result = empty(shape, dtype)
        _native.generate("fill", 0, result._tensor)
        return result
    return _allocate(shape, dtype, True, exportable)


def ones(shape: Shape, dtype: DTypeLike | None = None) -> Array:
    """A new array of ones. The default type is `float32`."""
    return full(shape, 1, dtype_of(dtype))


def full(shape: Shape, fill_value: Number, dtype: DTypeLike | None = None) -> Array:
    """A new array with one value throughout."""
    result = empty(shape, on_host(fill_value, None).dtype if dtype is None else dtype)
    result[...] = fill_value
    return result


def _like(x: Any, dtype: DTypeLike | None) -> tuple[tuple[int, ...], DType]:
    model = x if isinstance(x, Array) else on_host(x, None)
    return model.shape, dtype_of(model.dtype if dtype is None else dtype)


def empty_like(x: Any, /, dtype: DTypeLike | None = None) -> Array:
    """As `empty`, with the shape and the type of `x`."""
    return empty(*_like(x, dtype))


def zeros_like(x: Any, /, dtype: DTypeLike | None = None) -> Array:
    """As `zeros`, with the shape and the type of `x`."""
    return zeros(*_like(x, dtype))


def ones_like(x: Any, /, dtype: DTypeLike | None = None) -> Array:
    """As `ones`, with the shape and the type of `x`."""
    return ones(*_like(x, dtype))


def full_like(x: Any, /, fill_value: Number, dtype: DTypeLike | None = None) -> Array:
    """As `full`, with the shape and the type of `x`."""
    shape, element = _like(x, dtype)
    return full(shape, fill_value, element)


def _generate(name: str, shape: Shape, dtype: DTypeLike | None, value: int | Array) -> Array:
    result = empty(shape, dtype)
    code_of(result.dtype)
    operand = value.astype(UINT32, copy=False)._tensor if isinstance(value, Array) else value
    _native.generate(name, operand, result._tensor)
    return result


def arange(
    start: float, /, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None
) -> Array:
    """The numbers from `start` up to `stop`, which is left out. One argument is the stop."""
    given = [0, start, step] if stop is None else [start, stop, step]
    if not all(math.isfinite(real(it, "a bound or a step")) for it in given) or step == 0:
        raise ArgumentError("the bounds and the step must be finite, and the step must not be 0")
    first, last, step = (it.item() if isinstance(it, np.generic) else it for it in given)
    element = promote([], [0, first, last, step]) if dtype is None else dtype_of(dtype)
    if rank_of(element) == 1 and first == int(first) and step == int(step):
        first, last, step = int(first), math.ceil(last) if step > 0 else math.floor(last), int(step)
    natural = promote([], [0, first, last, step])
    length = max(
        0, -int((first - last) // step) if natural == INT32 else math.ceil((last - first) / step)
    )
    if natural == INT32 and rank_of(element) == 1 and length:
        # The ends must fit. Between them, a product that wraps still gives the right sum.
        on_host([first, first + (length - 1) * step], element)
        step = np.array(step % 2**64, np.uint64).astype(element).item()
        wide = element
    else:
        wide = element if element.itemsize == 8 and rank_of(element) == 2 else FLOAT32
    counted = _generate("arange", length, wide, 0)
    return (counted if (first, step) == (0, 1) else counted * step + first).astype(
        element, copy=False
    )


def linspace(
    start: float, stop: float, /, num: int, dtype: DTypeLike | None = None, *, endpoint: bool = True
) -> Array:
    """`num` evenly spaced numbers. They are computed on the host."""
    bounds = real(start, "start"), real(stop, "stop")
    return array(np.linspace(*bounds, count(num, "num", 32), endpoint=endpoint), dtype_of(dtype))


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: DTypeLike | None = None
) -> Array:
    """A matrix with ones on the diagonal that is `k` above the main one."""
    rows = arange(count(n_rows, "n_rows"))
    columns = rows if n_cols is None else arange(count(n_cols, "n_cols"))
    return (rows[:, None] + k == columns).astype(dtype_of(dtype))


def uniform(shape: Shape, dtype: DTypeLike | None = None, *, seed: int | Array) -> Array:
    """Random floats from 0 up to 1. A seed gives the same bits on every device.

    The seed has 32 bits. It may be an array, so that each replay of a graph can have its own.
    """
    return _generate(
        "uniform", shape, dtype, seed if isinstance(seed, Array) else count(seed, "seed", 32)
    )


def normal(shape: Shape, dtype: DTypeLike | None = None, *, seed: int | Array) -> Array:
    """Random floats with mean 0 and variance 1. The seed is as for `uniform`."""
    return _generate(
        "normal", shape, dtype, seed if isinstance(seed, Array) else count(seed, "seed", 32)
    )
