"""The proof that rows are independent: what it accepts gives each request its own answer."""

import copy
from random import Random

import grpc
import numpy as np
import pytest
from onnx import helper, numpy_helper

from support.batching import batch_sizes, batched, together
from support.daemon import Daemon
from support.graphs import assert_close, onnxruntime_outputs, random
from support.model_text import function, parse_model
from support.operating import refused_reload, save, scale_model

ROW_COUNTS = (1, 2, 1)
TRAILING = (4, 6)
CONSTANTS = {
    **{name: np.int64(value) for name, value in {"i0": 0, "i1": 1, "i2": 2}.items()},
    **{f"l{value}": np.array([value]) for value in (0, 1, 2, 3, 4, 6, 8, 24)},
    "open": np.array([-1]),
    "end": np.array([2**63 - 1]),
    "half": np.float32(0.5),
    "w6": random(6),
    "w4": np.abs(random(4)),
    "w66": random(6, 6),
    "w34": random(3, 4),
    "w116": random(1, 1, 6),
    "w446": random(4, 4, 6),
    "filter": random(2, 4, 3),
    "cell": random(1, 18, 6),
}
SIZES = "s = Shape(x)  n = Gather(s, l0)  a = Gather(s, l1)  b = Gather(s, l2)  "


def ints(*values):
    return f"Constant<value_ints = {list(values)}>()"


def reshaped(parts, source="x", name="y"):
    return f"t{name} = Concat<axis = 0>({parts})  {name} = Reshape({source}, t{name})  "


def model_of(body, shape="N, A, B", opset=21, functions=""):
    model = parse_model(f"m (float[{shape}] x) => (float y) {{ {body} }} {functions}", opset)
    model.graph.output[0].ClearField("type")
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & CONSTANTS.keys()):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(CONSTANTS[name]), name))
    for node in model.graph.node:
        node.name = node.output[0] or node.output[1]
    return model


FIXED = "N, 4, 6"
ACCEPTED = {
    "broadcast": model_of("m = Mul(x, w116)  y = Add(w6, m)"),
    "softmax": model_of("y = Softmax<axis = 1>(x)"),
    "old softmax": model_of("y = Softmax(x)", opset=11),
    "reduce": model_of("y = ReduceSum<keepdims = 0>(x, l1)"),
    "top": model_of("v, y = TopK(x, l2)"),
    "layer norm": model_of("y = LayerNormalization(x, w6)"),
    "matmul": model_of("m = MatMul(x, w66)  y = MatMul(w34, m)"),
    "scores": model_of("t = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(x, t)"),
    "gemm on columns": model_of(
        "r = ReduceMax<keepdims = 0>(x, l1)  g = Gemm<transB = 1>(w66, r)  y = Transpose(g)"
    ),
    "einsum": model_of('y = Einsum<equation = "nab, ncb -> nac">(x, x)'),
    "rows on another axis": model_of(
        "t = Transpose<perm = [1, 0, 2]>(x)  c = CumSum(t, i0)  y = Transpose<perm = [1, 0, 2]>(c)"
    ),
    "reshape by shape": model_of(SIZES + reshaped("n, b, a")),
    "reshape by zero": model_of(reshaped("l0, open")),
    "open rows": model_of(SIZES + "p = Mul(a, b)  " + reshaped("open, p")),
    "several lines a row": model_of(reshaped("open, l8"), FIXED),
    "rows folded and restored": model_of(
        SIZES
        + "p = Mul(n, a)  "
        + reshaped("p, b", name="r")
        + "m = MatMul(r, w66)  "
        + reshaped("n, a, open", "m")
    ),
    "convolution's own sizes": model_of("c = Conv(x, filter)  " + reshaped("open, l8", "c"), FIXED),
    "class token": model_of(
        SIZES + "t = Concat<axis = 0>(n, open, open)  k = Shape(t)  "
        "ones = ConstantOfShape<value = int64[1] {1}>(k)  minus = Mul(ones, open)  "
        "e = Equal(t, minus)  u = Where(e, ones, t)  c = Expand(w116, u)  "
        "y = Concat<axis = 1>(c, x)"
    ),
    "tiled": model_of(
        SIZES + "t = Concat<axis = 0>(n, l1, l1)  c = Tile(w116, t)  y = Concat<axis = 1>(x, c)"
    ),
    "positions": model_of(
        "s = Shape(x)  b = Gather(s, i2)  r = Range(i0, b, i1)  c = CastLike(r, x)  y = Add(x, c)"
    ),
    "lookup": model_of("i = ArgMax<axis = 2>(x)  y = Gather(w66, i)"),
    "own elements": model_of("i = ArgMax<axis = 2>(x)  y = GatherElements<axis = 2>(x, i)"),
    "whole slice": model_of("t = Slice(x, l0, end, l0)  y = Slice(t, l1, l3, l2)"),
    "split": model_of("p, q = Split<axis = 2, num_outputs = 2>(x)  y = Sub(p, q)"),
    "pad": model_of(f"p = {ints(0, 1, 0, 0, 0, 2)}  y = Pad(x, p)"),
    "resize": model_of(
        SIZES + 't = Concat<axis = 0>(n, a, l8)  y = Resize<mode = "linear">(x, "", "", t)'
    ),
    "recurrence": model_of(
        SIZES + "t = Transpose<perm = [1, 0, 2]>(x)  z = Concat<axis = 0>(l1, n, l6)  "
        'h = ConstantOfShape(z)  o, e = GRU<hidden_size = 6>(t, cell, cell, "", "", h)  '
        "y = Squeeze(e, l0)"
    ),
    "attention": model_of("y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x)", opset=23),
    "fixed scale": model_of("q = QuantizeLinear(x, half)  y = DequantizeLinear(q, half)"),
    "function": model_of(
        "y = local.twice(x)", functions=function("twice (p) => (q) { q = Add(p, p) }")
    ),
}

