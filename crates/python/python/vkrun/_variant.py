"""One variant of a benchmark on this process's device: loaded, run once, and checked."""

import json
import math
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._array import Array
from ._creation import array, on_host
from ._errors import ArgumentError, ValidationError, real
from ._graph import capture
from ._image import Image
from ._interface import npy
from ._kernel import Kernel
from ._results import Row
from ._runtime import current_device
from ._sweep import Variables, call_with, resolved, taken_by

Outputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Job:
    """What all variants share. An argument, `bytes` or `flops` may be a function of the variables."""

    arguments: dict[str, Any]
    grid: dict[str, Any]
    reference: Callable[..., Any] | None
    rtol: float
    atol: float
    # As the tool's JSON has them.
    settings: str
    bytes: Any = None
    flops: Any = None
    lines: bool = False
    ceilings: bool = False


@dataclass(frozen=True)
class Task:
    """What is a variant's own. `members` are the variables that the kernel takes as arguments."""

    name: str
    variables: Variables
    work: Kernel | Callable[..., Any]
    members: list[str]


@dataclass(frozen=True)
class Workload:
    """What the native module times."""

    row: str
    graph: _native.Graph
    reset: _native.Graph | None
    kernel: _native.Kernel | None
    counter: _native.Kernel | None
    bytes: float | None
    flops: float | None
    data_bytes: int


def blank_row(name: str, variables: Variables) -> Row:
    def shown(value: Any) -> Any:
        is_plain = isinstance(value, str | int) or isinstance(value, float) and math.isfinite(value)
        return value if is_plain else getattr(value, "__name__", None) or str(value)

    params = {key: shown(it) for key, it in variables.items()}
    return {"name": name, "params": params, "check": "none", "warnings": []}


def row_here(name: str, variables: Variables) -> Row:
    return blank_row(name, variables) | {
        "host": socket.gethostname(),
        "device": current_device().name,
    }


