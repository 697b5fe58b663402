"""Model time at batch 1 in f32, beside onnxruntime and OpenVINO."""

import contextlib
import statistics
import subprocess

from bench import chart
from bench.contenders import CONTENDERS
from bench.pairing import print_table, print_verdicts, ratio, take_turns
from bench.workloads import overlap_add, workload
from support.daemon import BUILD

BURST_SECONDS = 0.15
PEERS = ("onnxruntime", "OpenVINO")


def peak_flops():
    """Of one core."""
    return float(subprocess.check_output([BUILD / "tests/bench/fma_peak"]))


def timing(contender, load):
    """A measure for take_turns: the median of a short run of the same request."""
    count = max(3, round(BURST_SECONDS / min(contender.seconds([load.feeds] * 3))))
    return lambda _: statistics.median(contender.seconds([load.feeds] * count))


def measure(load, threads, rounds):
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(start(load.path, threads))
            for name, start in CONTENDERS.items()
        }
        for contender in contenders.values():
            contender.check(load)
        return take_turns({name: timing(c, load) for name, c in contenders.items()}, rounds)


def judge(leads, natives):
    targets = [
        ("Against the faster peer, lowest", min(leads), 1),
        ("Against the faster peer, geometric mean", statistics.geometric_mean(leads), 1.1),
        ("oneDNN off against onnxruntime, lowest", min(natives), 0.6),
    ]
    rows = [[name, f"{got:.2f}", f"at least {least}", got >= least] for name, got, least in targets]
    print_verdicts("Model time over all models", rows)


def run(options):
    """Each engine in turn repeats one request for 0.15 s, and its median time counts.

    The peers are called in this process. opgate's time is its trace's `run_us`.
    """
    peak = peak_flops()
    rows, natives = [], []
    leads = {threads: {} for threads in options.threads}
    for threads in options.threads:
        for load in map(workload, options.models):
            times = measure(load, threads, options.rounds)
            ours = statistics.median(times["opgate"])
            against = [ratio(times[peer], times["opgate"]) for peer in PEERS]
            leads[threads][load.name] = against
            share = f"{load.flops / ours / peak / threads:.0%}"
            native = ratio(times["onnxruntime"], times["opgate, oneDNN off"])
            natives.append(native.median)
            rows.append([load.name, threads, f"{ours * 1e3:.2f}", share, *against, native])
    header = ["Model", "Threads", "ms", "Of peak", *(f"vs {peer}" for peer in PEERS)]
    print_table("Model time", [*header, "oneDNN off vs onnxruntime"], rows)
    print(f"\nPeak: {peak / 1e9:.0f} GFLOP/s a core.")
    judge([min(r.median for r in row) for by in leads.values() for row in by.values()], natives)
    if options.chart:
        options.chart.write_text(chart.svg(PEERS, leads))


def run_overlap_add(options):
    """ConvTranspose of [1,1026,224] by [1026,1,1024] at stride 256, timed as the models are."""
    times = measure(overlap_add(), max(options.threads), options.rounds)
    cost = ratio(times["opgate"], times["onnxruntime"])
    row = ["Time against onnxruntime", cost, "at most 3", cost.median <= 3]
    print_verdicts("ConvTranspose at stride 256", [row])
