"""Real weights keep their accuracy in bf16."""

import pytest

from support import accuracy, ocr, samples, zoo
from support.precision import BF16_ENV, needs_bf16

pytestmark = needs_bf16


def serve_in_bf16(serve, models):
    return serve(config={"models": models, "precision": "bf16"}, env=BF16_ENV)


def assert_all_in_bf16(daemon, feeds, op):
    _, trace = daemon.traced_infer("m", feeds)
    kernels = [e for e in trace["nodes"] if e["op"] == op and e["backend"] == "onednn"]
    assert {entry["dtype"] for entry in kernels} == {"bf16"}


def test_minilm_embeddings(serve):
    daemon = serve_in_bf16(serve, {"m": {"path": zoo.minilm()}})
    assert accuracy.minilm_cosine(accuracy.served(daemon, "m")) >= 0.999
    assert_all_in_bf16(daemon, samples.bert_inputs([samples.PASSAGE]), "MatMul")


@pytest.mark.large
def test_resnet_classes(serve):
    daemon = serve_in_bf16(serve, {"m": {"path": zoo.exported("resnet50")}})
    assert accuracy.top1_agreement(accuracy.served(daemon, "m")) >= 0.95
    assert_all_in_bf16(daemon, {"pixel_values": samples.picture(1, 224, 224)}, "Conv")


def test_ocr_text(serve):
    assert ocr.Reader(serve_in_bf16(serve, ocr.model_blocks())).read_pages() == ocr.WRITTEN
