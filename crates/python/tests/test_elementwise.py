"""The elementwise functions and operators, against NumPy."""

import math
import operator

import numpy as np
import pytest
from support import FLOATS, INTEGERS, SCALE, close, random, same

import vkrun

erf = np.vectorize(math.erf)

OF_FLOATS = {
    **{
        name: getattr(np, name)
        for name in "reciprocal sqrt exp log log2 log10 sin cos tan tanh".split()
    },
    "rsqrt": lambda x: x**-0.5,
    "erf": erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
}
EXACT = "abs negative positive floor ceil round trunc sign square logical_not".split()
BINARY = """add subtract multiply minimum maximum remainder fmod floor_divide equal not_equal less
less_equal greater greater_equal logical_and logical_or logical_xor""".split()


@pytest.mark.parametrize("name", OF_FLOATS)
def test_functions_of_floats(rng, name):
    for dtype in FLOATS if name in ("exp", "log2") else [np.float32]:
        x = random(rng, (3, 37), dtype)
        with np.errstate(invalid="ignore"):
            close(getattr(vkrun, name)(vkrun.array(x)), OF_FLOATS[name](x.astype(float)), dtype)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8])
def test_exact_functions(rng, name, dtype):
    x = random(rng, 50, dtype) * dtype(3)
    same(getattr(vkrun, name)(vkrun.array(x)), getattr(np, name)(x))


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_broadcast(rng, name):
    for dtype in (
        [*FLOATS, *INTEGERS] if name in ("add", "less", "floor_divide") else [np.float32, np.int32]
    ):
        a, b = random(rng, (5, 1, 7), dtype), random(rng, (4, 1), dtype)
        a[0, 0, :2], b[0] = 0, 0
        with np.errstate(all="ignore"):
            found, expected = (
                getattr(vkrun, name)(vkrun.array(a), vkrun.array(b)),
                getattr(np, name)(a, b),
            )
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found.numpy().astype(float), expected.astype(float))


def test_special_values_are_told_apart():
    x = np.float32([0, -1, np.nan, np.inf, -np.inf])
    for name in ("isnan", "isinf", "isfinite", "sign"):
        same(getattr(vkrun, name)(x), getattr(np, name)(x))
    same(vkrun.relu(x), np.maximum(x, 0))
    same(vkrun.isnan([1, 2]), [False, False])


@pytest.mark.parametrize(
    "name", "add sub mul floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne".split()
)
def test_operators_take_numbers_and_numpy_on_either_side(rng, name):
    apply = getattr(operator, name)
    a, b = (rng.integers(1, 9, 10, np.int32) for _ in range(2))
    x = vkrun.array(a)
    for found, expected in [((x, b), (a, b)), ((b, x), (b, a)), ((x, 3), (a, 3)), ((3, x), (3, a))]:
        same(apply(*found), apply(*expected))
    if in_place := getattr(operator, f"i{name.rstrip('_')}", None):
        assert in_place(x, vkrun.array(b)) is x
        same(x, apply(a, b))


def test_division_and_powers(rng):
    a, b = rng.random((2, 20), np.float32) + np.float32(0.5)
    x, y = vkrun.array(a), vkrun.array(b)
    for found, expected in [
        (x / y, a / b),
        (2 / x, 2 / a),
        (x**y, a**b),
        (2**x, 2**a),
        (x**2, a * a),
        (x**-1, 1 / a),
    ]:
        close(found, expected)
    same(vkrun.array([1, 3]) / 2, np.float32([0.5, 1.5]))
    same(vkrun.array([2, -3]) ** 0, np.int32([1, 1]))
    same(~vkrun.array([True, False]), [False, True])
    same(-abs(vkrun.array([2, -3])), np.int32([-2, -3]))
    with pytest.raises(ValueError, match="exponent"):
        vkrun.array([2]) ** -1


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("float16", "float32", "float32"),
        ("float16", "bfloat16", "float32"),
        ("int32", "float16", "float16"),
        ("int32", "uint32", "int64"),
        ("int8", "uint8", "int32"),
        ("bool", "uint8", "uint8"),
        ("float16", 2.5, "float16"),
        ("int8", 2, "int8"),
        ("int32", 2.5, "float32"),
        ("bool", 2, "int32"),
        ("float32", np.float64(2), "float32"),
    ],
)
def test_types_combine(a, b, result):
    other = vkrun.ones(2, b) if isinstance(b, str) else b
    found = vkrun.ones(2, a) + other
    assert found.dtype == result == vkrun.result_type(a, b)
    assert found.numpy().astype(float).tolist() == [2 if isinstance(b, str) else 1 + b] * 2


