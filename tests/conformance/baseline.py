"""onnxruntime on the same cases, with the benefit of every doubt.

It refuses files stamped with an opset or IR version newer than it knows, whatever ops they use. So
a case counts as passed if it passes as it is, or once stamped with the newest that it knows.
"""

import ctypes
import functools

import numpy as np
import onnx
from onnx import helper
from onnxruntime import OrtValue

from conformance.cases import mismatch
from support.graphs import make_model, node, onnxruntime_session, random


def loads(opset, ir_version):
    model = make_model([node("Abs", ["x"], ["y"])], {"x": random(1)}, ["y"], opset=opset)
    model.ir_version = ir_version
    try:
        onnxruntime_session(model)
    except Exception:  # its errors share no narrower base
        return False
    return True


@functools.cache
def newest_known():
    """The newest opset and IR version that onnxruntime accepts."""
    opset = next(v for v in range(onnx.defs.onnx_opset_version(), 0, -1) if loads(v, 10))
    return opset, next(v for v in range(onnx.IR_VERSION, 0, -1) if loads(opset, v))


def restamped(model):
    opset, ir_version = newest_known()
    model.ir_version = min(model.ir_version, ir_version)
    for entry in model.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = min(entry.version, opset)
    return model


def to_value(array):
    onnx_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array, onnx_type)


def from_value(value):
    dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, dtype).reshape(value.shape())


def run(session, feeds, expected):
    feeds = {name: np.array(array, order="C") for name, array in feeds.items()}
    if all(array.dtype.name != "bfloat16" for array in [*feeds.values(), *expected]):
        return session.run(None, feeds)
    # Its NumPy interface has no bfloat16, though its kernels do.
    values = session.run_with_ort_values(None, {k: to_value(v) for k, v in feeds.items()})
    return list(map(from_value, values))


def passes_as(model, case):
    try:
        session = onnxruntime_session(model)
        results = [(run(session, feeds, wanted), wanted) for feeds, wanted in case.data_sets]
    except Exception:
        return False
    return not any(mismatch(case, outputs, wanted) for outputs, wanted in results)


def onnxruntime_passes(case):
    return passes_as(case.model(), case) or passes_as(restamped(case.model()), case)
