"""From starting a process to its first result."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.contenders import TOLERANCE, opgate
from bench.pairing import print_verdicts, ratio, spread, take_turns
from bench.servers import PEERS
from bench.workloads import workload
from support.daemon import PATIENCE
from support.graphs import assert_close


def start_opgate(load, threads):
    start = time.monotonic()
    with opgate(load.path, threads, trace={}) as served:
        outputs = served.daemon.infer("model", load.feeds)
        seconds = time.monotonic() - start
    assert_close(outputs, load.expected, TOLERANCE)
    return seconds


def start_onnxruntime(load, threads):
    """The seconds without Python's start-up and imports, and with them."""
    with tempfile.TemporaryDirectory() as folder:
        feeds, outputs = Path(folder, "feeds.npz"), Path(folder, "outputs.npz")
        np.savez(feeds, **load.feeds)
        script = [sys.executable, PEERS / "first_reply.py"]
        start = time.monotonic()
        clocks = subprocess.check_output(
            [*script, load.path, str(threads), feeds, outputs], timeout=PATIENCE
        )
        assert_close(dict(np.load(outputs)), load.expected, TOLERANCE)
    imported, done = map(float, clocks.split())
    return done - imported, done - start


def run(options):
    """ResNet-50 in a fresh process, with the file in the page cache.

    opgate's time runs from starting the daemon to a gRPC reply, and takes in polling for
    readiness every 10 ms. It is judged against onnxruntime's time to make a session and run it
    once, with no server and without Python's start-up and imports.
    """
    load, threads = workload("resnet50"), max(options.threads)
    measures = {
        "opgate": lambda _: start_opgate(load, threads),
        "onnxruntime": lambda _: start_onnxruntime(load, threads),
    }
    load.path.read_bytes()
    times = take_turns(measures, options.rounds)
    bare, whole = zip(*times["onnxruntime"], strict=True)
    lead = ratio(bare, times["opgate"])
    rows = [
        ["opgate, s", spread(times["opgate"])],
        ["onnxruntime with Python's start-up, s", spread(whole)],
        ["onnxruntime without it, s", spread(bare)],
        ["Speed against onnxruntime without it", lead, "at least 1", lead.median >= 1],
    ]
    print_verdicts("Start to first reply on ResNet-50", rows)
