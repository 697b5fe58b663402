"""Requests a second under h2load, beside other servers of the same protocol."""

import contextlib
import statistics

from bench.calls import calling, p99
from bench.pairing import print_table, print_verdicts, ratio, spread, take_turns, yes_or_no
from bench.servers import BASELINES, GRPCIO, opgate_server
from bench.workloads import tiny, workload

BURST_SECONDS = 0.7
CALLERS = 16
LEAD = 1.25
STREAMS = 64
TINY_LEAD = 15


def sized_burst(caller, connections, streams):
    """Warms the server. Gives a measure that lasts BURST_SECONDS, or two requests a stream."""
    at_once = connections * streams

    def waves_after(burst):
        return round(burst.per_second * BURST_SECONDS / at_once)

    # The first wave meets cold plans and arenas, which understates a fast server's rate.
    waves = waves_after(caller.burst(at_once, connections, streams))
    if waves > 2:
        waves = waves_after(caller.burst(at_once * (waves // 2), connections, streams))
    return lambda _: caller.burst(at_once * max(waves, 2), connections, streams)


def race(load, baselines, options, connections, streams):
    """Gives each baseline's rate in a trial, best first, then opgate's and the best's bursts."""
    with contextlib.ExitStack() as stack:

        def start(server):
            address = stack.enter_context(server(load, max(options.threads)))
            return sized_burst(stack.enter_context(calling(address, load)), connections, streams)

        measures = {name: start(server) for name, server in baselines.items()}
        trial = {name: bursts[0].per_second for name, bursts in take_turns(measures, 1).items()}
        trial = dict(sorted(trial.items(), key=lambda entry: -entry[1]))
        finalists = {"opgate": start(opgate_server), "best": measures[next(iter(trial))]}
        return trial, *take_turns(finalists, options.rounds).values()


def rates(bursts):
    return [burst.per_second for burst in bursts]


def tails(bursts):
    return [p99(burst.latencies) for burst in bursts]


def run(options):
    """Throughput and p99 with 16 callers, each on its own connection and never pausing.

    The baselines are onnxruntime behind grpcio, arranged in two ways, behind MLServer, and in
    Triton's Python back end. One trial picks the fastest for each model, and that one then takes
    turns with opgate. p99 is taken for each burst; a slow model's burst is so short that this is
    its slowest request.
    """
    rows, trials = [], []
    for load in map(workload, options.models):
        trial, ours, theirs = race(load, BASELINES, options, CALLERS, 1)
        lead, tail_lead = ratio(rates(ours), rates(theirs)), ratio(tails(theirs), tails(ours))
        rate, tail = statistics.median(rates(ours)), statistics.median(tails(ours))
        met = yes_or_no(lead.median >= LEAD and tail_lead.median >= 1)
        figures = [f"{rate:,.0f}", lead, f"{tail * 1e3:.0f}", tail_lead]
        rows.append([load.name, next(iter(trial)), *figures, f"at least {LEAD} and 1", met])
        trials.append([load.name, *(f"{trial[name]:,.1f}" for name in BASELINES)])
    header = ["Model", "Best baseline", "Requests/s", "vs best", "p99 ms", "p99 vs best"]
    print_table(f"{CALLERS} concurrent callers", [*header, "Target", "Met"], rows)
    print_table("The baselines' trial, in requests/s", ["Model", *BASELINES], trials)


def run_tiny(options):
    """The cost of serving itself: one Add of 16 floats, on one connection with 64 streams.

    opgate takes turns with the faster arrangement of onnxruntime behind grpcio.
    """
    trial, ours, theirs = race(tiny(), GRPCIO, options, 1, STREAMS)
    lead = ratio(rates(ours), rates(theirs))
    rows = [
        ["opgate, requests/s", spread(rates(ours), digits=0)],
        [f"{next(iter(trial))}, requests/s", spread(rates(theirs), digits=0)],
        ["Ratio", lead, f"at least {TINY_LEAD}", lead.median >= TINY_LEAD],
    ]
    print_verdicts(f"Tiny model, {STREAMS} streams", rows)
