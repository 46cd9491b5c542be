"""Benchmarks, sweeps and comparisons, on the engine of the `vkrun` command."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Literal, TypeAlias, get_args

from . import _native
from ._checks import Tolerance
from ._errors import ArgumentError, Error, ValidationError, real, text
from ._findings import warn
from ._kernel import Blueprint, Kernel
from ._results import Comparison, Results
from ._shader import Shader, Source, items_of
from ._sweep import Kernels, Variables, taken_by, variants_of
from ._variant import Job, Memo, Task, Variant, row_here
from ._worker import Outcome, device_turn, failed, measure_here, measure_on, note_failure

Work: TypeAlias = Kernel | Shader | Source | Callable[..., Any]
Amount: TypeAlias = float | Callable[..., float] | None
Arithmetic: TypeAlias = Literal["f32", "f16", "integer", "matrix"]


class _Subject:
    """A kernel or a function, with its variants."""

    def __init__(
        self, work: Work, variants: list[Variables], define: Any, spec: Any, name: str | None
    ) -> None:
        self._work, self._kernels = work, None
        if callable(work) and not isinstance(work, Kernel):
            self.name: str = getattr(work, "__name__", "function")
            self.used = set(taken_by(work, variants[0]))
        else:
            blueprint = work._blueprint if isinstance(work, Kernel) else Blueprint.of(work)
            self._kernels = Kernels(blueprint, define, spec, variants)
            self.name, self.used = blueprint.recipe.name, self._kernels.used
        self.name = self.name if name is None else text(name, "name")

    def task(self, variables: Variables) -> Task:
        if self._kernels:
            return Task(self.name, variables, self._kernels.of(variables), self._kernels.members)
        assert callable(self._work)
        return Task(self.name, variables, self._work, [])


def _settings(
    cache: str, warm_up: float | None, min_time: float, max_time: float, precision: float
) -> str:
    times = {
        "warm_up_s": warm_up,
        "min_time_s": min_time,
        "max_time_s": max_time,
        "precision": precision,
    }
    numbers = {
        name: real(it, name.removesuffix("_s")) for name, it in times.items() if it is not None
    }
    if text(cache, "cache") not in ("warm", "cold") or not all(
        0 <= it < 1e9 for it in numbers.values()
    ):
        raise ArgumentError("the cache is `warm` or `cold`, and no time or precision is negative")
    return json.dumps({"cache": cache, **numbers})


def _job(
    names: Mapping[str, Any] | None,
    keywords: dict[str, Any],
    reference: Any,
    tolerance: Tolerance,
    settings: str,
    **more: Any,
) -> Job:
    if reference is not None and (not callable(reference) or isinstance(reference, Kernel)):
        raise ArgumentError("the reference must be a Python function, which may call a kernel")
    grid: dict[str, Any] = {
        name: keywords.pop(name) for name in ("threads", "groups") if name in keywords
    }
    arguments = dict(items_of(names, "the names")) | keywords
    return Job(arguments, grid, reference, tolerance, settings, **more)


def _check_used(variables: Variables, job: Job, *subjects: _Subject) -> None:
    functions = [
        it
        for it in (*job.arguments.values(), *job.grid.values(), job.bytes, job.flops)
        if callable(it)
    ]
    used = set().union(
        *(it.used for it in subjects), *(taken_by(it, variables) for it in functions)
    )
    for name in variables:
        if name in job.arguments and not callable(job.arguments[name]):
            raise ArgumentError(f"both the sweep and an argument give `{name}` a value")
        if name not in used:
            raise ArgumentError(
                f"nothing uses the sweep's `{name}`: it is no macro, specialisation constant, "
                "push constant or uniform, and no function has it as a parameter"
            )


def _raise_common_error(errors: list[BaseException | None]) -> None:
    """If every variant met the same error, a table would only repeat it."""
    first = errors[0]
    if (
        first
        and not isinstance(first, ValidationError)
        and all(it and str(it) == str(first) for it in errors)
    ):
        raise first


def _gathered(outcomes: list[Outcome]) -> dict[str, Any]:
    """As the tool's JSON has them. The fastest for each problem is marked."""
    fastest: dict[str | None, Any] = {}
    for outcome in outcomes:
        if outcome.row.get("time_ns"):
            known = fastest.setdefault(outcome.problem, outcome.row)
            fastest[outcome.problem] = min(
                known, outcome.row, key=lambda it: it["time_ns"]["median"]
            )
    for row in fastest.values():
        row["winner"] = True
    found = [it.environment["environment"] for it in outcomes if it.environment]
    devices = {device["uuid"]: device for it in found for device in it["devices"]}
    results = next((it.environment for it in outcomes if it.environment), {"format_version": 1})
    return results | {
        "device": ", ".join(dict.fromkeys(it["name"] for it in devices.values())),
        "environment": (found[0] if found else {})
        | {"devices": list(devices.values()), "command": sys.orig_argv},
        "results": [it.row for it in outcomes],
    }