class Memo:
    """The last result of each of a job's functions. Neighbours in a sweep mostly share them."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[list[Any], Any]] = {}

    def get(
        self,
        slot: str,
        function: Callable[..., Any],
        available: Variables,
        compute: Callable[[], Any],
    ) -> Any:
        inputs = [available[name] for name in taken_by(function, available)]
        known = self._last.get(slot)
        if known is None or any(a is not b for a, b in zip(known[0], inputs, strict=True)):
            known = self._last[slot] = inputs, compute()
        return known[1]

    def resolve(self, slot: str, value: Any, variables: Variables) -> Any:
        return (
            self.get(slot, value, variables, lambda: call_with(value, variables))
            if callable(value)
            else value
        )


def _to_host(value: Any) -> Any:
    return (
        value.numpy()
        if isinstance(value, Array | Image)
        else value.copy()
        if isinstance(value, np.ndarray)
        else value
    )


def _differs(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return a.tobytes() != b.tobytes()


class Variant:
    """It works on copies, so the arrays that were given stay as they are."""

    def __init__(self, job: Job, task: Task, memo: Memo, row: Row) -> None:
        self._job, self._task, self._memo, self.row = job, task, memo, row
        variables = task.variables
        self._given = {
            name: memo.resolve(f"argument {name}", it, variables)
            for name, it in job.arguments.items()
        }
        self._grid = {name: resolved(it, variables) for name, it in job.grid.items()}
        self._kernel = (
            task.work._blueprint.build(statistics=True) if isinstance(task.work, Kernel) else None
        )
        copies: dict[int, Any] = {}
        self._inputs = {name: self._own_copy(name, it, copies) for name, it in self._given.items()}
        self._data = {
            name: it for name, it in self._inputs.items() if isinstance(it, Array | Image)
        }
        self._before = {name: it.numpy() for name, it in self._data.items()}

        with capture() as self._graph:
            returned = self._run(self._kernel)
        self._graph.replay()
        _native.synchronize()
        after = {
            name: it.numpy() for name, it in self._data.items() if self._may("is_written", name)
        }
        self._changed = [name for name in after if _differs(after[name], self._before[name])]
        self._after = self._before | after
        self.outputs: Outputs = self._results(returned) or {
            name: after[name] for name in (after if self._kernel else self._changed)
        }

    def _own_copy(self, name: str, value: Any, copies: dict[int, Any]) -> Any:
        if self._kernel:
            interface = self._kernel._interface
            binding = interface.bindings.get(name)
            if binding is None and name not in interface.pointers:
                return value
            if binding and binding.takes_array and binding.count == 1 and isinstance(value, list):
                return array(value, binding.dtype)
        if isinstance(value, list | tuple) and any(
            isinstance(it, Array | Image | np.ndarray) for it in value
        ):
            return type(value)(self._own_copy(name, it, copies) for it in value)
        if isinstance(value, Array | Image | np.ndarray) and id(value) not in copies:
            copies[id(value)] = value.copy() if isinstance(value, Image) else array(value)
        return copies.get(id(value), value)

    def _may(self, access: str, name: str) -> bool:
        binding = self._kernel._interface.bindings.get(name) if self._kernel else None
        return binding is None or bool(getattr(binding, access))

    def _run(self, kernel: Kernel | None) -> Any:
        variables = self._task.variables
        if kernel is None:
            return call_with(self._task.work, variables | self._inputs | self._grid)
        return kernel(
            {name: variables[name] for name in self._task.members} | self._inputs, **self._grid
        )

    @staticmethod
    def _results(returned: Any) -> Outputs:
        if isinstance(returned, Array):
            return {"result": returned.numpy()}
        if isinstance(returned, list | tuple):
            returned = {f"result[{index}]": it for index, it in enumerate(returned)}
        parts = returned.items() if isinstance(returned, dict) else ()
        return {name: it.numpy() for name, it in parts if isinstance(it, Array)}

    def check(self) -> None:
        """Holds the outputs against the reference's, if there is one."""
        reference = self._job.reference
        if reference is None:
            return
        available = self._task.variables | self._given | self._grid

        def run() -> tuple[Any, Variables]:
            taken = {
                name: _to_host(self._before.get(name, available[name]))
                for name in taken_by(reference, available)
            }
            return call_with(reference, available | taken), taken

        right, taken = self._memo.get("reference", reference, available, run)
        if right is None:
            right = {
                name: it
                for name, it in taken.items()
                if name in self._before
                and (name in self.outputs or _differs(it, self._before[name]))
            }
        self.expect(right, "reference")

    def expect(self, right: Any, check: str) -> None:
        """`right` is a dict by names, or else has the outputs in their order."""
        found = self._after | self.outputs
        if not isinstance(right, dict):
            values = right if isinstance(right, tuple) else (right,)
            # A shader often leaves out `readonly`, so it may seem to have more outputs than it has.
            names = list(self.outputs) if len(self.outputs) == len(values) else self._changed
            if not names and self.outputs:
                raise ValidationError("the run has changed none of its arrays")
            if len(names) != len(values):
                raise ArgumentError(
                    f"the reference gives {len(values)} arrays for the outputs {', '.join(self.outputs)}; return a dict by name"
                )
            right = dict(zip(names, values, strict=True))
        if not right or not right.keys() <= found.keys():
            raise ArgumentError(
                f"the reference must return or change some of {', '.join(found) or 'the outputs'}"
            )
        for name, values in right.items():
            ours, theirs = (npy(_comparable(it)) for it in (found[name], values))
            if mismatch := _native.mismatch(name, ours, theirs, self._job.rtol, self._job.atol):
                raise ValidationError(mismatch)
        self.row["check"] = check
        if right.keys() <= self._before.keys() - self._changed:
            self.warn(
                "unchanged", "the outputs were right before the run, so the check proves nothing"
            )

    def main_outputs(self) -> tuple[NDArray[Any], ...]:
        """In their order, without the arrays that a kernel may write but has left alone."""
        return tuple(
            self.outputs[name] for name in (self._kernel and self._changed or self.outputs)
        )

    def warn(self, id: str, text: str) -> None:
        self.row["warnings"].append({"id": id, "text": text})

    def _amount(self, name: str) -> float | None:
        value = resolved(getattr(self._job, name), self._task.variables)
        if value is not None and not 0 < real(value, name) < math.inf:
            raise ArgumentError(f"{name} is {value}, but must be above 0")
        return None if value is None else float(value)

    def problem(self) -> str:
        """Variants compete if they have the same. Scratch space, which starts as zeros, is left out."""
        inputs = {
            name: it
            for name, it in self._before.items()
            if self._may("is_read", name) and it.tobytes().strip(b"\0")
        }
        shapes = [(name, it.shape, str(it.dtype)) for name, it in (inputs or self._before).items()]
        variables, reference = self._task.variables, self._job.reference
        named = [variables[name] for name in taken_by(reference, variables)] if reference else []
        return repr(
            (self.row["device"], shapes, named, self._amount("bytes"), self._amount("flops"))
        )

    def workload(self) -> Workload:
        if self.row["check"] == "none":
            self.warn("unchecked", "the values were not checked; give a `reference`")
        restored = [name for name in self._changed if self._may("is_read", name)]
        originals = {name: array(self._before[name]) for name in restored}
        with capture() as reset:
            for name, original in originals.items():
                target = self._data[name]
                target.write(original) if isinstance(target, Image) else target.__setitem__(
                    ..., original
                )
        counter = (
            self._kernel._blueprint.build(count_lines=True)
            if self._kernel and self._job.lines
            else None
        )
        if counter:
            reset.replay()
            self._run(counter)
        return Workload(
            row=json.dumps(self.row),
            graph=self._graph._finished(),
            reset=reset._finished() if restored else None,
            kernel=self._kernel._native if self._kernel else None,
            counter=counter._native if counter else None,
            bytes=self._amount("bytes"),
            flops=self._amount("flops"),
            data_bytes=sum(it.nbytes for it in self._before.values()),
        )


def _comparable(values: Any) -> NDArray[Any]:
    data = (
        values.numpy() if isinstance(values, Array | Image) else on_host(np.asarray(values), None)
    )
    return data.astype(np.float32) if data.dtype.name == "bfloat16" else data
