"""Pins docs/numerics.md: where the two back ends differ."""

import numpy as np
import pytest
from numpy import inf, nan

from support.op_cases import Case, Known, check_cases

LARGEST = np.finfo(np.float32).max
ZERO, SIX = Known(np.float32(0)), Known(np.float32(6))

# The operator, its inputs, what native gives, and what oneDNN gives.
DIFFERENCES = [
    ("Relu", [[nan]], [nan], [0]),
    ("Clip", [[nan], ZERO, SIX], [nan], [0]),
    ("HardSigmoid", [[nan]], [nan], [1]),
    ("Exp", [[nan]], [nan], [inf]),
    ("Exp", [[-100]], [3.8e-44], [0]),
    ("Mish", [[-20]], [-4.1223e-8], [0]),
    ("Min", [[nan, 1], [1, nan]], [nan, nan], [1, nan]),
    ("Max", [[nan, 1], [1, nan]], [nan, nan], [1, nan]),
    ("PRelu", [[1, 1], [inf, nan]], [1, 1], [nan, nan]),
    ("ReduceMean", [[LARGEST, LARGEST]], [LARGEST], [inf]),
    ("Softmax", [[inf, 1, 2]], [nan, nan, nan], [nan, 0, 0]),
]


@pytest.mark.parametrize(("op", "inputs", "native", "onednn"), DIFFERENCES, ids=str)
def test_documented_difference(both, op, inputs, native, onednn):
    inputs = [given if isinstance(given, Known) else np.float32(given) for given in inputs]
    for backend, expected in [("native", native), ("onednn", onednn)]:
        case = Case(op, inputs, np.float32(expected))
        check_cases(both, [case], backends=[backend], rtol=1e-4, atol=0)


def test_what_stays_native_is_accurate_with_onednn_on(both):
    near_one, negative = np.float32([0.99984, 1.0001, 1e-40]), np.float32([-20, -64])
    cases = [
        Case("Log", [near_one], np.log(near_one.astype(float))),
        Case("Softplus", [negative], np.logaddexp(0, negative.astype(float))),
        Case("LogSoftmax", [np.float32([0, -50])], [-np.exp(-50), -50]),
        Case(
            "LogSoftmax",
            [np.float32([[0, 1], [-50, 1]])],
            [[-np.exp(-50), -np.log(2)], [-50, -np.log(2)]],
            axis=0,
        ),
        Case("ReduceMax", [np.float32([-inf, -inf])], [-inf]),
        Case("ReduceMin", [np.float32([inf, inf])], [inf]),
    ]
    check_cases(both, cases, rtol=1e-6, atol=0)
