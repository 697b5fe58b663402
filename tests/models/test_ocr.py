"""PaddleOCR's three networks read rendered text through the daemon."""

import functools

import numpy as np
import pytest

from support import ocr, zoo
from support.graphs import assert_close, onnxruntime_session


@functools.cache
def session(network):
    return onnxruntime_session(zoo.from_wheel(network))


def check_against_onnxruntime(network, x, output):
    expected, nudged = (session(network).run(None, {"x": v})[0] for v in (x, np.nextafter(x, 2)))
    # Near a tie these probabilities magnify rounding: onnxruntime's own move by over 1e-4 when
    # each pixel moves by one unit in the last place. That measured noise is allowed for.
    noise = np.abs(nudged - expected).max()
    assert_close({network: output}, {network: expected}, 1e-4 + 8 * noise)


@pytest.mark.parametrize("enabled", [True, False], ids=["onednn", "native"])
def test_reads_rendered_text(serve, enabled):
    daemon = serve(config={"models": ocr.model_blocks(), "onednn": {"enabled": enabled}})
    assert ocr.Reader(daemon, check_against_onnxruntime).read_pages() == ocr.WRITTEN
