"""oneDNN's 8-bit sums against NumPy's in int64, at values that saturate or round on the way."""

import contextlib
import itertools

import numpy as np
import pytest

from support.both_backends import BothBackends
from support.graphs import make_model, node, split_operands


@pytest.fixture(scope="module")
def without_vnni(tmp_path_factory):
    env = {"ONEDNN_MAX_CPU_ISA": "AVX2", "OPGATE_NATIVE_ISA": "avx2"}
    with contextlib.closing(BothBackends(tmp_path_factory.mktemp("avx2"), env)) as rig:
        yield rig


@pytest.fixture(params=["both", "without_vnni"])
def rig(request):
    return request.getfixturevalue(request.param)


def codes(kind, dtype, *shape):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    generator = np.random.default_rng([len(kind), *shape])
    if kind == "any":
        return generator.integers(low, high, shape, dtype, endpoint=True)
    if kind == "rare peaks":  # in half the range, but for a few neighbours at its top
        values = generator.integers(low, low + 100, shape, dtype)
        peaks = generator.integers(0, values.size, 3)
        for step in (0, 1, int(np.prod(shape[2:]))):
            values.flat[(peaks + step) % values.size] = high
        return values
    near = generator.integers(0, 3, shape)
    return {"top": high - near, "bottom": low + near}[kind].astype(dtype)


def run(rig, op, operands, expected, fed="x", backend="onednn", **attributes):
    feeds, constants = split_operands(operands, fed.split())
    subject = node(op, list(operands), ["y"], name="subject", **attributes)
    rig.check(make_model([subject], feeds, ["y"], constants), feeds, {"y": expected})
    entry = rig.traced_nodes(feeds)["subject"]
    assert entry["backend"] == backend
    assert entry["dtype"] == {np.uint8: "u8", np.int8: "s8"}[operands["x"].dtype.type]


def convolve(x, w, pads=None, strides=None, dilations=None, group=1):
    rank = x.ndim - 2
    pads, strides, dilations = (
        pads or [0] * 2 * rank,
        strides or [1] * rank,
        dilations or [1] * rank,
    )
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    axes = list(zip(x.shape[2:], w.shape[2:], strides, dilations, strict=True))
    outputs = [(size - (kernel - 1) * gap - 1) // step + 1 for size, kernel, step, gap in axes]
    x = x.reshape(len(x), group, -1, *x.shape[2:])
    w = w.reshape(group, -1, *w.shape[1:])
    total = 0
    for tap in itertools.product(*map(range, w.shape[3:])):
        window = [
            slice(t * gap, t * gap + (count - 1) * step + 1, step)
            for t, count, (_, _, step, gap) in zip(tap, outputs, axes, strict=True)
        ]
        total += np.einsum("ngc...,goc->ngo...", x[(..., *window)], w[(..., *tap)])
    return total.reshape(len(x), -1, *outputs)


EXTREMES = [("top", "top"), ("top", "bottom"), ("any", "any"), ("rare peaks", "any")]


@pytest.mark.parametrize("fed", ["x", "x w"])
@pytest.mark.parametrize(("left", "right"), EXTREMES)
def test_products_at_the_extremes(rig, left, right, fed):
    x, w = codes(left, np.uint8, 67, 1302), codes(right, np.int8, 1302, 330)
    sums = x.astype(np.int64) @ w.astype(np.int64)
    run(rig, "MatMulInteger", {"x": x, "w": w}, sums.astype(np.int32), fed)


@pytest.mark.parametrize(
    ("left", "right"), list(itertools.product([np.uint8, np.int8], repeat=2)), ids=str
)
@pytest.mark.parametrize(
    ("x", "w"), [((1, 7), (7, 1)), ((3, 401, 18), (18, 24)), ((2, 1, 5, 64), (3, 64, 300))], ids=str
)
def test_products_with_zero_points(rig, left, right, x, w):
    x, w = codes("any", left, *x), codes("any", right, *w)
    x_zero, w_zero = codes("any", left, *x.shape[:-1], 1), codes("any", right, w.shape[-1])
    sums = (x.astype(np.int64) - x_zero) @ (w.astype(np.int64) - w_zero)
    operands = {"x": x, "w": w, "x_zero": x_zero, "w_zero": w_zero}
    run(rig, "MatMulInteger", operands, sums.astype(np.int32), "x x_zero")


def test_pairs_just_past_what_16_bits_hold(rig):
    """Each row has one pair of codes, and each column one pair of weights, around the limit."""
    pairs = [
        (a, b) for a in (127, 128, 129, 130, 200, 254, 255) for b in (1, 3, 127, 128, 129, 255)
    ]
    x = np.zeros((len(pairs) * 2, 512), np.uint8)
    x[:, 10:12] = pairs + [pair[::-1] for pair in pairs]
    for weights in [(64, 64), (65, 64), (127, 2), (-128, -1), (127, 127), (-128, -128)]:
        w = np.zeros((512, 256), np.int8)
        w[10:12, :2] = [weights, weights[::-1]]
        sums = x.astype(np.int64) @ w.astype(np.int64)
        run(rig, "MatMulInteger", {"x": x, "w": w}, sums.astype(np.int32))


CONVOLUTIONS = {
    "image": ((2, 3, 37, 41), (20, 3, 7, 7), {"pads": [3, 2, 3, 1], "strides": [2, 2]}),
    "deep": ((1, 130, 7, 9), (70, 130, 3, 3), {"pads": [1, 1, 1, 1]}),
    "pointwise": ((3, 64, 15, 15), (320, 64, 1, 1), {}),
    "grouped": ((2, 12, 31), (9, 4, 3), {"group": 3, "dilations": [2], "pads": [7, 1]}),
    "volume": ((1, 5, 4, 5, 6), (8, 5, 2, 3, 2), {"pads": [1, 0, 1, 0, 2, 1]}),
    "depthwise": ((2, 40, 37, 50), (40, 1, 3, 3), {"group": 40, "pads": [1, 2, 1, 0]}),
    "depthwise with gaps": (
        (1, 1030, 9, 8),
        (1030, 1, 2, 3),
        {"group": 1030, "pads": [3, 1, 0, 1], "strides": [2, 3], "dilations": [2, 1]},
    ),
    "depthwise line": ((2, 3, 50), (3, 1, 9), {"group": 3, "pads": [8, 0]}),
}


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [("top", "bottom", np.uint8), ("any", "any", np.int8), ("rare peaks", "top", np.uint8)],
)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_at_the_extremes(rig, name, left, right, dtype):
    x, w, attributes = CONVOLUTIONS[name]
    x, w, zero = codes(left, dtype, *x), codes(right, np.int8, *w), dtype(19)
    sums = convolve(x.astype(np.int64) - zero, w.astype(np.int64), **attributes)
    run(rig, "ConvInteger", {"x": x, "w": w, "zero": zero}, sums.astype(np.int32), **attributes)


