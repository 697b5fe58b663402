"""opgate profile: the daemon's figures, as people see them."""

import json

from support.client import grpc_server, opgate, rows, succeeded
from support.daemon import admin_messages
from support.operating import CHAIN_FEEDS, chain_model


def row_of(text, *start):
    (row,) = [row for row in rows(text) if tuple(row[: len(start)]) == start]
    return row[len(start) :]


def test_a_switch_shows_in_the_comparison(serve):
    daemon = serve({"chain": chain_model()})
    assert "0 requests" in succeeded(daemon.cli("profile", "chain"))
    for _ in range(3):
        daemon.infer("chain", CHAIN_FEEDS)
    text = succeeded(daemon.cli("profile", "chain", "--compare"))
    assert "nothing to compare" in text
    assert "generation 1: 3 requests" in text
    assert row_of(text, "matmul")[:2] == ["MatMul", "onednn"]

    daemon.reload({"model_repository": "models", "onednn": {"ops_off": ["MatMul"]}})
    daemon.infer("chain", CHAIN_FEEDS)
    assert row_of(succeeded(daemon.cli("profile", "chain")), "matmul")[-1] == "ops_off"
    assert row_of(succeeded(daemon.cli("profile", "chain", "--compare")), "MatMul")[-2:] == [
        "onednn",
        "native",
    ]
    report = json.loads(succeeded(daemon.cli("--json", "profile", "chain", "--compare")))
    assert (report["previous"]["requests"], report["current"]["requests"]) == (3, 1)
    assert daemon.cli("profile", "chian").returncode == 1
    assert "PERMISSION_DENIED" in opgate("--server", daemon.address, "profile", "chain").stderr


def test_the_figures_are_summed_sorted_and_cut():
    def profile(*nodes):
        nodes = [dict(zip(["name", "op", "backend", "us"], n, strict=True)) for n in nodes]
        ops = [{key: n[key] for key in ["op", "backend", "us"]} for n in nodes]
        return {"requests": 1, "run_us": sum(n["us"] for n in nodes), "ops": ops, "nodes": nodes}

    report = {
        "previous": profile(("a", "Conv", "onednn", 1500), ("gone", "Relu", "native", 200)),
        "current": profile(("a", "Conv", "onednn", 1490), ("b", "Conv", "native", 1510)),
    }
    reply = admin_messages.Report(json=json.dumps(report)).SerializeToString()
    with grpc_server(lambda *_: reply) as address:
        text = succeeded(opgate("--server", address, "profile", "m", "--compare", "--top", 2))
    assert " ".join(row_of(text, "run")) == "1.70 ms 3.00 ms +1.30 ms (+76%)"
    conv = " ".join(row_of(text, "Conv"))
    assert conv == "1.50 ms 3.00 ms +1.50 ms (+100%) onednn onednn, native"
    assert [row[0] for row in rows(text)[-4:-1]] == ["NODE", "b", "gone"]
    assert "2 of 3 nodes" in text
