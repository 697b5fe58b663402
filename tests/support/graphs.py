"""Builds small ONNX models, and gets their expected outputs from onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

node = helper.make_node


def random(*shape, seed=None, dtype=np.float32):
    """Normal values. Unless seeded otherwise, the same shape gives the same values."""
    generator = np.random.default_rng([len(shape), *shape] if seed is None else seed)
    return np.asarray(generator.standard_normal(shape)).astype(dtype)


def make_model(nodes, feeds, outputs, constants=None, opset=21, **options):
    """A model whose inputs have the types and ranks of `feeds`, with every dimension dynamic.

    `outputs` names the outputs, which declare neither type nor shape.
    """
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype), [None] * np.ndim(value)
        )
        for name, value in feeds.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    options.setdefault("opset_imports", [helper.make_opsetid("", opset)])
    return helper.make_model(graph, ir_version=10, **options)


def onnxruntime_session(model):
    """`model` is a ModelProto or a path. Its graph is run as written, without rewrites."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def onnxruntime_outputs(model, feeds):
    session = onnxruntime_session(model)
    values = session.run(None, {name: np.asarray(value) for name, value in feeds.items()})
    return {out.name: value for out, value in zip(session.get_outputs(), values, strict=True)}


def assert_close(actual, expected, tolerance=1e-4):
    """Same names, types and shapes; floats within `tolerance` of each output's largest value."""
    assert list(actual) == list(expected)
    for name, value in expected.items():
        got, want = actual[name], np.asarray(value)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, err_msg=name)
        else:
            got, want = got.astype(np.float64), want.astype(np.float64)
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest, err_msg=name)


def backends(trace):
    """Each traced node's back end, by name."""
    return {entry["name"]: entry["backend"] for entry in trace["nodes"]}


def split_operands(operands, fed):
    """The feeds and the constants, given the names of those to feed."""
    feeds = {name: value for name, value in operands.items() if name in fed}
    return feeds, {name: value for name, value in operands.items() if name not in fed}
