"""A float model's MatMul and Gemm under "precision": "int8"."""

import contextlib

import numpy as np
import onnx
import pytest

from support.daemon import Daemon
from support.graphs import assert_close, make_model, node, onnxruntime_outputs, random

SCALINGS = ("common", "per_oc")


@pytest.fixture(scope="module", params=[{}, {"ONEDNN_MAX_CPU_ISA": "AVX2"}], ids=["best", "avx2"])
def lowered(request, tmp_path_factory):
    """lowered(model, feeds, scaling) gives the output and the trace's entries."""
    folder = tmp_path_factory.mktemp("int8")
    path = folder / "model.onnx"
    with contextlib.ExitStack() as stack:
        daemons = []

        def run(model, feeds, scaling="per_oc", **block):
            onnx.save(model, path)
            settings = {"path": path, "precision": "int8", "int8": {"scaling": scaling}, **block}
            config = {"models": {"m": settings}}
            if daemons:
                assert not daemons[0].reload(config)["failed"]
            else:
                daemons.append(stack.enter_context(Daemon(folder, config, request.param)))
            outputs, trace = daemons[0].traced_infer("m", feeds)
            return outputs["y"], {entry["name"]: entry for entry in trace["nodes"]}

        yield run


def product(x, w, op="MatMul", *more, **attributes):
    constants = {"w": w, **{f"c{i}": value for i, value in enumerate(more)}}
    nodes = [node(op, ["x", *constants], ["y"], name="product", **attributes)]
    return make_model(nodes, {"x": x}, ["y"], constants), {"x": x}


def error(actual, expected, axis=None):
    return np.linalg.norm(actual - expected, axis=axis) / np.linalg.norm(expected, axis=axis)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(
    ("x", "w", "more", "attributes"),
    [
        ((3, 50, 131), (131, 330), ["MatMul"], {}),
        ((131,), (131, 40), ["MatMul"], {}),
        ((40, 131), (131,), ["MatMul"], {}),
        ((9, 64), (33, 64), ["Gemm", random(33) * 9], {"transB": 1, "alpha": 0.5, "beta": 2.0}),
        ((64, 9), (64, 33), ["Gemm", random(9, 33) * 9], {"transA": 1}),
    ],
)
def test_products_are_close_to_f32(lowered, scaling, x, w, more, attributes):
    model, feeds = product(random(*x), random(*w), *more, **attributes)
    y, entries = lowered(model, feeds, scaling)
    assert 1e-4 < error(y, onnxruntime_outputs(model, feeds)["y"]) < 0.02
    assert (entries["product"]["backend"], entries["product"]["dtype"]) == ("onednn", "u8")


@pytest.mark.parametrize("sign", [1, -1])
def test_values_all_at_the_end_of_their_range_do_not_saturate(lowered, sign):
    x, w = np.full((5, 2051), 3, np.float32), np.full((2051, 20), sign * 0.5, np.float32)
    y, _ = lowered(*product(x, w))
    np.testing.assert_allclose(y, x @ w, rtol=0.01)


def test_each_row_has_its_own_range(lowered):
    x = random(6, 96) * np.float32([[1e-25], [1e-3], [1], [1e6], [1e30], [0]])
    w = random(96, 40)
    y, _ = lowered(*product(x, w))
    assert error(y[:5].astype(np.float64), x[:5].astype(np.float64) @ w, axis=1).max() < 0.02
    assert not y[5].any()


def test_per_oc_keeps_the_small_columns_that_common_loses(lowered):
    x, w = random(30, 96), random(96, 3) * np.float32([1, 1e-4, 0])
    assert error(lowered(*product(x, w), "per_oc")[0][:, :2], x @ w[:, :2], axis=0).max() < 0.02
    assert not lowered(*product(x, w), "common")[0][:, 1:].any()


def layer(x):
    nodes = [
        node("MatMul", ["x", "w"], ["p"], name="product"),
        node("Add", ["p", "b"], ["biased"], name="bias"),
        node("Add", ["biased", "x"], ["sum"], name="residual"),
        node("Relu", ["sum"], ["y"], name="relu"),
    ]
    constants = {"w": random(320, 320) / 16, "b": random(320)}
    return make_model(nodes, {"x": x}, ["y"], constants), {"x": x}


def test_followers_stay_fused(lowered):
    model, feeds = layer(random(2, 77, 320))
    y, entries = lowered(model, feeds)
    assert error(y, onnxruntime_outputs(model, feeds)["y"]) < 0.02
    assert all(entries[name]["fused_into"] == "product" for name in ("bias", "residual", "relu"))


def test_a_row_that_is_not_finite_gives_nan_and_harms_no_other(lowered):
    x = random(5, 320)
    clean, _ = lowered(*layer(x))
    x[0, 3], x[2, 319], x[3, 0] = np.nan, np.inf, -np.inf
    y, _ = lowered(*layer(x))
    assert np.isnan(y[[0, 2, 3]]).all()
    np.testing.assert_array_equal(y[[1, 4]], clean[[1, 4]])


def test_what_stays_in_f32_says_why(lowered):
    x, w = random(4, 8), random(8, 8)
    fed = make_model([node("MatMul", ["x", "w"], ["y"], name="product")], {"x": x, "w": w}, ["y"])
    cases = {
        "no_gain": (fed, {"x": x, "w": w}, {}),
        "unsupported": (*product(x, np.where(np.eye(8, k=7), np.float32(np.inf), w)), {}),
        "native": (*product(x, w), {"onednn": {"ops_off": ["MatMul"]}}),
    }
    for reason, (model, feeds, block) in cases.items():
        y, entries = lowered(model, feeds, **block)
        assert_close({"y": y}, onnxruntime_outputs(model, feeds))
        assert (entries["product"]["dtype"], entries["product"]["dtype_reason"]) == ("f32", reason)
