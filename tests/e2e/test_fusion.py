"""What is fused, what is not, and that the op lists decide. oneDNN's verbose log is the witness."""

import numpy as np
import pytest

from support.graphs import assert_close, make_model, node, onnxruntime_outputs, random


def named(op, inputs, output, **attributes):
    return node(op, inputs, [output], name=output, **attributes)


def scalars(**values):
    return {name: np.float32(value) for name, value in values.items()}


def residual_block():
    nodes = [
        named("Conv", ["x", "w"], "conv", pads=[1] * 4),
        named("BatchNormalization", ["conv", "scale", "shift", "mean", "variance"], "norm"),
        named("Add", ["norm", "x"], "sum"),
        named("Relu", ["sum"], "relu"),
    ]
    constants = {name: random(7, seed=i) for i, name in enumerate(["scale", "shift", "mean"])}
    constants |= {"w": random(7, 7, 3, 3), "variance": random(7) ** 2}
    feeds = {"x": random(2, 7, 9, 5)}
    return make_model(nodes, feeds, ["relu"], constants), feeds


def spelled_layer_norm(outputs=("y",), shape=(3, 5, 24), width=24):
    nodes = [
        named("ReduceMean", ["x"], "mean", axes=[-1]),
        named("Sub", ["x", "mean"], "centred"),
        named("Pow", ["centred", "two"], "square"),
        named("ReduceMean", ["square"], "variance", axes=[-1]),
        named("Add", ["variance", "epsilon"], "padded"),
        named("Sqrt", ["padded"], "deviation"),
        named("Div", ["centred", "deviation"], "normal"),
        named("Mul", ["gamma", "normal"], "scaled"),
        named("Add", ["scaled", "beta"], "y"),
    ]
    constants = {
        "gamma": random(width),
        "beta": random(width, seed=1),
        **scalars(two=2, epsilon=0.1),
    }
    feeds = {"x": random(*shape)}
    return make_model(nodes, feeds, outputs, constants, opset=13), feeds


def spelled_gelu(half=0.5):
    nodes = [
        named("MatMul", ["x", "w"], "product"),
        named("Add", ["bias", "product"], "biased"),
        named("Div", ["biased", "root2"], "scaled"),
        named("Erf", ["scaled"], "erf"),
        named("Add", ["erf", "one"], "gate"),
        named("Mul", ["biased", "gate"], "gated"),
        named("Mul", ["gated", "half"], "y"),
    ]
    constants = {"w": random(12, 20), "bias": random(20), **scalars(root2=2**0.5, one=1, half=half)}
    feeds = {"x": random(2, 5, 12)}
    return make_model(nodes, feeds, ["y"], constants), feeds


def spelled_attention(scaling="Div", mask=(2, 1, 1, 7), axis=-1, key_heads=3):
    nodes = [named("Transpose", [name], f"{name}t", perm=[0, 2, 1, 3]) for name in "qv"]
    nodes += [named("Transpose", ["k"], "kt", perm=[0, 2, 3, 1])]
    if scaling == "before":
        nodes += [named("Mul", [name, "size"], f"{name}s") for name in ("qt", "kt")]
        nodes += [named("MatMul", ["qts", "kts"], "scores")]
    else:
        nodes += [named("MatMul", ["qt", "kt"], "scores")]
        nodes += [named(scaling, ["scores", "size"], "scaled")] if scaling else []
    nodes += [named("Add", [nodes[-1].name, "mask"], "masked")] if mask else []
    nodes += [
        named("Softmax", [nodes[-1].name], "weights", axis=axis),
        named("MatMul", ["weights", "vt"], "mixed"),
        named("Transpose", ["mixed"], "y", perm=[0, 2, 1, 3]),
    ]
    feeds = {"q": random(2, 5, 3, 9), "k": random(2, 7, key_heads, 9), "v": random(2, 7, 3, 4)}
    feeds |= {"mask": random(*mask)} if mask else {}
    return make_model(nodes, feeds, ["y"], scalars(size=0.7)), feeds


def hosts(entries):
    return {name: entry["fused_into"] for name, entry in entries.items() if "fused_into" in entry}


@pytest.fixture
def witness(serve):
    """Runs a model under a `onednn` block; gives its trace entries and the primitives that ran."""

    def run(model, feeds, block):
        daemon = serve({"m": model}, {"onednn": block}, {"ONEDNN_VERBOSE": "1"})
        daemon.infer("m", feeds)  # packs the weights
        start = daemon.stdout_path.stat().st_size
        outputs, trace = daemon.traced_infer("m", feeds)
        assert_close(outputs, onnxruntime_outputs(model, feeds))
        lines = daemon.stdout_path.read_text()[start:].splitlines()
        primitives = [line.split(",exec,cpu,")[1] for line in lines if ",exec,cpu," in line]
        on_onednn = [e["impl"] for e in trace["nodes"] if e["backend"] == "onednn" and "impl" in e]
        assert sorted(on_onednn) == sorted(line.split(",")[1] for line in primitives)
        return {entry["name"]: entry for entry in trace["nodes"]}, "\n".join(primitives)

    return run


@pytest.mark.parametrize("backend", ["onednn", "native"])
def test_norm_residual_and_activation_join_the_convolution(witness, backend):
    entries, _ = witness(*residual_block(), {"enabled": backend == "onednn"})
    assert hosts(entries) == dict.fromkeys(["norm", "sum", "relu"], "conv")
    assert {entry["backend"] for entry in entries.values()} == {backend}