def bench(
    work: Work,
    names: Mapping[str, Any] | None = None,
    /,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    reference: Callable[..., Any] | None = None,
    executor: Executor | None = None,
    tune: bool = False,
    define: Mapping[str, Any] | None = None,
    spec: Mapping[Any, Any] | None = None,
    bytes: Amount = None,
    flops: Amount = None,
    arithmetic: Arithmetic | None = None,
    lines: bool = False,
    ceilings: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    name: str | None = None,
    cache: Literal["warm", "cold"] = "warm",
    warm_up: float | None = None,
    min_time: float = 0.1,
    max_time: float = 1.0,
    precision: float = 0.005,
    **arguments: Any,
) -> Results:
    """Checks and times a kernel, a shader's source or a function of arrays, on the device's clock.

    The arguments are those of the call itself, and are never changed. `names` holds those that
    cannot be keywords here. Each may be a function of some of the sweep's variables, as in
    `groups=lambda WG: n // WG`; so may `bytes` and `flops`, which are the work of one run.
    `arithmetic` names the ceiling for `flops`. By default it follows from a kernel's features, and
    is `f32` for a function.

    `sweep` has the values of each variable, and every combination is a row. `reference` takes any
    of the arguments as NumPy arrays, and returns the right output, or a dict of several, or writes
    them. A variant that is wrong by more than `rtol` and `atol` gets no time. `tune` gives up early
    on slow variants, `lines` counts what each line does, and an `executor` runs the variants on its
    workers. `warm_up`, `min_time` and `max_time` are in seconds.
    """
    if arithmetic is not None and text(arithmetic, "arithmetic") not in get_args(Arithmetic):
        raise ArgumentError(f"arithmetic is one of {get_args(Arithmetic)}, not {arithmetic!r}")
    variants = variants_of(sweep)
    settings = _settings(cache, warm_up, min_time, max_time, precision)
    job = _job(
        names,
        arguments,
        reference,
        Tolerance(rtol, atol),
        settings,
        bytes=bytes,
        flops=flops,
        arithmetic=arithmetic,
        lines=bool(lines),
        ceilings=bool(ceilings),
    )
    subject = _Subject(work, variants, define, spec, name)
    _check_used(variants[0], job, subject)
    if (lines or define or spec) and subject._kernels is None:
        raise ArgumentError("`lines`, `define` and `spec` are for a kernel, and this is a function")

    made: list[Task | Outcome] = []
    for variables in variants:
        try:
            made.append(subject.task(variables))
        except Error as error:
            made.append(failed(subject.name, variables, error))
    tasks = [it for it in made if isinstance(it, Task)]
    measured = iter(
        measure_here(job, tasks, tune) if executor is None else measure_on(executor, job, tasks)
    )
    outcomes = [next(measured) if isinstance(it, Task) else it for it in made]

    _raise_common_error([it.error for it in outcomes])
    if wrong := [it.row for it in outcomes if it.row["check"] == "failed"]:
        warn(
            f"`{subject.name}` is wrong in {len(wrong)} of {len(outcomes)} rows: "
            f"{wrong[0]['reason']}"
        )
    kernels = [
        it.work if isinstance(it, Task) and isinstance(it.work, Kernel) else None for it in made
    ]
    return Results(_gathered(outcomes), kernels)


