"""Reductions, sorting, products and layers, against NumPy in `float64`."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support import FLOATS, close, random, same

import vkrun


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, size, stride, padding, fill=0.0):
    padded = np.pad(
        x.astype(float), [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2], constant_values=fill
    )
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


@pytest.mark.parametrize("name", "sum prod min max mean var std".split())
def test_reductions_along_any_axes(rng, name):
    a = random(rng, (3, 4, 5))
    for axis, keepdims in [(None, False), (1, True), ((-1, 0), False), ((), False)]:
        found = getattr(vkrun, name)(vkrun.array(a), axis=axis, keepdims=keepdims)
        close(found, getattr(np, name)(a.astype(float), axis=axis, keepdims=keepdims))


def test_reductions_of_integers_and_booleans(rng):
    a = rng.integers(0, 256, (5, 7), np.uint8)
    x = vkrun.array(a)
    same(x.sum(0), a.sum(0, np.uint32))
    same((x > 99).sum(), (a > 99).sum(dtype=np.int32))
    close(x.mean(1), a.mean(1))
    close(vkrun.var(x, correction=1.0), a.var(ddof=1))
    for axis in (None, 0):
        same(x.argmax(axis), a.argmax(axis).astype(np.int32))
        same(x.argmin(axis), a.argmin(axis).astype(np.int32))
        same((x > 200).any(axis), (a > 200).any(axis))
        same((x // 40).all(axis), (a // 40).all(axis))
        same(x.max(axis) - x.min(axis), np.ptp(a, axis))
    same(
        vkrun.cumulative_sum(x, 0, include_initial=True),
        np.cumulative_sum(a, axis=0, dtype=np.uint32, include_initial=True),
    )
    same(vkrun.cumulative_sum(x[0]), a[0].cumsum(dtype=np.uint32))
    same(vkrun.count_nonzero(x // 99, 1), np.count_nonzero(a // 99, 1).astype(np.int32))
    same(vkrun.std(np.float16([300, -300])), np.float16(300))
    same(vkrun.sum(vkrun.zeros((0, 2)), 0), np.float32([0, 0]))


def test_sorting_is_stable(rng):
    a = random(rng, (40, 3), np.int32)
    same(vkrun.sort(a, 0), np.sort(a, 0))
    same(vkrun.argsort(a, 0, descending=True), np.argsort(-a, 0, stable=True).astype(np.int32))
    for largest in (True, False):
        values, indices = vkrun.top_k(a.T, 4, largest=largest)
        order = np.argsort(-a.T if largest else a.T, stable=True)[:, :4]
        same(indices, order.astype(np.int32))
        same(values, np.take_along_axis(a.T, order, 1))


@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 7), (7, 3)),
        ((7,), (2, 7, 3)),
        ((2, 1, 5, 7), (7,)),
        ((7,), (7,)),
        ((2, 1, 5, 7), (3, 7, 4)),
    ],
)
def test_products_of_vectors_and_batches(rng, shapes):
    a, b = (random(rng, shape) for shape in shapes)
    product = a.astype(float) @ b
    close(vkrun.array(a) @ b, product)
    residual = random(rng, product.shape)
    close(vkrun.matmul(a, b, residual=residual), product + residual)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_product_with_its_epilogue(rng, dtype):
    a, b, bias = (random(rng, shape, dtype) for shape in [(9, 16), (16, 8), 8])
    found = vkrun.matmul(a, b, bias=bias, activation="silu")
    close(found, silu(a.astype(float) @ b.astype(float) + bias.astype(float)), dtype, ulps=64)


def test_a_product_of_two_types(rng):
    a, b = random(rng, (9, 16)), random(rng, (16, 8), np.float16)
    close(vkrun.matmul(a, b), a.astype(float) @ b)
    close(vkrun.matmul(a, b, round_to_f16=True), a.astype(float) @ b, ulps=2**16)
    with pytest.raises(ValueError, match=r"\[9, 16\].*\[9, 16\]"):
        vkrun.matmul(a, a)


def test_softmax_and_norms(rng):
    a, weight, bias = random(rng, (2, 6, 6)), random(rng, 6), random(rng, 6)
    x = a.astype(float)
    close(vkrun.softmax(a, 1, scale=0.5), softmax(x / 2, 1))
    close(vkrun.softmax(a, mask=bias), softmax(x + bias))
    close(vkrun.softmax(a, mask=bias > 0), softmax(np.where(bias > 0, x, -np.inf)))
    close(vkrun.layer_norm(a, weight, bias), standardized(x, -1) * weight + bias)
    close(
        vkrun.rms_norm(a, weight, epsilon=0.5),
        x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * weight,
    )
    grouped = standardized(x.reshape(2, 3, -1), -1).reshape(a.shape)
    close(vkrun.group_norm(a, 3, weight, bias), grouped * weight[:, None] + bias[:, None])


def test_operations_on_images(rng):
    x, weight, bias = random(rng, (2, 4, 9, 8)), random(rng, (6, 4, 3, 3)), random(rng, 6)
    expected = np.einsum("bchwij,ocij->bohw", windows(x, 3, 2, 1), weight) + bias[:, None, None]
    close(
        vkrun.conv2d(x, weight, bias, stride=2, padding=1, activation="relu"),
        expected.clip(0),
        ulps=64,
    )
    expected = np.einsum("bchwij,cij->bchw", windows(x, 5, 1, 0)[..., ::2, ::2], weight[:4, 0])
    close(vkrun.conv2d(x, weight[:4, :1], dilation=2, groups=4), expected)
    close(vkrun.max_pool2d(x, 3, stride=2, padding=1), windows(x, 3, 2, 1, -np.inf).max((-1, -2)))
    close(vkrun.avg_pool2d(x, 2), windows(x, 2, 2, 0).mean((-1, -2)))
    close(
        vkrun.avg_pool2d(x, 3, padding=1, count_padding=False),
        np.nanmean(windows(x, 3, 3, 1, np.nan), (-1, -2)),
    )
    same(vkrun.resize_nearest(x, (18, 4)), x.repeat(2, 2)[..., ::2])
    close(vkrun.resize_bilinear(x, (9, 4)), (x[..., ::2] + x[..., 1::2]) / 2)
    close(vkrun.resize_bilinear(x, (5, 8), align_corners=True), x[:, :, ::2])


def test_attention_with_shared_heads(rng):
    q, k, v = random(rng, (4, 3, 8)), random(rng, (2, 6, 8)), random(rng, (2, 6, 8))
    scores = q.astype(float) @ k.repeat(2, 0).mT / 8**0.5
    behind = np.arange(3, 6)[:, None] - np.arange(6)
    for options, seen in [
        ({}, True),
        ({"causal": True, "window": 3}, (behind >= 0) & (behind < 3)),
        ({"length": vkrun.array([4])}, np.arange(6) < 4),
        ({"mask": behind != 1}, behind != 1),
    ]:
        close(
            vkrun.attention(q, k, v, **options),
            softmax(np.where(seen, scores, -np.inf)) @ v.repeat(2, 0),
        )


def test_a_linear_layer_on_quantised_weights(rng):
    blocks = np.zeros((8, 2), [("scale", "f2"), ("values", "i1", 32)])
    blocks["scale"], blocks["values"] = rng.random((8, 2)) / 64, rng.integers(-127, 128, (8, 2, 32))
    matrix = (blocks["scale"][..., None].astype(float) * blocks["values"]).reshape(8, 64)
    weights = vkrun.Weights.quantized(blocks.tobytes(), "Q8_0", (8, 64))
    close(vkrun.dequantize(weights, [5, 0]), matrix[[5, 0]])

    x, norm, up, residual = (random(rng, shape) for shape in [(3, 64), 64, (8, 64), (3, 8)])
    normalized = x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + 1e-5) * norm
    close(vkrun.linear(x, weights, residual[0]), x @ matrix.T + residual[0], ulps=64)
    found = vkrun.linear(x, weights, rms_norm=norm, activation="silu", times=up, residual=residual)
    close(found, silu(normalized @ matrix.T) * (normalized @ up.T) + residual, ulps=256)


def test_rotation(rng):
    x, frequencies, positions = random(rng, (3, 2, 4)), np.float32([1, 0.1]), [0, 5, 2]
    turns = np.exp(1j * np.outer(positions, frequencies))[:, None]
    halves = (x[..., :2] + 1j * x[..., 2:]) * turns
    expected, rotary = (
        np.concat([halves.real, halves.imag], -1),
        vkrun.Rotary(positions, frequencies),
    )
    close(vkrun.rotate(x, rotary), expected)
    close(vkrun.linear(x.reshape(3, 8), vkrun.eye(8), rotate=rotary), expected.reshape(3, 8))
    pairs = vkrun.rotate(x, vkrun.Rotary(positions, frequencies, "interleaved"))
    close(pairs, (x.view(np.complex64) * turns).view(float))


def test_samples_follow_the_probabilities():
    logits = np.log(np.float32([0.1, 0.6, 0.3]))
    rows, counter = vkrun.broadcast_to(logits, (4000, 3)), vkrun.arange(4000)
    for options, shares in [
        ({}, [0.1, 0.6, 0.3]),
        ({"top_k": 2}, [0, 2 / 3, 1 / 3]),
        ({"top_p": 0.5}, [0, 1, 0]),
        ({"temperature": 0}, [0, 1, 0]),
    ]:
        draws = vkrun.sample(rows, seed=3, counter=counter, **options).numpy()
        np.testing.assert_allclose(np.bincount(draws, minlength=3) / 4000, shares, atol=0.03)
