"""Vulkan compute shaders, arrays and benchmarks on any GPU.

    scale = vkrun.kernel("scale.comp")
    x = vkrun.array(np.float32([1, 2, 3]))
    scale(x=x, factor=2, threads=3)
    print(x.numpy())

`docs/python.md` is the manual.
"""

from numpy import bool, float16, float32, float64, int8, int32, int64, uint8, uint32

from ._array import Array
from ._bench import bench, compare
from ._creation import (
    arange,
    array,
    asarray,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    normal,
    ones,
    ones_like,
    uniform,
    zeros,
    zeros_like,
)
from ._dlpack import from_dlpack
from ._elementwise import (
    abs,
    add,
    astype,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    clip,
    cos,
    divide,
    equal,
    erf,
    exp,
    floor,
    floor_divide,
    fmod,
    gelu,
    gelu_tanh,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log10,
    log2,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    positive,
    pow,
    reciprocal,
    relu,
    remainder,
    result_type,
    round,
    rsqrt,
    sigmoid,
    sign,
    silu,
    sin,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from ._errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    FileError,
    Finding,
    IndexingError,
    OutOfMemoryError,
    ValidationError,
    ValidationWarning,
)
from ._fusion import fuse
from ._graph import Graph, capture
from ._image import Image, Sampler, image
from ._indexing import index_add, nonzero, put_along_axis, take, take_along_axis
from ._kernel import Kernel, kernel
from ._layers import (
    avg_pool2d,
    conv2d,
    group_norm,
    layer_norm,
    matmul,
    max_pool2d,
    resize_bilinear,
    resize_nearest,
    rms_norm,
    softmax,
)
from ._notebook import load_ipython_extension
from ._profile import Profile, profile
from ._reductions import (
    all,
    any,
    argmax,
    argmin,
    argsort,
    cumulative_sum,
    max,
    mean,
    min,
    prod,
    sort,
    std,
    sum,
    top_k,
    var,
)
from ._results import Comparison, Results
from ._runtime import Device, Memory, configure, current_device, devices, memory, synchronize, trim
from ._shader import Shader
from ._shapes import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    concat,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    pad,
    permute_dims,
    repeat,
    reshape,
    roll,
    squeeze,
    stack,
    tile,
    tril,
    triu,
    unstack,
)
from ._transformer import Rotary, Weights, attention, dequantize, linear, rotate, sample
from ._native import VERSION as __version__
from ._notebook import join_running_shell as _join_running_shell

# fmt: off
__all__ = [
    "ArgumentError", "Array", "Comparison", "CompileError", "Device", "DeviceError", "Error",
    "FileError", "Finding", "Graph", "Image", "IndexingError", "Kernel", "Memory",
    "OutOfMemoryError", "Profile", "Results", "Rotary", "Sampler", "Shader", "ValidationError",
    "ValidationWarning", "Weights", "__version__", "abs", "add", "all", "any", "arange", "argmax",
    "argmin", "argsort", "array", "asarray", "astype", "attention", "avg_pool2d", "bench",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "capture",
    "ceil", "clip", "compare", "concat", "configure", "conv2d", "cos", "cumulative_sum",
    "current_device", "dequantize", "devices", "divide", "empty", "empty_like", "equal", "erf",
    "exp", "expand_dims", "eye", "flip", "float16", "float32", "float64", "floor", "floor_divide",
    "fmod", "from_dlpack", "full", "full_like", "fuse", "gelu", "gelu_tanh", "greater",
    "greater_equal", "group_norm", "image", "index_add", "int32", "int64", "int8", "isfinite",
    "isinf", "isnan", "kernel", "layer_norm", "less", "less_equal", "linear", "linspace",
    "load_ipython_extension", "log", "log10", "log2", "logical_and", "logical_not", "logical_or",
    "logical_xor", "matmul", "matrix_transpose", "max", "max_pool2d", "maximum", "mean", "memory",
    "min", "minimum", "moveaxis", "multiply", "negative", "nonzero", "normal", "not_equal", "ones",
    "ones_like", "pad", "permute_dims", "positive", "pow", "prod", "profile", "put_along_axis",
    "reciprocal", "relu", "remainder", "repeat", "reshape", "resize_bilinear", "resize_nearest",
    "result_type", "rms_norm", "roll", "rotate", "round", "rsqrt", "sample", "sigmoid", "sign",
    "silu", "sin", "softmax", "sort", "sqrt", "square", "squeeze", "stack", "std", "subtract",
    "sum", "synchronize", "take", "take_along_axis", "tan", "tanh", "tile", "top_k", "tril", "trim",
    "triu", "trunc", "uint32", "uint8", "uniform", "unstack", "var", "where", "zeros", "zeros_like",
]
# fmt: on

# Tracebacks and pickles then have the public names.
for _name in __all__:
    if getattr(globals()[_name], "__module__", "").startswith("vkrun._"):
        globals()[_name].__module__ = "vkrun"

_join_running_shell()
