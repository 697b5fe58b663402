"""What it costs to trace every request."""

import json

from bench.calls import calling
from bench.contenders import opgate
from bench.pairing import print_verdicts, ratio, spread, take_turns
from bench.workloads import workload
from support.daemon import admin_messages, wait_for

WARM_UP = 10
REQUESTS = 100


def lines_written(daemon):
    return json.loads(daemon.admin.Status(admin_messages.StatusRequest()).json)["trace"]["written"]


def round_trip(load, threads, sample):
    trace = {"file": "trace.jsonl", "sample": sample}
    with (
        opgate(load.path, threads, trace=trace) as served,
        calling(served.daemon.address, load) as caller,
    ):
        caller.burst(WARM_UP)
        seconds = caller.burst(REQUESTS).latencies.mean()
        lines = sample * (1 + WARM_UP + REQUESTS)
        wait_for(lambda: lines_written(served.daemon) == lines, f"{lines} trace lines")
        return seconds


def run(options):
    """MobileNetV2's round trip for one caller under h2load, with `trace.sample` 1 against 0.

    The ring and the statistics are always on, so this is the cost of the file. It is the mean,
    which takes in the pauses that writing causes. Each turn has a new daemon, since where one's
    memory happens to lie can matter as much as tracing does.
    """
    load, threads = workload("mobilenet_v2"), max(options.threads)
    measures = {
        "Traced": lambda _: round_trip(load, threads, 1),
        "Untraced": lambda _: round_trip(load, threads, 0),
    }
    times = take_turns(measures, options.rounds)
    cost = ratio(times["Traced"], times["Untraced"], digits=3)
    rows = [[f"{name}, ms", spread(seconds, scale=1e3)] for name, seconds in times.items()]
    rows.append(["Time against untraced", cost, "under 1.02", cost.median < 1.02])
    print_verdicts("Tracing every request on MobileNetV2", rows)