ALONG_ROWS = "it works along axis 0, which holds the rows"
MIXES = "it may mix rows"
BY_SIZE = "depends on the batch size"
BY_PLACE = "depends on its place in the batch"
REFUSED = {
    "softmax": (model_of("y = Softmax<axis = -3>(x)"), "y (Softmax)", ALONG_ROWS),
    "old softmax": (
        model_of("t = Transpose(x)  s = Softmax<axis = 1>(t)  y = Transpose(s)", opset=11),
        "s (Softmax)",
        "along axis 2",
    ),
    "mean": (model_of("m = ReduceMean(x, l0)  y = Sub(x, m)"), "m (ReduceMean)", ALONG_ROWS),
    "all axes": (model_of("m = ReduceMax(x)  y = Sub(x, m)"), "m (ReduceMax)", ALONG_ROWS),
    "default axis": (model_of("y = ArgMax(x)"), "y (ArgMax)", ALONG_ROWS),
    "running sum": (model_of("y = CumSum(x, i0)"), "y (CumSum)", ALONG_ROWS),
    "concat": (model_of("y = Concat<axis = 0>(x, x)"), "y (Concat)", ALONG_ROWS),
    "first row": (model_of("g = Gather(x, i0)  y = Add(x, g)"), "g (Gather)", ALONG_ROWS),
    "reversed": (model_of("y = Slice(x, open, l0, l0, open)"), "y (Slice)", ALONG_ROWS),
    "shifted": (model_of(f"p = {ints(1, 0, 0, -1, 0, 0)}  y = Pad(x, p)"), "y (Pad)", ALONG_ROWS),
    "tile": (model_of(f"p = {ints(2, 1, 1)}  y = Tile(x, p)"), "y (Tile)", ALONG_ROWS),
    "rows as time": (model_of("y = GRU<hidden_size = 6>(x, cell, cell)"), "y (GRU)", ALONG_ROWS),
    "einsum": (model_of('y = Einsum<equation = "nab,mab->n">(x, x)'), "y (Einsum)", ALONG_ROWS),
    "scale by place": (model_of("y = QuantizeLinear<axis = 0>(x, w4)"), "y (Quant", ALONG_ROWS),
    "swapping reshape": (
        model_of(SIZES + reshaped("a, n, b", name="r") + "y = Transpose<perm = [1, 0, 2]>(r)"),
        "r (Reshape)",
        MIXES,
    ),
    "lines across rows": (
        model_of(f"t = {ints(-1, 16)}  y = Reshape(x, t)", FIXED),
        "y (Reshape)",
        MIXES,
    ),
    "lines of unknown fit": (model_of(reshaped("open, l8")), "y (Reshape)", MIXES),
    "one row": (model_of(reshaped("l1, open")), 'output "y"', "rows on axis 1"),
    "flatten behind": (model_of("t = Transpose(x)  y = Flatten<axis = 0>(t)"), "y (Flat", MIXES),
    "similarity": (
        model_of("f = Flatten(x)  y = Gemm<transB = 1>(f, f)"),
        "y (Gemm)",
        "pairs each row with every other",
    ),
    "a constant for each row": (model_of("y = Add(x, w446)"), "y (Add)", BY_PLACE),
    "divided by the size": (
        model_of(SIZES + "f = Cast<to = 1>(n)  y = Div(x, f)"),
        "f (Cast)",
        BY_SIZE,
    ),
    "size added": (model_of(SIZES + "i = Cast<to = 7>(x)  y = Add(i, n)"), "y (Add)", BY_SIZE),
    "row numbers": (
        model_of("s = Shape(x)  n = Gather(s, i0)  y = Range(i0, n, i1)"),
        "y (Range)",
        BY_SIZE,
    ),
    "size compared": (model_of(SIZES + "e = Equal(n, l1)  y = Where(e, x, w6)"), "e (Eq", BY_SIZE),
    "shape given out": (model_of("y = Shape(x)"), 'output "y"', BY_SIZE),
    "squeeze": (model_of("y = Squeeze(x)"), "y (Squeeze)", "names no axes"),
    "range of the batch": (
        model_of("y, s, z = DynamicQuantizeLinear(x)"),
        "y (DynamicQuantizeLinear)",
        "range of all the rows",
    ),
    "training": (
        model_of("y, m, v = BatchNormalization<training_mode = 1>(x, w4, w4, w4, w4)"),
        "y (BatchNormalization)",
        "statistics from all the rows",
    ),
    "indices into the batch": (
        model_of("p, y = MaxPool<kernel_shape = [2]>(x)"),
        "p (MaxPool)",
        "output 1",
    ),
    "weights from the rows": (model_of("y = Conv(x, x)"), "y (Conv)", "input 1 differs"),
    "shared noise": (
        model_of("r = RandomNormal<shape = [6]>()  y = Add(x, r)"),
        "r (RandomNormal)",
        "random",
    ),
    "no rule": (model_of("y = NonZero(x)"), "y (NonZero)", "not known to treat each row"),
    "subgraph": (
        model_of(
            "c = Cast<to = 9>(i1)  y = If(c) <then_branch = t () => (float[N, A, B] p) "
            "{ p = Softmax<axis = 0>(x) }, else_branch = e () => (float[N, A, B] q) "
            "{ q = Neg(x) }>"
        ),
        "y (If)",
        "subgraphs",
    ),
    "fixed batch": (model_of("y = Neg(x)", "1, 4, 6"), 'input "x"', "declares [1,4,6]"),
    "rows last": (model_of("y = Transpose(x)"), 'output "y"', "rows on axis 2"),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    save(scale_model(1), folder / "models/m.onnx")
    with Daemon(folder, {"model_repository": "models"}) as running:
        yield running


def load_unbatched(daemon, model):
    save(model, daemon.folder / "models/m.onnx")
    assert daemon.reload({"model_repository": "models"})["failed"] == []


def check_batched(daemon, model):
    requests = [{"x": random(rows, *TRAILING, seed=i)} for i, rows in enumerate(ROW_COUNTS)]
    results, traces = together(daemon, "m", requests)
    assert batch_sizes(traces) == [len(requests)] * len(requests)
    for feeds, outputs in zip(requests, results, strict=True):
        assert_close(outputs, onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(daemon, name):
    load_unbatched(daemon, ACCEPTED[name])
    daemon.reload(batched("m", sum(ROW_COUNTS)))
    check_batched(daemon, ACCEPTED[name])


@pytest.mark.parametrize("name", REFUSED)
def test_refused(daemon, name):
    model, culprit, why = REFUSED[name]
    load_unbatched(daemon, model)
    message = refused_reload(daemon, batched("m", 4))
    assert "models.m.batching" in message
    assert culprit in message
    assert why in message


def random_chains(generator):
    """Rank-3 steps that move the rows about and work along any axis, with no regard for them.

    There is one model for each axis that may end up first.
    """
    body = ""
    for i in range(generator.integers(2, 4)):
        v, out, axis = f"v{i}" if i else "x", f"v{i + 1}", generator.integers(3)
        order = generator.permutation(3).tolist()
        sizes = [f"d{i}_{k}" for k in order]
        if generator.random() < 0.5:
            sizes[axis] = "open"
        dims = "".join(f"d{i}_{k} = Shape<start = {k}, end = {k + 1}>({v})  " for k in range(3))
        body += generator.choice(
            [
                f"{out} = Transpose<perm = {order}>({v})  ",
                dims + reshaped(", ".join(sizes), v, out),
                dims
                + f"f{i} = Flatten<axis = {axis}>({v})  s{i} = Softmax(f{i})  "
                + reshaped(", ".join(sizes), f"s{i}", out),
                f"{out} = Softmax<axis = {axis}>({v})  ",
                f"{out} = Concat<axis = {axis}>({v}, {v})  ",
                f"r{i} = ReduceMax({v}, l{axis})  t{i} = Transpose<perm = {order}>(r{i})  "
                f"m{i} = ReduceSum(t{i}, l2)  {out} = Add(m{i}, m{i})  ",
                f"t{i} = Transpose<perm = [0, 2, 1]>({v})  {out} = MatMul({v}, t{i})  ",
            ]
        )
    shape = generator.choice([FIXED, "N, A, B"])
    endings = [
        f"y = Transpose<perm = {order}>({out})" for order in ([0, 1, 2], [1, 0, 2], [2, 0, 1])
    ]
    return [model_of(body + ending, shape) for ending in endings]


def test_whatever_is_accepted_of_random_graphs_is_right(daemon):
    generator = np.random.default_rng(4)
    accepted = 0
    for model in [model for _ in range(70) for model in random_chains(generator)]:
        load_unbatched(daemon, model)
        try:
            daemon.reload(batched("m", sum(ROW_COUNTS)))
        except grpc.RpcError as refusal:
            assert "cannot be proved independent" in refusal.details()
            continue
        accepted += 1
        check_batched(daemon, model)
    assert 10 < accepted < 100


def damaged(model, generator):
    """A copy with one operand, attribute or constant replaced by something that may not fit."""
    model = copy.deepcopy(model)
    wild = [-(2**63), -13, -2, -1, 0, 1, 3, 12, 2**31, 2**63 - 1]
    node = generator.choice(model.graph.node)
    numbers = [a for a in node.attribute if a.type in (a.INT, a.INTS)]
    if numbers and generator.random() < 0.5:
        attribute = generator.choice(numbers)
        values = generator.choices(wild, k=generator.randint(1, 5))
        value = values if attribute.type == attribute.INTS else values[0]
        attribute.CopyFrom(helper.make_attribute(attribute.name, value))
    elif node.input:
        shape = generator.choice([(), (0,), (1,), (3,), (13,), (25,), (2, 2)])
        values = np.array(generator.choices(wild, k=int(np.prod(shape))), np.int64)
        model.graph.initializer.append(numpy_helper.from_array(values.reshape(shape), "wild"))
        node.input[generator.randrange(len(node.input))] = generator.choice(["wild", "wild", "x"])
    return model


def test_damaged_graphs_do_not_harm_the_daemon(daemon):
    generator = Random(0)
    load_unbatched(daemon, ACCEPTED["softmax"])
    refusals = 0
    for model in list(ACCEPTED.values()) * 6:
        save(damaged(model, generator), daemon.folder / "models/m.onnx")
        failed = daemon.reload(batched("m", 4))["failed"]
        refusals += "cannot be proved independent" in str(failed)
    assert refusals > 20
