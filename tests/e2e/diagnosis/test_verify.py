"""opgate verify names the kernels that a preloaded fault spoils, and no others, and cures them."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.diagnosis import assert_no_alarm, names, paste, verify
from support.faults import IMAGE, faulty, small_cnn, with_bf16
from support.graphs import assert_close, make_model, node, onnxruntime_outputs, random
from support.precision import BF16_ENV, needs_bf16

CNN = small_cnn()
SPOIL_PRODUCTS = "spoil:@(matmul|convolution)"  # on AVX2, an int8 product is a convolution
CONVOLUTIONS = {"conv1", "conv2", "conv3"}


def assert_cures(daemon, report, model=CNN, feeds=IMAGE):
    expected = onnxruntime_outputs(model, feeds)
    with pytest.raises(AssertionError):
        assert_close(daemon.infer("m", feeds), expected)
    paste(daemon, "m", report["suggested"])
    assert_close(daemon.infer("m", feeds), expected)


def kernels(daemon, feeds=IMAGE):
    return {entry["name"]: entry for entry in daemon.traced_infer("m", feeds)[1]["nodes"]}


def test_a_sound_model_passes_with_every_kernel_of_its_trace(serve):
    daemon = serve({"m": CNN})
    report = verify(daemon, "m")
    assert_no_alarm(report)
    assert (report["shapes"], report["values"], report["untested"]) == (
        "generated",
        "generated",
        [],
    )
    ran = [k for k in kernels(daemon).values() if k["backend"] == "onednn" and "impl" in k]
    assert report["passed"] == len(ran) >= 6
    assert verify(daemon, "m")["shapes"] == "last_served"
    assert f"0 kernels diverge, {len(ran)} passed" in daemon.cli("verify", "m").stdout


@pytest.mark.parametrize(
    ("env", "spoiled", "block"),
    [
        (faulty("spoil:convolution"), CONVOLUTIONS, {"ops_off": ["Conv"]}),
        (faulty("spoil:convolution", shape="1x16x*"), {"conv2"}, {"nodes_off": ["conv2"]}),
        (faulty("spoil:convolution", post_ops=1), {"conv1"}, {"nodes_off": ["relu1"]}),
        (faulty("spoil:matmul", size=0.001), {"product"}, {"nodes_off": ["product"]}),
        (faulty("spoil_last:pooling"), {"pool"}, {"nodes_off": ["pool"]}),
        (faulty("nan:softmax"), {"softmax"}, {"nodes_off": ["softmax"]}),
    ],
    ids=["op", "shape", "post-op", "slightly", "one element", "nan"],
)
def test_the_spoiled_nodes_are_named_and_the_narrowest_block_cures_them(serve, env, spoiled, block):
    daemon = serve({"m": CNN}, env=env)
    report = verify(daemon, "m", IMAGE)
    assert names(report["diverging"]) == spoiled
    ran = kernels(daemon)
    for fault in report["diverging"]:
        assert (fault["op"], fault["impl"]) == (
            ran[fault["name"]]["op"],
            ran[fault["name"]]["impl"],
        )
        assert fault["error"] > fault["tolerance"]
    assert report["suggested"] == block
    assert report["output_error"] > 1e-4 > report["suggested_output_error"]
    assert_cures(daemon, report)


def test_a_faulty_implementation_is_passed_over_and_the_node_stays_on_onednn(serve):
    sound = serve({"m": CNN})
    impl = kernels(sound)["product"]["impl"]
    daemon = serve(env=faulty("spoil:matmul", impl=impl))
    report = verify(daemon, "m")
    assert report["suggested"] == {"impls_off": [impl]}
    assert_cures(daemon, report)
    assert kernels(daemon)["product"]["backend"] == "onednn"


def test_the_block_keeps_what_the_models_own_has(serve):
    present = {"ops_on": ["Conv", "MaxPool", "MatMul"], "nodes_off": ["product"]}
    config = {"onednn": {"ops_off": ["MaxPool"]}, "models": {"m": {"onednn": present}}}
    daemon = serve({"m": CNN}, config, faulty("spoil:convolution"))
    report = verify(daemon, "m")
    # Beside an ops_on, an ops_off would be ignored.
    assert report["suggested"] == {**present, "nodes_off": ["product", "conv1", "conv2", "conv3"]}
    assert_cures(daemon, report)
    text = daemon.cli("verify", "m").stdout
    assert "0 kernels diverge" in text


@pytest.mark.parametrize("present", [{}, {"ops_on": ["Conv"]}], ids=["ops_off", "beside ops_on"])
def test_the_executors_reorders_are_checked(serve, present):
    config = {"onednn": {"prefer": ["Reorder"]}, "models": {"m": {"onednn": present}}}
    daemon = serve({"m": CNN}, config, faulty("spoil:reorder", shape="1x4x12x12"))
    report = verify(daemon, "m")
    first = next(iter(kernels(daemon).values()))
    assert [(f["name"], f["op"]) for f in report["diverging"]] == [(first["name"], "Reorder")]
    assert present or report["suggested"] == {"ops_off": ["Reorder"]}
    assert_cures(daemon, report)


def test_badly_packed_weights_are_the_fault_of_their_nodes(serve):
    daemon = serve({"m": CNN}, env=faulty("spoil:reorder"))
    report = verify(daemon, "m")
    assert names(report["diverging"]) >= CONVOLUTIONS
    assert not names(report["diverging"]) & {"pool", "softmax"}
    assert_cures(daemon, report)


def branching_model():
    """A product in each branch of an If, then one in a later segment."""

    def branch(name):
        product = node("MatMul", ["x", f"w_{name}"], [name], name)
        return helper.make_graph([product], name, [], [helper.make_empty_tensor_value_info(name)])

    nodes = [
        node("Equal", ["rate", "usual"], ["is_usual"]),
        node(
            "If", ["is_usual"], ["chosen"], then_branch=branch("then"), else_branch=branch("else")
        ),
        node("Cast", ["w_half"], ["w_last"], to=TensorProto.FLOAT),
        node("MatMul", ["chosen", "w_last"], ["y"], "last"),
    ]
    constants = {
        "usual": np.int64(16000),
        "w_then": random(8, 12),
        "w_else": random(8, 12, seed=1),
        "w_half": random(12, 5, dtype=np.float16),
    }
    return make_model(nodes, BRANCHING_FEEDS, ["y"], constants)


BRANCHING_FEEDS = {"x": random(3, 8), "rate": np.int64(16000)}


def test_subgraphs_and_later_segments_are_checked_and_a_branch_not_taken_is_untested(serve):
    daemon = serve({"m": branching_model()}, env=faulty("spoil:matmul"))
    report = verify(daemon, "m")
    assert names(report["diverging"]) == {"then", "last"}
    assert [(n["name"], n["why"]) for n in report["untested"]] == [
        ("else", "these inputs do not reach it")
    ]
    assert_cures(daemon, report, branching_model(), BRANCHING_FEEDS)


def test_made_up_integers_stay_within_what_they_index(serve):
    nodes = [
        node("Unsqueeze", ["ids", "axis"], ["column"]),
        node("Cast", ["column"], ["wide"], to=TensorProto.INT64),
        node("Gather", ["large", "wide"], ["a"]),
        node("Gather", ["small", "wide"], ["b"]),
        node("Add", ["a", "b"], ["y"], "add"),
    ]
    # Row 0 alone would leave the sum untested.
    constants = {"axis": [1], "large": random(900, 8), "small": random(7, 8)}
    constants["large"][0] = constants["small"][0] = 0
    model = make_model(nodes, {"ids": np.zeros(3, np.int32)}, ["y"], constants)
    assert_no_alarm(verify(serve({"m": model}), "m"))


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_a_node_that_saw_nothing_is_untested(serve, value):
    model = make_model(
        [node("MatMul", ["x", "w"], ["p"], "product"), node("Add", ["p", "b"], ["y"])],
        {"x": random(2, 8)},
        ["y"],
        {"w": random(8, 4), "b": random(4)},
    )
    report = verify(serve({"m": model}), "m", {"x": np.full((2, 8), value, np.float32)})
    assert (report["verdict"], report["passed"]) == ("untested", 0)
    assert names(report["untested"]) == {"product"}


def test_cancellation_raises_no_alarm(serve):
    """oneDNN holds the mean in f32, so it is far from the native result here, and sound."""
    feeds = {"x": random(4, 384) + 10000}
    norm = node("LayerNormalization", ["x", "scale"], ["y"], "norm")
    report = verify(
        serve({"m": make_model([norm], feeds, ["y"], {"scale": random(384)})}), "m", feeds
    )
    assert_no_alarm(report)
    assert report["output_error"] > 1e-4


def test_inputs_that_the_model_refuses_are_no_pass(serve):
    nodes = [
        node("Gather", ["table", "ids"], ["rows"], "gather"),
        node("Relu", ["rows"], ["y"], "relu"),
    ]
    daemon = serve({"m": make_model(nodes, {"ids": np.array([1])}, ["y"], {"table": random(4, 8)})})
    report = verify(daemon, "m", {"ids": np.array([9])})
    assert (report["ok"], report["verdict"]) == (False, "incomplete")
    assert "gather" in report["error"]
    assert names(report["untested"]) == {"relu"}
    for arguments, message in [(["nope"], "nope"), (["m", "--threads", "999"], "threads")]:
        refusal = daemon.cli("verify", *arguments)
        assert refusal.returncode != 0
        assert message in refusal.stderr


def two_products():
    """Large weights that cancel make `touchy` lose far more to rounding than `calm`."""
    common = 30 * random(64, 1)
    feeds = {"x": random(32, 64)}
    nodes = [
        node("MatMul", ["x", "w_calm"], ["a"], "calm"),
        node("MatMul", ["x", "w_touchy"], ["b"], "touchy"),
        node("ReduceMean", ["b", "axis"], ["mean"]),
        node("Sub", ["b", "mean"], ["centred"]),
        node("Add", ["a", "centred"], ["y"]),
    ]
    weights = {"w_calm": random(64, 64), "w_touchy": random(64, 64, seed=1) + common, "axis": [1]}
    return make_model(nodes, feeds, ["y"], weights), feeds


LOWER = [
    pytest.param({"precision": "bf16"}, marks=needs_bf16, id="bf16"),
    pytest.param({"precision": "int8", "int8": {"scaling": "per_oc"}}, id="int8"),
]


@pytest.mark.parametrize("config", LOWER)
def test_a_lower_precision_raises_no_alarm_and_its_costs_are_ranked(serve, config):
    model, feeds = two_products()
    daemon = serve({"m": model, "cnn": CNN}, config, BF16_ENV)
    assert_no_alarm(verify(daemon, "cnn"))
    report = verify(daemon, "m", feeds)
    assert_no_alarm(report)
    touchy, calm = (entry for entry in report["accuracy"] if entry["op"] == "MatMul")
    assert (touchy["name"], calm["name"]) == ("touchy", "calm")
    assert touchy["output_error"] > 5 * calm["output_error"] > 0
    expected = onnxruntime_outputs(model, feeds)["y"]
    served = np.linalg.norm(daemon.infer("m", feeds)["y"] - expected) / np.linalg.norm(expected)
    assert report["precision_error"] == pytest.approx(served, rel=0.05)


@pytest.mark.parametrize("config", LOWER)
def test_a_fault_is_found_under_a_lower_precision(serve, config):
    model, feeds = two_products()
    report = verify(serve({"m": model}, config, with_bf16(faulty(SPOIL_PRODUCTS))), "m", feeds)
    assert names(report["diverging"]) == {"calm", "touchy"}
    assert {fault["dtype"] for fault in report["diverging"]} <= {"bf16", "u8", "s8"}
    assert report["suggested"] == {"ops_off": ["MatMul"]}


def test_a_quantised_group_is_checked_as_the_one_kernel_that_it_is(serve):
    codes = np.random.default_rng(0).integers(-63, 64, (32, 16), np.int8)
    nodes = [
        node("QuantizeLinear", ["x", "x_scale", "middle"], ["xq"]),
        node("DequantizeLinear", ["xq", "x_scale", "middle"], ["xd"]),
        node("DequantizeLinear", ["w", "w_scale"], ["wd"]),
        node("MatMul", ["xd", "wd"], ["p"], "product"),
        node("QuantizeLinear", ["p", "y_scale", "middle"], ["y"]),
    ]
    scales = {"x_scale": np.float32(0.03), "w_scale": np.float32(0.01), "y_scale": np.float32(0.05)}
    model = make_model(
        nodes, {"x": random(64, 32)}, ["y"], {"w": codes, "middle": np.uint8(128), **scales}
    )
    sound = serve({"m": model})
    assert kernels(sound, {"x": random(64, 32)})["product"]["dtype"] == "u8"
    assert_no_alarm(verify(sound, "m"))
    report = verify(serve(env=faulty(SPOIL_PRODUCTS, size=10)), "m")
    assert names(report["diverging"]) == {"product"}
    assert report["suggested"] == {"nodes_off": ["product"]}


@pytest.mark.parametrize("prefer", [[], ["LSTM"]], ids=["native", "onednn"])
@pytest.mark.parametrize("config", LOWER)
def test_a_lowered_recurrent_layer_is_ranked_on_either_back_end(serve, config, prefer):
    feeds = {"x": random(20, 1, 64)}
    weights = {"w": random(1, 256, 64) / 8, "r": random(1, 256, 64, seed=1) / 8}
    model = make_model(
        [node("LSTM", ["x", "w", "r"], ["y"], "lstm", hidden_size=64)], feeds, ["y"], weights
    )
    daemon = serve({"m": model}, {**config, "onednn": {"prefer": prefer}}, BF16_ENV)
    report = verify(daemon, "m", feeds)
    assert report["diverging"] == report["untested"] == []
    is_lowered = kernels(daemon, feeds)["lstm"]["dtype"] != "f32"
    assert names(report["accuracy"]) == ({"lstm"} if is_lowered else set())
