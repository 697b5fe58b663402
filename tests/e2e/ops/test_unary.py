import itertools
import math

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.graphs import make_model, node, random
from support.op_cases import (
    INTEGER_TYPES,
    Case,
    ChannelsLast,
    Known,
    build,
    check_cases,
    check_on_onednn,
    check_refused,
    compare,
    integers,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

erf, erfc = np.vectorize(math.erf, [float]), np.vectorize(math.erfc, [float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elu(x, alpha):
    return np.where(x < 0, alpha * np.expm1(x), x)


def gelu(x):
    return x * erfc(-x / math.sqrt(2)) / 2


def gelu_tanh(x):
    return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


ON_ONEDNN = [
    ("Abs", np.abs, {}),
    ("Neg", np.negative, {}),
    ("Exp", np.exp, {}),
    ("Sqrt", np.sqrt, {}),
    ("Reciprocal", np.reciprocal, {}),
    ("Round", np.round, {}),
    ("Mish", lambda x: x * np.tanh(np.logaddexp(0, x)), {}),
    ("Relu", lambda x: np.maximum(x, 0), {}),
    ("LeakyRelu", lambda x: np.where(x < 0, 1.5 * x, x), {"alpha": 1.5}),
    ("Elu", lambda x: elu(x, 2), {"alpha": 2.0}),
    ("Sigmoid", sigmoid, {}),
    ("Tanh", np.tanh, {}),
    ("HardSigmoid", lambda x: np.clip(x / 4 + 0.75, 0, 1), {"alpha": 0.25, "beta": 0.75}),
    ("HardSwish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1), {}),
    ("Swish", lambda x: x * sigmoid(x / 2), {"alpha": 0.5}),
    ("Gelu", gelu, {}),
    ("Gelu", gelu_tanh, {"approximate": "tanh"}),
]
NATIVE_ONLY = [
    *[
        (op, getattr(np, op.lower()), {})
        for op in ("Ceil", "Floor", "Sign", "Log", "Log1p", "Expm1")
    ],
    *[(op, getattr(np, op.lower()), {}) for op in ("Sin", "Cos", "Tan", "Sinh", "Cosh")],
    *[(f"A{f}", getattr(np, f"arc{f}"), {}) for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")],
    ("Erf", erf, {}),
    ("Softplus", lambda x: np.logaddexp(0, x), {}),
    ("Softsign", lambda x: x / (1 + np.abs(x)), {}),
    ("Selu", lambda x: 3 * elu(x, 2), {"alpha": 2.0, "gamma": 3.0}),
    ("Celu", lambda x: 2 * elu(x / 2, 1), {"alpha": 2.0}),
    ("ThresholdedRelu", lambda x: np.where(x <= 0.5, 0, x), {"alpha": 0.5}),
    ("Shrink", lambda x: np.where(abs(x) <= 0.5, 0, x - np.sign(x)), {"bias": 1.0}),
    ("IsNaN", np.isnan, {}),
    ("IsInf", np.isneginf, {"detect_positive": 0}),
]
ORDINARY = np.append(3 * random(1031), np.float32([0, 0.5, -0.5, 1.5, 2.5, -2.5, 30, -30]))


def cases_of(functions, x, wrap=np.asarray):
    return [Case(op, [wrap(x)], f(x.astype(float)), **options) for op, f, options in functions]


def test_f32_runs_on_onednn(both):
    check_on_onednn(both, cases_of(ON_ONEDNN, ORDINARY), atol=2e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-6), ("f8", 1e-7), ("f2", 1e-3)])
def test_each_float_type(both, dtype, tolerance):
    x = ORDINARY[abs(ORDINARY) < 10].astype(dtype)
    cases = cases_of(ON_ONEDNN + NATIVE_ONLY, x)
    check_cases(both, cases, backends=["native"], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("x", [np.float32(0.7), random(0, 3)], ids=["scalar", "empty"])
def test_scalar_and_empty(both, x):
    check_cases(both, cases_of(ON_ONEDNN + NATIVE_ONLY, np.asarray(x)))


def test_channels_last(both):
    check_cases(both, cases_of(ON_ONEDNN + NATIVE_ONLY[:4], random(2, 5, 3, 7), ChannelsLast))


def test_native_kernels_are_right_for_nan_and_infinities(both):
    x = np.float32([np.nan, np.inf, -np.inf, 1e20, -1e20, 200, -200, 0, -0.0] * 5)
    cases = cases_of(ON_ONEDNN + NATIVE_ONLY, x)
    for case in cases:
        case.expected = tuple(y.astype("f4") if y.dtype == float else y for y in case.expected)
    check_cases(both, cases, backends=["native"], atol=1e-30)


@pytest.mark.parametrize("isa", ["portable", "avx2", "avx512"])
def test_native_approximations_are_within_four_ulp(serve, isa):
    sizes = np.append(np.geomspace(1e-30, 87, 20000), np.linspace(1e-3, 6, 20000))
    x = np.append(sizes, -sizes).astype(np.float32)
    names = {"Exp", "Log", "Erf", "Tanh", "Sigmoid", "Softplus", "Elu"}
    cases = cases_of([row for row in ON_ONEDNN + NATIVE_ONLY if row[0] in names], x)
    cases += cases_of([("Log", np.log, {})], np.geomspace(1e-45, 3e38, 999).astype("f4"))
    cases += cases_of([("Exp", np.exp, {})], np.linspace(-110, 88.72, 999, dtype="f4"))
    model, feeds = build(cases)
    daemon = serve({"m": model}, {"onednn": {"enabled": False}}, {"OPGATE_NATIVE_ISA": isa})
    outputs, trace = daemon.traced_infer("m", feeds)
    compare(cases, outputs, rtol=4 * 2.0**-23, atol=3e-45)
    allowed = ["portable", "avx2", "avx512"]
    assert {entry["impl"] for entry in trace["nodes"]} <= set(allowed[: allowed.index(isa) + 1])


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integers(both, dtype):
    x = integers(dtype, 1500)
    cases = [
        Case("Abs", [x], np.abs(x)),
        Case("Sign", [x], np.sign(x)),
        Case("BitwiseNot", [x], ~x),
        Case("Clip", [x, x[2] // 2, x.max() - 1], np.clip(x, x[2] // 2, x.max() - 1)),
    ]
    if x.min() < 0:
        cases += [Case("Neg", [x], -x), Case("Relu", [x], np.maximum(x, 0))]
    check_cases(both, cases)


def test_clip(both):
    x, low, high = ORDINARY, np.float32(-1), np.float32(2)

    def cases(wrap):
        return [
            Case("Clip", [x, wrap(low), wrap(high)], np.clip(x, low, high)),
            Case("Clip", [x, wrap(low)], np.maximum(x, low)),
            Case("Clip", [x, None, wrap(high)], np.minimum(x, high)),
            Case("Clip", [x, wrap(high), wrap(low)], np.full_like(x, low)),
            Case("Clip", [x], x),
        ]

    check_on_onednn(both, cases(Known))
    check_cases(both, cases(np.asarray))
    check_on_onednn(both, [Case("Clip", [x], np.maximum(x, low), min=-1.0)], opset=10)
    check_refused(both, Case("Clip", [x, random(2)]), "expected one value")
    check_refused(both, Case("Clip", [x, np.int32(1)]), "input 1 is s32")


def test_gated_units(both):
    a, b = random(2, 5, 3, 7), random(2, 5, 3, 7, seed=1)
    cases = [
        Case("SwiGLU", [a, ChannelsLast(b)], a * sigmoid(2 * a) * b, alpha=2.0),
        Case("GeGLU", [ChannelsLast(a), b], gelu(a) * b),
        Case("GeGLU", [a, b], gelu_tanh(a) * b, approximate="tanh"),
    ]
    check_cases(both, cases)
    check_refused(both, Case("SwiGLU", [a, b[0]]), "input 1 has shape")
    check_refused(both, Case("Gelu", [a], approximate="fast"), "approximate", "UNIMPLEMENTED")


def cast(x, dtype, expected):
    return Case("Cast", [x], expected, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def test_cast_between_every_two_types(both):
    floats = [np.float16, np.float32, np.float64]
    sources = [integers(dtype, 600) for dtype in INTEGER_TYPES] + [random(600) > 0]
    sources += [(np.abs(random(600, dtype=float)) * 30).clip(0, 127).astype(t) for t in floats]
    targets = [*INTEGER_TYPES, *floats, bool]
    cases = [cast(x, to, x.astype(to)) for x, to in itertools.product(sources, targets)]
    check_cases(both, cases, rtol=0, atol=0)


def test_cast_rounds_to_f16_once(both):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    ties = (halves[:-1].astype(float) + halves[1:]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, 1e9), [1e300, np.nan]])
    cases = [cast(v, "f2", v.astype("f2")) for v in (x, x.astype("f4"))]
    check_cases(both, [*cases, cast(halves, "f4", halves)], rtol=0, atol=0)


def test_cast_saturates_floats_out_of_range(both):
    x = np.float32([1e30, np.inf, -1e30, -np.inf, np.nan])
    ends = [(t, np.iinfo(t).max, np.iinfo(t).min) for t in INTEGER_TYPES]
    check_cases(both, [cast(x, t, np.array([hi, hi, lo, lo, 0], t)) for t, hi, lo in ends])


def test_cast_like_and_bit_cast(both):
    x = random(2, 3, 4, 5)
    cases = [
        Case("CastLike", [ChannelsLast(x), x[0]], x),
        Case("CastLike", [ChannelsLast(x), np.int8(0)], x.astype(np.int8)),
        Case("BitCast", [x], x.view(np.int32), to=TensorProto.INT32),
        Case("BitCast", [np.uint8([0, 1, 2])], [False, True, True], to=TensorProto.BOOL),
    ]
    assert check_cases(both, cases)[0]["backend"] == "none"
    check_refused(both, Case("BitCast", [x], to=TensorProto.INT64), "differ in width")


def test_bf16(both):
    bf16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    feeds = {"x": random(3, 700)}
    nodes = [
        node("Cast", ["x"], ["narrow"], to=TensorProto.BFLOAT16),
        node("Mul", ["narrow", "narrow"], ["squares"]),
        node("ReduceMax", ["squares"], ["peak"]),
        node("Sub", ["peak", "squares"], ["gaps"]),
        node("Cast", ["gaps"], ["y"], to=TensorProto.DOUBLE),
    ]
    squares = feeds["x"].astype(bf16) * feeds["x"].astype(bf16)
    expected = {"y": (squares.max() - squares).astype(float)}
    both.check(make_model(nodes, feeds, ["y"]), feeds, expected, tolerance=0)
