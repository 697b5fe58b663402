"""Models of one node, for operator tests."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from support.graphs import make_model, node


def ints(*values):
    return np.array(values, np.int64)


def ramp(*shape, dtype=np.float32):
    """Counts up from 1, so that a misplaced element shows."""
    return np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


class SingleOp:
    """One node whose inputs all come with the request. None omits an input."""

    def __init__(self, op, *inputs, outputs=1, opset=21, **attributes):
        names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
        self.feeds = {name: np.asarray(v) for name, v in zip(names, inputs, strict=True) if name}
        self.outputs = [f"y{i}" for i in range(outputs)]
        nodes = [node(op, names, self.outputs, name="subject", **attributes)]
        self.model = make_model(nodes, self.feeds, self.outputs, opset=opset)

    def gives(self, both, *values, tolerance=0):
        """Both back ends give these values; without any, what onnxruntime gives."""
        expected = dict(zip(self.outputs, values, strict=True)) if values else None
        both.check(self.model, self.feeds, expected, tolerance)

    def matches_reference(self, both, tolerance=0):
        values = ReferenceEvaluator(self.model).run(None, self.feeds)
        self.gives(both, *values, tolerance=tolerance)

    def is_refused(self, both, match, code="INVALID_ARGUMENT"):
        both.check_refused(self.model, self.feeds, f"subject.*{match}", code)
