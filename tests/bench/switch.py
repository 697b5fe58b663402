"""The time and memory that it takes to move ResNet-50's convolutions between back ends."""

import contextlib
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx

from bench.calls import calling, p99
from bench.contenders import opgate
from bench.pairing import print_verdicts, ratio, spread
from bench.workloads import workload
from support.daemon import admin_messages

OPS_OFF = {"native": ["Conv"], "onednn": []}  # by the back end that is switched to
USUAL_REQUESTS = 20
MEMORY_THREADS = 2
MB = 1e6


@contextlib.contextmanager
def repeating(action):
    """Calls `action` over and over on another thread. Gives the list of its results."""
    results, done = [], threading.Event()

    def repeat():
        while not done.is_set():
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield results
        finally:
            done.set()
        future.result()


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def switch(daemon, caller, backend):
    """Reloads while one caller keeps calling. Gives the seconds, and that caller's latencies."""
    config = json.loads(daemon.config_path.read_text())
    daemon.write_config({**config, "onednn": {"ops_off": OPS_OFF[backend]}})
    with repeating(lambda: timed(caller.call)) as calls:
        seconds, answer = timed(lambda: daemon.admin.Reload(admin_messages.ReloadRequest()))
    calls.append(timed(caller.call))
    replies = [caller.check(reply) for _, reply in calls]
    report = json.loads(answer.json)
    assert {c["to"] for c in report["changes"] if c["op"] == "Conv"} == {backend}, report
    assert replies[-1].parameters["config_generation"].int64_param == report["generation"]
    return seconds, [latency for latency, _ in calls]


def usual_latencies(caller):
    return [timed(caller.call)[0] for _ in range(USUAL_REQUESTS)]


@contextlib.contextmanager
def serving_resnet(threads):
    load = workload("resnet50")
    with (
        opgate(load.path, threads, trace={}) as served,
        calling(served.daemon.address, load) as caller,
    ):
        yield served.daemon, caller


def run(options):
    """Puts Conv in `ops_off` and takes it out again, under one caller that never pauses.

    The time is that of the Reload call, after which the next reply must be of the new generation.
    "During" is the requests that overlap that call and the first one after it; "usual" is the 20
    before it. With so few, each p99 is the slowest request.
    """
    results = {backend: [] for backend in OPS_OFF}
    with serving_resnet(max(options.threads)) as (daemon, caller):
        for _ in range(options.rounds):
            for backend, rounds in results.items():
                usual = usual_latencies(caller)
                seconds, during = switch(daemon, caller, backend)
                rounds.append((seconds, p99(during), p99(usual)))
    rows = []
    for backend, rounds in results.items():
        seconds, during, usual = zip(*rounds, strict=True)
        took, slowing = spread(seconds), ratio(during, usual)
        rows.append([f"To {backend}, s", took, "under 0.5", took.median < 0.5])
        rows.append([f"To {backend}, p99 against usual", slowing, "under 2", slowing.median < 2])
    print_verdicts("Op switch on ResNet-50", rows)


def anonymous_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]) * 1024


def memory_of_one_daemon():
    with serving_resnet(MEMORY_THREADS) as (daemon, caller):

        def sample():
            time.sleep(0.001)
            return anonymous_bytes(daemon)

        usual_latencies(caller)
        steady = anonymous_bytes(daemon)
        with repeating(sample) as samples:
            for backend in OPS_OFF:
                switch(daemon, caller, backend)
        usual_latencies(caller)
        return steady, max(samples), anonymous_bytes(daemon)


def run_memory(options):
    """The daemon's RssAnon with ResNet-50 at batch 1 and two threads, a new daemon each round.

    It is read after 20 requests, every millisecond during a switch to native and back, and after
    20 more. The weights are the model's initializers.
    """
    initializers = onnx.load(workload("resnet50").path).graph.initializer
    weights = sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in initializers) / MB
    readings = zip(*(memory_of_one_daemon() for _ in range(options.rounds)), strict=True)
    factors = {"Steady": 1.3, "Peak during a switch": 2, "Steady after it": 1.3}
    rows = [["Weights, MB", f"{weights:.0f}"]]
    for (name, factor), values in zip(factors.items(), readings, strict=True):
        used, limit = spread(values, scale=1 / MB, digits=0), factor * weights + 60
        rows.append([f"{name}, MB", used, f"at most {limit:.0f}", used.median <= limit])
    print_verdicts("Anonymous resident memory on ResNet-50", rows)
