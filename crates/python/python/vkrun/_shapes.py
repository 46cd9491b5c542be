"""Views with another shape, and arrays made of the parts of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._array import Array, Axes, Operand
from ._creation import Shape, arange, asarray
from ._dtypes import UINT32, Number, carrier, code_of
from ._elementwise import result_type, where
from ._errors import ArgumentError, axes_of, axis_of, count, integer, several, shape_of, text
from ._fusion import term


def reshape(x: Operand, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """The same elements in another shape, where one size may be -1. It is a view if it can be."""
    source, sizes = asarray(x), [integer(size, "a size") for size in several(shape)]
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known > 0:
        sizes[sizes.index(-1)] = source.size // known
    if min(sizes, default=0) < 0 or math.prod(sizes) != source.size:
        raise ArgumentError(f"an array of shape {source.shape} cannot take the shape {shape}")
    _, whole = carrier(source.dtype, shape_of(sizes))
    view = None if copy else source._tensor.reshape(whole)
    if view is None and copy is not False:
        view = source.copy()._tensor.reshape(whole)
    if view is None:
        raise ArgumentError(f"no view of that array has the shape {shape}")
    return Array(view, source.dtype)


def permute_dims(x: Operand, /, axes: Sequence[int]) -> Array:
    """A view whose axis `i` is axis `axes[i]` of `x`."""
    source = asarray(x)
    order, shape, strides = axes_of(axes, source.ndim), source.shape, source._strides
    if len(order) != source.ndim:
        raise ArgumentError(f"{axes} does not name each of the {source.ndim} axes")
    return source._view([shape[axis] for axis in order], [strides[axis] for axis in order])


def moveaxis(x: Operand, source: int | Sequence[int], destination: int | Sequence[int], /) -> Array:
    """A view with some axes moved, and the others in their order."""
    value = asarray(x)
    moved, places = axes_of(source, value.ndim), axes_of(destination, value.ndim)
    if len(moved) != len(places):
        raise ArgumentError("`source` and `destination` must have as many axes as each other")
    order = [axis for axis in range(value.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(value, order)


def matrix_transpose(x: Operand, /) -> Array:
    """A view with the last two axes exchanged."""
    return moveaxis(x, -1, -2)


def expand_dims(x: Operand, /, axis: int | Sequence[int] = 0) -> Array:
    """A view with new axes of size 1, which have these places in the result."""
    source = asarray(x)
    shape = list(source.shape)
    for place in sorted(axes_of(axis, source.ndim + len(several(axis)))):
        shape.insert(place, 1)
    return reshape(source, shape)


def squeeze(x: Operand, /, axis: Axes = None) -> Array:
    """A view without these axes, which have size 1, or else without all such."""
    source = asarray(x)
    shape, axes = source.shape, axes_of(axis, source.ndim)
    if axis is not None and any(shape[it] != 1 for it in axes):
        raise ArgumentError(f"axis {axis} of shape {shape} does not have size 1")
    return reshape(source, [size for it, size in enumerate(shape) if size != 1 or it not in axes])


def broadcast_shapes(*shapes: Shape) -> tuple[int, ...]:
    """The shape that arrays of all these broadcast to."""
    try:
        return np.broadcast_shapes(*map(shape_of, shapes))
    except (ValueError, RuntimeError) as error:
        raise ArgumentError(str(error)) from None


def broadcast_to(x: Operand, /, shape: Shape) -> Array:
    """A view that repeats along new leading axes, and along those of size 1."""
    source, wanted = asarray(x), shape_of(shape)
    own, added = source.shape, len(wanted) - source.ndim
    if added < 0 or any(size not in (1, it) for size, it in zip(own, wanted[added:], strict=True)):
        raise ArgumentError(f"shape {own} does not broadcast to {wanted}")
    strides = [0 if size == 1 else it for size, it in zip(own, source._strides, strict=True)]
    return source._view(wanted, [0] * added + strides)


def broadcast_arrays(*arrays: Operand) -> tuple[Array, ...]:
    """Views that all have one shape."""
    sources = [asarray(it) for it in arrays]
    shape = broadcast_shapes(*(it.shape for it in sources))
    return tuple(broadcast_to(it, shape) for it in sources)


def _parts(arrays: Any) -> list[Array]:
    if not isinstance(arrays, Sequence) or not arrays:
        raise ArgumentError("there must be a sequence of at least one array")
    return [asarray(it) for it in arrays]


def concat(arrays: Sequence[Operand], /, axis: int | None = 0) -> Array:
    """The arrays one after the other along `axis`. With `None`, they are flattened first."""
    parts = [reshape(it, -1) if axis is None else it for it in _parts(arrays)]
    is_uniform = all(it.dtype == parts[0].dtype for it in parts)
    dtype = parts[0].dtype if is_uniform else result_type(*parts)
    tensors = [it.astype(dtype, copy=False)._tensor for it in parts]
    return Array(_native.concat(tensors, axis_of(axis or 0, parts[0].ndim)), dtype)


def stack(arrays: Sequence[Operand], /, axis: int = 0) -> Array:
    """Arrays of one shape, side by side along a new axis."""
    return concat([expand_dims(it, axis) for it in _parts(arrays)], axis)


def unstack(x: Operand, /, axis: int = 0) -> tuple[Array, ...]:
    """The views at each place along `axis`."""
    return tuple(moveaxis(x, axis, 0))


def split(x: Operand, parts: int, /, axis: int = 0) -> tuple[Array, ...]:
    """So many views of equal size along `axis`."""
    source, number = asarray(x), count(parts, "parts", 16)
    it, shape = axis_of(axis, source.ndim), source.shape
    if not number or shape[it] % number:
        raise ArgumentError(f"an axis of size {shape[it]} does not have {number} equal parts")
    return unstack(
        reshape(source, (*shape[:it], number, shape[it] // number, *shape[it + 1 :])), it
    )


def flip(x: Operand, /, axis: Axes = None) -> Array:
    """A copy with the order along these axes reversed."""
    source = result = asarray(x)
    for it in axes_of(axis, source.ndim):
        backward = arange(source.shape[it] - 1, -1, -1, UINT32)
        result = Array(_native.gather(result._tensor, backward._tensor, it, False), source.dtype)
    return source.copy() if result is source else result


def roll(x: Operand, /, shift: int | Sequence[int], axis: Axes = None) -> Array:
    """A copy with its elements moved on by `shift`, wrapping around from the end to the start."""
    result = asarray(x)
    if axis is None:
        return reshape(roll(reshape(result, -1), shift, 0), result.shape)
    shifts, axes = several(shift), several(axis)
    if len(shifts) not in (1, len(axes)) or not axes:
        raise ArgumentError("there must be one shift, or one for each axis")
    for places, given in zip(shifts * len(axes), axes, strict=False):
        it = axis_of(given, result.ndim)
        cut, before = -integer(places, "a shift") % max(1, result.shape[it]), (slice(None),) * it
        result = concat([result[(*before, slice(cut, None))], result[(*before, slice(cut))]], it)
    return result


def tile(x: Operand, repetitions: Shape, /) -> Array:
    """Copies of all of `x`, so many along each of the last axes."""
    source, times = asarray(x), shape_of(repetitions)
    shape = (1,) * (len(times) - source.ndim) + source.shape
    pairs = list(zip((1,) * (len(shape) - len(times)) + times, shape, strict=True))
    spread = reshape(source, [it for size in shape for it in (1, size)])
    repeated = broadcast_to(spread, [it for sizes in pairs for it in sizes])
    return reshape(repeated, [a * b for a, b in pairs], copy=True)


def repeat(x: Operand, repeats: int, /, axis: int | None = None) -> Array:
    """Each element so many times along `axis`. With `None`, `x` is flattened first."""
    source = reshape(x, -1) if axis is None else asarray(x)
    it, times, shape = axis_of(axis or 0, source.ndim), count(repeats, "repeats"), source.shape
    repeated = broadcast_to(
        expand_dims(source, it + 1), (*shape[: it + 1], times, *shape[it + 1 :])
    )
    return reshape(repeated, (*shape[:it], shape[it] * times, *shape[it + 1 :]), copy=True)


def pad(
    x: Operand, /, pad_width: Any, mode: str = "constant", *, constant_values: Number = 0
) -> Array:
    """`x` within a border, as NumPy's `pad`. The modes are `constant`, `edge` and `reflect`."""
    source, value = asarray(x), term(constant_values)
    code_of(source.dtype)
    try:
        widths = np.broadcast_to(pad_width, (source.ndim, 2)).tolist()
    except ValueError:
        raise ArgumentError(
            "`pad_width` must be a number, a pair, or a pair for each axis"
        ) from None
    pairs = [(count(a, "a width"), count(b, "a width")) for a, b in widths]
    return Array(_native.pad(source._tensor, pairs, text(mode, "mode"), value), source.dtype)


def _triangle(x: Operand, k: int, is_lower: bool) -> Array:
    source = asarray(x)
    if source.ndim < 2:
        raise ArgumentError(f"an array of shape {source.shape} is no matrix")
    height, width = source.shape[-2:]
    diagonal, columns = (
        arange(height)[:, None] + min(max(integer(k, "k"), -height), width),
        arange(width),
    )
    return where(columns <= diagonal if is_lower else columns >= diagonal, source, False)


def tril(x: Operand, /, k: int = 0) -> Array:
    """The matrices of `x`, with zeros above the diagonal that is `k` above the main one."""
    return _triangle(x, k, True)


def triu(x: Operand, /, k: int = 0) -> Array:
    """The matrices of `x`, with zeros below the diagonal that is `k` above the main one."""
    return _triangle(x, k, False)