def test_a_number_that_the_type_cannot_hold():
    x = vkrun.array([0, 255], np.uint8)
    same(x < 300, [True, True])
    same(x > -1, [True, True])
    same(vkrun.array([0.1], np.float16) == 0.1, [True])
    with pytest.raises(ValueError, match="300"):
        x + 300
    with pytest.raises(TypeError, match="cannot be stored"):
        x += 0.5


def test_choosing_and_casting(rng):
    a = random(rng, (4, 5))
    x = vkrun.array(a)
    same(vkrun.where(x > 0, x, 0), np.where(a > 0, a, 0))
    same(vkrun.where(a[0], 1, 2.5), np.where(a[0], 1, 2.5).astype(np.float32))
    for bounds in [(-0.5, 0.5), (None, 0.5), (a[0], None), (None, None)]:
        same(vkrun.clip(x, *bounds), a.clip(*bounds))
    for dtype in (np.float16, np.int8, np.int64, np.bool_, np.int16):
        same((x * 9).astype(dtype), (a * 9).astype(dtype))


def test_an_update_may_overlap_its_operand(rng):
    a = random(rng, (6, 6))
    x = vkrun.array(a)
    for it in (a, x):
        it += it.T
        it[1:] *= it[:-1]
        it[0] -= 1
    same(x, a)


def test_a_fused_function_is_one_dispatch_with_the_same_bits(rng):
    def gate(a, b, c):
        return vkrun.silu(a) * b + c.astype(np.float32) / 2

    operands = [
        vkrun.array(random(rng, 100, dtype)) for dtype in (np.float32, np.float32, np.int32)
    ]
    with vkrun.capture() as graph:
        fused = vkrun.fuse(gate)(*operands)
    graph.replay()
    assert len(graph) == 1
    same(fused, gate(*operands).numpy())


def test_a_fused_function_may_reduce_and_index(rng):
    @vkrun.fuse
    def normalize(x):
        centred = x - (x * 2).mean(axis=-1, keepdims=True) / 2
        return centred, centred[0] + 1

    a = random(rng, (3, 8))
    centred, first = normalize(vkrun.array(a))
    close(centred, a - a.mean(-1, keepdims=True))
    close(first, a[0] - a[0].mean() + 1)


def test_a_fused_function_sees_each_array_as_it_was_when_it_was_used():
    scale, kept = vkrun.kernel(SCALE), []

    def work(x, offset):
        first = x + offset
        offset += 5
        second = x.astype(np.float32)
        x[0] = 7
        third = x * 2
        scale(x=x, factor=3, threads=2)
        third[1] += 1
        kept.append(x + 1)
        return first, second, third, kept[-1], x

    plain, fused = (
        [*it(x := vkrun.ones(2), vkrun.zeros(2)), x.__imul__(2)] for it in (work, vkrun.fuse(work))
    )
    for found, expected in zip(fused, plain, strict=True):
        same(found, expected.numpy())


def test_logarithms_of_powers_and_of_small_numbers():
    for dtype in (np.float32, np.float64):
        same(vkrun.log2(2 ** np.arange(-40, 41, dtype=dtype)), np.arange(-40, 41, dtype=dtype))
        same(vkrun.log10((10 ** np.arange(16)).astype(dtype)), np.arange(16, dtype=dtype))
    x = np.float32([0, 1e-30, -1e-9, 1e-4, 0.4, -0.9, 3, 80, -1, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        for name in ("log1p", "expm1"):
            np.testing.assert_allclose(getattr(vkrun, name)(x), getattr(np, name)(x), rtol=1e-6)


def test_numpys_functions_run_on_the_device_where_they_can_and_write_their_own_arrays():
    a, x = np.ones(2, np.float32), vkrun.array([1.0, 4])
    alias = a
    a += x
    assert a is alias and a.tolist() == [2, 5]
    same(np.sqrt(x), np.float32([1, 2]))
    same(np.float32(2) ** x, np.float32([2, 16]))
    assert np.hypot(x, 3)[1] == 5 and np.add.reduce(x) == 5 and float(np.std(x)) == 1.5
    assert np.transpose(vkrun.ones((2, 3))).shape == (3, 2)
    with pytest.raises(TypeError, match="cannot write"):
        np.add(a, a, out=x)


def test_an_expression_may_be_of_any_depth():
    @vkrun.fuse
    def count(x):
        for _ in range(3000):
            x = x + 1
        return x

    same(count(vkrun.zeros(3, int)), np.int32([3000] * 3))
