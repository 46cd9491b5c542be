"""Devices, memory, and the choices that are made before first use."""

import atexit
import dataclasses
import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._errors import ArgumentError, text

atexit.register(_native.prepare_exit)


@dataclass(frozen=True)
class Device:
    """A GPU or a software driver, as `vkrun info --json` describes it."""

    index: int
    name: str
    kind: str
    """`discrete`, `integrated`, `virtual`, `cpu` or `other`."""
    vendor: str = field(repr=False)
    driver: str
    driver_version: str = field(repr=False)
    api_version: str = field(repr=False)
    uuid: str = field(repr=False)
    supported: bool = field(repr=False)
    unsupported_reason: str | None = field(repr=False)
    memory: dict[str, int | None] = field(repr=False, compare=False)
    """Bytes: `total`, `unified` with the host, and `used` by all programs when it was listed."""
    limits: dict[str, Any] = field(repr=False, compare=False)
    subgroups: dict[str, Any] = field(repr=False, compare=False)
    features: list[str] = field(repr=False, compare=False)
    """By Vulkan's names, such as `shaderFloat16`."""
    cooperative_matrices: list[dict[str, Any]] = field(repr=False, compare=False)
    extensions: list[str] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Memory:
    """The device's memory, in bytes."""

    live_bytes: int
    """Held by this process's arrays."""
    cached_bytes: int
    """Kept from arrays that are gone, for new ones."""
    peak_bytes: int
    total_bytes: int
    used_bytes: int | None
    """By all programs, if the driver tells."""


def devices() -> list[Device]:
    """Every device that Vulkan has. `configure` can still be called afterwards."""
    names = [it.name for it in dataclasses.fields(Device)]
    return [Device(**{name: it[name] for name in names}) for it in json.loads(_native.devices())]


@functools.cache
def _described(index: int) -> Device:
    return devices()[index]


def current_device() -> Device:
    """The device that this process uses. Asking counts as its first use."""
    return _described(_native.selected_device())


def _modes(given: bool | str | Iterable[str] | None, name: str) -> str | None:
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, int):
        return "on" if given else "off"
    if not isinstance(given, Iterable):
        raise ArgumentError(f"{name} must be True, False or the names of modes")
    return ",".join(text(it, "a mode") for it in given) or "off"


def configure(
    *,
    device: Device | int | str | None = None,
    validate: bool | str | Iterable[str] | None = None,
    sanitize: bool | str | Iterable[str] | None = None,
) -> None:
    """Chooses the device and the checks, before the first array or kernel call.

    `device` is one of `devices()`, its index, or a selector such as `"gpu:1"` or `"name:amd"`.
    `validate` turns on Vulkan's validation layer, and `sanitize` the shader sanitizer. Each is
    `True`, or names its modes, as in `"memory,race"`. What is not given is left to `VKRUN_DEVICE`,
    `VKRUN_VALIDATE` and `VKRUN_SANITIZE`.
    """
    chosen = device.index if isinstance(device, Device) else device
    selector = None if chosen is None else str(chosen)
    _native.configure(selector, _modes(validate, "validate"), _modes(sanitize, "sanitize"))


def synchronize() -> None:
    """Waits until all the work that has been queued is done."""
    _native.synchronize()


def memory() -> Memory:
    """The figures of the device's memory at this moment."""
    return Memory(**json.loads(_native.memory()))


def trim() -> None:
    """Waits for the queued work, and gives the cached memory back to the driver."""
    _native.trim()
