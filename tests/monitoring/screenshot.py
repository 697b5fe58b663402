"""Takes docs/status-page.png: two real models under a light load, with an op switched off midway.

PYTHONPATH=tests .deps/venv/bin/python tests/monitoring/screenshot.py
"""

import io
import tempfile
import time

import numpy as np
from PIL import Image

from support import zoo
from support.daemon import ROOT, Daemon
from support.graphs import random
from support.monitoring import chromium

TOKENS = np.arange(1000, 1032).reshape(1, -1)
FEEDS = {
    "minilm": {
        "input_ids": TOKENS,
        "attention_mask": np.ones_like(TOKENS),
        "token_type_ids": np.zeros_like(TOKENS),
    },
    "ocr": {"x": random(1, 3, 320, 320)},
}


def send_load(daemon, seconds):
    for _ in range(seconds * 4):
        next_turn = time.monotonic() + 0.25
        for model, feeds in FEEDS.items():
            daemon.infer(model, feeds)
        time.sleep(max(0, next_turn - time.monotonic()))


def main():
    models = {"minilm": {"path": zoo.minilm()}, "ocr": {"path": zoo.from_wheel("ocr_detection")}}
    config = {"models": models, "threads": 1, "trace": {}}
    with (
        chromium() as browser,
        tempfile.TemporaryDirectory() as folder,
        Daemon(folder, config) as daemon,
    ):
        page = browser.new_page(viewport={"width": 1240, "height": 400})
        send_load(daemon, 15)
        models["ocr"]["onednn"] = {"ops_off": ["ConvTranspose"]}
        daemon.reload(config)
        send_load(daemon, 15)
        page.goto(f"http://{daemon.http_address}/#model=ocr&slowest=1")
        page.locator("#nodes table").wait_for()
        image = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    image.convert("RGB").quantize(dither=Image.Dither.NONE, kmeans=3).save(
        ROOT / "docs/status-page.png", optimize=True
    )


if __name__ == "__main__":
    main()
