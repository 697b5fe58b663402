import itertools

import numpy as np
import pytest

from support.graphs import random
from support.op_cases import (
    INTEGER_TYPES,
    Case,
    ChannelsLast,
    Known,
    check_cases,
    check_on_onednn,
    check_refused,
    integers,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL1": lambda x, **along: np.sum(np.abs(x), **along),
    "ReduceL2": lambda x, **along: np.sqrt(np.sum(x * x, **along)),
    "ReduceSumSquare": lambda x, **along: np.sum(x * x, **along),
    "ReduceLogSum": lambda x, **along: np.log(np.sum(x, **along)),
    "ReduceLogSumExp": np.logaddexp.reduce,
}
ALL_AXES = [axes for n in range(1, 5) for axes in itertools.combinations(range(4), n)]
LAYOUTS = pytest.mark.parametrize("wrap", [np.asarray, ChannelsLast])


def reduction(op, x, axes, keepdims=0, wrap=np.asarray):
    expected = REDUCTIONS[op](x.astype(float), axis=axes, keepdims=bool(keepdims))
    return Case(op, [wrap(x), Known(np.int64(axes))], expected, keepdims=keepdims)


@LAYOUTS
@pytest.mark.parametrize("op", REDUCTIONS)
def test_every_set_of_axes(both, op, wrap):
    x = 1 + random(2, 5, 3, 37) / 50
    check_cases(both, [reduction(op, x, axes, keep, wrap) for axes in ALL_AXES for keep in (0, 1)])


@LAYOUTS
@pytest.mark.parametrize(("dtype", "rtol"), [("f2", 1e-3), ("f4", 1e-5), ("f8", 1e-12)])
def test_wide_tensors_of_each_float_type(both, dtype, rtol, wrap):
    x = np.abs(random(2, 131, 3, 141, dtype=dtype)) / 4
    wrap = wrap if dtype == "f4" else np.asarray
    ops = ("ReduceMean", "ReduceMax", "ReduceLogSumExp")
    axes = [(0,), (1,), (3,), (2, 3), (0, 2), (0, 1, 3)]
    check_cases(both, [reduction(op, x, a, 0, wrap) for op in ops for a in axes], rtol=rtol, atol=0)


def test_innermost_axes_run_on_onednn(both):
    x = 1 + random(2, 5, 3, 7) / 9
    ops = list(REDUCTIONS)[:3]
    cases = [reduction(op, x, axes) for op in ops for axes in [(-1,), (2, 3), (0, 1, 2, 3)]]
    check_on_onednn(both, [*cases, reduction("ReduceMean", x, (1,), 0, ChannelsLast)])


def test_a_long_sum_does_not_drift(both):
    check_cases(both, [reduction("ReduceSum", np.full(1 << 21, 0.1, "f4"), (0,))], rtol=1e-7)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers_are_exact_and_wrap(both, dtype):
    x = integers(dtype, 3, 150)
    cases = []
    for axis in (0, 1):
        for op in (
            "ReduceSum",
            "ReduceProd",
            "ReduceMax",
            "ReduceMin",
            "ReduceSumSquare",
            "ReduceL1",
        ):
            expected = REDUCTIONS[op](x, axis=axis, keepdims=True).astype(dtype)
            cases.append(Case(op, [x, np.int64([axis])], expected))
        cases += [
            Case("ArgMax", [x], x.argmax(axis), axis=axis, keepdims=0),
            Case("ArgMin", [x], x.argmin(axis), axis=axis, keepdims=0),
            Case("CumSum", [x, np.int32(axis)], x.cumsum(axis, dtype)),
            Case("CumProd", [x, np.int32(axis)], x.cumprod(axis, dtype)),
        ]
    small = np.array([100, 101, 104], dtype)
    check_cases(both, [*cases, Case("ReduceMean", [small], small[1:2])])


def test_no_axes_and_no_elements(both):
    x, empty, first = random(2, 3), random(0, 2), np.int64([0])
    cases = [
        Case("ReduceSum", [x], x.sum(keepdims=True)),
        Case("ReduceSumSquare", [x, np.int64([])], x * x, noop_with_empty_axes=1),
        Case("ReduceL1", [np.float32(-2)], 2.0),
        Case("ReduceSum", [empty, first], [[0.0, 0.0]]),
        Case("ReduceProd", [empty, first], [[1.0, 1.0]]),
        Case("ReduceMax", [empty, first], [[-np.inf] * 2]),
        Case("ReduceLogSumExp", [empty, first], [[-np.inf] * 2]),
        Case("ReduceMax", [empty.astype(np.int8), first], np.int8([[-128] * 2])),
        Case("ReduceMean", [empty.astype(np.int32), first], np.int32([[0, 0]])),
        Case("ReduceMin", [empty > 0, first], [[True, True]]),
        Case("ReduceMax", [empty > 0, first], [[False, False]]),
        Case("ReduceSum", [empty, first + 1], np.zeros((0, 1))),
        Case("Softmax", [empty], empty, axis=0),
        Case("CumSum", [empty, first], empty),
    ]
    check_cases(both, cases)


