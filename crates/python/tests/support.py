"""Shaders, data and comparisons that the tests share."""

from pathlib import Path

import ml_dtypes
import numpy as np

import vkrun

ROOT = Path(__file__).parents[3]
EXAMPLES = Path(__file__).parents[1] / "examples"

FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16, np.float64]
INTEGERS = [np.int32, np.uint32, np.int64, np.int8, np.uint8]

# Settings for benchmarks whose times do not matter.
QUICK = dict(warm_up=0, min_time=0, max_time=0)

SCALE = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(push_constant) uniform Constants { float factor; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) x[i] *= factor;
}
"""

SAXPY = """#version 450
layout(local_size_x = WG) in;
layout(constant_id = 0) const uint ITEMS = 1;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Constants { float a; uint n; };
void main() {
    for (uint i = gl_GlobalInvocationID.x * ITEMS, j = 0; j < min(ITEMS, 4) && i < n; i++, j++) {
        y[i] += a * x[i];
    }
}
"""


def glsl(declarations, body, size=1):
    """A kernel whose `body` has its invocation's index in `i`."""
    return (
        f"#version 450\n{declarations}\nlayout(local_size_x = {size}) in;\n"
        f"void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}\n"
    )


def random(rng, shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(-9 if dtype.kind == "i" else 0, 10, shape)).astype(dtype)
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def same(found, expected):
    """The very values, shape and type."""
    assert type(found) is vkrun.Array
    np.testing.assert_array_equal(found.numpy(), np.asarray(expected), strict=True)


def close(found, expected, dtype=np.float32, ulps=16):
    """Within a few steps of `dtype`, at the size of the value or else of 1."""
    assert (found.dtype, found.shape) == (dtype, np.shape(expected))
    step = float(ml_dtypes.finfo(dtype).eps) * (1 if np.dtype(dtype).itemsize == 2 else ulps)
    np.testing.assert_allclose(found.numpy().astype(float), expected, rtol=step, atol=step)
