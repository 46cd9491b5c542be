"""Views of an array's bytes as another type: the fields of records, and `Array.view`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ._array import Array
from ._dtypes import CODES, UINT8, DType, carrier, dtype_of
from ._errors import ArgumentError, IndexingError


def _unit(dtype: DType) -> int:
    """The bytes that the strides of such an array count."""
    return dtype.itemsize if dtype in CODES else 1


def byte_strides(x: Array) -> list[int]:
    return [stride * _unit(x.dtype) for stride in x._strides]


def byte_offset(x: Array) -> int:
    return x._tensor.offset * _unit(x.dtype)


def _over(
    x: Array, dtype: DType, shape: Sequence[int], strides: Sequence[int], skipped: int = 0
) -> Array | None:
    """A view with strides in bytes, unless its elements would not be aligned."""
    unit, offset = _unit(dtype), byte_offset(x) + skipped
    strides = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
    if any(it % unit for it in (*strides, offset)):
        return None
    code, whole = carrier(dtype, tuple(shape))
    steps = [*(it // unit for it in strides), 1][: len(whole)]
    return Array(x._tensor.view(code, whole, steps, offset // unit if all(shape) else 0), dtype)


def reinterpret(x: Array, dtype: DTypeLike) -> Array:
    wanted, shape, strides = dtype_of(dtype), list(x.shape), byte_strides(x)
    if wanted.itemsize != x.dtype.itemsize:
        is_dense = bool(shape) and (shape[-1] <= 1 or strides[-1] == x.dtype.itemsize)
        if not is_dense or shape[-1] * x.dtype.itemsize % wanted.itemsize:
            raise ArgumentError(
                f"the last axis must be contiguous, and be whole elements of {wanted}"
            )
        shape[-1], strides[-1] = shape[-1] * x.dtype.itemsize // wanted.itemsize, wanted.itemsize
    view = _over(x, wanted, shape, strides)
    if view is None:
        raise ArgumentError(f"the array's elements are not aligned for {wanted}")
    return view


def field(x: Array, name: str) -> tuple[Array, DType]:
    """A view of one field of each record, and the field's type.

    If the field is not aligned, the view is of its bytes, with one more axis for those.
    """
    if name not in (x.dtype.fields or ()):
        raise IndexingError(f"there is no field {name!r}; the fields are {x.dtype.names or 'none'}")
    whole, offset = x.dtype.fields[name][:2]  # type: ignore[index]
    dtype, shape = dtype_of(whole.base), (*x.shape, *whole.shape)
    strides = (*byte_strides(x), *np.empty(whole.shape, dtype).strides)
    view = _over(x, dtype, shape, strides, offset)
    if view is None:
        view = _over(x, UINT8, (*shape, dtype.itemsize), (*strides, 1), offset)
    assert view is not None
    return view, dtype
