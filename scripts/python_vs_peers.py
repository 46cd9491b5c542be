#!/usr/bin/env python3
"""Times small calls from Python in vkrun, CuPy and PyTorch, on one NVIDIA GPU, and prints a table.

A sample is the wall time of a loop of calls and one wait, over the number of calls. The libraries
take turns, and a figure is the median sample. Every result is checked.

Needs: the vkrun wheel, CuPy and PyTorch.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
import torch

import vkrun

LENGTH = 1024
CALLS = 10_000
SAMPLES = 21
WARM_UP_S = 1.0

GLSL = """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Constants { float a; uint n; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] += a * x[i];
}"""
CUDA = """extern "C" __global__ void saxpy(const float *x, float *y, float a, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""


@dataclass
class Side:
    """`loop` makes `CALLS` calls, and gives an array of which every element must be `expected`."""

    name: str
    loop: Callable[[], Any]
    wait: Callable[[], object]
    expected: float

    def sample(self) -> float:
        self.wait()
        start = time.perf_counter()
        result = self.loop()
        self.wait()
        seconds = time.perf_counter() - start
        if result.tolist() != [self.expected] * LENGTH:
            raise SystemExit(f"{self.name} gave wrong values")
        return seconds / CALLS


def kernel_calls() -> tuple[Side, Side]:
    ours, theirs = vkrun.kernel(GLSL), cupy.RawKernel(CUDA, "saxpy")

    def with_vkrun() -> Any:
        x, y = vkrun.ones(LENGTH), vkrun.zeros(LENGTH)
        for _ in range(CALLS):
            ours(x=x, y=y, a=2.0, n=LENGTH, threads=LENGTH)
        return y

    def with_cupy() -> Any:
        x, y = cupy.ones(LENGTH, np.float32), cupy.zeros(LENGTH, np.float32)
        grid, block, arguments = (LENGTH // 256,), (256,), (x, y, np.float32(2), np.uint32(LENGTH))
        for _ in range(CALLS):
            theirs(grid, block, arguments)
        return y

    return (
        Side("vkrun", with_vkrun, vkrun.synchronize, 2 * CALLS),
        Side("CuPy's `RawKernel`", with_cupy, cupy.cuda.Device().synchronize, 2 * CALLS),
    )


def additions(x: Any, y: Any) -> Callable[[], Any]:
    def loop() -> Any:
        for _ in range(CALLS):
            total = x + y
        return total

    return loop


def cases() -> Iterator[tuple[str, Side, Side]]:
    yield "A kernel call", *kernel_calls()
    ours = additions(vkrun.ones(LENGTH), vkrun.ones(LENGTH))
    theirs = additions(torch.ones(LENGTH, device="cuda"), torch.ones(LENGTH, device="cuda"))
    yield (
        "`x + y`",
        Side("vkrun", ours, vkrun.synchronize, 2),
        Side("PyTorch", theirs, torch.cuda.synchronize, 2),
    )


def main() -> None:
    torch.set_grad_enabled(False)
    device = vkrun.current_device()
    print(
        f"{device.name}, driver {device.driver_version}; "
        f"CuPy {cupy.__version__}, PyTorch {torch.__version__}\n"
    )
    print("| Call | vkrun, µs | Beside it | µs | Ratio |\n| --- | --: | --- | --: | --: |")
    for name, ours, theirs in cases():
        start = time.perf_counter()
        while time.perf_counter() - start < WARM_UP_S:
            ours.sample()
            theirs.sample()
        samples = [(ours.sample(), theirs.sample()) for _ in range(SAMPLES)]
        own, other = (1e6 * statistics.median(it) for it in zip(*samples, strict=True))
        print(f"| {name} | {own:.2f} | {theirs.name} | {other:.2f} | {own / other:.2f} |")


if __name__ == "__main__":
    main()
