"""Images and samplers."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._array import Array
from ._creation import asarray, empty, on_host
from ._dtypes import UINT32, DType
from ._errors import ArgumentError, count, text


def texel_of(format: str) -> tuple[DType, int]:
    """The type of a texel's numbers in memory, and how many it has. A packed texel is one word."""
    name, channels, size = _native.describe_format(format)
    if not re.fullmatch(r"[rgba]+(8|16|32|64)[a-z]+", name):
        return UINT32, 1
    kind = "f" if name.endswith("float") else "i" if name.endswith(("snorm", "sint")) else "u"
    return np.dtype(f"{kind}{size // channels}"), channels


def natural_format(dtype: DType, channels: int) -> str:
    """Bytes and 16-bit words are colours from 0 to 1, and other numbers stay as they are."""
    layout = {1: "r", 2: "rg", 4: "rgba"}.get(channels)
    kind = (
        "unorm"
        if dtype.name in ("uint8", "uint16")
        else {"f": "float", "i": "sint", "u": "uint"}.get(dtype.kind)
    )
    if layout is None or kind is None or dtype.name == "float64":
        raise ArgumentError(
            f"no format has {channels} channels of {dtype}; an image has 1, 2 or 4, "
            "of integers, float16 or float32"
        )
    return f"{layout}{8 * dtype.itemsize}{kind}"


class Image:
    """An image on the device, for a shader's `image2D`, `sampler2D` and their like. See `image`."""

    format: str
    """The name of its format."""
    dtype: DType
    """The type of a texel's numbers."""
    shape: tuple[int, ...]
    """The shape of the array that it was made from."""

    def __init__(self, data: Any, format: str | None, dimensions: int, arrayed: bool) -> None:
        source = data if isinstance(data, Array) else on_host(data, None)
        self._options = count(dimensions, "dimensions"), bool(arrayed)
        axes = dimensions + bool(arrayed)
        if source.ndim not in (axes, axes + 1):
            raise ArgumentError(
                f"the data must have {axes} axes, and perhaps one for channels, "
                f"not the shape {source.shape}"
            )
        channels = source.shape[axes] if source.ndim > axes else 1
        name = natural_format(source.dtype, channels) if format is None else text(format, "format")
        self.format = _native.describe_format(name)[0]
        self.dtype, wanted = texel_of(name)
        self.shape = source.shape
        if channels != wanted:
            raise ArgumentError(
                f"a texel of {self.format} is {wanted} of {self.dtype}, but the data has {channels}"
            )
        sizes = [count(it, "a size", 32) for it in self.shape[:axes]]
        self._native = _native.Image(
            name, sizes[bool(arrayed) :][::-1], sizes[0] if arrayed else None
        )
        self.write(source)

    def write(self, data: Any, /) -> None:
        """Replaces its texels by an array of its shape, from the host or the device."""
        source = data if isinstance(data, Array) else on_host(data, None)
        if source.shape != self.shape or (source.dtype.kind == "f") != (self.dtype.kind == "f"):
            raise ArgumentError(
                f"an image of {self.format} takes {self.dtype} {self.shape}, "
                f"not {source.dtype} {source.shape}"
            )
        texels = asarray(source, self.dtype)
        is_whole = texels._tensor.is_contiguous and not texels._tensor.offset
        self._native.copy_from((texels if is_whole else texels.copy())._tensor)

    def array(self) -> Array:
        """A copy of its texels in an array on the device."""
        texels = empty(self.shape, self.dtype)
        self._native.copy_to(texels._tensor)
        return texels

    def numpy(self) -> NDArray[Any]:
        """Waits for the work that writes it, and gives a copy of its texels on the host."""
        return self.array().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.array().__array__(dtype, copy)

    def copy(self) -> "Image":
        """A copy on the device."""
        return Image(self.array(), self.format, *self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Image, (self.numpy(), self.format, *self._options)

    def __repr__(self) -> str:
        return f"Image(shape={self.shape}, format={self.format!r})"


def image(
    data: Any, /, format: str | None = None, *, dimensions: int = 2, arrayed: bool = False
) -> Image:
    """A new image with the texels of an array of `(height, width)` or `(height, width, channels)`.

    The format is a name such as `"rgba8"` or `"r32f"`, and by default follows from the data. With
    other `dimensions` there is no height, or a depth before it. If it is `arrayed`, the layers come
    first.
    """
    return Image(data, format, dimensions, arrayed)


@dataclass(frozen=True)
class Sampler:
    """How a shader reads an image. Pass `(image, sampler)`, or it alone to a separate binding."""

    filter: str = "nearest"
    """`nearest` or `linear`."""
    address_mode: str = "clamp-to-edge"
    """`clamp-to-edge`, `clamp-to-border`, `repeat` or `mirrored-repeat`."""
    border: str = "transparent-black"
    """`transparent-black`, `opaque-black` or `opaque-white`."""
    unnormalized: bool = False
    """Whether coordinates count texels."""

    def _on_device(self) -> _native.Sampler:
        options = [
            text(it, "a sampler's option") for it in (self.filter, self.address_mode, self.border)
        ]
        return _sampler(",".join(options + ["unnormalized"] * bool(self.unnormalized)))


_sampler = functools.cache(_native.Sampler)
