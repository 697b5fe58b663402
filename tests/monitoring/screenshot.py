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
    "mobilenet": {"pixel_values": random(1, 3, 224, 224)},
}


def send_load(daemon, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for model in ["minilm", "mobilenet", "minilm"]:
            daemon.infer(model, FEEDS[model])
            time.sleep(0.1)


def main():
    models = {"minilm": {"path": zoo.minilm()}, "mobilenet": {"path": zoo.exported("mobilenet_v2")}}
    config = {"models": models, "threads": 1, "trace": {}}
    with tempfile.TemporaryDirectory() as folder, Daemon(folder, config) as daemon:
        send_load(daemon, 35)
        models["minilm"]["onednn"] = {"ops_off": ["LayerNormalization"]}
        daemon.reload(config)
        send_load(daemon, 27)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1240, "height": 420})
            send_load(daemon, 2)
            page.goto(f"http://{daemon.http_address}/#model=minilm&search=layer.0.output")
            page.locator("#nodes table").wait_for()
            image = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    palette = image.convert("RGB").quantize(
        256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE
    )
    palette.save(ROOT / "docs/status-page.png", optimize=True)


if __name__ == "__main__":
    main()
