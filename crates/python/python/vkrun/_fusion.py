"""Elementwise operations that are not run yet, so that several become one dispatch."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from . import _native
from ._array import Array, Operand
from ._creation import array
from ._dtypes import DType, Number, code_of
from ._errors import ArgumentError

Term: TypeAlias = Array | Number
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _Fusing(threading.local):
    # Inside `fuse`, the lazy arrays that have been made, oldest first.
    pending: "list[weakref.ref[Lazy]] | None" = None


fusing = _Fusing()


def compute_pending() -> None:
    """Comes before anything that may write an array, which a lazy one could be made of."""
    pending = fusing.pending
    # Computing the newest lets go of the parts of its expression, which are then passed over.
    while pending:
        if (lazy := pending.pop()()) is not None:
            lazy._tensor  # noqa: B018
            lazy.__class__ = Array  # type: ignore[assignment]


class Lazy(Array):
    """An array inside `fuse`. It is computed when its tensor is first asked for."""

    # It has the slots of an array, so that it can become one.
    __slots__ = ()

    def __init__(self, dtype: DType, step: tuple[Any, ...] | None) -> None:
        """`step` is the operation's name, the native code of its type, and its terms."""
        self._dtype = dtype
        self._step = step
        if fusing.pending is not None:
            fusing.pending.append(weakref.ref(self))

    @staticmethod
    def of(x: Array) -> "Lazy":
        if isinstance(x, Lazy):
            return x
        leaf = Lazy(x._dtype, None)
        leaf._tensor = x._tensor
        return leaf

    def __getattr__(self, name: str) -> _native.Tensor:
        if name != "_tensor":
            raise AttributeError(f"an array has no attribute {name!r}")
        *earlier, last = self._steps()
        self._tensor, self._step = _native.elementwise(last, None, earlier), None
        return self._tensor

    def _steps(self) -> list[tuple[Any, ...]]:
        """Those that it needs, each after its own terms. An expression may be of any depth."""
        steps: list[tuple[Any, ...]] = []
        places: dict[int, tuple[int]] = {}
        waiting = [self]
        while waiting:
            name, code, *terms = waiting[-1]._step or ()
            missing = [
                it for it in terms if isinstance(it, Lazy) and it._step and id(it) not in places
            ]
            if missing:
                waiting.append(missing[0])
                continue
            inputs = (
                places.get(id(it)) or (it._tensor if isinstance(it, Array) else it) for it in terms
            )
            steps.append((name, code, *inputs))
            places[id(waiting.pop())] = (len(steps) - 1,)
        return steps

    def _store(self, out: Array) -> None:
        """Computes it straight into `out`, which has its shape and type."""
        *earlier, last = (
            self._steps() if self._step else [("copy", code_of(self._dtype), self._tensor)]
        )
        _native.elementwise(last, out._tensor, earlier)


def writable(x: Array) -> Array:
    compute_pending()
    if x._tensor.is_read_only:
        raise ArgumentError(
            "a reversed slice or an unaligned field is a read-only copy; assign to the array "
            "itself, as in `x[::-1] = y`, or change a `.copy()`"
        )
    return x


def term(value: Operand) -> Term:
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, Array | int | float) else array(value)


def converted(value: Term, dtype: DType) -> Term:
    """A number is converted by the operation that takes it."""
    if isinstance(value, Array) and value._dtype != dtype:
        code_of(value._dtype)
        return Lazy(dtype, ("cast", code_of(dtype), value))
    return value


def finished(result: Array, *terms: Term) -> Array:
    """Computes `result`, unless one of its terms is inside `fuse`."""
    is_fused = any(isinstance(it, Lazy) for it in terms)
    return result if is_fused else Array(result._tensor, result._dtype)


def fuse(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A decorator that makes the elementwise operations on a function's arrays one dispatch.

    The bits are the same as without it, and the function may do anything else too.

        @vkrun.fuse
        def gate(a, b, c):
            return vkrun.silu(a) * b + c
    """

    def lazy(value: Any) -> Any:
        return Lazy.of(value) if isinstance(value, Array) else value

    @functools.wraps(function)
    def fused(*positional: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        is_outermost = fusing.pending is None
        if is_outermost:
            fusing.pending = []
        try:
            result = function(
                *map(lazy, positional), **{name: lazy(it) for name, it in keywords.items()}
            )
            if is_outermost:
                compute_pending()
            return result
        finally:
            if is_outermost:
                fusing.pending = None

    return fused
