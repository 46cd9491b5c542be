"""The copies that a kernel works on in place of arrays that it cannot reach as they lie."""

import itertools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._array import Array, host_bytes
from ._creation import array
from ._interface import Interface
from ._records import byte_offset, byte_strides


@dataclass
class _Use:
    name: str
    given: Array | NDArray[Any]
    # What the kernel gets.
    passed: Array
    is_written: bool


def _footprint(x: Array | NDArray[Any]) -> NDArray[Any]:
    """For an array on the device, one that lies as that does in its memory. It is never read."""
    if not isinstance(x, Array):
        return x
    layout = {
        "shape": x.shape,
        "strides": tuple(byte_strides(x)),
        "typestr": f"V{x.dtype.itemsize}",
    }
    start = (4096 + byte_offset(x), True)
    return np.asarray(SimpleNamespace(__array_interface__=layout | {"version": 3, "data": start}))


def _overlap(a: Array | NDArray[Any], b: Array | NDArray[Any]) -> bool:
    if isinstance(a, Array) != isinstance(b, Array):
        return False
    if isinstance(a, Array) and isinstance(b, Array) and not a._tensor.shares_memory(b._tensor):
        return False
    return np.shares_memory(_footprint(a), _footprint(b))


def _are_same(a: Array | NDArray[Any], b: Array | NDArray[Any]) -> bool:
    return (
        a.dtype == b.dtype
        and _overlap(a, b)
        and all(
            _footprint(a).__array_interface__[key] == _footprint(b).__array_interface__[key]
            for key in ("data", "shape", "strides")
        )
    )


def _is_read_only(x: Array | NDArray[Any]) -> bool:
    if not isinstance(x, Array):
        return not x.flags.writeable
    repeats = any(size > 1 and not step for size, step in zip(x.shape, x._strides, strict=True))
    return repeats or x._tensor.is_read_only


class Temporaries:
    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._uses: list[_Use] = []

    def note(self, name: str, given: Array, is_written: bool) -> Array:
        """For an array that the kernel gets itself."""
        self._uses.append(_Use(name, given, given, is_written))
        return given

    def copy(self, name: str, given: Array | NDArray[Any], is_written: bool) -> Array:
        """Arguments that are the same elements get the same copy."""
        if (
            is_written
            and not isinstance(given, Array)
            and given.flags.writeable
            and _native.is_capturing()
        ):
            raise self._interface.error(
                f"it may write `{name}`, which a graph cannot copy back; pass a `vkrun.array`, "
                "or declare it readonly"
            )
        for use in self._uses:
            if use.passed is not use.given and _are_same(use.given, given):
                use.name, use.is_written = (
                    (name, True) if is_written else (use.name, use.is_written)
                )
                return use.passed
        self._uses.append(_Use(name, given, array(given), is_written))
        return self._uses[-1].passed

    def check_apart(self) -> None:
        """Copying one argument back must not undo what the kernel has written to another."""
        written = [it for it in self._uses if it.is_written]
        for a, b in itertools.permutations(written, 2):
            if (
                a.passed is not a.given
                and not _is_read_only(a.given)
                and _overlap(a.given, b.given)
            ):
                raise self._interface.error(
                    f"`{a.name}` and `{b.name}` share memory, and it may write both; declare one "
                    "readonly, or pass a copy"
                )

    def copy_back(self) -> None:
        """Brings what the kernel has written to the arrays that were given."""
        for use in self._uses:
            given, copy = use.given, use.passed
            if not use.is_written or copy is given:
                continue
            if _is_read_only(given):
                self._check_unchanged(use)
            elif isinstance(given, Array):
                given[...] = copy
            elif given.flags.c_contiguous and given.dtype == copy.dtype:
                copy._tensor.read_into(host_bytes(given))
            else:
                given[...] = copy.numpy()

    def _check_unchanged(self, use: _Use) -> None:
        """A shader often leaves out `readonly`, so only a real change is an error."""
        if _native.is_capturing():
            return
        if use.passed.numpy().tobytes() != np.asarray(use.given, use.passed.dtype).tobytes():
            raise self._interface.error(
                f"it writes `{use.name}`, but that is read-only: a list, a broadcast view or a "
                "reversed slice on the device cannot take the result"
            )
