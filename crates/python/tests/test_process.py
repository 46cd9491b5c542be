"""Threads, signals, forks, the interpreter's exit, and arguments of every wrong kind."""

import inspect
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import SCALE, same

import vkrun

# `busy(seconds)` queues work that lasts at least so long. Old drivers end a long loop, so it is
# many dispatches, in one graph.
BUSY = """
        import math, os, signal, threading, time, vkrun
        from support import glsl
        spin = vkrun.kernel(glsl(
            "layout(binding = 0) buffer X { float x[]; };",
            "float y = x[i]; for (uint j = 0; j < 30000; j++) y = sin(y) + 1; x[i] = y;", 64))
        x = vkrun.zeros(64)
        def timed(groups):
            global x
            x = vkrun.zeros(64 * groups)
            vkrun.synchronize()
            start = time.monotonic()
            spin(x=x, groups=groups)
            vkrun.synchronize()
            return time.monotonic() - start
        timed(1)
        groups = 1
        while (each := timed(groups)) < 0.05 and groups < 32768:
            groups *= 2
        def busy(seconds):
            for _ in range(math.ceil(seconds / each)):
                spin(x=x, groups=groups)
"""


def test_ctrl_c_ends_a_wait_and_other_threads_run_during_it(script):
    printed = script(
        BUSY
        + """
        def interrupt():
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
        for wait in (vkrun.synchronize, x.numpy, lambda: None):
            returned = False
            try:
                threading.Thread(target=interrupt).start()
                busy(2)
                wait()
                returned = True
                time.sleep(5)
            except KeyboardInterrupt:
                # It came from the wait if the work still needs some of its time.
                start = time.monotonic()
                vkrun.synchronize()
                print(time.monotonic() - start > 0.001)
        print((x[0] > 1).item())
        """,
        VKRUN_VALIDATE="",
    )
    assert printed.split() == ["True"] * 4


def test_the_interpreter_exits_with_work_in_flight_and_threads_in_calls(script):
    printed = script(
        BUSY
        + """
        def forever(work):
            while True:
                work()
        for work in (lambda: (x + 1).numpy(), lambda: spin(x=vkrun.zeros(64), groups=1),
                     vkrun.synchronize):
            threading.Thread(target=forever, args=[work], daemon=True).start()
        time.sleep(0.3)
        with vkrun.capture() as graph:
            kept = x * 2
        graph.replay()
        spin(x=x, groups=groups)
        print("done")
        """,
        VKRUN_VALIDATE="",
    )
    assert printed == "done\n"


def test_a_child_that_is_forked_after_first_use_gets_a_clear_error(script):
    printed = script(
        """
        import os, sys, warnings, vkrun
        from support import SCALE
        warnings.simplefilter("ignore", DeprecationWarning)
        scale = vkrun.kernel(SCALE)
        def in_child(*works):
            sys.stdout.flush()
            if pid := os.fork():
                assert os.waitpid(pid, 0)[1] == 0
                return
            for work in works:
                try:
                    print(work())
                except vkrun.Error as error:
                    print("fork" in str(error))
            sys.exit()
        in_child(lambda: vkrun.ones(1).item())
        x = vkrun.ones(1)
        in_child(x.numpy, lambda: x + x, lambda: vkrun.array([1]),
                 lambda: scale(x=x, factor=2, threads=1))
        print((x + x).item())
        """
    )
    assert printed.split() == ["1.0", "True", "True", "True", "True", "2.0"]


def test_threads_share_kernels_and_capture_apart():
    scale = vkrun.kernel(SCALE)

    def work(index):
        x = vkrun.full(100, float(index))
        for _ in range(10):
            with vkrun.capture() as graph:
                scale(x=x, factor=2, threads=100)
            graph.replay()
            x += 1
            assert x[0].item() == x[-1].item()
        return x

    with ThreadPoolExecutor(6) as pool:
        for index, x in enumerate(pool.map(work, range(6))):
            same(x, np.full(100, index * 1024 + 1023, np.float32))


class Hostile:
    def __index__(self):
        raise ValueError("no index")


def wrong_values():
    looped = []
    looped.append(looped)
    return [
        *(None, ..., True, 0, 1, -1, 2, 2**31, 2**62, 2**200, 0.5, float("nan"), 1j),
        *(
            "",
            "x",
            "\0",
            "\ud800",
            b"abc",
            (),
            (1, 2),
            (0, -1),
            [2**62] * 3,
            [None],
            looped,
            {},
            {1: 2},
        ),
        *(
            slice(None, None, 0),
            object(),
            Hostile(),
            np.float16,
            np.uint16,
            np.array("x"),
            np.zeros((2, 0)),
        ),
        *(
            vkrun.ones((2, 2)),
            vkrun.ones((1, 1, 2, 2)),
            vkrun.ones(2, int),
            vkrun.zeros((0, 2)),
            vkrun.ones(()),
        ),
        *(
            vkrun.zeros(2, [("a", "u1"), ("b", "f4")]),
            vkrun.broadcast_to(vkrun.ones(1), (2**40, 2**20)),
        ),
    ]


def callables():
    left_out = {"isdtype", "configure", "load_ipython_extension"}
    functions = [getattr(vkrun, name) for name in vkrun.__all__ if name not in left_out]
    x, scale = vkrun.ones((2, 2)), vkrun.kernel(SCALE)

    def call(x, factor, threads):
        scale(
            x=x, factor=factor, threads=threads if not isinstance(threads, int) else min(threads, 1)
        )

    methods = [
        x.__getitem__,
        x.__setitem__,
        x.__iadd__,
        x.view,
        x.reshape,
        x.transpose,
        call,
        scale.dtype,
    ]
    classes = [
        vkrun.Array,
        vkrun.Shader,
        vkrun.Weights,
        vkrun.Weights.quantized,
        vkrun.Rotary,
        vkrun.Results.load,
    ]
    return [it for it in functions if inspect.isfunction(it)] + methods + classes


@pytest.mark.parametrize("seed", [1])
def test_no_argument_crashes_or_panics(seed):
    rng, values, strange = random.Random(seed), wrong_values(), []
    # Work on the huge view would be right, and take for ever, unless its result is as huge.
    endless = "sum prod min max argmin argmax mean var std any all".split()
    endless += "sample top_k unstack bench compare".split()
    for function in callables():
        choices = values[:-1] if function.__name__ in endless else values
        parameters = inspect.signature(function).parameters.values()
        for _ in range(40):
            used = [
                it
                for it in parameters
                if it.kind != it.VAR_KEYWORD and (it.default is it.empty or rng.random() < 0.25)
            ]
            positional = [
                rng.choice(choices)
                for it in used
                if it.kind in (it.POSITIONAL_ONLY, it.VAR_POSITIONAL)
            ]
            if positional and rng.random() < 0.7:
                positional[0] = rng.choice(values[-7:-5])
            keywords = {
                it.name: rng.choice(choices)
                for it in used
                if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)
            }
            try:
                with warnings.catch_warnings(action="ignore"):
                    function(*positional, **keywords)
            except (vkrun.ValidationError, vkrun.DeviceError) as error:
                if not isinstance(error, MemoryError):
                    strange.append((function.__name__, error))
            except (vkrun.Error, TypeError, ValueError, BufferError, MemoryError):
                pass
            except BaseException as error:  # noqa: BLE001
                strange.append((function.__name__, error))
    assert not strange
    same(vkrun.ones(1) + 1, np.float32([2]))
