"""Trains the demo's digit classifier, and writes digits.onnx and sample.npy beside this file.

The script draws its own data: each digit is a few pen strokes, which it bends, turns and smudges.
Run it with .deps/venv/bin/python config/demo/train.py.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]
Weights = dict[str, Floats]

SIDE = 16
STEPS = 1500
BATCH = 32
SAMPLE_DIGIT = 4
WEIGHT_SHAPES = {"conv1": (8, 1, 3, 3), "conv2": (16, 8, 3, 3), "dense": (10, 16 * 4 * 4)}

# Each digit's pen path, as "xy" points on a grid of 0 to 8, with y downwards.
PATHS = (
    "40 21 14 27 48 67 74 61 40",
    "22 40 48",
    "12 30 50 72 64 18 78",
    "11 40 61 62 34 65 76 58 38 17",
    "58 50 15 85",
    "70 20 14 43 75 67 48 17",
    "60 31 15 27 48 67 75 54 15",
    "10 70 38",
    "44 22 30 50 62 44 16 28 68 76 44",
    "73 44 13 21 40 61 73 66 38",
)


def draw(digit: int, rng: np.random.Generator) -> Floats:
    """One image of shape [1, SIDE, SIDE]: ink is near 1 and paper near 0."""
    points = np.array([[int(x), int(y)] for x, y in map(list, PATHS[digit].split())]) - 4.0
    points += rng.normal(0, 0.35, points.shape)
    warp = np.diag(rng.uniform([0.8, 1.1], [1.4, 1.5])) + rng.normal(0, 0.15, (2, 2))
    points = points @ warp + (SIDE - 1) / 2 + rng.uniform(-1.5, 1.5, 2)

    pixels = np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)), -1)
    offsets, strokes = pixels[:, :, None] - points[:-1], np.diff(points, axis=0)
    along = np.clip((offsets * strokes).sum(-1) / (strokes**2).sum(-1), 0, 1)
    distance = np.linalg.norm(offsets - along[..., None] * strokes, axis=-1).min(-1)
    ink = np.clip(rng.uniform(0.9, 1.6) - distance, 0, 1)
    smudges = rng.normal(0, rng.uniform(0, 0.2), ink.shape)
    return np.asarray(np.clip(ink + smudges, 0, 1)[None], np.float32)


def draw_batch(count: int, rng: np.random.Generator) -> tuple[Floats, Labels]:
    labels = rng.integers(10, size=count)
    return np.stack([draw(digit, rng) for digit in labels]), labels


def windows(images: Floats) -> Floats:
    """The zero-padded 3x3 neighbourhood of each pixel: [N, C, H, W, 3, 3]."""
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return sliding_window_view(padded, (1, 1, 3, 3))[:, :, :, :, 0, 0]


def convolve(images: Floats, kernel: Floats) -> Floats:
    return np.tensordot(windows(images), kernel, ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)


def enlarge(images: Floats) -> Floats:
    return images.repeat(2, axis=2).repeat(2, axis=3)


@dataclass
class Block:
    """Conv, Relu and a 2x2 MaxPool, remembering what the backward pass needs."""

    name: str
    weights: Weights

    def forward(self, images: Floats) -> Floats:
        bias = self.weights[f"{self.name}.bias"][:, None, None]
        active = np.maximum(convolve(images, self.weights[self.name]) + bias, 0)
        n, c, h, w = active.shape
        pooled: Floats = active.reshape(n, c, h // 2, 2, w // 2, 2).max(axis=(3, 5))
        self.images = images
        self.passed = (active == enlarge(pooled)) & (active > 0)
        return pooled

    def backward(self, slope: Floats, gradients: Weights) -> Floats:
        slope = enlarge(slope) * self.passed
        gradients[self.name] = np.tensordot(slope, windows(self.images), ([0, 2, 3], [0, 2, 3]))
        gradients[f"{self.name}.bias"] = slope.sum(axis=(0, 2, 3))
        return convolve(slope, self.weights[self.name][:, :, ::-1, ::-1].swapaxes(0, 1))


def evaluate(weights: Weights, images: Floats, labels: Labels) -> tuple[float, Weights]:
    """The share classified correctly, and the gradients of the cross-entropy."""
    first, second = Block("conv1", weights), Block("conv2", weights)
    maps = second.forward(first.forward(images))
    features = maps.reshape(len(images), -1)
    logits = features @ weights["dense"].T + weights["dense.bias"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities = odds / odds.sum(axis=1, keepdims=True)

    slope = (probabilities - np.eye(10, dtype=np.float32)[labels]) / len(images)
    gradients = {"dense": slope.T @ features, "dense.bias": slope.sum(axis=0)}
    slope = (slope @ weights["dense"]).reshape(maps.shape)
    first.backward(second.backward(slope, gradients), gradients)
    return float((logits.argmax(axis=1) == labels).mean()), gradients


def train(rng: np.random.Generator) -> Weights:
    """Gradient descent with momentum, on fresh images at every step."""
    weights: Weights = {}
    for name, shape in WEIGHT_SHAPES.items():
        weights[name] = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)
        weights[f"{name}.bias"] = np.zeros(shape[0], np.float32)
    velocity = {name: np.zeros_like(value) for name, value in weights.items()}
    for step in range(STEPS):
        _, gradients = evaluate(weights, *draw_batch(BATCH, rng))
        for name, gradient in gradients.items():
            velocity[name] = 0.9 * velocity[name] + gradient
            weights[name] -= 0.02 * (1 - step / STEPS) * velocity[name]
    return weights


def to_onnx(weights: Weights) -> onnx.ModelProto:
    pool = {"kernel_shape": [2, 2], "strides": [2, 2]}
    layers: list[tuple[str, str, dict[str, int] | dict[str, list[int]]]] = [
        ("conv1", "Conv", {"pads": [1, 1, 1, 1]}),
        ("relu1", "Relu", {}),
        ("pool1", "MaxPool", pool),
        ("conv2", "Conv", {"pads": [1, 1, 1, 1]}),
        ("relu2", "Relu", {}),
        ("pool2", "MaxPool", pool),
        ("flatten", "Flatten", {}),
        ("dense", "Gemm", {"transB": 1}),
        ("softmax", "Softmax", {}),
    ]
    values = ["image", *(f"{name}.out" for name, _, _ in layers[:-1]), "probabilities"]
    nodes = []
    for index, (name, op, attributes) in enumerate(layers):
        constants = [name, f"{name}.bias"] if name in weights else []
        node = helper.make_node(op, [values[index], *constants], [values[index + 1]], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        nodes.append(node)
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, SIDE, SIDE])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    rng = np.random.default_rng(0)
    weights = train(rng)
    accuracy, _ = evaluate(weights, *draw_batch(2000, rng))
    print(f"{accuracy:.1%} right on 2,000 new images")
    model = to_onnx(weights)
    onnx.checker.check_model(model, full_check=True)
    folder = Path(__file__).parent
    onnx.save(model, folder / "digits.onnx")
    np.save(folder / "sample.npy", draw(SAMPLE_DIGIT, rng)[None])


if __name__ == "__main__":
    main()
