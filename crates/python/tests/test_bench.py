"""Benchmarks, sweeps and comparisons. No test depends on how long anything takes."""

import json
import socket

import numpy as np
import pandas as pd
import pytest
from support import QUICK, ROOT, SAXPY, SCALE, glsl, random, same

import vkrun

N = 256


def saxpy(x, y, a):
    return a * x + y


@pytest.fixture
def arguments(rng):
    return dict(x=random(rng, N), y=vkrun.array(random(rng, N)), a=2, n=N, **QUICK)


def test_a_sweep_checks_and_times_every_variant_and_changes_no_argument(arguments, tmp_path):
    before = arguments["y"].numpy()
    with pytest.warns(vkrun.ValidationWarning, match="wrong in 2 of 9 rows"):
        results = vkrun.bench(
            SAXPY,
            sweep={"WG": [8, 1 << 20, 32], "ITEMS": np.array([1, 4, 8])},
            threads=lambda ITEMS: N // ITEMS,
            reference=saxpy,
            bytes=12 * N,
            ceilings=False,
            name="<saxpy>",
            **arguments,
        )
    same(arguments["y"], before)
    table = pd.DataFrame(results)
    assert table.check.tolist() == ["reference"] * 2 + ["failed"] + ["none"] * 3 + [
        "reference"
    ] * 2 + ["failed"]
    assert (table.median_ns.notna() == (table.check == "reference")).all()
    assert "128 of 256 values of `y` differ" in table.reason[2] and "too large" in table.reason[3]
    assert set(table.host.dropna()) == {socket.gethostname()}
    assert set(table.device.dropna()) == {vkrun.current_device().name}
    best = table.loc[table.median_ns.idxmin()]
    assert results.winner["median_ns"] == best.median_ns and best.gbps == pytest.approx(
        12 * N / best.median_ns
    )
    assert results.kernel.local_size[0] == best.WG

    assert "winner" in repr(results) and "&amp;lt;saxpy&amp;gt;" in results._repr_html_()
    for extension in ("json", "csv", "md", "html"):
        results.save(tmp_path / f"results.{extension}")
    assert vkrun.Results.load(tmp_path / "results.json").rows == results.rows
    assert len(pd.read_csv(tmp_path / "results.csv")) == 9


def test_a_file_of_results_keeps_every_digit(tmp_path, rng):
    path = tmp_path / "results.json"
    vkrun.bench(lambda x: x + 1, x=vkrun.ones(N)).save(path)
    data = json.loads(path.read_text())
    rates = (1000 * rng.random(200)).tolist()
    data["results"] = [{**data["results"][0], "gbps": rate} for rate in rates]
    path.write_text(json.dumps(data))
    assert [row["gbps"] for row in vkrun.Results.load(path)] == rates


def test_each_input_has_its_own_winner(rng):
    made = []

    def ones(n):
        made.append(n)
        return np.ones(n, np.float32)

    sweep = {"n": [64, 128], "WG": [8, 16]}
    results = vkrun.bench(
        SAXPY,
        sweep=sweep,
        x=ones,
        y=lambda n: vkrun.zeros(n),
        a=2,
        threads=lambda n: n,
        reference=saxpy,
        tune=True,
        **QUICK,
    )
    assert sorted(row["n"] for row in results if row["winner"]) == made == [64, 128]
    with pytest.raises(ValueError, match="2 winners"):
        results.kernel  # noqa: B018


def test_a_reference_returns_or_writes_its_outputs(arguments):
    kernel = vkrun.kernel(SAXPY, define={"WG": 8})

    def in_place(x, y, a):
        y += a * x

    def by_kernel(x, y, a, n, threads):
        kernel(x=x, y=y, a=a, n=n, threads=threads)

    for reference in (in_place, by_kernel, lambda **all: {"y": saxpy(all["x"], all["y"], 2)}):
        assert (
            vkrun.bench(kernel, threads=N, reference=reference, **arguments)[0]["check"]
            == "reference"
        )
    assert "unchecked" in vkrun.bench(kernel, threads=N, **arguments)[0]["warnings"]
    assert (
        "unchanged"
        in vkrun.bench(kernel, threads=N, reference=saxpy, **arguments | {"a": 0})[0]["warnings"]
    )


