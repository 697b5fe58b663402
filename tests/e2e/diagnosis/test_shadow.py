"""Shadow checks of live requests."""

import re
import shlex
from pathlib import Path

import numpy as np

from support.daemon import wait_for
from support.faults import IMAGE, faulty, small_cnn
from support.graphs import assert_close, onnxruntime_outputs
from support.operating import refused_reload, status

CNN = small_cnn()
EXPECTED = onnxruntime_outputs(CNN, IMAGE)
EVERY_REQUEST = {"sample": 1, "cpu": 1}
SPOILED = faulty("spoil:convolution", shape="1x16x*")


def counts(daemon):
    return status(daemon)["shadow"]


def serve_until(daemon, counter, least, model="m"):
    def reached():
        daemon.infer(model, IMAGE, request_id="suspect")
        return counts(daemon)[counter] >= least

    wait_for(reached, f"{least} {counter}")


def test_a_divergence_is_logged_and_counted_and_nothing_else_happens(serve, tmp_path):
    daemon = serve({"m": CNN}, {"verify": EVERY_REQUEST, "state_dir": "state"}, SPOILED)
    serve_until(daemon, "diverged", 2)
    assert set(re.findall(r"node (\w+) \(.*diverges.*\"suspect\"", daemon.log())) == {"conv2"}
    assert status(daemon)["generation"] == 1
    assert not list(tmp_path.rglob("*.npy"))


def test_quarantine_moves_the_node_and_its_kernel_never_runs_again(serve):
    config = {"verify": {"cpu": 1}, "models": {"m": {"verify": {"sample": 1, "quarantine": True}}}}
    daemon = serve({"m": CNN, "unwatched": CNN}, config, SPOILED)
    daemon.infer("unwatched", IMAGE)
    assert counts(daemon) == {"checked": 0, "diverged": 0, "skipped": 0}
    daemon.infer("m", IMAGE)
    wait_for(lambda: status(daemon)["generation"] == 2, "the quarantine")
    outputs, trace = daemon.traced_infer("m", IMAGE)
    assert_close(outputs, EXPECTED)
    assert [n["name"] for n in trace["nodes"] if n.get("reason") == "quarantined"] == ["conv2"]
    serve_until(daemon, "checked", 4)
    assert counts(daemon)["diverged"] == 1
    assert daemon.cli("verify", "m").returncode == 0


def test_a_kernel_that_is_switched_off_is_not_run(serve):
    config = {"verify": EVERY_REQUEST, "onednn": {"ops_off": ["MaxPool"]}}
    daemon = serve({"m": CNN}, config, faulty("crash:pooling"))
    serve_until(daemon, "checked", 3)
    assert counts(daemon)["diverged"] == 0
    threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/stat")
    shadow = [text for text in map(read_if_there, threads) if "(opgate-shadow)" in text]
    assert {text.rpartition(")")[2].split()[16] for text in shadow} == {"19"}


def read_if_there(path):
    try:
        return path.read_text()
    except OSError:
        return ""


def test_the_budget_holds_checks_back(serve):
    daemon = serve({"m": CNN}, {"verify": {"sample": 1, "cpu": 1e-9}})
    serve_until(daemon, "checked", 1)
    for _ in range(30):
        daemon.infer("m", IMAGE)
    assert counts(daemon)["checked"] == 1
    assert counts(daemon)["skipped"] >= 30


def test_replies_do_not_wait_for_a_check(serve, tmp_path):
    """The check of one model hangs in a kernel for as long as the other's requests take."""
    armed = tmp_path / "armed"
    config = {"verify": EVERY_REQUEST, "models": {"other": {"onednn": {"enabled": False}}}}
    daemon = serve(
        {"m": CNN, "other": CNN},
        config,
        faulty("hang:pooling", while_=armed, thread="opgate-shadow"),
    )
    armed.touch()
    try:
        for model in ["m", "other"] * 10:
            assert_close(daemon.infer(model, IMAGE), EXPECTED)
        assert counts(daemon) == {"checked": 0, "diverged": 0, "skipped": 19}
    finally:
        armed.unlink()
    wait_for(lambda: counts(daemon)["checked"] == 1, "the check to end")


def test_the_request_is_written_out_if_asked_and_the_logged_command_repeats_it(serve, tmp_path):
    daemon = serve({"m": CNN}, {"verify": {**EVERY_REQUEST, "dump_dir": "dumps"}}, SPOILED)
    daemon.infer("m", IMAGE)
    command = wait_for(lambda: re.search(r"request: opgate (.*)", daemon.log()), "the dump")[1]
    (file,) = (tmp_path / "dumps").rglob("*.npy")
    np.testing.assert_array_equal(np.load(file), IMAGE["x"])
    assert file.parent.stat().st_mode & 0o077 == 0
    repeated = daemon.cli(*shlex.split(command))
    assert repeated.returncode == 1
    assert "conv2" in repeated.stdout


def test_a_bad_block_is_refused(serve):
    daemon = serve({"m": CNN})
    for key, value in {"sample": 2, "cpu": 0, "quarantine": "yes", "smaple": 1}.items():
        assert key in refused_reload(daemon, {"verify": {key: value}})
