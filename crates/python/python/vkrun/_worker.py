"""Measures variants, in this process or on the workers of an executor."""

import contextlib
import json
import pickle
import tempfile
import threading
import traceback
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._errors import ArgumentError, Error, ValidationError
from ._results import Row
from ._runtime import current_device
from ._variant import Job, Memo, Task, Variant, blank_row, row_here

# A reference may run a benchmark of its own.
_thread = threading.local()


@dataclass
class Outcome:
    """All that one variant gave."""

    row: Row
    error: BaseException | None = None
    problem: str | None = None
    # Results without rows, from the process that ran it.
    environment: dict[str, Any] | None = None


def note_failure(row: Row, error: BaseException) -> None:
    row["check"] = "failed" if isinstance(error, ValidationError) else "none"
    row["reason"] = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def failed(name: str, variables: dict[str, Any], error: BaseException) -> Outcome:
    """Of a variant that reached no device."""
    row = blank_row(name, variables)
    note_failure(row, error)
    return Outcome(row, error)


@contextlib.contextmanager
def device_turn() -> Iterator[None]:
    """Keeps every other benchmark of this machine off the device."""
    path = Path(tempfile.gettempdir()) / f"vkrun-{current_device().uuid}.lock"
    if getattr(_thread, "has_turn", False):
        yield
        return
    with contextlib.closing(_native.FileLock(path)):
        _thread.has_turn = True
        try:
            yield
        finally:
            _thread.has_turn = False


def _measure(job: Job, task: Task, memo: Memo, rivals: dict[str, Row]) -> Outcome:
    outcome = Outcome(row_here(task.name, task.variables))
    variant: Variant | None
    try:
        variant = Variant(job, task, memo, outcome.row)
        variant.check()
        outcome.problem = variant.problem()
        best = rivals.get(outcome.problem)
        rival = (best["median"], best["low"], best["high"]) if best else None
        outcome.row = json.loads(
            _native.measure(variant.workload(), job.settings, rival, job.ceilings)
        )
    except Exception as error:  # noqa: BLE001
        note_failure(outcome.row, error)
        # Its traceback would keep the variant's arrays alive.
        traceback.clear_frames(error.__traceback__)
        outcome.error, variant = error, None
    outcome.environment = json.loads(_native.environment(job.settings))
    return outcome


def measure_here(job: Job, tasks: list[Task], tune: bool) -> list[Outcome]:
    """With `tune`, a variant is dropped as soon as it is surely slower than an earlier one."""
    outcomes, memo = [], Memo()
    fastest: dict[str, Row] = {}
    for task in tasks:
        with device_turn():
            outcomes.append(outcome := _measure(job, task, memo, fastest))
        if tune and outcome.problem and (time := outcome.row.get("time_ns")):
            known = fastest.setdefault(outcome.problem, time)
            fastest[outcome.problem] = time if time["median"] < known["median"] else known
    return outcomes


def measure_pickled(job: bytes, task: bytes, run: str) -> Outcome:
    """What a worker runs. `run` is unique, since Dask would reuse the result of an equal call."""
    with device_turn():
        # Unpickling uploads arrays, so it too waits for the turn.
        return _measure(pickle.loads(job), pickle.loads(task), Memo(), {})


def measure_on(executor: Executor, job: Job, tasks: list[Task]) -> list[Outcome]:
    """A variant whose worker dies for good still gets its row, with the reason."""
    import cloudpickle  # type: ignore[import-untyped,unused-ignore]

    if not callable(getattr(executor, "submit", None)):
        raise ArgumentError(f"a {type(executor).__name__} is no executor")
    # With cloudpickle, lambdas reach the workers of any executor.
    shared, futures, outcomes = cloudpickle.dumps(job), [], []
    try:
        for task in tasks:
            futures.append(
                executor.submit(measure_pickled, shared, cloudpickle.dumps(task), uuid.uuid4().hex)
            )
        for task, future in zip(tasks, futures, strict=True):
            try:
                outcomes.append(future.result())
            except Exception as error:  # noqa: BLE001
                outcomes.append(failed(task.name, task.variables, error))
    finally:
        for future in futures[len(outcomes) :]:
            future.cancel()
    return outcomes
