"""PaddleOCR's three networks read rendered text through the daemon."""

import itertools

import numpy as np
import pytest
from PIL import Image

from support import samples, zoo
from support.graphs import assert_close, onnxruntime_session
from support.wire import model_properties

NETWORKS = ("ocr_detection", "ocr_direction", "ocr_recognition")
LINES = ["Invoice 20481", "Total due 317.50", "Thank you"]
LINE_HEIGHT = 48


class Reader:
    """Every call goes to the daemon and is checked against onnxruntime."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.sessions = {name: onnxruntime_session(zoo.from_wheel(name)) for name in NETWORKS}

    def run(self, network, images):
        x = np.concatenate([samples.ocr_tensor(image) for image in images])
        ((name, output),) = self.daemon.infer(network, {"x": x}).items()
        expected, nudged = (
            self.sessions[network].run(None, {"x": pixels})[0] for pixels in (x, np.nextafter(x, 2))
        )
        # Near a tie these probabilities magnify rounding: onnxruntime's own move by over 1e-4 when
        # each pixel moves by one unit in the last place. That measured noise is allowed for.
        noise = np.abs(nudged - expected).max()
        assert_close({name: output}, {name: expected}, 1e-4 + 8 * noise)
        return output

    def find_lines(self, page):
        text = self.run("ocr_detection", [page])[0, 0] > 0.3
        edges = np.flatnonzero(np.diff(text.any(axis=1), prepend=False, append=False))
        for top, bottom in edges.reshape(-1, 2):
            columns = np.flatnonzero(text[top:bottom].any(axis=0))
            margin = bottom - top  # the network marks the core of a line
            yield page.crop(
                (columns[0] - margin, top - margin, columns[-1] + margin, bottom + margin)
            )

    def upright(self, lines):
        flipped = self.run("ocr_direction", [line.resize((192, LINE_HEIGHT)) for line in lines])
        return [
            line.transpose(Image.Transpose.ROTATE_180) if turn else line
            for line, turn in zip(lines, flipped.argmax(axis=1), strict=True)
        ]

    def read(self, line):
        alphabet = model_properties(self.daemon, "ocr_recognition")["character"].splitlines()
        symbols = ["", *alphabet, " "]
        scaled = line.resize((line.width * LINE_HEIGHT // line.height, LINE_HEIGHT))
        best = self.run("ocr_recognition", [scaled])[0].argmax(axis=1)
        return "".join(symbols[index] for index, _ in itertools.groupby(best))


@pytest.mark.parametrize("enabled", [True, False], ids=["onednn", "native"])
def test_reads_rendered_text(serve, enabled):
    models = {name: {"path": zoo.from_wheel(name)} for name in NETWORKS}
    reader = Reader(serve(config={"models": models, "onednn": {"enabled": enabled}}))
    for count, width, height, angle in [(3, 352, 256, 0), (2, 480, 160, 0), (3, 320, 288, 180)]:
        page = samples.page(LINES[:count], width, height).rotate(angle)
        lines = reader.upright(list(reader.find_lines(page)))
        read = [reader.read(line).replace(" ", "") for line in lines[:: -1 if angle else 1]]
        assert read == [line.replace(" ", "") for line in LINES[:count]]
