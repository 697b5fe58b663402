"""Conv and ConvTranspose."""

import numpy as np
import pytest

from support.followers import CHAINS, followers
from support.graphs import make_model, node, onnxruntime_outputs, random, split_operands


def convolution(op, x, w, attributes, fed="x", bias=True, output="y", dtype=np.float32):
    """The node, its feeds and its constants."""
    operands = {"x": random(*x, dtype=dtype), "w": random(*w, seed=1, dtype=dtype)}
    if bias:
        channels = w[0] if op == "Conv" else w[1] * attributes.get("group", 1)
        operands["b"] = random(channels, dtype=dtype)
    conv = node(op, list(operands), [output], name="conv", **attributes)
    return conv, *split_operands(operands, fed)


def model_of(*arguments, **options):
    conv, feeds, constants = convolution(*arguments, **options)
    return make_model([conv], feeds, ["y"], constants), feeds


PADDED = {"pads": [1, 1, 1, 1]}
ORDINARY = {
    "first_layer": ("Conv", (1, 3, 23, 21), (19, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    "padded": ("Conv", (2, 45, 9, 10), (21, 45, 3, 3), PADDED),
    "pointwise": ("Conv", (2, 17, 13, 12), (35, 17, 1, 1), {}),
    "strided_pointwise": ("Conv", (1, 16, 9, 9), (32, 16, 1, 1), {"strides": [2, 2]}),
    "depthwise": ("Conv", (2, 27, 8, 17), (27, 1, 3, 3), {"group": 27, **PADDED}),
    "grouped": ("Conv", (2, 15, 7, 6), (21, 5, 3, 3), {"group": 3, **PADDED}),
    "line": ("Conv", (2, 5, 40), (9, 5, 4), {"dilations": [3], "pads": [2, 5]}),
    "volume": ("Conv", (1, 6, 5, 6, 7), (10, 6, 2, 3, 3), {"pads": [1, 0, 1, 0, 1, 1]}),
    "doubling": ("ConvTranspose", (2, 24, 6, 7), (24, 11, 2, 2), {"strides": [2, 2]}),
    "overlapping": ("ConvTranspose", (1, 9, 5, 6), (9, 17, 4, 4), {"strides": [2, 2], **PADDED}),
    "grouped_up": ("ConvTranspose", (2, 6, 5, 4), (6, 5, 3, 3), {"group": 2, "strides": [2, 1]}),
}
UNUSUAL = {
    "spectrogram": ("Conv", (2, 1, 640), (258, 1, 256), {"strides": [128]}),
    "overlap_add": ("ConvTranspose", (1, 1026, 224), (1026, 1, 1024), {"strides": [256]}),
    "long_depthwise": ("Conv", (1, 9, 300), (9, 1, 31), {"group": 9, "pads": [15, 15]}),
    "vast_depthwise": ("Conv", (1, 2, 35, 35), (2, 1, 33, 33), {"group": 2}),
    "multiplier": ("Conv", (1, 5, 8, 8), (15, 1, 3, 3), {"group": 5}),
    "only_padding": ("Conv", (1, 8, 2, 2), (8, 1, 2, 2), {"group": 8, "pads": [4, 3, 5, 4]}),
    "same_upper": ("Conv", (1, 5, 8, 7), (6, 5, 4, 3), {"auto_pad": "SAME_UPPER"}),
    "same_lower": ("Conv", (1, 5, 8), (6, 5, 3), {"auto_pad": "SAME_LOWER", "strides": [2]}),
    "valid": ("Conv", (1, 5, 8), (6, 5, 3), {"auto_pad": "VALID", "strides": [2]}),
    "same_up": ("ConvTranspose", (1, 3, 5), (3, 4, 3), {"auto_pad": "SAME_UPPER", "strides": [2]}),
    "same_low": ("ConvTranspose", (1, 3, 5), (3, 4, 3), {"auto_pad": "SAME_LOWER", "strides": [2]}),
    "cropped": ("ConvTranspose", (1, 3, 5), (3, 4, 4), {"output_shape": [9], "strides": [2]}),
    "extended": ("ConvTranspose", (1, 3, 5), (3, 4, 3), {"output_shape": [17], "strides": [3]}),
}


@pytest.mark.parametrize("name", ORDINARY | UNUSUAL)
@pytest.mark.parametrize("fed", ["x", "xb", "xwb"])
def test_matches_onnxruntime(each_isa, name, fed):
    each_isa.check(*model_of(*(ORDINARY | UNUSUAL)[name], fed=fed))


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("fed", ["x", "xwb"])
def test_ordinary_shapes_run_on_onednn(both, name, fed):
    model, feeds = model_of(*ORDINARY[name], fed=fed)
    both.load(model)
    assert both.traced_nodes(feeds)["conv"]["backend"] == "onednn"


def random_geometry(op, seed):
    generator = np.random.default_rng(seed)
    rank = generator.integers(1, 4)
    kernel, strides, dilations = (generator.integers(1, top, rank) for top in (5, 4, 3))
    pads = generator.integers(0, 4, 2 * rank)
    spans = (kernel - 1) * dilations + 1
    groups, inputs, outputs = (int(generator.choice(c)) for c in ([1, 1, 2, 9], [1, 7], [1, 18]))
    attributes = {"group": groups, "strides": strides, "dilations": dilations, "pads": pads}
    padding = pads[:rank] + pads[rank:]
    if op == "Conv":
        sizes = np.maximum(spans - padding, 1)
        channels = (groups * outputs, inputs)
    else:
        sizes = np.maximum(padding - spans, 0) + 2
        channels = (groups * inputs, outputs)
        attributes["output_padding"] = generator.integers(0, strides)
    x = (generator.integers(1, 3), groups * inputs, *(sizes + generator.integers(0, 6, rank)))
    return op, x, (*channels, *kernel), attributes


def with_followers(case, chain, fed):
    plain, feeds = model_of(*case, fed=fed)
    shape = onnxruntime_outputs(plain, feeds)["y"].shape
    conv, feeds, constants = convolution(*case, fed=fed, output="t0")
    nodes, more_feeds, more_constants = followers(chain, shape, axis=1)
    feeds |= more_feeds
    return make_model([conv, *nodes], feeds, ["y"], constants | more_constants), feeds


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_random_geometries(both, op):
    for seed in range(100):
        case = random_geometry(op, seed)
        both.check(*model_of(*case, bias=seed % 3 > 0))
        both.check(*with_followers(case, CHAINS[seed % len(CHAINS)], "x"))


@pytest.mark.parametrize("name", ["padded", "depthwise", "grouped", "doubling", "grouped_up"])
@pytest.mark.parametrize("fed", ["x", "xw", "xb"])
def test_followers(each_isa, name, fed):
    for chain in CHAINS:
        each_isa.check(*with_followers(ORDINARY[name], chain, fed))


@pytest.mark.parametrize("name", ["padded", "pointwise", "depthwise"])
@pytest.mark.parametrize("backend", ["onednn", "native"])
def test_a_residual_block_is_one_kernel(both, name, backend):
    model, feeds = with_followers(ORDINARY[name], "BatchNormalization Add:full Relu", "x")
    both.load(model)
    nodes = both.traced_nodes(feeds, backend)
    assert [nodes[f"follower{i}"].get("fused_into") for i in range(3)] == ["conv"] * 3


def test_shared_weights_keep_their_own_scales(both):
    feeds = {"x": random(1, 8, 5, 5)}
    constants = {"w": random(8, 8, 1, 1), "s": random(8, 1, 1), "t": random(8, 1, 1, seed=2)}
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node("Mul", ["a", "s"], ["b"]),
        node("Conv", ["b", "w"], ["c"]),
        node("Mul", ["c", "t"], ["d"]),
        node("Conv", ["d", "w"], ["e"]),
        node("ConvTranspose", ["e", "w"], ["y"]),
    ]
    both.check(make_model(nodes, feeds, ["y"], constants), feeds)


@pytest.mark.parametrize("name", ["grouped", "line", "volume", "overlapping", "grouped_up"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-5), (np.float16, 3e-3)])
def test_other_float_types(both, name, dtype, tolerance):
    expected = onnxruntime_outputs(*model_of(*ORDINARY[name]))["y"].astype(dtype)
    both.check(*model_of(*ORDINARY[name], dtype=dtype), {"y": expected}, tolerance)


