"""Which kernel runs a node, judged by oneDNN's own log and by the trace."""

import numpy as np
import onnx
import pytest

from support.graphs import assert_close, backends, make_model, node, onnxruntime_outputs, random
from support.operating import (
    CHAIN_FEEDS,
    VERBOSE,
    chain_model,
    chain_outputs,
    explain,
    refused_reload,
    status,
    verbose_infer,
)

ALL = {"add", "matmul", "relu"}
TABLE = [
    ("", "", ALL),
    ("relu", "", {"relu"}),
    ("relu,elementwise_add", "", {"relu", "add"}),
    ("", "matmul_v2", {"relu", "add"}),
    ("", "matmul_v2,relu", {"add"}),
    ("elementwise_add", "matmul_v2", {"add"}),
]


def on_onednn(daemon, model="chain"):
    """Which of add, matmul and relu ran there. The answer is right, and both witnesses agree."""
    outputs, trace, primitives = verbose_infer(daemon, model, CHAIN_FEEDS)
    assert_close(outputs, chain_outputs())
    logged = {"matmul" for kind, _, _ in primitives if kind == "matmul"}
    logged |= {"add" for _, _, details in primitives if "binary_add" in details}
    logged |= {"relu" for _, _, details in primitives if "eltwise_relu" in details}
    ran = [entry for entry in trace["nodes"] if entry["backend"] == "onednn"]
    assert {entry["name"] for entry in ran} & ALL == logged
    traced_impls = [entry["impl"] for entry in ran if "fused_into" not in entry]
    assert sorted(traced_impls) == sorted(impl for _, impl, _ in primitives)
    return logged


def reasons(daemon, model="chain", feeds=CHAIN_FEEDS):
    """The nodes that the lists put on native kernels."""
    _, trace = daemon.traced_infer(model, feeds)
    by_lists = {"disabled", "not_in_ops_on", "ops_off", "nodes_off", "impls_off"}
    return {
        entry["name"]: entry["reason"]
        for entry in trace["nodes"]
        if entry.get("reason") in by_lists and entry["op"] not in {"Transpose", "Reorder"}
    }


def with_lists(**lists):
    return {"model_repository": "models", "onednn": lists}


def with_block(top=None, **lists):
    return {**with_lists(**(top or {})), "models": {"chain": {"onednn": lists}}}


def test_the_table_by_reload(serve):
    daemon = serve({"chain": chain_model()}, env=VERBOSE)
    for ops_on, ops_off, expected in TABLE:
        daemon.reload(with_lists(ops_on=ops_on, ops_off=ops_off))
        assert on_onednn(daemon) == expected, (ops_on, ops_off)


@pytest.mark.parametrize(("ops_on", "ops_off", "expected"), TABLE)
def test_the_table_by_environment(serve, ops_on, ops_off, expected):
    flags = {"FLAGS_tracer_onednn_ops_on": ops_on, "FLAGS_tracer_onednn_ops_off": ops_off}
    assert on_onednn(serve({"chain": chain_model()}, env=VERBOSE | flags)) == expected


def test_with_relu_off_no_primitive_has_it_as_a_post_op(serve):
    daemon = serve({"chain": chain_model()}, with_lists(ops_off=[" RELU "]), VERBOSE)
    assert on_onednn(daemon) == {"add", "matmul"}


@pytest.mark.parametrize(
    ("config", "env"),
    [
        (with_lists(enabled=False, ops_on=["Relu"]), {}),
        ({"use_onednn": False}, {}),
        ({"use_mkldnn": False}, {}),
        (with_block(enabled=False), {}),
        (with_block({"enabled": False}, enabled=True), {}),
        (with_lists(enabled=True), {"FLAGS_use_onednn": "0"}),
        ({}, {"FLAGS_use_mkldnn": "False"}),
    ],
)
def test_disabled_runs_no_primitive_at_all(serve, config, env):
    daemon = serve({"chain": chain_model()}, config, VERBOSE | env)
    assert on_onednn(daemon) == set()
    assert reasons(daemon) == dict.fromkeys(ALL, "disabled")
    assert ",exec," not in daemon.stdout_path.read_text()
    assert len(status(daemon)["disabled"]) == 1


