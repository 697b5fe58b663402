"""The models and inputs that are timed, and the arithmetic in each."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from support import samples, zoo
from support.graphs import make_model, node, onnxruntime_outputs, random


@dataclass
class Workload:
    name: str
    path: Path
    feeds: dict

    @functools.cached_property
    def expected(self):
        return onnxruntime_outputs(self.path, self.feeds)

    @functools.cached_property
    def flops(self):
        """Twice the multiply-adds in its convolutions, products and recurrent cells."""
        model = onnx.load(self.path)
        heavy = [n for n in model.graph.node if n.op_type in MULTIPLY_ADDS]
        wanted = {name for n in heavy for name in (*n.input[:3], n.output[0]) if name}
        del model.graph.output[:]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(wanted)))
        shapes = {name: v.shape for name, v in onnxruntime_outputs(model, self.feeds).items()}
        return 2 * sum(
            MULTIPLY_ADDS[n.op_type](shapes[n.output[0]], *(shapes.get(i) for i in n.input[:3]))
            for n in heavy
        )


MULTIPLY_ADDS = {
    "Conv": lambda y, x, w, *_: math.prod(y) * math.prod(w[1:]),
    "ConvTranspose": lambda y, x, w, *_: math.prod(x) * math.prod(w[1:]),
    "MatMul": lambda y, a, *_: math.prod(y) * a[-1],
    "Gemm": lambda y, a, b, *_: y[0] * math.prod(b),
    "LSTM": lambda y, x, w, r: x[0] * x[1] * (math.prod(w) + math.prod(r)),
}


def lstm(width=256, steps=100, layers=2):
    nodes, constants, value = [], {"direction_axis": np.array([1])}, "x"
    for layer in range(layers):
        shapes = {"w": (1, 4 * width, width), "r": (1, 4 * width, width), "b": (1, 8 * width)}
        weights = {
            f"{kind}{layer}": random(*shape, seed=[layer, ord(kind)]) * width**-0.5
            for kind, shape in shapes.items()
        }
        constants |= weights
        nodes.append(node("LSTM", [value, *weights], [f"h{layer}"], hidden_size=width))
        nodes.append(node("Squeeze", [f"h{layer}", "direction_axis"], [value := f"y{layer}"]))
    feeds = {"x": random(steps, 1, width)}
    model = make_model(nodes, feeds, [value], constants)
    return zoo.cached("lstm", lambda path: onnx.save(model, path)), feeds


def image_model(name):
    return zoo.exported(name), {"pixel_values": samples.picture(1, 224, 224)}


def minilm(tokens):
    return zoo.minilm(), samples.bert_inputs([samples.PASSAGE * 10], tokens)


def ocr(network, width, height):
    page = samples.page(["Invoice 20481 is due"] * 8, width, 1024).crop((0, 16, width, 16 + height))
    return zoo.from_wheel(network), {"x": samples.ocr_tensor(page)}


RECIPES = {
    "resnet50": lambda: image_model("resnet50"),
    "mobilenet_v2": lambda: image_model("mobilenet_v2"),
    "minilm_16": lambda: minilm(16),
    "minilm_128": lambda: minilm(128),
    "lstm": lstm,
    "ocr_detection": lambda: ocr("ocr_detection", 640, 480),
    "ocr_recognition": lambda: ocr("ocr_recognition", 320, 48),
}


@functools.cache
def workload(name):
    return Workload(name, *RECIPES[name]())


def overlap_add():
    """The ConvTranspose of an inverse STFT, which has taken a minute on other oneDNN systems."""
    feeds = {"x": random(1, 1026, 224)}
    nodes = [node("ConvTranspose", ["x", "w"], ["y"], strides=[256])]
    model = make_model(nodes, feeds, ["y"], {"w": random(1026, 1, 1024)})
    return Workload("overlap_add", zoo.cached("overlap_add", lambda p: onnx.save(model, p)), feeds)


def tiny():
    """Next to no arithmetic, so that only serving is timed."""
    feeds = {"x": random(1, 16)}
    model = make_model([node("Add", ["x", "b"], ["y"])], feeds, ["y"], {"b": random(16)})
    return Workload("tiny", zoo.cached("tiny", lambda path: onnx.save(model, path)), feeds)