def test_a_function_of_arrays_is_a_benchmark_too(rng):
    def product(a, b, dtype):
        return (a.astype(dtype) @ b.astype(dtype)).astype(np.float32)

    def double(x):
        x *= 2

    a = random(rng, (8, 8))
    with pytest.warns(vkrun.ValidationWarning):
        results = vkrun.bench(
            product,
            a=a,
            b=a,
            sweep={"dtype": [np.float32, np.float16]},
            reference=lambda a, b: a @ b,
            **QUICK,
        )
    assert [(row["dtype"], row["check"]) for row in results] == [
        ("float32", "reference"),
        ("float16", "failed"),
    ]
    assert vkrun.bench(double, x=a, reference=lambda x: 2 * x, **QUICK)[0]["check"] == "reference"


def test_an_input_that_a_run_changes_is_put_back_before_each():
    # The second run of this in a row would count in `runs`, which is outside the arguments.
    declarations = (
        "layout(binding = 0) buffer X { uint x[]; }; layout(binding = 1) buffer R { uint runs[]; };"
    )
    kernel, runs = (
        vkrun.kernel(glsl(declarations, "runs[min(x[0]++, 1)]++;")),
        vkrun.zeros(2, np.uint32),
    )
    vkrun.bench(lambda x: kernel(x=x, runs=runs, threads=1), x=np.uint32([0]), **QUICK)
    assert runs[0].item() > 6 and runs[1].item() == 0


def test_lines_are_counted(arguments, tmp_path):
    results = vkrun.bench(
        SAXPY, define={"WG": 8}, threads=N, lines=True, ceilings=False, **arguments
    )
    results.save(tmp_path / "lines.json")
    lines = json.loads((tmp_path / "lines.json").read_text())["results"][0]["lines"]
    [line] = [it for it in lines if "y[i] +=" in it["text"]]
    assert (line["executions"], line["bytes_read"], line["bytes_written"]) == (N, 8 * N, 4 * N)
    assert results[0]["gbps"] == pytest.approx(12 * N / results[0]["median_ns"])


def test_mistakes_are_errors_before_any_row(arguments):
    for options, error, text in [
        (dict(sweep={"WG": [8], "GW": [1]}), ValueError, "nothing uses the sweep's `GW`"),
        (dict(sweep={"WG": [8], "a": [1]}), ValueError, "both the sweep and an argument"),
        (dict(sweep={"WG": []}), ValueError, "from 1 to"),
        (dict(sweep={"WG": [8, 16]}, z=1), TypeError, "no binding"),
        (dict(sweep={"WG": [8]}, reference=lambda z: z), TypeError, "takes `z`"),
        (dict(), vkrun.CompileError, "WG"),
    ]:
        with pytest.raises(error, match=text):
            vkrun.bench(SAXPY, threads=N, **arguments, **options)


def test_two_are_timed_in_turns_and_must_agree(rng):
    scale, x = vkrun.kernel(SCALE), random(rng, N)
    common = dict(x=x, threads=N, sweep={"factor": [2, 3]}, **QUICK)
    with pytest.warns(vkrun.ValidationWarning, match="wrong in 1 of 2"):
        comparison = vkrun.compare(scale, lambda x: x + x, fail_above=1000, **common)
    right, wrong = comparison
    assert right["low"] <= right["ratio"] <= right["high"] and right["a_ns"] > 0
    assert wrong["verdict"] == "failed" and wrong["reason"].startswith("B is wrong")
    assert (
        len(comparison.failures) == 1
        and "B / A" in repr(comparison)
        and "iframe" in comparison._repr_html_()
    )


def test_results_are_compared_with_the_tools_files(tmp_path):
    path = ROOT / "tests/formats/results-1.json"
    slower = json.loads(path.read_text())
    for row in slower["results"]:
        row["time_ns"] = row["time_ns"] and {name: 3 * it for name, it in row["time_ns"].items()}
    (tmp_path / "slower.json").write_text(json.dumps(slower))
    comparison = vkrun.compare(vkrun.Results.load(path), tmp_path / "slower.json", fail_above=0.05)
    assert [row["ratio"] for row in comparison] == pytest.approx([3] * len(comparison.failures))
    assert comparison.failures