@pytest.mark.parametrize(("op", "w"), [("Conv", (3, 0, 1)), ("ConvTranspose", (0, 3, 1))])
def test_no_input_channels_gives_the_bias(both, op, w):
    expected = np.broadcast_to(random(3)[:, None], (2, 3, 4))
    both.check(*model_of(op, (2, 0, 4), w, {}), {"y": expected})


def test_empty_batch(both):
    both.check(*model_of("Conv", (0, 2, 4), (3, 2, 2), {}), {"y": random(0, 3, 3)})


@pytest.mark.parametrize(
    ("op", "x", "w", "attributes", "message"),
    [
        ("Conv", (1, 4, 5), (2, 3, 1), {}, "do not fit the channels"),
        ("ConvTranspose", (1, 4, 5), (3, 2, 1), {}, "do not fit the channels"),
        ("Conv", (1, 4, 5), (3, 2, 1), {"group": 2}, "must divide"),
        ("Conv", (1, 4, 5), (2, 4, 1), {"group": 0}, "must divide"),
        ("Conv", (1, 4), (2, 4), {}, "rank of at least 3"),
        ("Conv", (1, 4, 5), (2, 4, 1, 1), {}, "expected a rank of 3"),
        ("Conv", (1, 4, 5), (2, 4, 6), {}, "does not fit"),
        ("Conv", (1, 4, 5), (2, 4, 0), {}, "expected kernel sizes"),
        ("Conv", (1, 4, 5), (2, 4, 2), {"kernel_shape": [3]}, "kernel_shape differs"),
        ("Conv", (1, 4, 5), (2, 4, 2), {"strides": [0]}, "strides holds 0"),
        ("Conv", (1, 4, 5), (2, 4, 2), {"dilations": [2**62]}, "dilations holds"),
        ("Conv", (1, 4, 5), (2, 4, 2), {"pads": [-1, 0]}, "pads holds -1"),
        ("Conv", (1, 4, 5), (2, 4, 2), {"pads": [1]}, "pads has 1 entries"),
        ("ConvTranspose", (1, 4, 2), (4, 2, 2), {"pads": [2, 1]}, "leave nothing"),
    ],
)
def test_bad_operands_are_refused(both, op, x, w, attributes, message):
    both.check_refused(*model_of(op, x, w, attributes, bias=False), message)


def test_a_bias_of_the_wrong_size_is_refused(both):
    model, feeds = model_of("Conv", (1, 4, 5), (2, 4, 1), {}, fed="xb")
    both.check_refused(model, feeds | {"b": random(3)}, r"expected \[2\]")


def test_vast_padding_is_refused(both):
    attributes = {"pads": [2**31 - 1] * 4, "strides": [2**31 - 1] * 2}
    model, feeds = model_of("Conv", (1, 4, 5, 5), (2, 4, 1, 1), attributes)
    both.check_refused(model, feeds, "working memory", "RESOURCE_EXHAUSTED")


def test_a_long_transposed_kernel_stays_off_onednn(both):
    model, feeds = model_of(*UNUSUAL["overlap_add"])
    both.load(model)
    assert both.traced_nodes(feeds)["conv"]["reason"] == "unsupported"
