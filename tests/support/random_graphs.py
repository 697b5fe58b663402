"""Random graphs that stress fusion, in-place reuse, views and layouts.

Each method named `_grow_*` adds nodes that read the value it is given, and returns the new value;
or None if that value does not suit it.
"""

import math
import random
from typing import NamedTuple

import numpy as np

from support.graphs import make_model, node

CHANNELS = (1, 2, 3, 5, 8, 13, 16, 17, 33)
LARGEST = 20_000  # elements in one value
ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid", "Elu", "Gelu")


class Value(NamedTuple):
    name: str
    shape: tuple


class RandomGraph:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.generator = np.random.default_rng(seed)
        self.nodes, self.constants, self.feeds = [], {}, {}
        spatial = [self.dice.randint(1, 9) for _ in range(self.dice.choice([1, 2, 2, 2, 3]))]
        shape = (self.dice.randint(1, 3), self.dice.choice(CHANNELS), *spatial)
        self.values = [self._operand(shape, known=False)]
        growers = [getattr(self, name) for name in dir(self) if name.startswith("_grow_")]
        # Heads of fusions and their followers come most often.
        growers += [self._grow_conv, self._grow_binary, self._grow_activation] * 2
        for _ in range(self.dice.randint(4, 24)):
            source = self.values[-1] if self.dice.random() < 0.75 else self.dice.choice(self.values)
            value = self.dice.choice(growers)(source)
            if value and math.prod(value.shape) <= LARGEST:
                self.values.append(value)
        extra = self.dice.sample(self.values, min(len(self.values), self.dice.randint(0, 3)))
        outputs = dict.fromkeys(value.name for value in [self.values[-1], *extra])
        self.model = make_model(self.nodes, self.feeds, list(outputs), self.constants)

    def onednn_block(self):
        """Random op lists for this graph."""
        ops = sorted({n.op_type for n in self.nodes} | {"Reorder", "LayerNormalization", "Swish"})
        names = [n.name for n in self.nodes]
        return self.dice.choice(
            [
                {},
                {"ops_off": self.dice.sample(ops, self.dice.randint(1, 3))},
                {"ops_on": self.dice.sample(ops, self.dice.randint(1, len(ops)))},
                {"nodes_off": self.dice.sample(names, len(names) // 3)},
            ]
        )

    def _operand(self, shape, scale=1.0, known=None, positive=False):
        data = np.asarray(self.generator.standard_normal(shape) * scale)
        data = np.asarray(abs(data) + 0.5 if positive else data, np.float32)
        known = self.dice.random() < 0.8 if known is None else known
        name = f"{'c' if known else 'x'}{len(self.constants) + len(self.feeds)}"
        (self.constants if known else self.feeds)[name] = data
        return Value(name, tuple(shape))

    def _constant(self, data, dtype=np.int64):
        name = f"c{len(self.constants) + len(self.feeds)}"
        self.constants[name] = np.array(data, dtype)
        return Value(name, ())

    def _add(self, op, inputs, shape, **attributes):
        name = f"n{len(self.nodes)}"
        self.nodes.append(node(op, [v.name for v in inputs], [name], name=name, **attributes))
        return Value(name, tuple(shape))

    def _axis(self, x):
        return self.dice.randrange(len(x.shape))

    def _window(self, x):
        """Attributes of a sliding window over `x`, and the spatial shape that it gives."""
        kernel = [
            self.dice.choice([1, 1, 3]) if size < 2 else self.dice.randint(1, 3)
            for size in x.shape[2:]
        ]
        strides = [self.dice.choice([1, 1, 2]) for _ in kernel]
        pads = [k // 2 for k in kernel]
        sizes = zip(x.shape[2:], kernel, strides, pads, strict=True)
        output = [(size + 2 * p - k) // s + 1 for size, k, s, p in sizes]
        return {"kernel_shape": kernel, "strides": strides, "pads": pads * 2}, output

    def _grow_conv(self, x):
        if not 3 <= len(x.shape) <= 5:
            return None
        channels = x.shape[1]
        group = self.dice.choice([1, 1, channels, 2 - channels % 2])
        filters = self.dice.choice([channels, channels, group * self.dice.choice(CHANNELS[:5])])
        attributes, output = self._window(x)
        weights = (filters, channels // group, *attributes["kernel_shape"])
        inputs = [x, self._operand(weights, math.prod(weights[1:]) ** -0.5)]
        inputs += [self._operand([filters])] * self.dice.randint(0, 1)
        return self._add("Conv", inputs, (x.shape[0], filters, *output), group=group, **attributes)

    def _grow_conv_transpose(self, x):
        if not 3 <= len(x.shape) <= 4:
            return None
        filters, stride, rank = (
            self.dice.choice(CHANNELS),
            self.dice.randint(1, 2),
            len(x.shape) - 2,
        )
        weights = self._operand((x.shape[1], filters, *[2] * rank), x.shape[1] ** -0.5)
        shape = (x.shape[0], filters, *((size - 1) * stride + 2 for size in x.shape[2:]))
        return self._add("ConvTranspose", [x, weights], shape, strides=[stride] * rank)

    def _grow_pool(self, x):
        if not 3 <= len(x.shape) <= 5:
            return None
        op = self.dice.choice(["MaxPool", "AveragePool", "GlobalAveragePool"])
        if op.startswith("Global"):
            return self._add(op, [x], (*x.shape[:2], *[1] * (len(x.shape) - 2)))
        attributes, output = self._window(x)
        return self._add(op, [x], (*x.shape[:2], *output), **attributes)

    def _grow_batch_norm(self, x):
        if len(x.shape) < 2:
            return None
        statistics = [self._operand([x.shape[1]], positive=i == 3) for i in range(4)]
        return self._add("BatchNormalization", [x, *statistics], x.shape)

    def _grow_matmul(self, x):
        columns = [self.dice.choice(CHANNELS)] * (self.dice.random() < 0.9 or len(x.shape) < 2)
        batch = x.shape[:-2] if columns and self.dice.random() < 0.3 else ()
        weights = self._operand((*batch, x.shape[-1], *columns), x.shape[-1] ** -0.5)
        return self._add("MatMul", [x, weights], (*x.shape[:-1], *columns))

    def _grow_gemm(self, x):
        rows, depth, columns = x.shape[0], math.prod(x.shape[1:]), self.dice.choice(CHANNELS)
        flat = self._add("Flatten", [x], (rows, depth))
        inputs = [flat, self._operand((columns, depth), depth**-0.5), self._operand([columns])]
        return self._add("Gemm", inputs, (rows, columns), transB=1, alpha=0.5)

    def _grow_attention_scores(self, x):
        if len(x.shape) < 2:
            return None
        order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
        keys = self._add("Transpose", [self._add("Tanh", [x], x.shape)], (), perm=order)
        scores = self._add("MatMul", [x, keys], (*x.shape[:-1], x.shape[-2]))
        return self._add("Div", [scores, self._constant(x.shape[-1], np.float32)], scores.shape)

    def _grow_activation(self, x):
        return self._add(self.dice.choice(ACTIVATIONS), [x], x.shape)

    def _grow_clip(self, x):
        bounds = [self._constant(bound, np.float32) for bound in (-0.75, 1.5)]
        return self._add("Clip", [x, *bounds], x.shape)

    def _grow_swish(self, x):
        return self._add("Mul", [x, self._add("Sigmoid", [x], x.shape)], x.shape)

    def _grow_binary(self, x):
        op = self.dice.choice(["Add", "Add", "Mul", "Sub", "Div", "Max"])
        # A value less its own near copy would leave only rounding error to compare.
        fitting = [v for v in self.values if op in ("Add", "Max") and broadcasts(v.shape, x.shape)]
        if fitting and self.dice.random() < 0.6:
            other = self.dice.choice(fitting)
        else:
            shape = [self.dice.choice([1, size if size > 1 else 2]) for size in x.shape]
            other = self._operand(shape[self.dice.randint(0, len(shape)) :], positive=op == "Div")
        inputs = [x, other] if op == "Div" else self.dice.sample([x, other], 2)
        return self._add(op, inputs, np.broadcast_shapes(x.shape, other.shape))

    def _grow_softmax(self, x):
        return self._add("Softmax", [x], x.shape, axis=self._axis(x))

    def _grow_layer_norm(self, x):
        inputs = [x, self._operand(x.shape[-1:]), self._operand(x.shape[-1:])]
        return self._add("LayerNormalization", inputs, x.shape, epsilon=0.1)

    def _grow_reduce(self, x):
        axis = self._axis(x)
        op = self.dice.choice(["ReduceMean", "ReduceMax"])
        return self._add(op, [x, self._constant([axis])], resized(x.shape, axis, 1))

    def _grow_transpose(self, x):
        order = self.dice.sample(range(len(x.shape)), len(x.shape))
        return self._add("Transpose", [x], [x.shape[axis] for axis in order], perm=order)

    def _grow_reshape(self, x):
        shape, axis = list(x.shape), self._axis(x)
        if len(shape) > 2 and self.dice.random() < 0.6:
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        elif len(shape) < 5:
            factor = self.dice.choice([f for f in (1, 2, 3) if shape[axis] % f == 0])
            shape[axis : axis + 1] = [factor, shape[axis] // factor]
        return self._add("Reshape", [x, self._constant(shape)], shape)

    def _grow_concat(self, x):
        axis = self._axis(x)
        alike = [v for v in self.values if resized(v.shape, axis, 0) == resized(x.shape, axis, 0)]
        parts = [x, *self.dice.choices([v for v in alike if len(v.shape) == len(x.shape)], k=2)]
        total = sum(part.shape[axis] for part in parts)
        return self._add("Concat", parts, resized(x.shape, axis, total), axis=axis)

    def _grow_slice(self, x):
        axis, step = self._axis(x), self.dice.choice([1, 1, 2])
        start = self.dice.randrange(x.shape[axis])
        operands = [self._constant([number]) for number in (start, 1 << 40, axis, step)]
        size = len(range(start, x.shape[axis], step))
        return self._add("Slice", [x, *operands], resized(x.shape, axis, size))

    def _grow_split(self, x):
        axis = self._axis(x)
        if x.shape[axis] < 2:
            return None
        sizes = [x.shape[axis] // 2, x.shape[axis] - x.shape[axis] // 2]
        shape = resized(x.shape, axis, sizes[0])
        first = self._add("Split", [x, self._constant(sizes)], shape, axis=axis)
        self.nodes[-1].output.append(f"{first.name}b")
        self.values.append(Value(f"{first.name}b", resized(x.shape, axis, sizes[1])))
        return first

    def _grow_pad(self, x):
        pads = [self.dice.choice([0, 0, 1]) for _ in range(2 * len(x.shape))]
        shape = np.add(x.shape, np.reshape(pads, (2, -1)).sum(axis=0)).tolist()
        return self._add("Pad", [x, self._constant(pads), self._constant(0.25, np.float32)], shape)

    def _grow_resize(self, x):
        if len(x.shape) != 4:
            return None
        inputs = [x, Value("", ()), self._constant([1, 1, 2, 2], np.float32)]
        shape = (*x.shape[:2], x.shape[2] * 2, x.shape[3] * 2)
        return self._add("Resize", inputs, shape, mode=self.dice.choice(["nearest", "linear"]))


def resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def broadcasts(a, b):
    return all(1 in pair or pair[0] == pair[1] for pair in zip(a[::-1], b[::-1], strict=False))
