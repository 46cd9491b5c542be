"""Prepares the arguments of a kernel call that the native module cannot take as they come."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._array import Array
from ._creation import on_host
from ._dtypes import UINT32
from ._errors import count, several
from ._image import Image, Sampler, natural_format, texel_of
from ._interface import Binding, Interface
from ._temporaries import Temporaries


class Prepared:
    """Arguments as the native module takes them, and the copies that stand in for some."""

    def __init__(
        self,
        kernel: _native.Kernel,
        interface: Interface,
        names: Mapping[Any, Any],
        keywords: Mapping[str, Any],
    ) -> None:
        self._kernel, self._interface = kernel, interface
        self.names: dict[str, Any] = {}
        self.grid: dict[str, Any] = {}
        self.temporaries = Temporaries(interface)
        self._bound: dict[Binding, tuple[str, Any]] = {}
        for name, value in names.items():
            self._add(f"0.{name}" if isinstance(name, int) else str(name), value)
        for name, value in keywords.items():
            if name in ("threads", "groups"):
                self._add_grid(name, value)
            else:
                self._add(name, value)
        self.temporaries.check_apart()

    def _add_grid(self, name: str, value: Any) -> None:
        if self.grid:
            raise self._interface.error("give `threads` or `groups`, not both")
        if name == "groups" and isinstance(value, Array) and value.ndim:
            if value.dtype.kind not in "iu":
                raise self._interface.error(f"`groups` must be integers, not {value.dtype}")
            is_usable = value.dtype.itemsize == 4 and value._tensor.is_contiguous
            self.grid[name] = value if is_usable else value.astype(UINT32)
        elif 1 <= len(sizes := several(value)) <= 3:
            self.grid[name] = [count(size, name) for size in sizes]
        else:
            raise self._interface.error(f"`{name}` has 1, 2 or 3 sizes, not {len(sizes)}")

    def _add(self, name: str, value: Any) -> None:
        interface = self._interface
        is_resource = isinstance(value, Array | Image | Sampler | np.ndarray)
        if name in self.names:
            raise interface.error(f"`{name}` is given twice")
        if name in interface.pointers:
            self.names[name] = 0 if value is None else self._array(name, value, None)
        elif name in interface.members and not (is_resource and name in interface.bindings):
            self.names[name] = self._numbers(name, value)
        elif parts := self._parts(name, value):
            for part, it in parts:
                self._add(part, it)
        elif name not in interface.bindings:
            raise interface.unknown(name)
        else:
            self._bind(name, value, interface.bindings[name])

    def _bind(self, name: str, value: Any, binding: Binding) -> None:
        first, given = self._bound.setdefault(binding, (name, value))
        if first != name:
            if given is not value:
                raise self._interface.error(
                    f"`{first}` and `{name}` are both binding {binding.names[-1]}, which takes one "
                    "argument; if they are separate, give each its own binding number in the shader"
                )
        elif binding.count == 1:
            self.names[name] = self._resource(name, value, binding)
        elif isinstance(value, list | tuple):
            self.names[name] = [self._resource(name, it, binding) for it in value]
        else:
            raise self._interface.error(f"`{name}` is an array of descriptors, and takes a list")

    def _parts(self, name: str, value: Any) -> list[tuple[str, Any]]:
        """A struct or a uniform block may be a dict or a record, and an array of them a list."""
        if isinstance(value, Mapping):
            return [(f"{name}.{key}", it) for key, it in value.items()]
        members = self._interface.members | self._interface.pointers
        if isinstance(value, np.void) and any(it.startswith(f"{name}.") for it in members):
            return [(f"{name}.{key}", value[key]) for key in value.dtype.names or ()]
        is_sequence = (
            isinstance(value, list | tuple) or isinstance(value, np.ndarray) and value.ndim
        )
        if is_sequence and any(it.startswith(f"{name}[") for it in members):
            return [(f"{name}[{index}]", it) for index, it in enumerate(value)]
        return []

    def _numbers(self, name: str, value: Any) -> list[Any]:
        try:
            numbers: list[Any] = np.asarray(value, object).reshape(-1).tolist()
        except ValueError:
            numbers = [value]
        numbers = [it.item() if isinstance(it, np.generic | Array) else it for it in numbers]
        if wrong := [it for it in numbers if not isinstance(it, int | float)]:
            raise self._interface.error(f"`{name}` takes numbers, not {type(wrong[0]).__name__}")
        return numbers

    def _resource(self, name: str, value: Any, binding: Binding) -> Any:
        if binding.kind.endswith("TexelBuffer"):
            return (self._texels(name, self._array(name, value, binding), binding),)
        if binding.takes_array:
            given = self._array(name, value, binding)
            self._interface.check(name, given.dtype, given.shape)
            return given
        parts = value if isinstance(value, tuple) else (value,)
        if not parts or not all(isinstance(it, Image | Sampler) for it in parts):
            wanted = "a `vkrun.Sampler`" if binding.kind == "Sampler" else "a `vkrun.image`"
            raise self._interface.error(f"`{name}` takes {wanted}, not {type(value).__name__}")
        if binding.kind == "CombinedImageSampler" and len(parts) == 1:
            parts = (*parts, Sampler())
        return tuple(it._on_device() if isinstance(it, Sampler) else it._native for it in parts)

    def _texels(self, name: str, given: Array, binding: Binding) -> _native.Texels:
        channels = given.shape[-1] if given.ndim > 1 else 1
        format = binding.format or natural_format(given.dtype, channels)
        if given.dtype != texel_of(format)[0]:
            raise self._interface.error(
                f"`{name}` holds {format}, but the array is of {given.dtype}"
            )
        return _native.Texels(given._tensor, format)

    def _array(self, name: str, value: Any, binding: Binding | None) -> Array:
        """The array itself if the shader can reach it as it lies, and otherwise a copy."""
        is_written = binding is None or binding.is_written
        if isinstance(value, Array):
            tensor = value._tensor
            has_address = tensor.is_contiguous and not tensor.is_read_only
            if self._kernel.can_bind(name, tensor) if binding else has_address:
                return self.temporaries.note(name, value, is_written)
        elif not isinstance(value, np.ndarray):
            value = self._constant(name, value, binding)
        return self.temporaries.copy(name, value, is_written)

    def _constant(self, name: str, value: Any, binding: Binding | None) -> NDArray[Any]:
        """For data that nothing can be copied back to."""
        if isinstance(value, bytes):
            return np.frombuffer(value, np.uint8)
        if not isinstance(value, list | tuple | range | np.void):
            cure = "; `vkrun.from_dlpack` makes one of it" if hasattr(value, "__dlpack__") else ""
            raise self._interface.error(
                f"`{name}` takes an array, not {type(value).__name__}{cure}"
            )
        dtype = binding.dtype if binding and not isinstance(value, np.void) else None
        data = on_host(value, dtype).view()
        data.flags.writeable = False
        return data
