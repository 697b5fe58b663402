"""Real exports pass the proof of independent rows, and a batch gives each request its answer."""

import numpy as np
import pytest

from support import samples, zoo
from support.batching import batch_sizes, batched, together
from support.graphs import assert_close, onnxruntime_session

SENTENCES = ["A man is playing a guitar.", "Someone plays an instrument.", "The rates fell."]


def pictures(name, height, width):
    return lambda: {name: samples.picture(3, height, width)}


def words():
    pages = [samples.page([word], 160, 96) for word in ("Invoice", "Total", "Thanks")]
    return {"x": np.concatenate([samples.ocr_tensor(page) for page in pages])}


CASES = {
    "resnet50": (lambda: zoo.exported("resnet50"), pictures("pixel_values", 64, 64)),
    "mobilenet_v2": (lambda: zoo.exported("mobilenet_v2"), pictures("pixel_values", 64, 64)),
    "minilm": (zoo.minilm, lambda: samples.bert_inputs(SENTENCES)),
    "ocr_detection": (lambda: zoo.from_wheel("ocr_detection"), words),
    "ocr_direction": (lambda: zoo.from_wheel("ocr_direction"), pictures("x", 48, 192)),
    "ocr_recognition": (lambda: zoo.from_wheel("ocr_recognition"), pictures("x", 48, 96)),
}


@pytest.mark.parametrize("name", CASES)
def test_batched(serve, name):
    path, feeds = (make() for make in CASES[name])
    daemon = serve(config=batched("m", 3, path=path))
    requests = [{key: value[[row]] for key, value in feeds.items()} for row in range(3)]
    assert len({next(iter(request.values())).tobytes() for request in requests}) == 3
    results, traces = together(daemon, "m", requests)
    assert batch_sizes(traces) == [3] * 3
    session = onnxruntime_session(path)
    for request, outputs in zip(requests, results, strict=True):
        assert_close(outputs, dict(zip(outputs, session.run(None, request), strict=True)))