def test_variants_compete_if_their_inputs_have_the_same_shapes():
    def partial_sums(x, sums, parts):
        sums[...] = x.reshape(parts, -1).sum(1)

    results = vkrun.bench(
        partial_sums,
        sweep={"parts": [2, 4]},
        x=vkrun.ones(64),
        sums=lambda parts: vkrun.zeros(parts),
        reference=lambda x, parts: x.reshape(parts, -1).sum(1),
        **QUICK,
    )
    assert results.winner["check"] == "reference"
    sizes = dict(x=lambda n: vkrun.zeros(n), w=vkrun.ones(1), sweep={"n": [8, 16]})
    assert all(row["winner"] for row in vkrun.bench(lambda x, w: x * w, **sizes, **QUICK))


def test_arrays_in_containers_are_copied_with_their_strides_and_checked():
    a, seen = vkrun.ones((2, 3)), []

    def step(state):
        seen.append(state["xs"][0]._strides)
        state["xs"][0] += 1

    results = vkrun.bench(
        step, state={"xs": [a.T]}, reference=lambda state: state["xs"][0] + 1, **QUICK
    )
    assert results[0]["check"] == "reference" and seen == [(1, 3)]
    same(a, np.ones((2, 3), np.float32))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_default_tolerance_follows_the_type_and_the_size_of_the_values(rng, dtype):
    a = random(rng, (64, 64), dtype) / dtype(8)
    step = float(np.finfo(dtype).eps) ** 0.5

    def product(a, error):
        return a @ a * (1 + error)

    with pytest.warns(vkrun.ValidationWarning, match="rtol=.* and atol="):
        results = vkrun.bench(
            product,
            a=a,
            sweep={"error": [0, step]},
            reference=lambda a: a.astype(float) @ a,
            **QUICK,
        )
    assert [row["check"] for row in results] == ["reference", "failed"]


def test_a_wrong_shape_or_an_exception_is_a_variants_reason():
    common = dict(x=vkrun.ones((2, 3)), **QUICK)
    with pytest.warns(vkrun.ValidationWarning, match="has the shape"):
        vkrun.bench(lambda x: x + 0, reference=lambda x: x.T, **common)
    right, raised = vkrun.bench(lambda x, k: x + 1 / k, sweep={"k": [1, 0]}, **common)
    assert right["winner"] and "ZeroDivisionError" in raised["reason"]
    both = vkrun.bench(lambda x: [x + 1, x + 2], reference=lambda x: [x + 1, x + 2], **common)
    assert both[0]["check"] == "reference"
    with pytest.raises(ValueError, match="rtol is nan"):
        vkrun.bench(lambda x: x + 1, rtol=float("nan"), **common)


def test_two_sides_must_leave_every_array_the_same():
    def setting(**values):
        def work(**arrays):
            for name, value in values.items():
                arrays[name][...] = value

        return work

    for a, b in [(dict(x=1), dict(x=2)), (dict(x=2), dict(x=2, y=7)), (dict(y=2), dict(x=2))]:
        with pytest.warns(vkrun.ValidationWarning):
            [row] = vkrun.compare(
                setting(**a), setting(**b), x=vkrun.ones(2), y=vkrun.ones(2), **QUICK
            )
        assert row["verdict"] == "failed"


def test_a_reference_may_fork_or_run_a_benchmark(script):
    printed = script(
        """
        import os, signal, warnings, vkrun
        from support import QUICK
        warnings.simplefilter("ignore", DeprecationWarning)
        children = []
        def reference(x, k):
            vkrun.bench(lambda x: x + 1, x=x, **QUICK)
            children.append(os.fork() or signal.pause())
            return x + k
        options = dict(sweep={"k": [1, 2]}, reference=reference, **QUICK)
        print(len(vkrun.bench(lambda x, k: x + k, x=vkrun.ones(4), **options)))
        for child in children:
            os.kill(child, signal.SIGKILL)
        """
    )
    assert printed == "2\n"


def test_arithmetic_names_the_ceiling_for_flops(tmp_path):
    def ceiling(**options):
        path = tmp_path / "results.json"
        vkrun.bench(lambda x: x * x, x=vkrun.arange(N), flops=N, **options, **QUICK).save(path)
        return json.loads(path.read_text())["results"][0]["ceiling"]["name"]

    assert (ceiling(), ceiling(arithmetic="integer")) == ("f32", "integer")
    with pytest.raises(vkrun.ArgumentError, match="arithmetic is one of .*, not 'memory'"):
        ceiling(arithmetic="memory")
