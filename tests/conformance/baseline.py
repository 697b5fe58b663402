"""onnxruntime on the same cases, with the benefit of every doubt.

It refuses files stamped with an opset or IR version newer than it knows, whatever ops they use, and
has some kernels only for an op's older versions. So a case counts as passed if it passes as it is,
or once stamped with any older opset down to 13.
"""

import ctypes

import numpy as np
from onnx import helper
from onnxruntime import OrtValue

from conformance.cases import mismatch
from support.graphs import onnxruntime_session

OLDEST_STAMP = 13
KNOWN_IR_VERSION = 10


def stamps(case):
    """The model as it is, then under each older opset."""
    model = case.model()
    yield model
    model.ir_version = min(model.ir_version, KNOWN_IR_VERSION)
    yield model
    for entry in model.opset_import:
        while entry.domain in ("", "ai.onnx") and entry.version > OLDEST_STAMP:
            entry.version -= 1
            yield model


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
    except Exception:  # its errors share no narrower base
        return False
    return not any(mismatch(case, outputs, wanted) for outputs, wanted in results)


def onnxruntime_passes(case):
    return any(passes_as(model, case) for model in stamps(case))
