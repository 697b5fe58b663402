"""MatMul and Gemm."""

import itertools

import numpy as np
import pytest

from support.followers import CHAINS, followers
from support.graphs import make_model, node, random, split_operands


def product(op, operands, fed, opset=21, **attributes):
    feeds, constants = split_operands(operands, fed)
    nodes = [node(op, list(operands), ["y"], name="product", **attributes)]
    return make_model(nodes, feeds, ["y"], constants, opset), feeds


def factors(a, b):
    return {"a": random(*a), "b": random(*b, seed=1)}


SHAPES = [
    ((13, 1, 3, 4), (4, 16)),
    ((1, 401), (401, 131)),
    ((2, 37), (37, 70)),
    ((2, 77, 45), (45, 259)),
    ((2, 3, 9, 5), (2, 3, 5, 11)),
    ((2, 1, 9, 5), (3, 5, 11)),
    ((9, 5), (4, 5, 11)),
    ((4, 9, 5), (1, 1, 5, 11)),
    ((3, 1, 5), (3, 5, 1)),
    ((3, 4, 1), (3, 1, 6)),
    ((5,), (5,)),
    ((5,), (5, 7)),
    ((5,), (3, 5, 7)),
    ((3, 7, 5), (5,)),
]


@pytest.mark.parametrize(("a", "b"), SHAPES)
@pytest.mark.parametrize("fed", ["a", "b", "ab"])
def test_matmul(each_isa, a, b, fed):
    model, feeds = product("MatMul", factors(a, b), fed)
    each_isa.check(model, feeds)
    assert each_isa.traced_nodes(feeds)["product"]["backend"] == "onednn"


@pytest.mark.parametrize(("a", "b"), [((2, 3, 0), (0, 5)), ((0, 4), (4, 5)), ((0, 3, 4), (4, 0))])
@pytest.mark.parametrize("fed", ["a", "ab"])
def test_empty_operands(both, a, b, fed):
    operands = factors(a, b)
    both.check(*product("MatMul", operands, fed), {"y": operands["a"] @ operands["b"]})


def test_an_empty_sum_still_gets_its_followers(both):
    feeds = {"a": random(3, 0)}
    constants = {"b": random(0, 21), "c": random(21)}
    nodes = [
        node("MatMul", ["a", "b"], ["p"]),
        node("Add", ["p", "c"], ["s"]),
        node("Relu", ["s"], ["y"]),
    ]
    expected = np.tile(np.maximum(constants["c"], 0), (3, 1))
    both.check(make_model(nodes, feeds, ["y"], constants), feeds, {"y": expected})


def transposed_operands(a_order, b_order, a_shape=(2, 3, 7, 5), b_shape=(2, 3, 5, 9)):
    """A product of two Transposes, whose results have the given shapes."""
    feeds = factors(np.take(a_shape, np.argsort(a_order)), np.take(b_shape, np.argsort(b_order)))
    nodes = [
        node("Transpose", ["a"], ["p"], name="turn_a", perm=a_order),
        node("Transpose", ["b"], ["q"], name="turn_b", perm=b_order),
        node("MatMul", ["p", "q"], ["y"], name="product"),
    ]
    return make_model(nodes, feeds, ["y"]), feeds


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2, 3, 7, 5), (2, 3, 5, 9)),
        ((1, 3, 17, 20), (1, 3, 20, 33)),
        ((2, 3, 1, 45), (1, 3, 45, 9)),
        ((2, 3, 7, 5), (1, 1, 5, 9)),
        ((2, 1, 7, 1), (2, 3, 1, 9)),
        ((2, 3, 7, 5), (2, 3, 5, 1)),
    ],
)
def test_operands_in_every_layout(both, a, b):
    orders = list(itertools.permutations(range(4)))
    for index, order in enumerate(orders):
        both.check(*transposed_operands(order, orders[index * 7 % 24], a, b))


@pytest.mark.parametrize("backend", ["onednn", "native"])
@pytest.mark.parametrize("batch", [1, 2])
def test_attention_reads_its_heads_in_place(both, backend, batch):
    shapes = (batch, 3, 17, 32), (batch, 3, 32, 17)
    model, feeds = transposed_operands((0, 2, 1, 3), (0, 2, 3, 1), *shapes)
    both.load(model)
    ran = {name: entry["backend"] for name, entry in both.traced_nodes(feeds, backend).items()}
    assert ran == {"turn_a": "none", "turn_b": "none", "product": backend}


def check_followers(rig, op, operands, fed, shape, **attributes):
    for chain in CHAINS:
        if len(shape) < 2 and "BatchNormalization" in chain:
            continue
        feeds, constants = split_operands(operands, fed)
        nodes, more_feeds, more_constants = followers(chain, shape, axis=len(shape) - 1)
        nodes.insert(0, node(op, list(operands), ["t0"], **attributes))
        feeds |= more_feeds
        rig.check(make_model(nodes, feeds, ["y"], constants | more_constants), feeds)


