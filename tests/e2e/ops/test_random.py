"""The random operators, by their statistics. Seeds are fixed, so the outcomes are too."""

import math

import numpy as np
import pytest
from onnx import TensorProto

from support.single_op import SingleOp

COUNT = 40000
# The Kolmogorov-Smirnov distance that a true sample passes once in a million tries.
FAR = 2.7 / math.sqrt(COUNT)


def draw(both, case):
    both.load(case.model)
    return both.daemon.infer("native", case.feeds)["y0"]


def assert_uniform(values):
    values = values.ravel()
    assert np.abs(np.sort(values) - (np.arange(COUNT) + 0.5) / COUNT).max() < FAR
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 5 / math.sqrt(COUNT)


def draw_both_forms(both, op, **attributes):
    shaped = draw(both, SingleOp(op, shape=[200, 200], seed=1.0, **attributes))
    like = draw(both, SingleOp(op + "Like", np.zeros(COUNT), seed=2.0, **attributes))
    assert (shaped.dtype, shaped.shape) == (np.float32, (200, 200))
    assert (like.dtype, like.shape) == (np.float64, (COUNT,))
    return shaped, like


def test_uniform(both):
    for values in draw_both_forms(both, "RandomUniform", low=-2.0, high=6.0):
        assert_uniform((values + 2) / 8)


def test_normal(both):
    for values in draw_both_forms(both, "RandomNormal", mean=3.0, scale=0.5):
        assert_uniform((1 + np.vectorize(math.erf)((values - 3) / 0.5 / math.sqrt(2))) / 2)


def test_bernoulli(both):
    chances = np.float32([0, 0.2, 0.7, 1])
    case = SingleOp("Bernoulli", np.tile(chances, (COUNT, 1)), seed=3.0, dtype=TensorProto.BOOL)
    shares = draw(both, case).mean(0)
    np.testing.assert_allclose(shares, chances, atol=FAR)
    assert (shares[0], shares[3]) == (0, 1)


def test_multinomial(both):
    chances = np.array([[0, 0.1, 0.6, 0.3], [0.5, 0, 0.5, 0]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 1000
    drawn = draw(both, SingleOp("Multinomial", logits, sample_size=COUNT, seed=4.0))
    assert drawn.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=4) for row in drawn]) / COUNT
    np.testing.assert_allclose(shares, chances, atol=FAR)
    assert not shares[chances == 0].any()


@pytest.mark.parametrize("seed", [{}, {"seed": 5.0}])
def test_only_a_seed_repeats(both, seed):
    first = draw(both, SingleOp("RandomUniform", shape=[16], **seed))
    assert np.array_equal(first, both.daemon.infer("native", {})["y0"]) == bool(seed)


def test_refusals(both):
    SingleOp("Multinomial", np.float32([[0, 0], [0, np.nan]])).is_refused(both, "row 1")
    SingleOp("RandomNormalLike", np.int64([1])).is_refused(both, "dtype = INT64", "UNIMPLEMENTED")