@pytest.mark.parametrize(
    ("off", "fused", "absent"),
    [
        ("Relu", ["norm", "sum"], "eltwise_relu"),
        ("Add", ["norm"], "binary_add"),
        ("BatchNormalization", [], "batch_normalization"),
        ("Conv", [], "convolution"),
    ],
)
def test_a_node_that_is_off_is_in_no_primitive(witness, off, fused, absent):
    entries, primitives = witness(*residual_block(), {"ops_off": [off]})
    assert list(hosts(entries)) == fused
    assert absent not in primitives
    for entry in entries.values():
        assert entry["backend"] == ("native" if entry["op"] == off else "onednn")


def test_reorder_off_moves_the_conversions_to_native(witness):
    entries, primitives = witness(*residual_block(), {"ops_off": ["Reorder"]})
    conversions = [entry for name, entry in entries.items() if name.startswith("__opgate_")]
    assert conversions
    assert all(entry["reason"] == "ops_off" for entry in conversions)
    assert "reorder" not in primitives


@pytest.mark.parametrize(
    ("block", "runs"),
    [
        ({}, True),
        ({"ops_off": ["layer_norm"]}, False),
        ({"ops_off": ["Sqrt"]}, False),
        ({"nodes_off": ["scaled"]}, False),
    ],
)
def test_a_pattern_answers_to_its_op_and_to_its_nodes(witness, block, runs):
    _, primitives = witness(*spelled_layer_norm(), block)
    assert ("layer_normalization" in primitives) == runs


@pytest.mark.parametrize(("block", "runs"), [({}, True), ({"ops_off": ["Gelu"]}, False)])
def test_spelled_gelu_joins_the_product(witness, block, runs):
    entries, primitives = witness(*spelled_gelu(), block)
    assert ("gelu" in primitives) == runs
    assert (hosts(entries).get("erf") == "product") == runs


@pytest.mark.parametrize(
    "case",
    [
        spelled_gelu(half=0.501),
        spelled_layer_norm(outputs=("y", "centred")),
        spelled_layer_norm(shape=(4, 1), width=6),
    ],
    ids=["other constant", "inner value used", "scale widens the output"],
)
def test_a_near_miss_is_computed_as_written(both, case):
    both.check(*case)
    assert not {"erf", "deviation"} & set(hosts(both.traced_nodes(case[1])))


@pytest.mark.parametrize("scaling", ["Div", "Mul", "before", None])
@pytest.mark.parametrize("mask", [(2, 1, 1, 7), (5, 7), None])
def test_spelled_attention_is_one_native_kernel(both, scaling, mask):
    model, feeds = spelled_attention(scaling, mask)
    both.check(model, feeds)
    entries = both.traced_nodes(feeds)
    assert sum("impl" in entry for entry in entries.values()) == 1
    assert {entries[name]["reason"] for name in ("scores", "weights", "mixed")} == {"native_faster"}


@pytest.mark.parametrize(
    ("options", "block"),
    [
        ({}, {"prefer": ["Softmax"]}),
        ({}, {"nodes_off": ["scaled"]}),
        ({"axis": 2}, {}),
        ({"key_heads": 1}, {}),
        ({"mask": (4, 1, 1, 1, 7)}, {}),
    ],
)
def test_attention_that_is_not_fused_runs_on_onednn(both, options, block):
    model, feeds = spelled_attention(**options)
    del model.graph.node[-1]
    model.graph.output[0].name = "mixed"
    both.check(model, feeds, onednn=block)
    assert both.traced_nodes(feeds)["scores"]["backend"] == "onednn"


def test_a_result_with_two_readers_is_kept(both):
    model, feeds = residual_block()
    model.graph.output.add().name = "norm"
    both.check(model, feeds)
    assert hosts(both.traced_nodes(feeds)) == {"norm": "conv"}


def test_a_factor_that_is_not_finite_stays_out_of_the_weights(both):
    feeds = {"x": random(3, 8)}
    nodes = [named("MatMul", ["x", "w"], "product"), named("Div", ["product", "divisor"], "y")]
    constants = {"w": random(8, 4), "divisor": np.array([1, 0, 2, 4], np.float32)}
    both.check(make_model(nodes, feeds, ["y"], constants), feeds)


@pytest.mark.parametrize("op", ["Conv", "MatMul"])
@pytest.mark.parametrize("read_again", [None, "skip", "view"])
def test_a_residual_is_overwritten_only_if_nothing_reads_it_again(witness, op, read_again):
    # Long sums, because oneDNN then writes the output before it has read the whole residual.
    x, w = ((1, 1536, 5, 3), (1536, 1536, 1, 1)) if op == "Conv" else ((15, 1536), (1536, 1536))
    nodes = [
        named(op, ["x", "w"], "skip"),
        named("Identity", ["skip"], "view"),
        named("Tanh", ["skip"], "branch"),
        named(op, ["branch", "w"], "product"),
        named("Add", ["product", "skip"], "sum"),
        named("Sub", ["sum", read_again or "branch"], "shifted"),
        named("Abs", ["shifted"], "y"),
    ]
    feeds = {"x": random(*x)}
    _, primitives = witness(make_model(nodes, feeds, ["y"], {"w": random(*w) / 40}), feeds, {})
    assert ("post-ops:sum" in primitives) == (read_again != "skip")
