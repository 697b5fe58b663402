"""Models of one recurrent layer."""

from support.graphs import random
from support.layers import op_model

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
DIRECTIONS = ["forward", "reverse", "bidirectional"]
ORDER = ["x", "w", "r", "b", "lengths", "h", "c", "p"]
PREFER = {"prefer": list(GATES)}


def operands(op, direction="forward", steps=5, batch=3, size=7, hidden=19):
    count = 2 if direction == "bidirectional" else 1
    shapes = {
        "x": (steps, batch, size),
        "w": (count, GATES[op] * hidden, size),
        "r": (count, GATES[op] * hidden, hidden),
        "b": (count, 2 * GATES[op] * hidden),
        "h": (count, batch, hidden),
    }
    if op == "LSTM":
        shapes |= {"c": (count, batch, hidden), "p": (count, 3 * hidden)}
    scales = {"x": 1, "r": hidden**-0.5 / 2}
    return {
        name: random(*shape, seed=seed) * scales.get(name, 0.3)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def layer(op, values, known=("w", "r", "b", "p"), outputs=None, **attributes):
    """The model, and the feeds: those of `values` that are not `known`."""
    feeds = {name: value for name, value in values.items() if name not in known}
    constants = {name: value for name, value in values.items() if name in known}
    inputs = [name if name in values else "" for name in ORDER[: 8 if op == "LSTM" else 6]]
    outputs = outputs or ["y", "y_h", "y_c"][: 3 if op == "LSTM" else 2]
    attributes.setdefault("hidden_size", values["r"].shape[2])
    return op_model(op, feeds, constants, inputs, outputs, **attributes), feeds