def _compare_variant(
    job: Job, subjects: list[_Subject], variables: Variables, memo: Memo
) -> tuple[Any, Any, Error | None]:
    """A row of the comparison, its warnings, and the error of a side that failed."""
    rows = [row_here(it.name, variables) for it in subjects]
    sides, workloads, failure = [], None, None
    try:
        for subject, row in zip(subjects, rows, strict=True):
            sides.append(Variant(job, subject.task(variables), memo, row))
            sides[-1].check()
        a, b = sides
        if job.reference is None:
            b.check_against(a)
        workloads = a.workload(), b.workload()
    except Error as error:
        note_failure(row, failure := error.with_traceback(None))
    pair, warnings = json.loads(
        _native.measure_in_turns([json.dumps(it) for it in rows], workloads, job.settings)
    )
    return pair, warnings, failure


def _as_results(side: Any) -> Results | None:
    is_file = isinstance(side, str | os.PathLike) and os.fspath(side).lower().endswith(".json")
    return Results.load(side) if is_file else side if isinstance(side, Results) else None


def compare(
    a: Work | Results,
    b: Work | Results,
    names: Mapping[str, Any] | None = None,
    /,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    reference: Callable[..., Any] | None = None,
    fail_above: float | None = None,
    define: Mapping[str, Any] | None = None,
    spec: Mapping[Any, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    cache: Literal["warm", "cold"] = "warm",
    warm_up: float | None = None,
    min_time: float = 0.1,
    max_time: float = 1.0,
    precision: float = 0.005,
    **arguments: Any,
) -> Comparison:
    """Compares B with A: two results or their files, or two kernels or functions timed in turns.

    Both get the same arguments, which are as for `bench`. Without a `reference`, B's outputs must
    be A's. With `fail_above`, such as 0.05, the rows that are surely slower by more are in
    `failures`.
    """
    limit = None if fail_above is None else real(fail_above, "fail_above")
    blank: dict[str, Any] = {
        "format_version": 1,
        "results": [],
        "warnings": [],
        "failures": [],
        "messages": [],
    }
    first, second = _as_results(a), _as_results(b)
    if first is not None or second is not None:
        if first is None or second is None or names or arguments or sweep or reference:
            raise ArgumentError("results are compared with results, and take no arguments")
        labels = {
            key: "results" if isinstance(it, Results) else str(it)
            for key, it in (("a", a), ("b", b))
        }
        both = [json.dumps(first._data), json.dumps(second._data)]
        return Comparison(
            json.loads(_native.compare_results(json.dumps(blank | labels), both, limit))
        )

    assert not isinstance(a, Results) and not isinstance(b, Results)
    variants, memo = variants_of(sweep), Memo()
    job = _job(
        names,
        arguments,
        reference,
        Tolerance(rtol, atol),
        _settings(cache, warm_up, min_time, max_time, precision),
    )
    subjects = [_Subject(it, variants, define, spec, None) for it in (a, b)]
    _check_used(variants[0], job, *subjects)
    data: dict[str, Any] = blank | {"a": subjects[0].name, "b": subjects[1].name}
    errors: list[BaseException | None] = []
    for variables in variants:
        with device_turn():
            pair, warnings, error = _compare_variant(job, subjects, variables, memo)
        data["results"].append(pair)
        data["warnings"] += [
            it for at, it in enumerate(warnings) if it not in data["warnings"] + warnings[:at]
        ]
        errors.append(error)
    _raise_common_error(errors)
    if wrong := [it for it in errors if isinstance(it, ValidationError)]:
        warn(f"the values are wrong in {len(wrong)} of {len(errors)} rows: {wrong[0]}")
    return Comparison(json.loads(_native.compare_results(json.dumps(data), None, limit)))