def log_softmax(x, axis):
    lowered = x.astype(float) - x.max(axis, keepdims=True)
    return lowered - np.log(np.exp(lowered).sum(axis, keepdims=True))


def softmaxes(x, axis, wrap=np.asarray):
    return [
        Case("Softmax", [wrap(x)], np.exp(log_softmax(x, axis)), axis=axis),
        Case("LogSoftmax", [wrap(x)], log_softmax(x, axis), axis=axis),
    ]


def test_native_kernels_are_right_for_nan_and_infinities(both):
    rows = np.ones((8, 70), np.float32)
    rows[0, 0] = rows[1, 40] = rows[2, 69] = np.nan
    rows[3, 5:7], rows[4, :9], rows[5], rows[6] = np.inf, -np.inf, -np.inf, 1000
    cases = []
    for x, axis in [(rows, 1), (rows.T.copy(), 0)]:
        cases += [reduction(op, x, (axis,)) for op in REDUCTIONS if op != "ReduceProd"]
        cases += [
            *softmaxes(x, axis),
            Case("ArgMin", [x], x.argmin(axis), axis=axis, keepdims=0),
            Case("LogCumSumExp", [x], np.logaddexp.accumulate(x.astype(float), axis), axis=axis),
        ]
    check_cases(both, cases, backends=["native"])


@LAYOUTS
@pytest.mark.parametrize("axis", range(4))
def test_functions_along_one_axis(both, axis, wrap):
    x = np.round(random(2, 5, 3, 7))
    flipped, at = np.flip(x, axis), np.int64(axis - 4)
    last = x.shape[axis] - 1 - flipped.argmin(axis, keepdims=True)
    winners = np.indices(x.shape)[axis] == x.argmax(axis, keepdims=True)
    cases = [
        Case("ArgMax", [wrap(x)], x.argmax(axis), axis=axis, keepdims=0),
        Case("ArgMin", [wrap(x)], last, axis=axis, select_last_index=1),
        Case("Hardmax", [wrap(x)], winners.astype(float), axis=axis),
        Case("CumProd", [wrap(x), at], x.cumprod(axis)),
        Case(
            "CumSum", [wrap(x), at], np.flip(flipped.cumsum(axis), axis) - x, reverse=1, exclusive=1
        ),
    ]
    check_cases(both, cases)


@LAYOUTS
@pytest.mark.parametrize("shape", [(2, 5, 3, 7), (1, 67, 9, 131), (3, 1, 1, 1)], ids=str)
def test_softmax_on_each_axis(both, shape, wrap):
    x = 5 * random(*shape)
    plain, logarithmic = zip(*[softmaxes(x, axis, wrap) for axis in range(4)], strict=True)
    check_cases(both, plain)
    check_cases(both, logarithmic)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 1e-3), ("f8", 1e-12)])
def test_softmax_of_other_types(both, dtype, tolerance):
    x = random(3, 9, dtype=dtype)
    check_cases(both, softmaxes(x, 0) + softmaxes(x, 1), rtol=tolerance, atol=tolerance)


def test_softmax_of_a_column_sums_to_one(both):
    check_cases(both, [softmaxes(random(3, 1, 1), axis)[0] for axis in (0, 1)])


def test_softmax_with_masks_runs_on_onednn(both):
    x = random(4, 37)
    x[0, 5:], x[1], x[2, :30], x[3] = -3.4e38, -3.4e38, -np.inf, -np.inf
    plain, logarithmic = softmaxes(x, -1)
    check_on_onednn(both, [plain])
    check_cases(both, [logarithmic])


@LAYOUTS
def test_softmax_flattens_before_opset_13(both, wrap):
    x = random(2, 5, 3, 7)
    cases = [Case("LogSoftmax", [wrap(x)], log_softmax(x, (1, 2, 3)))]
    for axis in range(4):
        expected = np.exp(log_softmax(x, tuple(range(axis, 4))))
        cases.append(Case("Softmax", [wrap(x)], expected, axis=axis))
    check_cases(both, cases, opset=12)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("ReduceSum", [random(2, 3), np.int64([2])]), "axis 2 is out of range"),
        (Case("Softmax", [random(2, 3)], axis=-3), "axis -3 is out of range"),
        (Case("ArgMax", [random(0, 3)]), "is empty"),
        (Case("CumSum", [random(3), np.int64([])]), "expected one value"),
        (Case("CumSum", [random(), np.int64(0)]), "out of range for rank 0"),
    ],
    ids=repr,
)
def test_bad_input(both, case, message):
    check_refused(both, case, message)
