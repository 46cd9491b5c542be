"""What a kernel takes, and the check of an array against the layout of its binding."""

import ast
import difflib
import io
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import UINT8, DType
from ._errors import ArgumentError
from ._findings import warn

# The shader's types that NumPy has.
_TYPES = {f"{kind}{8 * size}": f"{kind}{size}" for kind in "uif" for size in (1, 2, 4, 8)}


@dataclass(frozen=True, eq=False)
class Binding:
    names: list[str]
    kind: str
    count: int | None
    is_read: bool
    is_written: bool
    # Whether it is a bare array of numbers with no padding.
    is_plain: bool
    types: list[str]
    # The type of its structs, as the header of a `.npy` file has it.
    record: str | None
    # The numbers of a vector or a matrix, with its padding.
    row: int | None
    format: str | None

    @property
    def takes_array(self) -> bool:
        return self.kind.endswith("Buffer")

    @property
    def dtype(self) -> DType | None:
        if self.record:
            dtype: DType = np.lib.format.descr_to_dtype(ast.literal_eval(self.record))
            return dtype
        return np.dtype(_TYPES[self.types[0]]) if self.types and self.types[0] in _TYPES else None


def npy(data: NDArray[Any]) -> bytes:
    """The array as a file, which is how the tool's engine takes it."""
    file = io.BytesIO()
    np.save(file, data, allow_pickle=False)
    return file.getvalue()


def _sample_shape(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """A small shape that fits the same layouts.

    Only the last axes matter, and of a long axis only its remainder.
    """
    kept: list[int] = []
    for size in reversed(shape):
        is_large = math.prod(kept) * itemsize > 4096
        kept.insert(0, min(size, 2) if is_large else size if size < 3072 else 3072 + size % 768)
        if is_large:
            break
    return tuple(kept)


class Interface:
    def __init__(self, kernel: _native.Kernel, name: str) -> None:
        described = json.loads(kernel.description)
        self._kernel, self.name = kernel, name
        self.all_bindings = [Binding(**it) for it in described["bindings"]]
        self.bindings = {name: it for it in reversed(self.all_bindings) for name in it.names}
        self.members: set[str] = set(described["members"])
        self.pointers: set[str] = set(described["pointers"])
        self.constants: set[str] = set(described["constants"])
        self.local_size: tuple[int, ...] = tuple(described["local_size"])
        self._fitting: set[tuple[Binding, DType, tuple[int, ...]]] = set()

    def error(self, text: str) -> ArgumentError:
        return ArgumentError(f"kernel `{self.name}`: {text}")

    def parameters(self) -> list[str]:
        """One name for each."""
        members = [
            it for it in self.members | self.pointers if it.partition(".")[0] not in self.bindings
        ]
        buffers = [it.names[0] for it in self.all_bindings]
        return buffers + sorted(members)

    def unknown(self, name: str) -> ArgumentError:
        if name in self.constants:
            return self.error(
                f"`{name}` is a specialisation constant; give it to `vkrun.kernel` in `spec`"
            )
        known = [*self.parameters(), "threads", "groups"]
        near = difflib.get_close_matches(name, [*known, *self.bindings, *self.members], 1)
        advice = f"did you mean `{near[0]}`?" if near else "it takes " + ", ".join(known)
        return self.error(f"it has no binding, push constant or uniform `{name}`; {advice}")

    def check(self, name: str, dtype: DType, shape: tuple[int, ...]) -> None:
        """Refuses an array that the shader would misread, and warns of one that it may."""
        binding = self.bindings[name]
        own = {"bool": "u8", "bfloat16": "bf16"}.get(
            dtype.name, f"{dtype.kind}{8 * dtype.itemsize}"
        )
        is_bits = dtype == UINT8 or own in ("f16", "bf16") and "u16" in binding.types
        is_number = not dtype.names and dtype.kind != "c"
        if is_number and binding.types and own not in binding.types and not is_bits:
            held = binding.dtype or binding.types[0]
            raise self.error(
                f"`{name}` holds {held}, but the array is of {dtype}; convert it with "
                f"`.astype('{held}')`, or use `.view` if its bits are right"
            )
        if binding.is_plain and is_number:
            return
        sample = _sample_shape(shape, dtype.itemsize)
        if (binding, dtype, sample) in self._fitting:
            return
        stored = {"bool": UINT8, "bfloat16": np.dtype(np.float16)}.get(dtype.name, dtype)
        data = np.zeros(sample, stored) if stored.kind == "V" else np.ones(sample, stored)
        reason, is_certain = self._kernel.misfit(name, npy(data)) or (None, False)
        if is_certain:
            cure = (
                f"`kernel.dtype({name!r})` has the shader's layout"
                if binding.record
                else "pad its rows"
            )
            raise self.error(f"the array does not fit `{name}`: {reason}; {cure}")
        if reason:
            warn(f"kernel `{self.name}`: the array may not fit `{name}`: {reason}")
        else:
            self._fitting.add((binding, dtype, sample))
