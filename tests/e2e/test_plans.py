"""The executor across requests: changing shapes, shapes that come from data, and its limits."""

import numpy as np
import pytest

from support.both_backends import BACKENDS, LoadError
from support.graphs import assert_close, make_model, node, onnxruntime_session, random


def small_network():
    nodes = [
        node("Conv", ["x", "w"], ["conv"], pads=[1] * 4),
        node("Relu", ["conv"], ["relu"]),
        node("GlobalAveragePool", ["relu"], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("MatMul", ["flat", "classes"], ["logits"]),
        node("Softmax", ["logits"], ["y"]),
    ]
    constants = {"w": 0.2 * random(13, 3, 3, 3), "classes": random(13, 5)}
    return make_model(nodes, {"x": random(1, 3, 8, 8)}, ["y"], constants)


def check_in_turn(both, model, all_feeds):
    both.load(model)
    session = onnxruntime_session(model)
    for feeds in all_feeds:
        expected = {"y": session.run(None, feeds)[0]}
        for backend in BACKENDS:
            assert_close(both.daemon.infer(backend, feeds), expected)


def test_every_row_is_right_as_the_batch_size_changes(both):
    batches = [{"x": random(size, 3, 8, 8, seed=i)} for i, size in enumerate([10, 2, 10])]
    check_in_turn(both, small_network(), batches)


def test_more_shapes_than_the_cache_holds(both):
    x = random(2100)
    both.load(make_model([node("Neg", ["x"], ["y"])], {"x": x}, ["y"]))
    for width in [*range(1, len(x)), *range(1, len(x), 241)]:
        assert np.array_equal(both.daemon.infer("native", {"x": x[:width]})["y"], -x[:width])


@pytest.mark.parametrize("shape", [(2, 5, 96, 128), (1, 5, 3 * 4099), (1, 5, 16, 32, 17)], ids=str)
def test_pointwise_convolutions_on_large_images(both, shape):
    """oneDNN is given such an image in strips, where its size divides into them."""
    spatial = [1] * (len(shape) - 2)
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node("Conv", ["a", "w"], ["b"]),
        node("Mul", ["b", "a"], ["c"]),
        node("Conv", ["c", "w"], ["d"]),
        node("Mul", ["d", "gate"], ["y"]),
    ]
    feeds = {"x": random(*shape), "gate": random(*shape[:2], *spatial)}
    both.check(make_model(nodes, feeds, ["y"], {"w": random(5, 5, *spatial)}), feeds)


@pytest.mark.parametrize("backend", BACKENDS)
def test_replies_repeat_bit_for_bit_with_other_shapes_between(both, backend):
    both.load(small_network())
    replies = set()
    for turn in range(10):
        replies.add(both.daemon.infer(backend, {"x": random(4, 3, 31, 17)})["y"].tobytes())
        both.daemon.infer(backend, {"x": random(turn + 1, 3, 9 + turn, 40)})
    assert len(replies) == 1


def test_a_shape_computed_from_data_gets_a_plan_for_each_value(both):
    nodes = [
        node("Neg", ["x"], ["negated"]),
        node("ReduceMax", ["sizes"], ["rows"]),
        node("Concat", ["rows", "rest"], ["target"], axis=0),
        node("Reshape", ["negated", "target"], ["folded"]),
        node("Softmax", ["folded"], ["y"]),
    ]
    all_feeds = [
        {"x": random(24), "sizes": np.array([1] * length + [rows])}
        for length in (2, 40)
        for rows in (2, 3, 2, 8)
    ]
    model = make_model(nodes, all_feeds[0], ["y"], {"rest": np.array([-1])})
    check_in_turn(both, model, all_feeds)


def test_outputs_may_be_inputs_constants_and_views_of_them(both):
    feeds = {"x": random(2, 6)}
    nodes = [
        node("Reshape", ["x", "target"], ["view"]),
        node("Relu", ["view"], ["relu"]),
        node("Flatten", ["relu"], ["flat"], axis=0),
        node("Shape", ["x"], ["shape"]),
        node("Neg", ["target"], ["folded"]),
    ]
    outputs = ["x", "target", "view", "relu", "flat", "shape", "folded"]
    both.check(make_model(nodes, feeds, outputs, {"target": np.array([3, 4])}), feeds)


def test_a_small_request_for_a_huge_result_is_refused(both):
    feeds = {"x": random(1), "size": np.array([1 << 20, 1 << 20])}
    model = make_model([node("Expand", ["x", "size"], ["y"], name="grow")], feeds, ["y"])
    both.check_refused(model, feeds, "grow.*limit", "RESOURCE_EXHAUSTED")


def test_all_unsupported_ops_are_listed_at_once(both):
    nodes = [
        node("StringNormalizer", ["x"], ["a"]),
        node("Frobnicate", ["a"], ["b"]),
        node("Frobnicate", ["b"], ["c"]),
        node("FusedConv", ["c"], ["y"], domain="com.example"),
    ]
    model = make_model(nodes, {"x": random(2)}, ["y"])
    model.opset_import.add(domain="com.example", version=1)
    with pytest.raises(LoadError, match=r"StringNormalizer, Frobnicate, FusedConv .*com\.example"):
        both.load(model)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (node("Softmax", ["x"], ["y"], axis=0.5), "axis is a float; expected an integer"),
        (node("Softmax", ["x"], ["y"], temperature=2.0), "attribute temperature is not supported"),
        (node("Cast", ["x"], ["y"]), "attribute to is missing"),
        (node("Add", ["x"], ["y"]), "input 1 is missing"),
        (node("Add", ["x", ""], ["y"]), "input 1 is missing"),
        (node("Relu", ["x", "x"], ["y"]), "2 inputs; expected at most 1"),
        (node("Relu", ["x"], ["y", "z"]), "2 outputs; expected at most 1"),
    ],
)
def test_a_malformed_node_is_refused_at_load(both, bad, message):
    with pytest.raises(LoadError, match=f"{bad.op_type}.*{message}"):
        both.load(make_model([bad], {"x": random(2)}, ["y"]))
