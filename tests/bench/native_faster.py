"""The measurements behind `native_faster` for recurrent cells and attention.

One daemon serves each model under several settings, and they take turns.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx

from support.daemon import Daemon, infer_inputs
from support.graphs import make_model, node, random
from support.recurrent import GATES, layer, operands

PREFER = {"onednn": {"prefer": [*GATES, "Softmax"]}}
INT8 = {"precision": "int8", "int8": {"scaling": "per_oc"}}


def recurrent(op, hidden, batch, steps=100):
    values = operands(op, steps=steps, batch=batch, size=hidden, hidden=hidden)
    values["w"] *= 3 / hidden**0.5
    options = {"linear_before_reset": 1} if op == "GRU" else {}
    return layer(op, {name: values[name] for name in "xwrb"}, outputs=["", "y"], **options)


def attention(tokens, depth, heads=12):
    nodes = [
        node("Transpose", ["q"], ["qt"], perm=[0, 2, 1, 3]),
        node("Transpose", ["k"], ["kt"], perm=[0, 2, 3, 1]),
        node("Transpose", ["v"], ["vt"], perm=[0, 2, 1, 3]),
        node("MatMul", ["qt", "kt"], ["scores"]),
        node("Div", ["scores", "root"], ["scaled"]),
        node("Add", ["scaled", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["weights"]),
        node("MatMul", ["weights", "vt"], ["mixed"]),
        node("Transpose", ["mixed"], ["y"], perm=[0, 2, 1, 3]),
    ]
    feeds = {name: random(1, tokens, heads, depth, seed=ord(name)) for name in "qkv"}
    feeds["mask"] = random(1, 1, 1, tokens)
    return make_model(nodes, feeds, ["y"], {"root": np.float32(depth**0.5)}), feeds


def read_case(text):
    kind, *sizes = text.split(",")
    sizes = map(int, sizes)
    return attention(*sizes) if kind == "attention" else recurrent(kind, *sizes)


def kernel_times(daemon, names, feeds, rounds):
    """Each name's microseconds in each round, after one request to warm the caches."""
    inputs, ids = infer_inputs(feeds), {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            daemon.requests += 1
            ids[name].append(str(daemon.requests))
            daemon.client.infer(name, inputs)
            daemon.client.infer(name, inputs, request_id=ids[name][-1])
    return {
        name: [sum(n.get("us", 0) for n in daemon.trace_of(i)["nodes"]) for i in ids[name]]
        for name in names
    }


def measure(daemon, case, config, rounds):
    model, feeds = read_case(case)
    onnx.save(model, path := Path(daemon.folder) / "model.onnx")
    settings = {"native": {}, "onednn": PREFER} | ({"int8": INT8} if "LSTM" in case else {})
    daemon.reload(config | {"models": {k: {"path": path, **v} for k, v in settings.items()}})
    times = kernel_times(daemon, settings, feeds, rounds)

    def ratio(a, b):
        return f"{statistics.median(np.divide(times[a], times[b])):.2f}" if b in times else ""

    us = f"{statistics.median(times['native']):.0f}"
    return [case, config["threads"], us, ratio("onednn", "native"), ratio("native", "int8")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="+", help="LSTM|GRU|RNN,WIDTH,BATCH[,STEPS] or attention,TOKENS,DEPTH"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print("Case", "Threads", "us", "oneDNN / native", "f32 / int8", sep=" | ")
    for threads in options.threads:
        config = {"threads": threads}
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(recurrent("RNN", 1, 1)[0], first := Path(folder) / "first.onnx")
            with Daemon(folder, config | {"models": {"first": {"path": first}}}) as daemon:
                for case in options.cases:
                    print(*measure(daemon, case, config, options.rounds), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
