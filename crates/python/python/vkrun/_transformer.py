"""The layers of a transformer: quantised weights, attention, rotary embeddings and sampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._array import Array, Operand, host_bytes
from ._dtypes import FLOAT32, INT32, UINT32, code_of, dtype_of
from ._errors import ArgumentError, count, real, shape_of, text
from ._layers import Activation, as_mask, counts, floats, optional_tensor


class Weights:
    """The `(outputs, inputs)` matrix of a `linear` layer, as floats or quantised."""

    shape: tuple[int, ...]
    """Its outputs and its inputs."""

    def __init__(self, matrix: Operand, /) -> None:
        """A view of a matrix of floats."""
        value = floats(matrix)
        self._matrix: Array | None = value
        self._native, self.shape = _native.Weights.of(value._tensor), value.shape

    def __reduce__(self) -> tuple[Any, ...]:
        if self._matrix is None:
            raise ArgumentError("quantised weights do not pickle; send their bytes")
        return Weights, (self._matrix,)

    @classmethod
    def quantized(cls, blocks: Any, /, quantization: str, shape: Sequence[int]) -> Self:
        """Uploads the bytes of a GGUF tensor, of a type such as `Q4_0`, `Q8_0` or `Q4_K`."""
        self = cls.__new__(cls)
        self._matrix, self.shape = None, shape_of(shape)
        if len(self.shape) != 2 or not isinstance(
            blocks, bytes | bytearray | memoryview | np.ndarray
        ):
            raise ArgumentError("quantised weights are bytes, with a shape of (outputs, inputs)")
        data = host_bytes(
            np.asarray(blocks if isinstance(blocks, np.ndarray) else memoryview(blocks))
        )
        self._native = _native.Weights.upload(text(quantization, "quantization"), data, self.shape)
        return self


def _weights(given: Weights | Operand) -> _native.Weights:
    return (given if isinstance(given, Weights) else Weights(given))._native


class Rotary:
    """The angles of a rotary embedding: pair `i` of a head turns by `position * frequencies[i]`."""

    def __init__(
        self,
        positions: Operand,
        frequencies: Operand,
        layout: Literal["halves", "interleaved"] = "halves",
    ) -> None:
        if text(layout, "layout") not in ("halves", "interleaved"):
            raise ArgumentError(f"the layout is `halves` or `interleaved`, not {layout!r}")
        rates = floats(frequencies, FLOAT32)._tensor
        self._native = _native.Rotary(counts(positions), rates, layout == "interleaved")


def _angles(rotary: Rotary) -> _native.Rotary:
    if not isinstance(rotary, Rotary):
        raise ArgumentError(f"the angles must be a `vkrun.Rotary`, not {type(rotary).__name__}")
    return rotary._native


def rotate(x: Operand, rotary: Rotary, /) -> Array:
    """Rotates each head of `(..., heads, size)`. The positions broadcast to the leading axes."""
    value = floats(x)
    return Array(_angles(rotary).rotate(value._tensor), value.dtype)


def dequantize(
    weights: Weights, /, rows: Operand | None = None, dtype: DTypeLike | None = None
) -> Array:
    """The values of the weights, or of some rows of them, as in an embedding."""
    element = dtype_of(dtype)
    return Array(_weights(weights).dequantize(code_of(element), counts(rows)), element)


def linear(
    x: Operand,
    weights: Weights | Operand,
    /,
    bias: Operand | None = None,
    *,
    rms_norm: Operand | None = None,
    epsilon: float = 1e-5,
    activation: Activation | None = None,
    times: Weights | Operand | None = None,
    rotate: Rotary | None = None,
    residual: Operand | None = None,
    round_to_f16: bool = False,
) -> Array:
    """`x @ weights.T`. For a few rows, it is one dispatch with all of these, in their order:

    `x` is normalised with the weight `rms_norm`; the `bias` is added; the `activation` is applied;
    the result is multiplied by a second product, with the weights `times`; its heads are rotated;
    and the `residual` is added. `round_to_f16` trades the digits beyond `float16` for speed.
    """
    value = floats(x)
    result = _native.linear(
        value._tensor,
        _weights(weights),
        optional_tensor(rms_norm, value),
        real(epsilon, "epsilon"),
        optional_tensor(bias, value),
        activation,
        None if times is None else _weights(times),
        None if rotate is None else _angles(rotate),
        optional_tensor(residual, value),
        bool(round_to_f16),
    )
    return Array(result, value.dtype)


def attention(
    queries: Operand,
    keys: Operand,
    values: Operand,
    /,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    mask: Operand | None = None,
    length: Operand | None = None,
) -> Array:
    """`softmax(queries @ keys.mT * scale + mask) @ values`, on `(..., heads, tokens, size)`.

    The keys may have fewer heads. With `causal`, the last query is at the last key, as with a
    cache. A query sees only the keys less than `window` places away, and only the first `length` of
    all. That is one number, or one for each sequence, and may be an array.
    """
    value, cache = floats(queries), floats(keys)
    if isinstance(length, Array) and length.size == 1:
        length = length.reshape(())
    result = _native.attention(
        value._tensor,
        cache._tensor,
        floats(values, cache.dtype)._tensor,
        None if scale is None else real(scale, "scale"),
        bool(causal),
        None if window is None else count(window, "window"),
        as_mask(mask, value),
        counts(length),
    )
    return Array(result, value.dtype)


def sample(
    logits: Operand,
    /,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float | None = None,
    seed: int = 0,
    counter: Operand | None = None,
) -> Array:
    """Draws an index along the last axis, with the probabilities `softmax(logits / temperature)`.

    The same `seed` and `counter` give the same draw. The counter is read on the device, so each
    replay of a graph can have its own.
    """
    result = _native.sample(
        floats(logits)._tensor,
        real(temperature, "temperature"),
        count(top_k, "top_k"),
        None if top_p is None else real(top_p, "top_p"),
        count(seed, "seed", 64),
        counts(counter),
    )
    return Array(result, UINT32).view(INT32)
