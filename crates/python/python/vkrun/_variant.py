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
from ._checks import Tolerance
from ._creation import array
from ._dtypes import CODES
from ._errors import ArgumentError, ValidationError, real
from ._graph import Graph, capture
from ._image import Image
from ._kernel import Kernel
from ._results import Row
from ._runtime import current_device
from ._sweep import Variables, call_with, resolved, taken_by
from ._trees import Leaf, leaves, mapped

Outputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Job:
    """What all variants share. An argument, `bytes` or `flops` may be a function of variables."""

    arguments: dict[str, Any]
    grid: dict[str, Any]
    reference: Callable[..., Any] | None
    tolerance: Tolerance
    # As the tool's JSON has them.
    settings: str
    bytes: Any = None
    flops: Any = None
    arithmetic: str | None = None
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
    arithmetic: str | None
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


def _differs(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return a.tobytes() != b.tobytes()


def _same_layout(x: Array) -> Array:
    """A copy with the same strides, since those decide how fast an operation is."""
    if x._tensor.is_contiguous or x.dtype not in CODES:
        return x.copy()
    span = 1 + sum((size - 1) * step for size, step in zip(x.shape, x._strides, strict=True))
    return x._view([span], [1]).copy()._view(x.shape, x._strides)


class Variant:
    """It works on copies, so the arrays that were given stay as they are."""

    def __init__(self, job: Job, task: Task, memo: Memo, row: Row) -> None:
        self._job, self._task, self._memo, self.row = job, task, memo, row
        work, variables = task.work, task.variables
        self._given = {
            name: memo.resolve(f"argument {name}", it, variables)
            for name, it in job.arguments.items()
        }
        self._grid = {name: resolved(it, variables) for name, it in job.grid.items()}
        self._kernel = work._blueprint.build(statistics=True) if isinstance(work, Kernel) else None
        self._copies: dict[int, Array | Image] = {}
        # The copies, by the names of the leaves.
        self._data: dict[str, Array | Image] = {}
        self._inputs = {name: self._own(name, it) for name, it in self._given.items()}
        self._before = {name: it.numpy() for name, it in self._data.items()}

        with capture() as self._graph:
            returned = self._run(self._kernel)
        self._graph.replay()
        _native.synchronize()
        written = [name for name in self._data if self._may("is_written", name)]
        self._after = self._before | {name: self._data[name].numpy() for name in written}
        self._changed = [it for it in written if _differs(self._after[it], self._before[it])]
        results = returned.items() if isinstance(returned, dict) else [("result", returned)]
        self._returned = {name: np.asarray(it) for part in results for name, it in leaves(*part)}
        self._outputs = list(self._returned) or (written if self._kernel else self._changed)

    def _own(self, name: str, value: Any) -> Any:
        if self._kernel:
            binding = self._kernel._interface.bindings.get(name)
            is_member = binding is None or isinstance(value, dict)
            if is_member and name not in self._kernel._interface.pointers:
                return value
            if binding and binding.takes_array and binding.count == 1 and isinstance(value, list):
                self._data[name] = array(value, binding.dtype)
                return self._data[name]
        return mapped(name, value, self._copy)

    def _copy(self, name: str, leaf: Leaf) -> Array | Image:
        if id(leaf) not in self._copies:
            # A kernel is timed without the copies that a view with gaps would need.
            keeps_layout = isinstance(leaf, Array) and not self._kernel
            make: Any = (
                Image.copy if isinstance(leaf, Image) else _same_layout if keeps_layout else array
            )
            self._copies[id(leaf)] = make(leaf)
        self._data[name] = self._copies[id(leaf)]
        return self._data[name]

    def _may(self, access: str, name: str) -> bool:
        bindings = self._kernel._interface.bindings if self._kernel else {}
        binding = bindings.get(name.partition("[")[0])
        return binding is None or bool(getattr(binding, access))

    def _run(self, kernel: Kernel | None) -> Any:
        variables = self._task.variables
        if kernel is None:
            return call_with(self._task.work, variables | self._inputs | self._grid)
        members = {name: variables[name] for name in self._task.members}
        return kernel(members | self._inputs, **self._grid)

    def _run_reference(
        self, reference: Callable[..., Any], available: Variables
    ) -> tuple[Any, Outputs]:
        """What it returns, and the arrays that it was given, as it has left them."""
        given: Outputs = {}

        def on_host(name: str, leaf: Leaf) -> NDArray[Any]:
            given[name] = np.array(self._before.get(name, leaf))
            return given[name]

        names = taken_by(reference, available)
        taken = {
            name: mapped(name, self._inputs.get(name, available[name]), on_host) for name in names
        }
        return call_with(reference, available | taken), given

    def check(self) -> None:
        """Holds the outputs against the reference's, if there is one."""
        reference = self._job.reference
        if reference is None:
            return
        available = self._task.variables | self._given | self._grid
        right, given = self._memo.get(
            "reference", reference, available, lambda: self._run_reference(reference, available)
        )
        if right is None:
            arguments = {name: it for name, it in given.items() if name in self._before}
            right = {
                name: it
                for name, it in arguments.items()
                if name in self._outputs or _differs(it, self._before[name])
            }
        elif not isinstance(right, dict):
            are_several = (
                isinstance(right, tuple)
                or isinstance(right, list)
                and np.ndim(right[:1]) > 1
                and len(self._outputs) > 1
            )
            right = self._in_order(list(right) if are_several else [right])
        self._expect(right, "reference")

    def check_against(self, other: "Variant") -> None:
        """Holds all that either returns or changes against the other's."""
        theirs = other._after | other._returned
        if bool(self._returned) == bool(other._returned):
            changed = dict.fromkeys(other._changed + self._changed)
            right = {name: theirs[name] for name in changed}
            right |= self._in_order(list(other._returned.values())) if other._returned else {}
        else:
            # What one returns, the other writes to its arguments.
            right = self._in_order([theirs[it] for it in other._returned or other._changed])
        if right:
            self._expect(right, "variants")
            other.row["check"] = "variants"

    def _in_order(self, values: list[Any]) -> dict[str, Any]:
        # A shader often leaves out `readonly`, so it may seem to have more outputs than it has.
        names = (
            self._outputs if len(self._outputs) == len(values) or self._returned else self._changed
        )
        if not names or not values:
            raise ValidationError("a run has neither returned nor changed any array")
        if len(names) != len(values):
            raise ArgumentError(
                f"there are {len(values)} right arrays for the outputs {', '.join(names)}; give a "
                "reference that returns a dict by name"
            )
        return dict(zip(names, values, strict=True))

    def _expect(self, right: dict[str, Any], check: str) -> None:
        found = self._after | self._returned
        if not right or not right.keys() <= found.keys():
            raise ArgumentError(f"the reference must return or change some of {', '.join(found)}")
        for name, values in right.items():
            self._job.tolerance.check(name, found[name], values)
        self.row["check"] = check
        if right.keys() <= self._before.keys() - self._changed - self._returned.keys():
            self._warn("unchanged", "the outputs were right before the run, which proves nothing")

    def _warn(self, id: str, text: str) -> None:
        self.row["warnings"].append({"id": id, "text": text})

    def _amount(self, name: str) -> float | None:
        value = resolved(getattr(self._job, name), self._task.variables)
        if value is not None and not 0 < real(value, name) < math.inf:
            raise ArgumentError(f"{name} is {value}, but must be above 0")
        return None if value is None else float(value)

    def problem(self) -> str:
        """Variants compete if they have the same: the device, the inputs' shapes, and the work.

        Outputs and scratch space, which start as zeros and then change, are left out.
        """

        def is_input(name: str) -> bool:
            is_scratch = name in self._changed and not self._before[name].tobytes().strip(b"\0")
            return self._may("is_read", name) and not is_scratch

        inputs = [name for name in self._before if is_input(name)] or self._before
        shapes = [
            (name, self._before[name].shape, str(self._before[name].dtype)) for name in inputs
        ]
        return repr((self.row["device"], shapes, self._amount("bytes"), self._amount("flops")))

    def _reset(self) -> Graph | None:
        """Puts back the inputs that a run changes."""
        restored = [name for name in self._changed if self._may("is_read", name)]
        with capture() as graph:
            for name in restored:
                if isinstance(target := self._data[name], Image):
                    target.write(self._before[name])
                else:
                    target[...] = self._before[name]
        return graph if restored else None

    def workload(self) -> Workload:
        if self.row["check"] == "none":
            self._warn("unchecked", "the values were not checked; give a `reference`")
        reset, counter = self._reset(), None
        if self._kernel and self._job.lines:
            counter = self._kernel._blueprint.build(count_lines=True)
            if reset:
                reset.replay()
            self._run(counter)
        return Workload(
            row=json.dumps(self.row),
            graph=self._graph._finished(),
            reset=reset._finished() if reset else None,
            kernel=self._kernel._native if self._kernel else None,
            counter=counter._native if counter else None,
            bytes=self._amount("bytes"),
            flops=self._amount("flops"),
            arithmetic=self._job.arithmetic,
            data_bytes=sum(it.nbytes for it in self._before.values()),
        )