def test_no_level_switches_on_what_another_switched_off(serve):
    config = with_block({"ops_off": ["Add"]}, ops_on=["Add", "MatMul", "Relu"])
    env = VERBOSE | {"FLAGS_tracer_onednn_ops_off": "relu"}
    daemon = serve({"chain": chain_model(), "other": chain_model()}, config, env)
    assert on_onednn(daemon) == {"matmul"}
    assert [(item["source"], item["model"]) for item in status(daemon)["lists"]] == [
        ("FLAGS_tracer_onednn_ops_off", None),
        ("onednn.ops_off", None),
        ("models.chain.onednn.ops_on", "chain"),
    ]
    daemon.reload(with_block({"ops_on": "Add, MatMul"}, ops_on=["Add", "Relu"]))
    assert reasons(daemon) == {"matmul": "not_in_ops_on", "relu": "not_in_ops_on"}
    assert on_onednn(daemon, "other") == {"add", "matmul"}


def test_an_overridden_entry_is_warned_of_each_time(serve):
    daemon = serve({"chain": chain_model()}, with_lists(ops_on=["Relu"], ops_off=["Relu"]), VERBOSE)
    assert on_onednn(daemon) == {"relu"}
    report = daemon.reload()
    [warning] = report["warnings"]
    assert 'onednn.ops_off: "Relu" is ignored' in warning
    assert daemon.log().count(warning) == 2
    assert [item["ignored"] for item in report["lists"]] == [False, True]


def test_names_match_whole_and_matches_are_counted(serve):
    daemon = serve({"chain": chain_model(), "twin": chain_model()}, env=VERBOSE)
    names = ["relu6", "LeakyRelu", "MatMulInteger", "ZipMap", "Reorder", "elementwise_add"]
    [listed] = daemon.reload(with_lists(ops_off=names))["lists"]
    assert [entry["name"] for entry in listed["entries"]] == names
    assert [entry["matched"] for entry in listed["entries"]] == [0, 0, 0, 0, None, 2]
    assert "ZipMap 0, elementwise_add 2" in daemon.log()
    assert on_onednn(daemon) == {"matmul", "relu"}


def test_an_ops_on_of_gradients_allows_nothing(serve):
    daemon = serve({"chain": chain_model()}, with_lists(ops_on=["relu_grad"]), VERBOSE)
    assert on_onednn(daemon) == set()
    assert '"relu_grad" is skipped' in daemon.log()


def test_every_standard_op_name_is_valid(serve):
    names = sorted({schema.name for schema in onnx.defs.get_all_schemas_with_history()})
    daemon = serve({"chain": chain_model()}, with_lists(ops_off=names))
    assert reasons(daemon) == dict.fromkeys(ALL, "ops_off")


def test_nodes_off_takes_trace_names_and_file_names(serve):
    daemon = serve({"chain": chain_model(["/net/Add, first", "", "twin", "twin"])})
    for name, expected in [
        ("/net/Add, first", {"_net_Add__first"}),
        ("_NET_add__first ", {"_net_Add__first"}),
        ("twin__1", {"twin__1"}),
        ("twin", {"twin", "twin__1"}),
    ]:
        [listed] = daemon.reload(with_block(nodes_off=[name]))["lists"]
        assert listed["entries"][0]["matched"] == len(expected)
        assert reasons(daemon) == dict.fromkeys(expected, "nodes_off")


def test_nodes_off_at_the_top_level_needs_one_model_to_have_it(serve):
    served = {"chain": chain_model(), "other": chain_model("abcd")}
    daemon = serve(served, with_lists(nodes_off=["matmul"]), VERBOSE)
    assert on_onednn(daemon) == {"add", "relu"}
    assert reasons(daemon, "other") == {}
    assert 'did you mean "matmul"?' in refused_reload(daemon, with_lists(nodes_off=["matmull"]))


