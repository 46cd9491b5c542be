"""Making arrays, their views, and their way to and from other libraries."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from support import FLOATS, INTEGERS, close, random, same

import vkrun

PARTICLE = np.dtype([("position", "f4", 3), ("mass", "f4"), ("id", "u2"), ("charge", "f4")])


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, np.bool_, np.int16, np.uint64, np.complex64])
def test_any_type_and_strides_come_back_the_same(rng, dtype):
    a = random(rng, (4, 5, 6), dtype)
    for view in (a, a.T, a[::-1, 1::2], np.broadcast_to(a[0], (3, 5, 6)), a[:0], a[1, 2, 3]):
        same(vkrun.array(view), view)
    same(vkrun.array(a).T[1:, ::-2], a.T[1:, ::-2])
    same(pickle.loads(pickle.dumps(vkrun.array(a)[1])), a[1])


def test_pythons_numbers_get_32_bits():
    same(vkrun.array([[1, 2]]), np.int32([[1, 2]]))
    same(vkrun.array([1, 2.5]), np.float32([1, 2.5]))
    same(vkrun.array(True), True)
    same(vkrun.array(range(2)), np.int32([0, 1]))
    same(vkrun.array([np.float64([1])]), np.float64([[1]]))
    same(vkrun.array(np.array([1, 2], ">i4")), np.int32([1, 2]))
    for wrong in ([2**31], ["a"], [[1], [2, 3]], None):
        with pytest.raises(vkrun.ArgumentError):
            vkrun.array(wrong)


def test_arrays_are_made_as_numpy_makes_them():
    for name, arguments in [
        ("zeros", [(2, 3)]),
        ("ones", [4]),
        ("full", [(2, 2), 7]),
        ("arange", [5]),
        ("arange", [9, -3, -4]),
        ("arange", [3, 1]),
        ("eye", [2, 4, 1]),
        ("linspace", [0, 8, 5]),
        ("zeros_like", [np.int8([1, 2])]),
        ("ones_like", [np.int8([1, 2])]),
        ("full_like", [np.int8([1, 2]), 3]),
    ]:
        for dtype in (np.float32, np.int8):
            same(
                getattr(vkrun, name)(*arguments, dtype=dtype),
                getattr(np, name)(*arguments, dtype=dtype),
            )
    close(vkrun.arange(0.5, 2, 0.25), np.arange(0.5, 2, 0.25))
    same(vkrun.arange(2**40, 2**40 + 2, dtype=np.int64), [2**40, 2**40 + 1])
    same(vkrun.arange(1e9, 1e9 + 2.5, dtype=np.int32), np.int32([0, 1, 2]) + 10**9)
    assert (vkrun.empty((2, 0)).shape, vkrun.empty_like([1]).dtype) == ((2, 0), np.int32)


def test_random_numbers_follow_their_seed():
    uniform, normal = (
        vkrun.uniform(40_000, seed=1).numpy(),
        vkrun.normal((200, 200), seed=1).numpy(),
    )
    assert 0 <= uniform.min() < uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.01
    assert abs(normal.mean()) < 0.02 and abs(normal.std() - 1) < 0.02
    same(vkrun.uniform(9, seed=vkrun.array(1)), uniform[:9])
    assert (vkrun.uniform(9, seed=2).numpy() != uniform[:9]).all()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("reshape", [(4, -1)]),
        ("permute_dims", [(2, 0, -1, 1)]),
        ("moveaxis", [(0, 1), (-1, 0)]),
        ("matrix_transpose", []),
        ("expand_dims", [(0, -1)]),
        ("squeeze", []),
        ("squeeze", [1]),
        ("broadcast_to", [(2, 2, 5, 3, 4)]),
        ("flip", []),
        ("flip", [(0, 2)]),
        ("roll", [5]),
        ("roll", [(1, -6), (2, 3)]),
        ("tile", [(2, 1, 3)]),
        ("repeat", [3, 2]),
        ("repeat", [2]),
        ("pad", [((0, 1), (0, 0), (2, 1), (1, 3))]),
        ("pad", [((0, 0), (0, 0), (2, 1), (1, 3)), "reflect"]),
        ("pad", [1, "edge"]),
        ("tril", [1]),
        ("triu", []),
        ("tril", [2**31 - 1]),
        ("take", [[[3, -1], [0, 0]], 3]),
        ("take", [[23, 0]]),
    ],
)
def test_shapes_change_as_in_numpy(rng, name, arguments):
    a = random(rng, (4, 3, 1, 2))
    same(getattr(vkrun, name)(vkrun.array(a).T, *arguments), getattr(np, name)(a.T, *arguments))


def test_arrays_join_and_split(rng):
    a, b = random(rng, (2, 3)), random(rng, (2, 3), np.float16)
    for axis in (0, -1, None):
        same(vkrun.concat([a, vkrun.array(b)], axis), np.concat([a, b], axis))
    same(vkrun.stack([a, a], -1), np.stack([a, a], -1))
    same(vkrun.split(a, 3, -1)[1], a[:, 1:2])
    for found, expected in zip(vkrun.unstack(a, 1), a.T, strict=True):
        same(found, expected)
    assert [it.shape for it in vkrun.broadcast_arrays(a, a[:, :1], 1)] == [(2, 3)] * 3


def test_a_view_shares_memory_and_a_copy_does_not():
    x = vkrun.zeros((2, 3))
    copies = [
        x.copy(),
        copy.deepcopy(x),
        vkrun.array(x),
        x.T.reshape(6),
        vkrun.asarray(x, copy=True),
    ]
    x.reshape(6)[4] = 1
    vkrun.asarray(x).T[0] = 2
    x.view(np.uint32)[0, 2] = 0x40400000
    same(x, np.float32([[2, 0, 3], [2, 1, 0]]))
    assert not any(it.any() for it in copies)


def test_fields_of_records_are_read_and_written_though_they_are_not_aligned(rng):
    a = np.zeros(5, PARTICLE)
    for dtype in (PARTICLE, np.dtype(PARTICLE.descr, align=True)):
        x, a = vkrun.zeros(5, dtype), np.zeros(5, dtype)
        for name in dtype.names:
            x[name] = a[name] = random(rng, a[name].shape, dtype[name].base)
        for it in (x, a):
            it["mass"] *= 2
            it[[0, 1]] = it[[4, 3]]
        same(x[::2]["position"], a[::2]["position"])
        same(x, a)
    with pytest.raises(TypeError, match="computes only with"):
        x + x


def test_an_array_behaves_as_python_expects():
    x = vkrun.array([[1.5, 2], [3, 4]])
    assert (len(x), x.ndim, x.size, x.nbytes, x.tolist()) == (2, 2, 4, 16, [[1.5, 2], [3, 4]])
    assert (float(x[0, 0]), int(x[1, 1]), bool(x[0, 1]), f"{x.sum():.2f}") == (
        1.5,
        4,
        True,
        "10.50",
    )
    assert [row.shape for row in x] == [(2,), (2,)] and 3 in x and 5 not in x
    assert "abc"[vkrun.array(1)] == "b" and (x == "text") is False
    assert repr(x[0]) == "Array([1.5, 2. ], dtype=float32)"
    assert np.asarray(x, np.float64).dtype == np.float64 and float(np.mean(x)) == 2.625
    assert x.__array_namespace__() is vkrun and x.device in vkrun.devices()
    with pytest.raises(ValueError, match="not one number"):
        bool(x)


class Producer:
    """Offers DLPack, and nothing else."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def test_dlpack_works_both_ways_on_the_host(rng):
    a = random(rng, (3, 4))
    same(vkrun.from_dlpack(Producer(a.T[::2])), a.T[::2])
    np.testing.assert_array_equal(np.from_dlpack(vkrun.array(a).T), a.T, strict=True)
    halves = a.astype(ml_dtypes.bfloat16)
    same(vkrun.from_dlpack(Producer(vkrun.array(halves))), halves)
    with pytest.raises(BufferError, match="only as a copy"):
        np.from_dlpack(vkrun.array(a), copy=False)


def test_memory_figures_follow_the_arrays():
    vkrun.trim()
    before = vkrun.memory()
    x = vkrun.zeros(1 << 20)
    assert vkrun.memory().live_bytes - before.live_bytes >= x.nbytes
    del x
    vkrun.trim()
    after = vkrun.memory()
    assert after.live_bytes <= before.live_bytes and after.cached_bytes == 0
    assert 1 << 22 <= after.peak_bytes < after.total_bytes
