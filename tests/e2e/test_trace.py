"""The trace file: its lines, its sampling, and what happens when it cannot be written."""

import json
import os
import re

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from support.daemon import Daemon, wait_for
from support.graphs import make_model, node
from support.operating import (
    CHAIN_FEEDS,
    ROW,
    chain_model,
    explain,
    factor_of,
    reply_parameters,
    save,
    scale_model,
    status,
)


def tracing(file, sample=1):
    return {"model_repository": "models", "trace": {"file": str(file), "sample": sample}}


def ids_in(path):
    return [json.loads(line)["request_id"] for line in path.read_text().splitlines()]


def test_a_line_has_the_documented_fields(serve):
    daemon = serve({"chain": chain_model()}, {"onednn": {"ops_off": ["Add"]}, "threads": 1})
    _, trace = daemon.traced_infer("chain", CHAIN_FEEDS)
    nodes = {n.pop("name"): n for n in trace.pop("nodes") if not n["name"].startswith("__opgate_")}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", trace.pop("time"))
    assert trace.pop("run_us") + 1 >= sum(entry.get("us", 0) for entry in nodes.values()) > 0
    assert trace.pop("queue_us") >= 0
    assert trace.pop("plan_us", 0) >= 0
    assert trace.pop("batch_size") <= 1
    assert trace == {
        "worker": 0,
        "request_id": "traced-1",
        "model": "chain",
        "version": "1",
        "generation": 1,
        "config_digest": reply_parameters(daemon, "chain", CHAIN_FEEDS)[1],
        "status": "OK",
        "threads": 1,
    }
    assert list(nodes) == ["add", "transpose", "matmul", "relu"]
    assert set(nodes["add"]) == {"op", "backend", "impl", "reason", "dtype", "us"}
    assert set(nodes["matmul"]) == {"op", "backend", "impl", "dtype", "us"}
    fused = {"op": "Relu", "backend": "onednn", "fused_into": "matmul", "dtype": "f32"}
    assert nodes["relu"] == fused


def test_request_ids_stay_text(serve):
    daemon = serve({"net": scale_model(2)})
    awkward = 'a"b\\c\n{"model":"x"}\x1b[31m\u2028é'
    factor_of(daemon, "net", request_id=awkward)
    assert daemon.trace_of(awkward)["model"] == "net"
    factor_of(daemon, "net", request_id="x" * 100_000)
    assert daemon.trace_of("x" * 1024)["status"] == "OK"
    assert all(line.isprintable() for line in daemon.trace_path.read_text().split("\n"))


def test_a_failed_run_is_traced_without_its_values(serve):
    feeds = {"x": np.ones(3, np.float32), "at": np.array([987654321])}
    daemon = serve({"net": make_model([node("Gather", ["x", "at"], ["y"], "pick")], feeds, ["y"])})
    with pytest.raises(InferenceServerException):
        daemon.infer("net", feeds, request_id="bad")
    trace = daemon.trace_of("bad")
    assert (trace["status"], [n["name"] for n in trace["nodes"]]) == ("INVALID_ARGUMENT", ["pick"])
    assert "987654321" not in daemon.trace_path.read_text()


@pytest.mark.parametrize(("sample", "least", "most"), [(0, 0, 0), (0.25, 65, 135), (1, 400, 400)])
def test_the_sampled_share_is_on_file_at_exit(tmp_path, sample, least, most):
    save(scale_model(2), tmp_path / "models/net.onnx")
    with Daemon(tmp_path, tracing("sampled.jsonl", sample)) as daemon:
        daemon.reload()
        explain(daemon, "net")
        for _ in range(400):
            daemon.infer("net", ROW)
    assert least <= len(ids_in(tmp_path / "sampled.jsonl")) <= most


def test_a_reload_opens_the_file_afresh(serve, tmp_path):
    daemon = serve({"net": scale_model(2)})

    def request(request_id, lines_written):
        factor_of(daemon, "net", request_id=request_id)
        wait_for(lambda: status(daemon)["trace"]["written"] == lines_written, "the line")

    request("first", 1)
    daemon.trace_path.rename(tmp_path / "rotated.jsonl")
    daemon.reload()
    request("second", 2)
    daemon.reload({"model_repository": "models", "trace": {}})
    request("untraced", 2)
    daemon.reload(tracing("rotated.jsonl"))
    request("third", 3)
    assert ids_in(tmp_path / "rotated.jsonl") == ["first", "third"]
    assert ids_in(daemon.trace_path) == ["second"]


def test_a_stalled_file_costs_lines_and_no_request(serve, tmp_path):
    pipe = tmp_path / "trace.pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    try:
        daemon = serve({"net": scale_model(2)}, tracing(pipe))
        requests = 1500  # more than the pipe and the queue hold together
        assert {factor_of(daemon, "net", request_id="x" * 500) for _ in range(requests)} == {2}
        assert status(daemon)["trace"]["dropped"] > 0
    finally:
        os.close(reader)

    def all_counted():
        counts = status(daemon)["trace"]
        return counts["written"] + counts["dropped"] == requests

    wait_for(all_counted, "every line to be written or dropped")
    assert daemon.log().count("trace lines are being dropped") == 1
