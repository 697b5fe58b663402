"""Models of one node under test, named "op", whose input may arrive channels-last."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from support.graphs import make_model, node


def op_model(op, feeds, constants=None, inputs=None, outputs=("y",), opset=22, **attributes):
    """The node reads `inputs`, or else the feeds and then the constants, in order."""
    names = inputs or [*feeds, *(constants or {})]
    nodes = [node(op, names, outputs, name="op", **attributes)]
    return make_model(nodes, feeds, [name for name in outputs if name], constants, opset)


def behind_conv(model, feeds):
    """Puts an identity Conv after the model's input "x", to make that channels-last."""
    x = feeds["x"]
    channels = x.shape[1]
    eye = np.eye(channels, dtype=x.dtype).reshape(channels, channels, *[1] * (x.ndim - 2))
    front = make_model([node("Conv", ["x", "eye"], ["laid_out"])], {}, [], {"eye": eye}).graph
    for reader in model.graph.node:
        reader.input[:] = ["laid_out" if name == "x" else name for name in reader.input]
    model.graph.node.insert(0, front.node[0])
    model.graph.initializer.extend(front.initializer)
    return model


def reference_outputs(model, feeds):
    """What ONNX's own evaluator gives."""
    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))


def kernel_of(both, feeds):
    """ "onednn", or else the reason why the loaded model's node "op" runs native."""
    entry = both.traced_nodes(feeds)["op"]
    return entry.get("reason", entry["backend"])
