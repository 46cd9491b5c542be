"""Element types, which are NumPy's, and how they combine.

The operations compute with ten *native* types. An array of any other, such as `uint16` or a record,
is *opaque*: its tensor is of bytes, with one more axis for the bytes of an element.
"""

from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._errors import ArgumentError

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float

BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
UINT32: DType = np.dtype(np.uint32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

# The native module's number for each native type. NumPy has `bfloat16` only from `ml_dtypes`, so
# that is added when it is first seen.
CODES: dict[DType, int] = {
    np.dtype(name): code for code, name in enumerate(_native.TYPES) if name != "bfloat16"
}
FLOATS: set[DType] = {dtype for dtype in CODES if dtype.kind == "f"}


def dtype_of(given: Any) -> DType:
    """As `numpy.dtype`, in the host's byte order. Python's `float` and `int` have 32 bits."""
    if given is None or given is float:
        return FLOAT32
    if given is int:
        return INT32
    if isinstance(given, str) and given == "bfloat16":
        import ml_dtypes

        given = ml_dtypes.bfloat16
    try:
        dtype: DType = np.dtype(given)
    except (TypeError, ValueError, SyntaxError) as error:
        raise ArgumentError(f"that is no dtype: {error}") from None
    if dtype in CODES:
        return dtype
    if dtype.name == "bfloat16":
        CODES[dtype] = _native.TYPES.index("bfloat16")
        FLOATS.add(dtype)
    elif dtype.hasobject or dtype.kind not in "biufcV" or dtype.subdtype or not dtype.itemsize:
        raise ArgumentError(f"a device cannot hold elements of {dtype}")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def code_of(dtype: DType) -> int:
    if dtype not in CODES:
        raise ArgumentError(
            f"vkrun can store {dtype} and pass it to kernels, but computes only with "
            + ", ".join(_native.TYPES)
        )
    return CODES[dtype]


def carrier(dtype: DType, shape: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
    """The type and the shape of the tensor of such an array."""
    return (CODES[dtype], shape) if dtype in CODES else (CODES[UINT8], (*shape, dtype.itemsize))


def rank_of(dtype: DType) -> int:
    """Booleans are below integers, and those below floats."""
    code_of(dtype)
    return 2 if dtype in FLOATS else int(dtype != BOOL)


def promote(dtypes: list[DType], numbers: list[Number]) -> DType:
    """The array API's rules. Where they are silent, the highest kind keeps its own size."""
    own = max(map(rank_of, dtypes), default=-1)
    weak = max(
        (2 if isinstance(it, float) else int(type(it) is not bool) for it in numbers), default=0
    )
    if weak > own:
        return (BOOL, INT32, FLOAT32)[weak]
    highest = {dtype for dtype in dtypes if rank_of(dtype) == own}
    if len(highest) == 1:
        return highest.pop()
    if own == 2:
        return FLOAT64 if FLOAT64 in highest else FLOAT32
    common = np.result_type(*highest)
    return common if common in CODES else INT32


def as_float(dtype: DType) -> DType:
    return dtype if rank_of(dtype) == 2 else FLOAT32
