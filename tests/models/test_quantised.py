"""Real models in 8 bits, with oneDNN on and off.

A value at a rounding tie may take either code, and each such choice moves later ones. So whole
models are compared by direction, and each 8-bit kernel by itself, from the reference's own inputs.
"""

import numpy as np
import onnx
import pytest

from support import quantised_zoo, samples, zoo
from support.both_backends import BACKENDS
from support.graphs import assert_close, make_model, onnxruntime_outputs

SENTENCES = ["A man is playing a guitar.", "Someone plays an instrument.", samples.PASSAGE * 2]
PICTURES = {"pixel_values": samples.picture(2, 224, 160)}


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def embeddings(outputs, feeds):
    return (outputs["last_hidden_state"] * feeds["attention_mask"][..., None]).sum(axis=1)


def cut_apart(path, feeds, op):
    """The model with each `op` node's first output fed as the reference has it, and also returned
    as computed. Gives that model, its feeds, and the reference's outputs."""
    model = onnx.load(path)
    names = [node.output[0] for node in model.graph.node if node.op_type == op]
    results = [output.name for output in model.graph.output]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    expected = onnxruntime_outputs(model, feeds)
    for node in model.graph.node:
        node.input[:] = [f"{name}_fed" if name in names else name for name in node.input]
    feeds = feeds | {f"{name}_fed": expected[name] for name in names}
    opsets = model.opset_import
    cut = make_model(model.graph.node, feeds, results + names, opset_imports=opsets)
    cut.graph.initializer.extend(model.graph.initializer)
    return cut, feeds, expected


def check_each_rounding(both, path, feeds, op):
    cut, feeds, expected = cut_apart(path, feeds, op)
    both.load(cut)
    for backend in BACKENDS:
        for name, got in both.daemon.infer(backend, feeds).items():
            if got.dtype == np.float32:
                assert_close({name: got}, {name: expected[name]})
            else:
                steps = np.abs(got.astype(int) - expected[name])
                assert steps.max() <= 1, name
                assert steps.sum() <= 2 + steps.size / 1000, name


def test_minilm_as_published_rounds_as_onnxruntime_does(both):
    """Its weights have 7 bits, so onnxruntime's sums are exact on any CPU."""
    feeds = samples.bert_inputs(SENTENCES)
    check_each_rounding(both, quantised_zoo.minilm_dynamic(), feeds, "DynamicQuantizeLinear")


def test_minilm_as_published(both):
    path, feeds = quantised_zoo.minilm_dynamic(), samples.bert_inputs(SENTENCES)
    expected = embeddings(onnxruntime_outputs(path, feeds), feeds)
    both.load(path)
    for backend in BACKENDS:
        assert cosines(embeddings(both.daemon.infer(backend, feeds), feeds), expected).min() > 0.99
    entries = both.traced_nodes(feeds).values()
    products = [(e["backend"], e["dtype"]) for e in entries if e["op"] == "MatMulInteger"]
    assert products == [("onednn", "u8")] * 36
    assert sum(e["op"] in ("Cast", "Erf") and "fused_into" in e for e in entries) == 36 + 6


def minilm_cosines(outputs, feeds):
    expected = onnxruntime_outputs(zoo.minilm(), feeds)
    return cosines(embeddings(outputs, feeds), embeddings(expected, feeds))


def lowered_minilm_cosines(serve, scaling, feeds):
    block = {"path": zoo.minilm(), "precision": "int8", "int8": {"scaling": scaling}}
    outputs, trace = serve(config={"models": {"m": block}}).traced_infer("m", feeds)
    assert sum(e["op"] == "MatMul" and e["dtype"] == "u8" for e in trace["nodes"]) == 36
    return minilm_cosines(outputs, feeds)


def test_minilm_under_precision_int8(serve):
    assert lowered_minilm_cosines(serve, "per_oc", samples.bert_inputs(SENTENCES)).min() >= 0.99


def test_common_scaling_loses_what_one_scale_must(serve):
    """A few of MiniLM's weights are 100 times the rest, so one scale costs it more than 0.01."""
    model, feeds = onnx.load(zoo.minilm()), samples.bert_inputs(SENTENCES)
    matrices = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    for tensor in (t for t in model.graph.initializer if t.name in matrices):
        weights = onnx.numpy_helper.to_array(tensor)
        step = np.abs(weights).max() / 127
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.rint(weights / step) * step, tensor.name))
    weights_alone = minilm_cosines(onnxruntime_outputs(model, feeds), feeds)
    assert (lowered_minilm_cosines(serve, "common", feeds) > weights_alone - 0.01).all()


# Without its rewrites, onnxruntime computes a QDQ file in f32, where nothing saturates.
IMAGE_MODELS = {
    "resnet50": quantised_zoo.resnet50_qdq,
    "resnet50 in s8": lambda: quantised_zoo.resnet50_qdq(activations="s8", per_channel=False),
    "mobilenet_v2": lambda: quantised_zoo.image_model_qdq("mobilenet_v2"),
}


@pytest.mark.large
@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_image_models_round_as_onnxruntime_does(both, name):
    check_each_rounding(both, IMAGE_MODELS[name](), PICTURES, "QuantizeLinear")


@pytest.mark.large
@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_image_models(both, name):
    path = IMAGE_MODELS[name]()
    both.load(path)
    outputs = both.daemon.infer("onednn", PICTURES)
    assert cosines(outputs["logits"], onnxruntime_outputs(path, PICTURES)["logits"]).min() > 0.995
    entries = both.traced_nodes(PICTURES).values()
    assert all(e["backend"] == "onednn" and "8" in e["dtype"] for e in entries if e["op"] == "Conv")
    assert all("fused_into" in e for e in entries if e["op"] == "Add")
    both.load(path, {"ops_off": ["Conv"]})
    for backend in BACKENDS:
        assert (
            cosines(both.daemon.infer(backend, PICTURES)["logits"], outputs["logits"]).min() > 0.995
        )
