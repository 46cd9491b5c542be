"""Indexing, against NumPy."""

import numpy as np
import pytest
from support import random, same

import vkrun

SHAPE = (4, 5, 3)


def random_key(rng):
    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-6, 7))

    length, key, axes = int(rng.integers(0, 4)), [], list(SHAPE[: rng.integers(0, 4)])
    while axes:
        size = axes.pop(0)
        match rng.integers(0, 8):
            case 0:
                key.append(int(rng.integers(-size, size)))
            case 1 | 2:
                key.append(rng.integers(-size, size, [(length,), (2, 1)][rng.integers(0, 2)]))
            case 3 if not any(isinstance(it, np.ndarray) for it in key):
                return (*key, rng.random([size, *axes[:1]]) < 0.5)
            case _:
                key.append(slice(bound(), bound(), [None, 2, -1, -3][rng.integers(0, 4)]))
        if rng.random() < 0.15:
            key.append(None)
    return tuple(key)


@pytest.mark.parametrize("dtype", [np.int32, np.uint16])
def test_random_keys_read_and_write_what_numpy_does(rng, dtype):
    a = np.arange(60, dtype=dtype).reshape(SHAPE)
    x = vkrun.array(a.transpose(1, 0, 2)).transpose(1, 0, 2)
    for round in range(120):
        key = random_key(rng)
        on_device = tuple(
            vkrun.array(it) if isinstance(it, np.ndarray) and round % 2 else it for it in key
        )
        same(x[on_device], a[key])
        value = random(rng, a[key].shape[round % 3 :], dtype)
        x[on_device] = a[key] = value
        same(x, a)


def test_ellipses_lists_and_masks(rng):
    a = random(rng, SHAPE)
    x = vkrun.array(a)
    for key in [
        (..., 1),
        (1, ..., None),
        [2, 0],
        ([0, 1], ..., [1, 2]),
        (0, slice(None), [1, 2]),
        [],
        (),
        [True] * 4,
    ]:
        same(x[key], a[key])
    same(x[x > 0], a[a > 0])
    same(x[vkrun.argmax(x[:, 0, 0])], a[a[:, 0, 0].argmax()])
    for it in (x, a):
        it[it < 0] = 7
        it[::-1] = it
        it[[1, 1], 0] = [[1], [2]]
        it[0] = np.ones((1, 1, 3))
    same(x, a)
    for found, expected in zip(vkrun.nonzero(x == 7), np.nonzero(a == 7), strict=True):
        same(found, expected.astype(np.int32))


def test_elements_along_an_axis(rng):
    a, places = random(rng, (3, 6)), rng.integers(-6, 6, (3, 4))
    x, values = vkrun.array(a), random(rng, (3, 4))
    same(vkrun.take_along_axis(x, vkrun.array(places), 1), np.take_along_axis(a, places, 1))
    vkrun.put_along_axis(x, places, values, 1)
    np.put_along_axis(a, places, values, 1)
    same(x, a)
    counts = vkrun.zeros(4, int)
    vkrun.index_add(counts, [3, 0, 3, -1], 2)
    same(counts, np.int32([2, 0, 0, 6]))


def test_an_index_out_of_range_is_an_error_on_the_host_and_nothing_on_the_device():
    x = vkrun.ones((2, 3))
    for key in [2, (0, -4), [0, 2], (0, 0, 0), (..., ...), 0.5, [0.5], [True], "mass", True]:
        with pytest.raises(IndexError):
            x[key]
    outside = vkrun.array([1, 3, -4, 2**32 + 1], np.int64)
    same(x[0, outside], np.float32([1, 0, 0, 0]))
    same(x[vkrun.zeros(4, int), outside], np.float32([1, 0, 0, 0]))
    x[0, outside] = 5
    same(x, np.float32([[1, 5, 1], [1, 1, 1]]))


def test_a_write_that_would_be_lost_in_a_copy_is_an_error():
    x, records = vkrun.arange(4), vkrun.zeros(2, [("flag", "u1"), ("value", "f4")])
    for copy in (x[::-1], x[::-1][:2].reshape(2), records["value"]):
        with pytest.raises(ValueError, match="read-only copy"):
            copy[0] = 9
    x[::-1] += vkrun.arange(4)
    records["value"] += 2
    same(x, np.int32([3] * 4))
    same(records["value"], np.float32([2, 2]))
    with pytest.raises(ValueError, match="does not fit|out of|range"):
        x[0] = np.int64(2**40 + 1)
    with pytest.raises(IndexError):
        x[vkrun.array([2**32 + 1], np.uint64)]
