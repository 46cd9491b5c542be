"""The array. It holds memory and a layout; its methods are the functions of the other modules."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._dtypes import CODES, DType, carrier
from ._errors import ArgumentError

Axes: TypeAlias = int | Sequence[int] | None


def host_bytes(data: NDArray[Any]) -> NDArray[np.uint8]:
    """A view if `data` is contiguous, and otherwise a copy."""
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8)


def _operator(function: str, reflected: bool = False) -> Callable[[Array, Operand], Array]:
    def method(self: Array, other: Operand) -> Array:
        if not isinstance(other, _OPERAND_TYPES):
            return NotImplemented  # type: ignore[no-any-return]
        apply: Callable[[Operand, Operand], Array] = _OPERATORS[function]
        return apply(other, self) if reflected else apply(self, other)

    return method


def _in_place(function: str) -> Callable[[Array, Operand], Array]:
    def method(self: Array, other: Operand) -> Array:
        return _elementwise.update(self, _OPERATORS[function], other)

    return method


class Array:
    """An n-dimensional array on the device. Make one with `array`, `zeros` and their like.

    Work on it is queued, and runs in the order of the calls. Only reading it waits.
    """

    __slots__ = ("__weakref__", "_dtype", "_step", "_tensor")
    # Only a `Lazy` has it.
    _step: tuple[Any, ...] | None
    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    def __init__(self, tensor: _native.Tensor, dtype: DType) -> None:
        if type(tensor) is not _native.Tensor:
            raise ArgumentError("make an array with `vkrun.array`")
        self._tensor = tensor
        self._dtype = dtype

    @property
    def dtype(self) -> DType:
        """The type of its elements, as NumPy has it."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._tensor.shape if self._dtype in CODES else self._tensor.shape[:-1]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of its elements."""
        return self.size * self._dtype.itemsize

    @property
    def device(self) -> _runtime.Device:
        """The device that holds it."""
        return _runtime.current_device()

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Array:
        """A view with the last two axes exchanged."""
        return _shapes.matrix_transpose(self)

    @property
    def _strides(self) -> tuple[int, ...]:
        """They count the elements of the tensor, as its offset does."""
        return self._tensor.strides[: self.ndim]

    def _view(self, shape: Sequence[int], strides: Sequence[int], skipped: int = 0) -> Array:
        code, whole = carrier(self._dtype, tuple(shape))
        offset = self._tensor.offset + skipped if all(shape) else 0
        steps = (*strides, 1)[: len(whole)]
        return Array(self._tensor.view(code, whole, steps, offset), self._dtype)

    def numpy(self) -> NDArray[Any]:
        """Waits for the work that writes it, and gives a copy on the host."""
        if _native.is_capturing():
            raise ArgumentError(
                "an array cannot be read during a capture, since nothing runs until the graph is "
                "replayed; a mask as an index reads one, and so does an array in place of a number"
            )
        data = np.empty(self.shape, self._dtype)
        self._tensor.read_into(host_bytes(data))
        return data

    def item(self) -> Any:
        """Its one element, as a Python number."""
        if self.size != 1:
            raise ArgumentError(f"an array of shape {self.shape} is not one number")
        return self.numpy().item()

    def tolist(self) -> Any:
        """Its elements, as nested lists."""
        return self.numpy().tolist()

    def copy(self) -> Array:
        """A contiguous copy on the device."""
        code, _ = carrier(self._dtype, ())
        return Array(_native.elementwise(("copy", code, self._tensor)), self._dtype)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """See `vkrun.astype`."""
        return _elementwise.astype(self, dtype, copy=copy)

    def view(self, dtype: DTypeLike) -> Array:
        """The same bytes as another type. For another size, the last axis must be contiguous."""
        return _records.reinterpret(self, dtype)

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """See `vkrun.reshape`."""
        sizes = shape[0] if len(shape) == 1 else shape
        return _shapes.reshape(self, sizes)  # type: ignore[arg-type]

    def flatten(self) -> Array:
        """A copy with one axis."""
        return _shapes.reshape(self, -1, copy=True)

    def squeeze(self, axis: Axes = None) -> Array:
        """See `vkrun.squeeze`."""
        return _shapes.squeeze(self, axis)

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        """A view with the axes in this order, or else reversed."""
        order = axes[0] if len(axes) == 1 else axes or None
        chosen = range(self.ndim)[::-1] if order is None else order
        return _shapes.permute_dims(self, chosen)  # type: ignore[arg-type]

    # NumPy's functions of these names call the methods, and pass them `out=None`.

    def sum(
        self,
        axis: Axes = None,
        *,
        dtype: DTypeLike | None = None,
        keepdims: bool = False,
        out: None = None,
    ) -> Array:
        """See `vkrun.sum`."""
        return _reductions.sum(_checked(self, out), axis, dtype=dtype, keepdims=keepdims)

    def mean(
        self,
        axis: Axes = None,
        *,
        dtype: DTypeLike | None = None,
        keepdims: bool = False,
        out: None = None,
    ) -> Array:
        """See `vkrun.mean`."""
        x = self if dtype is None else self.astype(dtype, copy=False)
        return _reductions.mean(_checked(x, out), axis, keepdims=keepdims)

    def var(
        self,
        axis: Axes = None,
        *,
        ddof: int = 0,
        keepdims: bool = False,
        dtype: None = None,
        out: None = None,
    ) -> Array:
        """See `vkrun.var`. `ddof` is NumPy's name for its correction."""
        return _reductions.var(_checked(self, out, dtype), axis, correction=ddof, keepdims=keepdims)

    def std(
        self,
        axis: Axes = None,
        *,
        ddof: int = 0,
        keepdims: bool = False,
        dtype: None = None,
        out: None = None,
    ) -> Array:
        """See `vkrun.std`."""
        return _reductions.std(_checked(self, out, dtype), axis, correction=ddof, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False, out: None = None) -> Array:
        """See `vkrun.min`."""
        return _reductions.min(_checked(self, out), axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False, out: None = None) -> Array:
        """See `vkrun.max`."""
        return _reductions.max(_checked(self, out), axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False, out: None = None) -> Array:
        """See `vkrun.argmin`."""
        return _reductions.argmin(_checked(self, out), axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False, out: None = None) -> Array:
        """See `vkrun.argmax`."""
        return _reductions.argmax(_checked(self, out), axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False, out: None = None) -> Array:
        """See `vkrun.any`."""
        return _reductions.any(_checked(self, out), axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False, out: None = None) -> Array:
        """See `vkrun.all`."""
        return _reductions.all(_checked(self, out), axis, keepdims=keepdims)

    def __getitem__(self, key: Any) -> Array:
        return _indexing.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _indexing.put(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool((self == value).any())

    __add__, __radd__, __iadd__ = _operator("add"), _operator("add", True), _in_place("add")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __isub__ = _in_place("subtract")
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __imul__ = _in_place("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __itruediv__ = _in_place("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __ifloordiv__ = _in_place("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __imod__ = _in_place("remainder")
    __pow__, __rpow__, __ipow__ = _operator("pow"), _operator("pow", True), _in_place("pow")
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __iand__ = _in_place("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __ior__ = _in_place("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __ixor__ = _in_place("bitwise_xor")
    __lshift__, __rlshift__ = _operator("bitwise_left_shift"), _operator("bitwise_left_shift", True)
    __ilshift__ = _in_place("bitwise_left_shift")
    __rshift__ = _operator("bitwise_right_shift")
    __rrshift__ = _operator("bitwise_right_shift", True)
    __irshift__ = _in_place("bitwise_right_shift")
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __imatmul__ = _in_place("matmul")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]

    def __neg__(self) -> Array:
        return _elementwise.negative(self)

    def __pos__(self) -> Array:
        return _elementwise.positive(self)

    def __abs__(self) -> Array:
        return _elementwise.abs(self)

    def __invert__(self) -> Array:
        return _elementwise.bitwise_invert(self)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self._dtype.kind not in "iu" or self.shape:
            raise ArgumentError("only an integer array with no axes is an index")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        if _native.is_capturing() or self.nbytes > 64 << 20:
            return f"Array(shape={self.shape}, dtype={self._dtype})"
        values = np.array2string(self.numpy(), separator=", ", prefix="Array(")
        return f"Array({values}, dtype={self._dtype})"

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _creation.array, (self.numpy(),)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an array on the device reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's functions that vkrun has too run on the device, and all else on the host."""
        name = _UFUNCS.get(ufunc.__name__, ufunc.__name__)
        if method == "__call__" and not options and name in _OPERATORS:
            return _OPERATORS[name](*inputs)
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(it, Array) for it in written):
            raise ArgumentError("NumPy cannot write an array on the device; assign its result")
        inputs = tuple(it.numpy() if isinstance(it, Array) else it for it in inputs)
        options = {key: it.numpy() if isinstance(it, Array) else it for key, it in options.items()}
        return getattr(ufunc, method)(*inputs, **options)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        import vkrun

        return vkrun

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return _dlpack.export(self, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if _dlpack.device_of(self) == _dlpack.HOST:
            raise AttributeError("only an exportable array on an NVIDIA GPU is CUDA memory")
        return _dlpack.cuda_interface(self)


Operand: TypeAlias = Array | NDArray[Any] | np.generic | Sequence[Any] | bool | int | float
_OPERAND_TYPES = (Array, int, float, np.ndarray, np.generic, list, tuple)


def _checked(x: Array, *unsupported: None) -> Array:
    """`x`, if none of NumPy's options that vkrun lacks is given."""
    if any(it is not None for it in unsupported):
        raise ArgumentError("that option of NumPy's is not supported; convert or assign the result")
    return x


# These modules import `Array` themselves, so they come after it.
from . import (
    _composed,
    _creation,
    _dlpack,
    _elementwise,
    _indexing,
    _layers,
    _records,
    _reductions,
    _runtime,
    _shapes,
)

_OPERATORS = {**vars(_elementwise), **vars(_composed), "matmul": _layers.matmul}
# NumPy's own names, where they are not the standard's.
_UFUNCS = {
    "absolute": "abs",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}
