"""The two reference models against onnxruntime, with oneDNN on, off, and each op off in turn."""

import numpy as np
import onnx
import pytest

from support import samples, zoo
from support.graphs import assert_close, onnxruntime_outputs

SENTENCES = ["A man is playing a guitar.", "Someone plays an instrument.", "The rates fell."]


def resnet_feeds(batch=1, height=224, width=224):
    return {"pixel_values": samples.picture(batch, height, width)}


CASES = {
    "resnet50": (lambda: zoo.exported("resnet50"), lambda: resnet_feeds(1, 96, 128)),
    "minilm": (zoo.minilm, lambda: samples.bert_inputs(SENTENCES)),
}


@pytest.mark.parametrize("size", [(1, 224, 224), (3, 160, 192), (1, 97, 301)])
def test_resnet(both, size):
    both.check(zoo.exported("resnet50"), resnet_feeds(*size))


@pytest.mark.parametrize(
    "sentences", [SENTENCES[:1], SENTENCES, [samples.PASSAGE * 6, "Short."]], ids=len
)
def test_minilm(both, sentences):
    both.check(zoo.minilm(), samples.bert_inputs(sentences))


def test_minilm_puts_related_sentences_together(both):
    both.load(zoo.minilm())
    feeds = samples.bert_inputs(SENTENCES)
    hidden = both.daemon.infer("onednn", feeds)["last_hidden_state"]
    pooled = (hidden * feeds["attention_mask"][..., None]).sum(axis=1)
    guitar, instrument, rates = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    assert guitar @ instrument > guitar @ rates + 0.3


@pytest.mark.parametrize("name", CASES)
def test_each_op_off_in_turn(both, name):
    path, feeds = (make() for make in CASES[name])
    expected = onnxruntime_outputs(path, feeds)
    for op in sorted({node.op_type for node in onnx.load(path).graph.node} | {"Reorder"}):
        both.load(path, {"ops_off": [op]})
        outputs, trace = both.daemon.traced_infer("onednn", feeds)
        assert_close(outputs, expected)
        for entry in trace["nodes"]:
            switched_off = entry["op"] == op and entry["backend"] != "none"
            assert (entry.get("reason") == "ops_off") == switched_off, entry
        assert any(entry["backend"] == "onednn" for entry in trace["nodes"])


def test_resnet_runs_fused_and_channels_last(both):
    both.load(zoo.exported("resnet50"))
    nodes = both.traced_nodes(resnet_feeds()).values()
    convolutions = [entry for entry in nodes if entry["op"] == "Conv"]
    followers = [entry for entry in nodes if entry["op"] in ("BatchNormalization", "Relu", "Add")]
    assert len(convolutions) == 53
    assert len(followers) == 53 + 49 + 16
    assert all(entry["backend"] == "onednn" for entry in convolutions)
    assert all("fused_into" in entry for entry in followers)
    assert sum(entry["op"] == "Reorder" for entry in nodes) <= 1


def test_minilm_runs_its_patterns_as_one_kernel_each(both):
    both.load(zoo.minilm())
    nodes = both.traced_nodes(samples.bert_inputs(SENTENCES)).values()
    products = [entry.get("reason", "onednn") for entry in nodes if entry["op"] == "MatMul"]
    assert sorted(products) == ["native_faster"] * 12 + ["onednn"] * 36
    spelled_out = [entry for entry in nodes if entry["op"] in ("Erf", "Pow", "Sqrt")]
    assert len(spelled_out) == 6 + 13 + 13
    assert all("fused_into" in entry for entry in spelled_out)


def test_replies_repeat_bit_for_bit_with_other_shapes_between(both):
    both.load(zoo.minilm())
    feeds = samples.bert_inputs(SENTENCES)
    for backend in ("onednn", "native"):
        replies = set()
        for turn in range(10):
            replies.add(both.daemon.infer(backend, feeds)["last_hidden_state"].tobytes())
            both.daemon.infer(backend, samples.bert_inputs([samples.PASSAGE], 8 + 3 * turn))
        assert len(replies) == 1
