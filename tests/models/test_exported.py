"""Hugging Face models, through both of PyTorch's exporters, against onnxruntime."""

import numpy as np
import pytest

from support import samples, zoo
from support.both_backends import BACKENDS
from support.graphs import assert_close, onnxruntime_session

pytestmark = [pytest.mark.large, pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])]


def test_distilbert_tells_praise_from_blame(both, exporter):
    reviews = ["A wonderful, moving film.", "Dull, slow and far too long to sit through."]
    for sentences in (reviews[:1], [samples.PASSAGE * 3], reviews):
        feeds = samples.bert_inputs(sentences)
        del feeds["token_type_ids"]
        both.check(zoo.exported("distilbert", exporter), feeds)
    assert both.daemon.infer("onednn", feeds)["logits"].argmax(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("vit", [(1, 224, 224), (2, 224, 224)]),
        ("detr", [(1, 256, 320), (2, 200, 171)]),
        ("resnet50", [(1, 224, 224), (2, 131, 160)]),
    ],
    ids=["vit", "detr", "resnet50"],
)
def test_image_model(both, exporter, name, sizes):
    for size in sizes:
        both.check(zoo.exported(name, exporter), {"pixel_values": samples.picture(*size)})


def test_whisper_encoder(both, exporter):
    for batch in (1, 2):
        feeds = {"input_features": samples.spectrogram(batch)}
        both.check(zoo.exported("whisper_encoder", exporter), feeds)


@pytest.mark.parametrize("backend", BACKENDS)
def test_distilgpt2_generates_with_past_key_values(both, exporter, backend):
    path = zoo.exported("distilgpt2", exporter)
    both.load(path)
    session = onnxruntime_session(path)
    names = [output.name for output in session.get_outputs()]
    ids = np.array([[464, 3139, 286, 4881, 318], [7454, 2402, 257, 640, 11]], np.int64)
    past = {name.replace("present", "past"): np.zeros((2, 12, 0, 64), "f") for name in names[1:]}
    seen = 0
    for _ in range(4):
        total = seen + ids.shape[1]
        feeds = {
            "input_ids": ids,
            "attention_mask": np.ones((2, total), np.int64),
            "position_ids": np.tile(np.arange(seen, total), (2, 1)),
            **past,
        }
        outputs = both.daemon.infer(backend, feeds)
        assert_close(outputs, dict(zip(names, session.run(None, feeds), strict=True)))
        ids = outputs["logits"][:, -1:].argmax(axis=2)
        past = {name.replace("present", "past"): outputs[name] for name in names[1:]}
        seen = total
