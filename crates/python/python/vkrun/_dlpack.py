"""DLPack. NumPy makes and takes the capsules, and the native module changes their labels."""

from typing import Any

import numpy as np

from . import _native
from ._array import Array
from ._creation import array
from ._errors import ArgumentError
from ._records import byte_strides

# DLPack's devices, and its codes for kinds of type.
HOST = (1, 0)
_CUDA = 2
_UNSIGNED, _BFLOAT = 1, 4


def device_of(x: Array) -> tuple[int, int]:
    ordinal = x._tensor.cuda_device()
    return HOST if ordinal is None else (_CUDA, ordinal)


def cuda_interface(x: Array) -> dict[str, Any]:
    """The array's work is done by then, so there is no stream to wait for."""
    return {
        "version": 3,
        "data": (x._tensor.cuda_address(), False),
        "shape": x.shape,
        "strides": tuple(byte_strides(x)),
        "typestr": x.dtype.str,
        "descr": x.dtype.descr,
    }


class _Disguised:
    """Shows CUDA's memory to NumPy as the host's. NumPy only wraps it and keeps it alive."""

    def __init__(self, x: Array) -> None:
        self.array = x
        self.__array_interface__ = cuda_interface(x)


def export(
    x: Array, max_version: tuple[int, int] | None, device: tuple[int, int] | None, copy: bool | None
) -> Any:
    own = device_of(x)
    target = own if device is None else (int(device[0]), int(device[1]))
    if target not in (own, HOST):
        raise BufferError(f"the array cannot be exported to DLPack's device {target}")
    if target == HOST and copy is False:
        raise BufferError("an array reaches the host only as a copy")
    is_bfloat = x.dtype.name == "bfloat16"
    bits = x.view(np.uint16) if is_bfloat else x
    if target == HOST:
        data = bits.numpy()
    else:
        data = np.asarray(_Disguised(array(bits, exportable=True) if copy else bits))
    capsule = data.__dlpack__(max_version=max_version)
    _native.relabel(
        capsule, None if target == HOST else target[1], (_UNSIGNED, _BFLOAT) if is_bfloat else None
    )
    return capsule


class _AsBits:
    """Hands a producer's `bfloat16` to NumPy as `uint16`."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.is_bfloat = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        self.is_bfloat = _native.relabel(capsule, None, (_BFLOAT, _UNSIGNED))
        return capsule


def from_dlpack(x: Any, /, *, copy: bool | None = None) -> Array:
    """A copy of an array of NumPy, PyTorch, CuPy, JAX or any other library with DLPack.

    It goes through the host. `bfloat16` needs the package `ml_dtypes`.
    """
    if isinstance(x, Array):
        return x.copy() if copy else x
    if not hasattr(x, "__dlpack__") or not hasattr(x, "__dlpack_device__"):
        raise ArgumentError(f"a {type(x).__name__} does not offer DLPack")
    if copy is False:
        raise BufferError("an array reaches the device only as a copy")
    if isinstance(x, np.ndarray):
        return array(x)
    producer = _AsBits(x)
    data = np.from_dlpack(producer, device=None if x.__dlpack_device__()[0] == HOST[0] else "cpu")
    if producer.is_bfloat:
        import ml_dtypes

        data = data.view(ml_dtypes.bfloat16)
    return array(data)
