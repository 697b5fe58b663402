"""Which back end moves data, and that it keeps a convolution's channels-last layout."""

import numpy as np
import pytest

from support.graphs import make_model, node, random
from support.single_op import SingleOp, ints

FEEDS = {"x": random(2, 3, 7, 6)}

# The op, its constant inputs, its attributes and its number of outputs.
BY_THE_RULE = {
    "pad": ("Pad", [ints(0, 1, 2, 0, 1, 0, -1, 3), np.float32(1.5)], {}, 1),
    "slice": ("Slice", [ints(1, 2), ints(4, 6), ints(1, 2)], {}, 1),
    "slice_with_steps": ("Slice", [ints(1), ints(6), ints(3), ints(2)], {}, 1),
    "split_channels": ("Split", [ints(2, 3)], {"axis": 1}, 2),
    "split_rows": ("Split", [ints(3, 2, 2)], {"axis": 2}, 3),
}
NOT_FOR_ONEDNN = {
    "reflect": ("Pad", [ints(0, 0, 2, 1, 0, 0, 1, 3)], {"mode": "reflect"}, 1),
    "reverse": ("Slice", [ints(5), ints(0), ints(2), ints(-1)], {}, 1),
    "ragged_step": ("Slice", [ints(0), ints(6), ints(3), ints(5)], {}, 1),
}


def model_of(case, source):
    """The op reads `source`, which is "x" or the convolution "c"; a pool reads each result."""
    op, operands, attributes, count = case
    constants = {f"k{i}": value for i, value in enumerate(operands)}
    nodes = [
        node("Conv", ["x", "w"], ["c"], name="conv"),
        node(op, [source, *constants], [f"m{i}" for i in range(count)], "subject", **attributes),
        *(node("MaxPool", [f"m{i}"], [f"y{i}"], kernel_shape=[1, 1]) for i in range(count)),
    ]
    outputs = [f"y{i}" for i in range(count)]
    return make_model(nodes, FEEDS, outputs, {"w": random(5, 3, 1, 1), **constants})


def choice(entries):
    return entries["subject"]["backend"], entries["subject"].get("reason")


def assert_layout_is_kept(entries):
    """No conversion stands between the convolution and the first pool."""
    names = list(entries)
    assert names[names.index("conv") : names.index("MaxPool")] == ["conv", "subject"]


@pytest.mark.parametrize("name", BY_THE_RULE)
def test_on_onednn_after_its_convolution(both, name):
    both.check(model_of(BY_THE_RULE[name], "c"), FEEDS)
    entries = both.traced_nodes(FEEDS)
    assert choice(entries) == ("onednn", None)
    assert_layout_is_kept(entries)


@pytest.mark.parametrize("name", BY_THE_RULE)
def test_native_after_a_native_convolution(both, name):
    both.check(model_of(BY_THE_RULE[name], "c"), FEEDS, onednn={"ops_off": ["Conv"]})
    entries = both.traced_nodes(FEEDS)
    assert choice(entries) == ("native", "layout")
    assert_layout_is_kept(entries)


@pytest.mark.parametrize("name", ["pad", "slice", "split_rows"])
def test_native_on_a_plain_input(both, name):
    both.check(model_of(BY_THE_RULE[name], "x"), FEEDS)
    assert choice(both.traced_nodes(FEEDS)) == ("native", "layout")


@pytest.mark.parametrize("source", ["x", "c"])
@pytest.mark.parametrize("name", NOT_FOR_ONEDNN)
def test_unsupported_comes_before_layout(both, name, source):
    both.check(model_of(NOT_FOR_ONEDNN[name], source), FEEDS)
    assert choice(both.traced_nodes(FEEDS)) == ("native", "unsupported")


def test_the_lists_come_first(both):
    both.check(model_of(BY_THE_RULE["pad"], "c"), FEEDS, onednn={"ops_off": ["pad3d"]})
    assert choice(both.traced_nodes(FEEDS)) == ("native", "ops_off")


@pytest.mark.parametrize("axis", range(4))
def test_concat_of_mixed_layouts(both, axis):
    shape = [2, 5, 7, 6]
    shape[axis] = 3
    both.check(model_of(("Concat", [random(*shape)], {"axis": axis}, 1), "c"), FEEDS)
    assert choice(both.traced_nodes(FEEDS)) == ("onednn", None)
    assert_layout_is_kept(both.traced_nodes(FEEDS, "native"))


@pytest.mark.parametrize(
    "case",
    [
        ("Transpose", [], {"perm": [0, 3, 1, 2]}, 1),
        ("Tile", [ints(1, 2, 1, 3)], {}, 1),
        ("CenterCropPad", [ints(2, 8, 4, 9)], {}, 1),
        ("Gather", [ints(4, 0)], {"axis": 1}, 1),
    ],
    ids=lambda case: case[0],
)
def test_other_ops_after_a_convolution(both, case):
    both.check(model_of(case, "c"), FEEDS)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_pixel_shuffle_after_a_convolution(both, mode):
    nodes = [
        node("Conv", ["x", "w"], ["c"]),
        node("DepthToSpace", ["c"], ["d"], blocksize=2, mode=mode),
        node("SpaceToDepth", ["d"], ["y"], blocksize=2),
    ]
    both.check(make_model(nodes, FEEDS, ["d", "y"], {"w": random(12, 3, 1, 1)}), FEEDS)


def test_transpose_runs_on_onednn(both):
    case = SingleOp("Transpose", random(5, 6, 7), perm=[2, 0, 1])
    case.gives(both)
    assert choice(both.traced_nodes(case.feeds)) == ("onednn", None)
