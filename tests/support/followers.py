"""Nodes that can be fused into a convolution or a product, to reach every form of epilogue."""

import numpy as np

from support.graphs import node, random

# Each is a chain of steps: an op alone, or an op and the kind of its second operand.
CHAINS = [
    "BatchNormalization",
    "BatchNormalization Relu",
    "BatchNormalization Add:full Relu",
    "Mul:channel Add:channel Clip",
    "Mul:scalar Add:scalar HardSwish Mul:scalar Add:scalar",
    "Add:channel Gelu",
    "Mul:scalar Add:full",
    "Mul:channel Add:full",
    "Relu Add:full",
    "LeakyRelu Mul:channel Add:channel",
    "Sigmoid Mul:full",
    "Add:fed_channel Tanh Mul:fed_scalar",
    "Mul:per_item Add:per_place Elu",
    "Add:unbatched HardSigmoid",
    "Add:full Mul:full Relu Add:full Tanh Mul:full Add:full Relu",
]


def _operand_shape(kind, shape, axis):
    kept = {
        "scalar": [],
        "channel": [axis],
        "full": range(len(shape)),
        "per_item": [0, axis],
        "per_place": [i for i in range(1, len(shape)) if i != axis],
        "unbatched": range(1, len(shape)),
    }[kind.removeprefix("fed_")]
    return [size if i in kept else 1 for i, size in enumerate(shape)]


def followers(chain, shape, axis):
    """The nodes, feeds and constants that lead from "t0", of `shape`, to "y".

    `axis` holds the channels. Scalar and channel operands are constants, unless called "fed_".
    """
    nodes, feeds, constants = [], {}, {}
    steps = chain.split()
    for index, step in enumerate(steps):
        op, _, kind = step.partition(":")
        operands = {}
        if kind:
            operands[f"e{index}"] = random(*_operand_shape(kind, shape, axis), seed=index)
        elif op == "BatchNormalization":
            operands = {name: random(shape[1], seed=i) for i, name in enumerate(["g", "h", "mean"])}
            operands["variance"] = np.abs(random(shape[1])) + 0.5
        elif op == "Clip":
            operands = {"low": np.float32(-1), "high": np.float32(2)}
        (constants if kind in ("", "scalar", "channel") else feeds).update(operands)
        output = "y" if index == len(steps) - 1 else f"t{index + 1}"
        nodes.append(node(op, [f"t{index}", *operands], [output], name=f"follower{index}"))
    return nodes, feeds, constants
