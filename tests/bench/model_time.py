"""Model time at batch 1 in f32, beside onnxruntime and OpenVINO."""

import contextlib
import statistics
import subprocess

from bench.contenders import CONTENDERS
from bench.pairing import print_table, ratio, take_turns
from bench.workloads import workload
from support.daemon import BUILD

BURST_SECONDS = 0.15
PEERS = ("onnxruntime", "OpenVINO")


def peak_flops():
    """Of one core."""
    return float(subprocess.check_output([BUILD / "tests/bench/fma_peak"]))


def burst(contender, load):
    """A measure for take_turns: the median of a short run of the same request."""
    contender.check(load)
    count = max(3, round(BURST_SECONDS / min(contender.seconds([load.feeds] * 3))))
    return lambda _: statistics.median(contender.seconds([load.feeds] * count))


def measure(load, threads, rounds):
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(start(load.path, threads))
            for name, start in CONTENDERS.items()
        }
        return take_turns({name: burst(c, load) for name, c in contenders.items()}, rounds)


def run(options):
    peak = peak_flops()
    rows, leads = [], []
    for threads in options.threads:
        for load in map(workload, options.models):
            times = measure(load, threads, options.rounds)
            ours = statistics.median(times["opgate"])
            against = [ratio(times[peer], times["opgate"]) for peer in PEERS]
            leads.append(min(r.median for r in against))
            share = f"{load.flops / ours / peak / threads:.0%}"
            native = ratio(times["onnxruntime"], times["opgate, oneDNN off"])
            rows.append([load.name, threads, f"{ours * 1e3:.2f}", share, *against, native])
    header = ["Model", "Threads", "ms", "Of peak", *(f"vs {peer}" for peer in PEERS)]
    print_table("Model time", [*header, "oneDNN off vs onnxruntime"], rows)
    print(
        f"\nAgainst the faster peer: geometric mean {statistics.geometric_mean(leads):.2f}, "
        f"lowest {min(leads):.2f}. Peak: {peak / 1e9:.0f} GFLOP/s a core."
    )
