"""Einsum, Det and the losses."""

import numpy as np
import pytest

from support.graphs import make_model, node, random
from support.single_op import SingleOp, ints, ramp

EQUATIONS = {
    "ij,jk->ik": [(17, 33), (33, 19)],
    "bqhd,bkhd->bhqk": [(2, 5, 3, 8), (2, 7, 3, 8)],
    "bchw,bnc->bnhw": [(2, 4, 3, 5), (2, 6, 4)],
    "ijk,kjl->li": [(2, 3, 4), (4, 3, 5)],
    "...ij, ...jk": [(2, 1, 3, 4), (5, 4, 2)],
    "i...i->...": [(3, 2, 4, 3)],
    "iij,jkk->ik": [(3, 3, 4), (4, 2, 2)],
    "ii": [(4, 4)],
    "bA": [(2, 3)],
    "ijk->j": [(2, 3, 4)],
    "ij,kl->": [(2, 3), (4, 5)],
    "i,j->ji": [(3,), (4,)],
    "ij,ij->ij": [(3, 1), (1, 4)],
    "ij,jk->ki": [(2, 1), (5, 3)],
    ",i": [(), (3,)],
    "ab,bc,cd,da->ac": [(2, 3), (3, 4), (4, 5), (5, 2)],
    "ik,kj": [(2, 0), (0, 3)],
    "ik,jk": [(0, 2), (3, 2)],
}


@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum(both, equation):
    for dtype in (np.float32, np.float64, np.int32):
        shapes = enumerate(EQUATIONS[equation])
        operands = [np.rint(4 * random(*shape, seed=i)).astype(dtype) for i, shape in shapes]
        expected = np.einsum(equation, *operands).astype(dtype)
        SingleOp("Einsum", *operands, equation=equation).gives(both, expected)


def test_einsum_reads_any_layout(both):
    feeds = {"x": random(2, 3, 4, 5), "q": random(2, 6, 7)}
    nodes = [
        node("Conv", ["x", "w"], ["c"]),
        node("Transpose", ["q"], ["t"], perm=[0, 2, 1]),
        node("Einsum", ["t", "c"], ["y"], equation="bqc,bchw->bqhw"),
    ]
    both.check(make_model(nodes, feeds, ["y"], {"w": random(6, 3, 1, 1)}), feeds)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "with 2 input terms"),
        ("ij,jk,kl", "with 2 input terms"),
        ("ij,jk->i.k", "with 2 input terms"),
        ("i,jk", "term 0"),
        ("ij,ik", "axis 0 of input 1"),
        ("ii,jk", "axis 1 of input 0"),
        ("ij,jk->ii", "repeated"),
        ("ij,jk->z", "in no input"),
    ],
)
def test_bad_equation(both, equation, message):
    SingleOp("Einsum", ramp(2, 3), ramp(3, 4), equation=equation).is_refused(both, message)


@pytest.mark.parametrize(
    "x",
    [
        random(2, 3, 7, 7),
        random(20, 20, dtype=np.float64),
        np.float32([[[0, 1], [1, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]]]),
        np.diag([1e200, 1e200, 1e-300]),
        random(2, 0, 0),
    ],
    ids=["batch", "f64", "pivots", "extremes", "empty"],
)
def test_det(both, x):
    SingleOp("Det", x).gives(both, np.linalg.det(x), tolerance=1e-6)


def test_det_propagates_nan(both):
    SingleOp("Det", np.float32([[0, 1], [np.nan, 1]])).gives(both, np.float32("nan"))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(both, reduction):
    labels = np.random.default_rng(2).integers(-1, 5, (3, 4, 2))
    inputs = (100 * random(3, 5, 4, 2), labels, ramp(5))
    options = {"reduction": reduction, "ignore_index": -1}
    SingleOp("NegativeLogLikelihoodLoss", *inputs, **options).gives(both, tolerance=1e-5)
    SingleOp("SoftmaxCrossEntropyLoss", *inputs, outputs=2, **options).gives(both, tolerance=1e-5)


def test_invalid(both):
    SingleOp("Det", ramp(2, 3)).is_refused(both, "not square")
    SingleOp("SoftmaxCrossEntropyLoss", ramp(2, 3), ints(0, 3)).is_refused(both, "label 3")
    SingleOp("NegativeLogLikelihoodLoss", ramp(2, 3), ints(0)).is_refused(both, r"expected \[2\]")
