"""Reads rendered text with PaddleOCR's three networks, served by a daemon."""

import itertools

import numpy as np
from PIL import Image

from support import samples, zoo
from support.wire import model_properties

NETWORKS = ("ocr_detection", "ocr_direction", "ocr_recognition")
LINES = ["Invoice 20481", "Total due 317.50", "Thank you"]
PAGES = [(3, 352, 256, 0), (2, 480, 160, 0), (3, 320, 288, 180)]  # lines, width, height, angle
WRITTEN = [line.replace(" ", "") for count, *_ in PAGES for line in LINES[:count]]
LINE_HEIGHT = 48


def model_blocks():
    return {name: {"path": zoo.from_wheel(name)} for name in NETWORKS}


class Reader:
    """`check(network, input, output)` sees every call."""

    def __init__(self, daemon, check=lambda *_: None):
        self.daemon = daemon
        self.check = check

    def run(self, network, images):
        x = np.concatenate([samples.ocr_tensor(image) for image in images])
        (output,) = self.daemon.infer(network, {"x": x}).values()
        self.check(network, x, output)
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

    def read_pages(self):
        """What it makes of WRITTEN."""
        read = []
        for count, width, height, angle in PAGES:
            page = samples.page(LINES[:count], width, height).rotate(angle)
            lines = self.upright(list(self.find_lines(page)))
            read += [self.read(line).replace(" ", "") for line in lines[:: -1 if angle else 1]]
        return read
