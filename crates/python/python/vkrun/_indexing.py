"""Indexing as in NumPy: slices give views, and arrays of indices gather and scatter."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native, _records
from ._array import Array, Operand, host_bytes
from ._creation import array, asarray, on_host
from ._dtypes import BOOL, CODES, INT32, UINT8, UINT32, carrier, code_of, rank_of
from ._elementwise import where
from ._errors import ArgumentError, IndexingError, axis_of, integer
from ._fusion import Lazy, fuse, writable
from ._shapes import broadcast_shapes, broadcast_to, flip, permute_dims, reshape

# The operations pass over an index that is past the end, and this one always is.
_NOWHERE = 2**32 - 1


def positions(indices: Any, size: int) -> Array:
    """Indices along an axis of `size`, as operations take them. Those on the host are checked."""
    if not isinstance(indices, Array) or indices.dtype not in CODES:
        indices = _index_array(indices)
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"indices must be integers, not {indices.dtype}")
    if isinstance(indices, Array):
        return _from_the_start(indices, size)
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        worst = indices.max() if int(indices.max()) >= size else indices.min()
        raise IndexingError(f"index {worst} is out of range for an axis of size {size}")
    return array(indices.astype(np.int64) % max(1, size), UINT32)


@fuse
def _from_the_start(indices: Array, size: int) -> Array:
    if indices.dtype.kind == "u":
        return indices.astype(UINT32, copy=False)
    wide = indices if indices.dtype.itemsize == 8 else indices.astype(INT32, copy=False)
    wide = where(wide < 0, wide + size, wide)
    return where((wide >= 0) & (wide < size), wide.astype(UINT32), _NOWHERE)


@fuse
def _merge(outer: Array, inner: Array, outer_size: int, inner_size: int) -> Array:
    """The indices along two axes, as indices along the one that they are reshaped to."""
    return where((outer < outer_size) & (inner < inner_size), outer * inner_size + inner, _NOWHERE)


def _index_array(given: Any) -> Any:
    try:
        return np.asarray(
            given, np.int64 if isinstance(given, list) and not np.size(given) else None
        )
    except ValueError as error:
        raise IndexingError(f"that is no index: {error}") from None


@dataclass
class _Selection:
    """What a key picks: a view, the axes of that to reverse, and the indices along others."""

    view: Array
    reversed_axes: list[int] = field(default_factory=list)
    picks: dict[int, Any] = field(default_factory=dict)
    # Where the axes of the indices go in the result.
    place: int = 0


def _is_array(item: Any) -> bool:
    return isinstance(item, Array) or isinstance(item, np.ndarray) and item.ndim > 0


def _axes_taken(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return int(item.ndim) if _is_array(item) and item.dtype == BOOL else 1


def _select(x: Array, key: Any) -> _Selection:
    given = key if isinstance(key, tuple) else (key,)
    items = [_index_array(it) if isinstance(it, list | tuple | range) else it for it in given]
    spare = x.ndim - sum(map(_axes_taken, items))
    ellipses = sum(it is Ellipsis for it in items)
    if spare < 0 or ellipses > 1:
        raise IndexingError(f"there are too many indices for an array of shape {x.shape}")

    axes = iter(zip(x.shape, x._strides, strict=True))
    kept: list[tuple[int, int]] = []
    picks: dict[int, Any] = {}
    reversed_axes, skipped = [], 0
    for item in items if ellipses else [*items, Ellipsis]:
        if item is None:
            kept.append((1, 0))
        elif item is Ellipsis:
            kept += [next(axes) for _ in range(spare)]
        elif isinstance(item, slice):
            size, stride = next(axes)
            steps = _range(item, size)
            if steps.step < 0:
                reversed_axes.append(len(kept))
                steps = steps[::-1]
            kept.append((len(steps), stride * steps.step if len(steps) > 1 else stride))
            skipped += stride * steps.start
        elif _is_array(item):
            taken = [next(axes) for _ in range(_axes_taken(item))]
            picks.update(enumerate(_picks(item, [size for size, _ in taken]), len(kept)))
            kept += taken
        else:
            size, stride = next(axes)
            skipped += stride * _place(item, size)

    view = x._view([size for size, _ in kept], [stride for _, stride in kept], skipped)
    # As in NumPy, the indices' axes come first if a slice stands between two of them.
    picking = [
        at
        for at, it in enumerate(items)
        if not (it is None or it is Ellipsis or isinstance(it, slice))
    ]
    are_neighbours = bool(picks) and picking[-1] - picking[0] < len(picking)
    return _Selection(view, reversed_axes, picks, min(picks) if are_neighbours else 0)


def _range(item: slice, size: int) -> range:
    try:
        return range(size)[item]
    except (TypeError, ValueError) as error:
        raise ArgumentError(str(error)) from None


def _place(item: Any, size: int) -> int:
    if isinstance(item, bool | np.bool_) or not hasattr(item, "__index__"):
        raise IndexingError(f"a {type(item).__name__} is no index")
    index = integer(item, "an index")
    if not -size <= index < size:
        raise IndexingError(f"index {index} is out of range for an axis of size {size}")
    return index % size


def _picks(item: Any, sizes: list[int]) -> tuple[Any, ...]:
    if item.dtype != BOOL:
        return (item,)
    if list(item.shape) != sizes or not sizes:
        raise IndexingError(f"a mask of shape {item.shape} does not fit axes of {tuple(sizes)}")
    return np.asarray(item).nonzero()


def _flatten(x: Array, selection: _Selection) -> tuple[Array, Array, Array]:
    """A view with the picked axes side by side, the same with those as one, and the indices
    along it.
    """
    picks, place, shape = selection.picks, selection.place, x.shape
    broadcast_shapes(*(it.shape for it in picks.values()))
    others = [axis for axis in range(x.ndim) if axis not in picks]
    ordered = permute_dims(x, [*others[:place], *picks, *others[place:]])
    (indices, size), *inner = [
        (positions(it, shape[axis]), shape[axis]) for axis, it in picks.items()
    ]
    for more, more_size in inner:
        indices, size = _merge(indices, more, size, more_size), size * more_size
    merged = reshape(ordered, (*ordered.shape[:place], size, *ordered.shape[place + len(picks) :]))
    return ordered, merged, indices


def _read_only(copy: Array) -> Array:
    """For a copy where NumPy gives a view."""
    return Array(copy._tensor.read_only(), copy.dtype)


def get(x: Array, key: Any) -> Array:
    if isinstance(key, str):
        view, dtype = _records.field(x, key)
        return view if view.dtype == dtype else _read_only(view.copy().view(dtype)[..., 0])
    selection = _select(x, key)
    view = (
        flip(selection.view, selection.reversed_axes) if selection.reversed_axes else selection.view
    )
    if not selection.picks:
        return _read_only(view) if selection.reversed_axes else view
    _, merged, indices = _flatten(view, selection)
    return Array(_native.gather(merged._tensor, indices._tensor, selection.place, False), x.dtype)


def put(x: Array, key: Any, value: Any) -> None:
    writable(x)
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(key, str):
        view, dtype = _records.field(x, key)
        return _assign(
            view,
            value if view.dtype == dtype else asarray(value, dtype)[..., None].copy().view(UINT8),
        )
    is_mask = isinstance(key, Array) and key.dtype == BOOL and key.shape == x.shape
    if is_mask and isinstance(value, int | float) and x.dtype in CODES:
        # This needs no count of the mask, so it does not wait for the device.
        return Lazy.of(where(key, _number(value, x), Lazy.of(x)))._store(x)

    selection = _select(x, key)
    backward = selection.reversed_axes
    target = flip(selection.view, backward) if backward else selection.view
    if selection.picks:
        ordered, merged, indices = _flatten(target, selection)
        _scatter("scatter", merged, indices, value, selection.place)
        if not merged._tensor.shares_memory(ordered._tensor):
            _assign(ordered, reshape(merged, ordered.shape))
    else:
        _assign(target, value)
    if backward:
        _assign(selection.view, flip(target, backward))


def _number(value: float, x: Array) -> float:
    """As an element of `x`, to which NumPy would cut a float too."""
    number: float = value if rank_of(x.dtype) == 2 else on_host(value, x.dtype).item()
    return number


def _spread(value: Any, x: Array, shape: tuple[int, ...]) -> Array:
    """`value` with the type of `x` and that shape. It may have spare leading axes of size 1."""
    source = asarray(value, x.dtype)
    spare = max(0, source.ndim - len(shape))
    if spare and math.prod(source.shape[:spare]) == 1:
        source = reshape(source, source.shape[spare:])
    return broadcast_to(source, shape)


def _assign(x: Array, value: Any) -> None:
    if isinstance(value, int | float) and x.dtype in CODES:
        return _native.generate("fill", _number(value, x), x._tensor)
    is_direct = x._tensor.is_contiguous and not _native.is_capturing()
    if is_direct and isinstance(value, np.ndarray) and value.shape == x.shape:
        return x._tensor.write(host_bytes(on_host(value, x.dtype)))
    code, _ = carrier(x.dtype, ())
    _native.elementwise(("copy", code, _spread(value, x, x.shape)._tensor), x._tensor)


def _scatter(name: str, x: Array, indices: Array, values: Any, axis: int) -> None:
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    source = asarray(values, x.dtype) if name == "scatter_along" else _spread(values, x, shape)
    indices, source = (
        it.copy() if it._tensor.shares_memory(x._tensor) else it for it in (indices, source)
    )
    _native.scatter(name, x._tensor, indices._tensor, source._tensor, axis)


def take(x: Operand, indices: Operand, /, axis: int | None = None) -> Array:
    """What `x` has at these places along `axis`. With `None`, it is flattened first."""
    source = reshape(x, -1) if axis is None else asarray(x)
    along = axis_of(axis or 0, source.ndim)
    places = positions(indices, source.shape[along])
    return Array(_native.gather(source._tensor, places._tensor, along, False), source.dtype)


def take_along_axis(x: Operand, indices: Operand, /, axis: int = -1) -> Array:
    """One element of `x` for each index, which gives its place along `axis`."""
    source = asarray(x)
    code_of(source.dtype)
    along = axis_of(axis, source.ndim)
    places = positions(indices, source.shape[along])
    return Array(_native.gather(source._tensor, places._tensor, along, True), source.dtype)


def _change(name: str, x: Array, indices: Operand, values: Operand, axis: int) -> None:
    if not isinstance(x, Array):
        raise ArgumentError("the array to change must be on the device")
    code_of(x.dtype)
    along = axis_of(axis, x.ndim)
    _scatter(name, writable(x), positions(indices, x.shape[along]), values, along)


def put_along_axis(x: Array, indices: Operand, values: Operand, /, axis: int = -1) -> None:
    """Stores `values` where `take_along_axis` would read. Of repeated indices, the last counts."""
    _change("scatter_along", x, indices, values, axis)


def index_add(x: Array, indices: Operand, values: Operand, /, axis: int = 0) -> None:
    """Adds `values` where `take` would read. Those of a repeated index are all added."""
    _change("index_add", x, indices, values, axis)


def nonzero(x: Operand, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not 0. It waits for the device."""
    return tuple(array(it, INT32) for it in np.atleast_1d((asarray(x) != 0).numpy()).nonzero())
