"""The exceptions, and the checks of plain arguments that raise them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any


class Error(Exception):
    """The base of all that vkrun raises."""


class ArgumentError(Error, TypeError, ValueError):
    """A name, type, shape or value is wrong, or is above one of the device's limits."""


class IndexingError(ArgumentError, IndexError):
    """An index or an axis is out of range."""


class CompileError(Error):
    """A shader does not compile, or is not valid SPIR-V."""


class DeviceError(Error):
    """There is no loader, driver, layer or device, or the device lacks a feature or has failed."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device's memory ran out. It stays usable."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


@dataclass(frozen=True)
class Message:
    """What the sanitizer or the validation layer has found."""

    id: str
    """`vkrun-race`, `vkrun-memory` and so on, or the layer's name for the rule."""
    severity: str
    summary: str
    kernel: str | None
    source: str | None
    """The shader's line, as `file:line`."""
    other_source: str | None
    """The line of a race's second access."""
    caller: str
    """The Python line that made the call, as `file:line`."""
    count: int


class ValidationError(Error):
    """The sanitizer or the validation layer has found a bug. The call itself has run."""

    messages: list[Message]
    """The errors that its text shows, as data."""

    def __init__(self, text: str, messages: Sequence[Message] = ()) -> None:
        super().__init__(text)
        self.messages = list(messages)


class ValidationWarning(UserWarning):
    """Something may be a bug, or a check that was asked for is not being made."""


def integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} must be an integer, not {type(value).__name__}") from None


def count(value: Any, name: str, bits: int = 63) -> int:
    number = integer(value, name)
    if not 0 <= number < 1 << bits:
        raise ArgumentError(f"{name} must be from 0 to 2**{bits} - 1, not {number}")
    return number


def real(value: Any, name: str) -> float:
    if not isinstance(value, Real):
        raise ArgumentError(f"{name} must be a number, not {type(value).__name__}")
    try:
        return float(value)
    except OverflowError:
        raise ArgumentError(f"{name} is too large for a float") from None


def text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise ArgumentError(f"{name} must be a string, not {type(value).__name__}")
    return value


def several(value: Any) -> tuple[Any, ...]:
    """For an argument that is one integer, or a sequence of them."""
    is_sequence = isinstance(value, Sequence) or getattr(value, "ndim", 0) == 1
    return tuple(value) if is_sequence else (value,)


def shape_of(shape: Any) -> tuple[int, ...]:
    return tuple(count(size, "a size") for size in several(shape))


def pair(value: Any, name: str) -> tuple[int, int]:
    """A height and a width, or one number for both."""
    sizes = [count(size, name) for size in several(value)]
    if len(sizes) not in (1, 2):
        raise ArgumentError(f"{name} must be one number or two, not {len(sizes)}")
    return sizes[0], sizes[-1]


def axis_of(axis: Any, ndim: int) -> int:
    number = integer(axis, "an axis")
    if not -ndim <= number < ndim:
        raise IndexingError(f"axis {number} is out of range for an array of {ndim} dimensions")
    return number % ndim


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """`None` stands for all."""
    axes = tuple(range(ndim) if axis is None else (axis_of(it, ndim) for it in several(axis)))
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"an axis is repeated in {axis}")
    return axes
