"""Holds a benchmark's outputs against the right ones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._array import Array
from ._creation import on_host
from ._errors import ArgumentError, ValidationError, real
from ._image import Image
from ._interface import npy

# The relative tolerance of each type of output, unless one is given. Records get the first.
_RTOL = {"float32": 1e-5, "float64": 1e-12, "float16": 2e-3, "bfloat16": 2e-2}
# A sum that cancels is wrong by a share of its terms, and not of itself. Unless `atol` is given, it
# is `rtol` of so many times the root mean square of the right values.
_TERMS = 4


def _comparable(values: Any) -> NDArray[Any]:
    data = (
        values.numpy() if isinstance(values, Array | Image) else on_host(np.asarray(values), None)
    )
    return data.astype(np.float32) if data.dtype.name == "bfloat16" else data


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None
    atol: float | None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= real(value, name) < math.inf:
                raise ArgumentError(f"{name} is {value}, but must be finite and not negative")

    def _for(self, found: NDArray[Any], right: NDArray[Any]) -> tuple[float, float]:
        rtol = _RTOL.get(found.dtype.name, _RTOL["float32"]) if self.rtol is None else self.rtol
        if self.atol is not None or found.dtype.kind in "biu":
            return float(rtol), float(self.atol or 0)
        if right.dtype.names:
            return float(rtol), 1e-8
        sizes = np.abs(right[np.isfinite(right)].astype(np.result_type(right, float)))
        peak = sizes.max(initial=0)
        typical = peak * np.sqrt(np.mean(np.square(sizes / peak))) if peak else 0
        return float(rtol), float(rtol * _TERMS * typical)

    def check(self, name: str, found: NDArray[Any], expected: Any) -> None:
        """Values pair in their flat order, so a flat buffer can hold a matrix."""
        right = _comparable(expected)
        if found.ndim == right.ndim and found.squeeze().shape != right.squeeze().shape:
            raise ValidationError(
                f"`{name}` has the shape {found.shape}, but {right.shape} is expected"
            )
        rtol, atol = self._for(found, right)
        if mismatch := _native.mismatch(name, npy(_comparable(found)), npy(right), rtol, atol):
            summary, _, details = mismatch.partition("\n")
            raise ValidationError(f"{summary}, with rtol={rtol:.2g} and atol={atol:.2g}\n{details}")