def test_impls_off_tries_the_next_best_and_then_native(serve):
    feeds = {"x": random(1, 16, 9, 9)}
    model = make_model(
        [node("Conv", ["x", "w"], ["y"], "conv")], feeds, ["y"], {"w": random(16, 16, 3, 3)}
    )
    daemon = serve({"net": model}, env=VERBOSE)

    def convolutions():
        outputs, _, primitives = verbose_infer(daemon, "net", feeds)
        assert_close(outputs, onnxruntime_outputs(model, feeds))
        return [impl for kind, impl, _ in primitives if kind == "convolution"]

    [best] = convolutions()
    daemon.reload(with_lists(impls_off=[best[:3]]))
    assert convolutions() == [best]

    report = daemon.reload(with_lists(impls_off=[best.upper()[:-1] + "*"]))
    [second] = convolutions()
    assert second != best
    assert report["lists"][0]["entries"][0]["matched"] == 1
    assert [(c["from_impl"], c["to_impl"]) for c in report["changes"]] == [(best, second)]

    daemon.reload(with_lists(impls_off=["*"]))
    assert convolutions() == []
    assert reasons(daemon, "net", feeds) == {"conv": "impls_off"}


def test_explain_says_which_shapes_it_used_and_agrees_with_the_trace(serve):
    daemon = serve({"chain": chain_model()}, with_lists(ops_off=["Relu"]))

    def shapes(report):
        return report["shapes"], [item["shape"] for item in report["inputs"]]

    assert shapes(explain(daemon, "chain")) == ("default", [[1, 1, 1]] * 2)
    _, trace = daemon.traced_infer("chain", CHAIN_FEEDS)
    daemon.reload()
    report = explain(daemon, "chain")
    assert shapes(report) == ("last_served", [[10, 20, 30]] * 2)
    assert report["nodes"] == [{k: v for k, v in n.items() if k != "us"} for n in trace["nodes"]]

    given = [{"name": name, "datatype": "FP32", "shape": [2, 3, 4]} for name in "ba"]
    report = explain(daemon, "chain", inputs=given)
    assert shapes(report) == ("given", [[2, 3, 4]] * 2)
    assert backends(report)["relu"] == "native"
    assert status(daemon)["requests"]["ok"] == 1


def test_a_model_that_refuses_made_up_inputs_loads_and_is_explained(serve):
    feeds = {"x": random(2, 3)}
    nodes = [node("Reshape", ["x", "shape"], ["r"]), node("Relu", ["r"], ["y"], "relu")]
    model = make_model(nodes, feeds, ["y"], {"shape": [6]})
    daemon = serve({"net": model}, with_lists(ops_off=["Relu"]))
    report = explain(daemon, "net")
    assert "Reshape" in report["error"]
    assert report["nodes"][-1]["reason"] == "ops_off"
    assert_close(daemon.infer("net", feeds), onnxruntime_outputs(model, feeds))
    assert "error" not in explain(daemon, "net")


def test_explain_and_reload_follow_the_short_integer_inputs_last_served(serve):
    feeds = {"x": random(6, 4), "ends": np.array([3])}
    nodes = [node("Slice", ["x", "starts", "ends"], ["r"]), node("MatMul", ["r", "w"], ["y"], "mm")]
    daemon = serve({"net": make_model(nodes, feeds, ["y"], {"starts": [0], "w": random(4, 5)})})
    daemon.infer("net", feeds)
    assert backends(explain(daemon, "net"))["mm"] == "onednn"
    changes = daemon.reload(with_lists(ops_off=["MatMul"]))
    assert [(c["name"], c["to"]) for c in changes["changes"]] == [("mm", "native")]


def test_an_implementation_that_matches_nothing_is_warned_of(serve):
    daemon = serve({"chain": chain_model()})
    config = with_lists(impls_off=["brg_cnov*", "*"])
    (warning,) = daemon.reload(config)["warnings"]
    assert '"brg_cnov*" matches no implementation' in warning
