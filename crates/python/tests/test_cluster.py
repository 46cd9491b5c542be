"""Sweeps and arrays on the workers of an executor."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from dask.distributed import Client
from support import QUICK, SAXPY

import vkrun

SIZES = [1, 2, 4, 8, 16, 32]


def sweep(executor, before_each):
    """`before_each` runs on the worker, while that has the device."""

    def ones(WG):
        before_each(WG)
        return np.ones(64, np.float32)

    return vkrun.bench(
        SAXPY,
        sweep={"WG": SIZES},
        x=ones,
        y=vkrun.arange(64.0),
        a=2,
        n=64,
        threads=64,
        reference=lambda x, y, a: a * x + y,
        executor=executor,
        **QUICK,
    )


@pytest.fixture
def client():
    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None) as client:
        yield client


def test_dask_runs_one_variant_at_a_time_on_a_device_and_a_killed_worker_loses_no_row(
    client, tmp_path
):
    def note(size):
        # A worker dies at its second variant, so two processes get into the log however Dask deals.
        seen = tmp_path / str(os.getpid())
        if seen.exists() and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        seen.touch()
        for event in ("begin", "end"):
            with (tmp_path / "log").open("a") as log:
                print(event, os.getpid(), file=log)
            time.sleep(0.05)

    results = sweep(client.get_executor(), note)
    assert (tmp_path / "killed").exists()
    assert [(row["WG"], row["check"]) for row in results] == [(size, "reference") for size in SIZES]
    assert all(row["host"] and row["device"] and row["median_ns"] for row in results)
    assert results.kernel.local_size[0] == results.winner["WG"]
    events, processes = zip(
        *map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True
    )
    assert events == ("begin", "end") * (len(events) // 2)
    assert len(set(processes)) >= 2 and str(os.getpid()) not in processes


def test_a_variant_that_kills_its_pool_still_has_a_row():
    def crash(size):
        if size == SIZES[-1]:
            os.kill(os.getpid(), signal.SIGKILL)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        *others, last = sweep(pool, crash)
    assert all(row["check"] == "reference" for row in others)
    assert last["median_ns"] is None and "BrokenProcessPool" in last["reason"]


def test_threads_are_an_executor_too():
    with ThreadPoolExecutor(3) as pool:
        assert [row["check"] for row in sweep(pool, lambda size: None)] == ["reference"] * 6