@pytest.mark.parametrize(
    ("name", "backend"), [("deep", "onednn"), ("grouped", "onednn"), ("depthwise", "native")]
)
def test_qlinear_conv_with_a_zero_point_for_each_channel(both, name, backend):
    x, w, attributes = CONVOLUTIONS[name]
    x, w = codes("any", np.uint8, *x), codes("any", np.uint8, *w)
    w_zero = codes("any", np.uint8, len(w)) // 8 + 112
    w_scale = np.linspace(0.001, 0.002, len(w), dtype=np.float32)
    bias = np.arange(len(w), dtype=np.int32) * 100
    centred = w.astype(np.int64) - w_zero.reshape(-1, *[1] * (w.ndim - 1))
    by_channel = (-1, *[1] * (w.ndim - 2))
    sums = convolve(x.astype(np.int64) - 120, centred, **attributes) + bias.reshape(by_channel)
    x_scale, y_scale = np.float32(0.03), np.float32(0.05)
    steps = np.rint(sums.astype(np.float32) * (x_scale * w_scale / y_scale).reshape(by_channel))
    operands = {"x": x, "x_scale": x_scale, "x_zero": np.uint8(120), "w": w, "w_scale": w_scale}
    operands |= {"w_zero": w_zero, "y_scale": y_scale, "y_zero": np.uint8(101), "bias": bias}
    expected = np.clip(steps + 101, 0, 255).astype(np.uint8)
    assert len(np.unique(expected)) > 20
    run(both, "QLinearConv", operands, expected, backend=backend, **attributes)


def test_every_implementation_that_impls_off_leads_to_is_exact(both):
    x, w = codes("top", np.uint8, 1, 640, 6, 6), codes("any", np.int8, 64, 640, 1, 1)
    w[:8] = 127
    sums = convolve(x.astype(np.int64), w.astype(np.int64)).astype(np.int32)
    subject = node("ConvInteger", ["x", "w"], ["y"], name="subject")
    model, off = make_model([subject], {"x": x}, ["y"], {"w": w}), []
    while len(off) < 20:
        both.check(model, {"x": x}, {"y": sums}, onednn={"impls_off": off})
        entry = both.traced_nodes({"x": x})["subject"]
        if entry["backend"] == "native":
            break
        off.append(entry["impl"])
    assert off
    assert entry["reason"] == "impls_off"
