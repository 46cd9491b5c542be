"""Arguments and results that hold their arrays in lists, tuples and dicts."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ._array import Array
from ._image import Image

Leaf = Array | Image | np.ndarray[Any, Any]


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(f"{name}[{key!r}]", it) for key, it in value.items()]
    is_sequence = isinstance(value, list | tuple)
    return [(f"{name}[{index}]", it) for index, it in enumerate(value)] if is_sequence else []


def leaves(name: str, value: Any) -> Iterator[tuple[str, Leaf]]:
    """The arrays and images in it, each with a name such as `xs[0]`."""
    if isinstance(value, Array | Image | np.ndarray):
        yield name, value
    for part in _parts(name, value):
        yield from leaves(*part)


def mapped(name: str, value: Any, change: Callable[[str, Leaf], Any]) -> Any:
    """The same with each of those replaced."""
    if isinstance(value, Array | Image | np.ndarray):
        return change(name, value)
    if next(leaves(name, value), None) is None:
        return value
    parts = [mapped(*part, change) for part in _parts(name, value)]
    if isinstance(value, dict):
        return dict(zip(value, parts, strict=True))
    return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
