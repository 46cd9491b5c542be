"""Maps a kernel over a `dask.array`: `python map_blocks.py [SCHEDULER]`.

Without a scheduler's address it starts two workers here.
Needs: pip install 'dask[array,distributed]'
"""

import sys

import dask.array as da
import numpy as np
from dask.distributed import Client
from numpy.typing import NDArray

import vkrun

COLLATZ = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Starts { uint starts[]; };
layout(binding = 1) writeonly buffer Steps { uint steps[]; };

void main() {
    uint i = gl_GlobalInvocationID.x, count = 0;
    if (i >= starts.length()) return;
    for (uint n = starts[i]; n > 1; count++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    steps[i] = count;
}
"""


def count_steps(starts: NDArray[np.uint32], kernel: vkrun.Kernel) -> NDArray[np.uint32]:
    """Runs on a worker, and so on the GPU that is visible there."""
    steps = np.empty_like(starts)
    kernel(starts=starts, steps=steps, threads=starts.size)
    return steps


if __name__ == "__main__":
    # This process only compiles the shader, and needs no GPU. The kernel travels as a pickle.
    collatz = vkrun.kernel(COLLATZ, name="collatz")
    with Client(sys.argv[1]) if sys.argv[1:] else Client(n_workers=2, dashboard_address=None):
        starts = da.arange(100_000, chunks=12_500, dtype=np.uint32)
        steps = starts.map_blocks(count_steps, collatz, meta=np.empty(0, np.uint32))
        start, most = da.compute(steps.argmax(), steps.max())
    print(f"{start} takes the longest to reach 1: {most} steps")
