"""The matrix product, and the other operations of which networks are made."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from . import _native
from ._array import Array, Operand
from ._creation import Shape, asarray
from ._dtypes import FLOAT64, FLOATS, UINT32, DType, as_float, code_of, promote
from ._elementwise import where
from ._errors import ArgumentError, axis_of, count, pair, real
from ._shapes import squeeze

Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]


def floats(x: Operand, dtype: DType | None = None) -> Array:
    """Integers become `float32`."""
    value = asarray(x)
    return value.astype(as_float(value.dtype) if dtype is None else dtype, copy=False)


def optional_tensor(option: Operand | None, x: Array) -> Any:
    """The tensor of a bias, a mask or their like. It keeps its type unless just one has 64 bits."""
    if option is None:
        return None
    value = floats(option)
    return (floats(value, x.dtype) if FLOAT64 in (value.dtype, x.dtype) else value)._tensor


def counts(option: Operand | None) -> Any:
    """The tensor of positions or lengths."""
    if option is None:
        return None
    value = option if isinstance(option, Array) else asarray(option, UINT32)
    if value.dtype.kind not in "iu":
        raise ArgumentError(f"positions and lengths must be integers, not {value.dtype}")
    return (value.view(UINT32) if value.dtype.itemsize == 4 else value.astype(UINT32))._tensor


def as_mask(mask: Operand | None, x: Array) -> Any:
    value = None if mask is None else asarray(mask)
    if value is not None and value.dtype.kind == "b":
        value = where(value, 0.0, float("-inf"))
    return optional_tensor(value, x)


def matmul(
    x1: Operand,
    x2: Operand,
    /,
    *,
    bias: Operand | None = None,
    activation: Activation | None = None,
    residual: Operand | None = None,
    round_to_f16: bool = False,
    tune: bool = False,
) -> Array:
    """`activation(x1 @ x2 + bias) + residual`, of floats, in one dispatch.

    With `round_to_f16`, a product in `float32` may round its operands to use the matrix units. With
    `tune`, the tiles are timed for these shapes first, and the fastest is used from then on.
    """
    a, b = asarray(x1), asarray(x2)
    dtype = promote([a.dtype, b.dtype], [])
    if dtype not in FLOATS or not a.ndim or not b.ndim:
        raise ArgumentError(
            "a matrix product takes vectors or matrices of floats, "
            f"not {a.dtype} {a.shape} and {b.dtype} {b.shape}"
        )
    a, b = (it if it.dtype in FLOATS and dtype != FLOAT64 else floats(it, dtype) for it in (a, b))
    added = [axis for axis, it in ((-2, a), (-1, b)) if it.ndim == 1]
    if b.ndim == 1:
        b, residual = b[:, None], None if residual is None else asarray(residual)[..., None]
    elif a.ndim == 1 and residual is not None and (given := asarray(residual)).ndim > 1:
        residual = given[..., None, :]
    a = a[None] if a.ndim == 1 else a
    options = (
        optional_tensor(bias, a),
        activation,
        optional_tensor(residual, a),
        bool(round_to_f16),
        bool(tune),
    )
    product = Array(_native.matmul(code_of(dtype), a._tensor, b._tensor, *options), dtype)
    return squeeze(product, added) if added else product


def softmax(
    x: Operand, /, axis: int = -1, *, scale: float = 1.0, mask: Operand | None = None
) -> Array:
    """The softmax of `x * scale + mask`. A mask of booleans keeps the elements where it is true."""
    value = floats(x)
    along = axis_of(axis, value.ndim)
    return Array(
        _native.softmax(value._tensor, along, real(scale, "scale"), as_mask(mask, value)),
        value.dtype,
    )


def _normalize(
    name: str,
    x: Operand,
    weight: Operand | None,
    bias: Operand | None,
    epsilon: float,
    groups: int = 1,
) -> Array:
    value = floats(x)
    options = optional_tensor(weight, value), optional_tensor(bias, value), real(epsilon, "epsilon")
    return Array(
        _native.normalize(name, value._tensor, *options, count(groups, "groups")), value.dtype
    )


def layer_norm(
    x: Operand,
    /,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-5,
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias` along the last axis."""
    return _normalize("layer_norm", x, weight, bias, epsilon)


def rms_norm(
    x: Operand,
    /,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-5,
) -> Array:
    """`x / sqrt(mean(x * x) + epsilon) * weight + bias` along the last axis."""
    return _normalize("rms_norm", x, weight, bias, epsilon)


def group_norm(
    x: Operand,
    /,
    groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-5,
) -> Array:
    """Normalises `(batch, channels, ...)` over each group of channels and all later axes."""
    return _normalize("group_norm", x, weight, bias, epsilon, groups)


def conv2d(
    x: Operand,
    weight: Operand,
    /,
    bias: Operand | None = None,
    *,
    stride: Shape = 1,
    padding: Shape = 0,
    dilation: Shape = 1,
    groups: int = 1,
    activation: Activation | None = None,
) -> Array:
    """PyTorch's convolution of `(batch, channels, height, width)`, with any strides."""
    image, window = floats(x), floats(weight)
    dtype = promote([image.dtype, window.dtype], [])
    image, window = floats(image, dtype), floats(window, dtype)
    steps = pair(stride, "stride"), pair(padding, "padding"), pair(dilation, "dilation")
    options = optional_tensor(bias, image), *steps, count(groups, "groups"), activation
    return Array(_native.conv2d(image._tensor, window._tensor, *options), dtype)


def _pool(
    x: Array, window: Shape, stride: Shape | None, padding: Shape, count_padding: bool | None
) -> Array:
    code_of(x.dtype)
    steps = pair(window if stride is None else stride, "stride"), pair(padding, "padding")
    return Array(_native.pool2d(x._tensor, pair(window, "window"), *steps, count_padding), x.dtype)


def max_pool2d(
    x: Operand, /, window: Shape, *, stride: Shape | None = None, padding: Shape = 0
) -> Array:
    """The maximum of each window of the last two axes. By default, windows do not overlap."""
    return _pool(asarray(x), window, stride, padding, None)


def avg_pool2d(
    x: Operand,
    /,
    window: Shape,
    *,
    stride: Shape | None = None,
    padding: Shape = 0,
    count_padding: bool = True,
) -> Array:
    """The mean of each window of the last two axes. By default, the padding counts as zeros."""
    return _pool(floats(x), window, stride, padding, bool(count_padding))


def resize_nearest(x: Operand, /, size: Shape) -> Array:
    """`x` with that size for its last two axes, as in PyTorch's mode `nearest`."""
    value = asarray(x)
    code_of(value.dtype)
    return Array(_native.resize(value._tensor, pair(size, "size"), None), value.dtype)


def resize_bilinear(x: Operand, /, size: Shape, *, align_corners: bool = False) -> Array:
    """`x` with that size for its last two axes, as in PyTorch's mode `bilinear`."""
    value = floats(x)
    return Array(
        _native.resize(value._tensor, pair(size, "size"), bool(align_corners)), value.dtype
    )