@pytest.mark.parametrize(
    ("a", "b", "fed"),
    [
        ((2, 7, 390), (390, 21), "a"),
        ((2, 7, 9), (9, 21), "ab"),
        ((2, 3, 7, 9), (2, 3, 9, 21), "ab"),
        ((2, 3, 7, 9), (3, 9, 21), "a"),
        ((9,), (9, 21), "a"),
        ((9,), (2, 9, 21), "a"),
        ((2, 7, 9), (9,), "a"),
    ],
)
def test_matmul_followers(each_isa, a, b, fed):
    operands = factors(a, b)
    check_followers(each_isa, "MatMul", operands, fed, (operands["a"] @ operands["b"]).shape)


@pytest.mark.parametrize("fed", ["a", "ab", "ac"])
@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 1.0), (0.5, 1.0), (-2.0, 0.25)])
def test_gemm_followers(both, fed, alpha, beta):
    operands = factors((7, 9), (21, 9)) | {"c": random(21)}
    check_followers(both, "Gemm", operands, fed, (7, 21), transB=1, alpha=alpha, beta=beta)


@pytest.mark.parametrize("c", [None, (), (1,), (19,), (1, 19), (7, 1), (7, 19)])
@pytest.mark.parametrize("fed", ["a", "ab", "abc"])
def test_gemm(both, c, fed):
    for turn_a, turn_b, alpha, beta in [(0, 1, 1, 1), (1, 0, 0.5, 1), (1, 1, 1, -2), (0, 0, 3, 0)]:
        operands = factors((5, 7) if turn_a else (7, 5), (19, 5) if turn_b else (5, 19))
        if c is not None:
            operands["c"] = random(*c)
        attributes = {"transA": turn_a, "transB": turn_b, "alpha": alpha * 1.0, "beta": beta * 1.0}
        both.check(*product("Gemm", operands, fed, **attributes))


@pytest.mark.parametrize("fed", ["a", "abc"])
def test_a_linear_layer_runs_on_onednn(both, fed):
    model, feeds = product("Gemm", factors((3, 40), (25, 40)) | {"c": random(25)}, fed, transB=1)
    both.load(model)
    assert both.traced_nodes(feeds)["product"]["backend"] == "onednn"


@pytest.mark.parametrize(("a", "turn"), [((5,), 0), ((5,), 1), ((2, 3, 5), 0), ((2, 5, 3), 1)])
@pytest.mark.parametrize("fed", ["a", "abc"])
def test_gemm_takes_any_rank_from_opset_29(both, a, turn, fed):
    operands = factors(a, (5, 4)) | {"c": random(4)}
    left = operands["a"].swapaxes(-1, -2) if turn and len(a) > 1 else operands["a"]
    expected = 2 * left @ operands["b"] + operands["c"]
    both.check(*product("Gemm", operands, fed, 29, transA=turn, alpha=2.0), {"y": expected})
    both.check_refused(*product("Gemm", operands, fed, transA=turn), "rank of 2")


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_are_exact_and_wrap(both, dtype):
    generator = np.random.default_rng(0)
    limits = np.iinfo(dtype)
    a, b, c = (
        generator.integers(limits.min, limits.max, shape, dtype)
        for shape in [(2, 1, 3, 4), (3, 4, 5), (3, 1)]
    )
    both.check(*product("MatMul", {"a": a, "b": b}, "a"), {"y": a @ b})
    operands = {"a": a[0, 0], "b": b[0].T, "c": c}
    expected = 3 * (a[0, 0] @ b[0]) - c
    both.check(*product("Gemm", operands, "ac", transB=1, alpha=3.0, beta=-1.0), {"y": expected})
    both.check_refused(
        *product("Gemm", operands, "a", transB=1, alpha=0.5), "whole numbers", "UNIMPLEMENTED"
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-14), (np.float16, 2e-3)])
def test_other_float_types(both, dtype, tolerance):
    a, b, c = (random(*shape, dtype=dtype) for shape in [(9, 7), (9, 5), (5,)])
    model, feeds = product("Gemm", {"a": a, "b": b, "c": c}, "a", transA=1, alpha=0.5, beta=2.0)
    both.check(model, feeds, {"y": a.T @ b / 2 + 2 * c}, tolerance)


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ("MatMul", factors((3, 4), (5, 6)), r"cannot multiply \[3,4\] by \[5,6\]"),
        ("MatMul", factors((2, 3, 4), (3, 4, 5)), "cannot multiply"),
        ("MatMul", factors((), (1, 1)), "rank of at least 1"),
        ("MatMul", {"a": random(2, 2), "b": random(2, 2, dtype=np.float64)}, "expected f32"),
        ("Gemm", factors((3, 4), (4, 5)) | {"c": random(3)}, "does not broadcast"),
        ("Gemm", factors((3, 4), (4,)), "rank of 2"),
    ],
)
def test_bad_operands_are_refused(both, op, operands, message):
    both.check_refused(*product(op, operands, "ab"), message)
