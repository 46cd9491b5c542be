"""Adds two NumPy arrays on the best device: `python3 add.py PREFIX/lib/libvkrun.so`."""

import ctypes
import sys
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_void_p, sizeof

import numpy as np

SOURCE = b"""#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < y.length()) y[i] += x[i];
}
"""


class Binding(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("buffer", c_void_p))


class Arguments(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("bindings", POINTER(Binding)),
        ("binding_count", c_size_t),
        ("constants", c_void_p),
        ("constant_count", c_size_t),
        ("grid_unit", c_uint32),
        ("grid_dimensions", c_uint32),
        ("grid", c_size_t * 3),
    )


library = ctypes.CDLL(sys.argv[1])
library.vkrun_last_error.restype = c_char_p


def call(name: str, *arguments: object) -> None:
    if library[f"vkrun_{name}"](*arguments) != 0:
        raise RuntimeError(library.vkrun_last_error().decode())


def create(name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def main() -> None:
    runtime, device = create("runtime_create", None), c_size_t()
    call("device_select", runtime, None, byref(device))
    context = create("context_create", runtime, device)
    shader = create("shader_from_glsl", SOURCE)
    kernel = create("kernel_create", context, shader, None)

    x, y = np.random.default_rng(0).random((2, 1000), dtype=np.float32)
    size = c_size_t(y.nbytes)
    buffers = [create("buffer_upload", context, a.ctypes, size) for a in (x, y)]
    bindings = (Binding * 2)(Binding(b"x", buffers[0]), Binding(b"y", buffers[1]))
    arguments = Arguments(sizeof(Arguments), bindings, 2, grid_dimensions=1, grid=(y.size,))
    call("dispatch", context, kernel, byref(arguments))
    total = np.empty_like(y)
    call("buffer_read", buffers[1], c_size_t(0), total.ctypes, size)
    np.testing.assert_array_equal(total, x + y)
    print(f"{total.size} sums are right")

    for buffer in buffers:
        library.vkrun_buffer_destroy(buffer)
    library.vkrun_kernel_destroy(kernel)
    library.vkrun_shader_destroy(shader)
    library.vkrun_context_destroy(context)
    library.vkrun_runtime_destroy(runtime)


if __name__ == "__main__":
    main()
