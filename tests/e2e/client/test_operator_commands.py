"""status, models, reload and explain, and how the command finds the daemon."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.client import opgate, rows, succeeded
from support.daemon import Daemon
from support.graphs import make_model, node, random

RELU_OFF = {"model_repository": "models", "onednn": {"ops_off": ["Relu"]}}


@pytest.fixture
def daemon(serve):
    nodes = [node("Relu", ["x"], ["r"], "act"), node("Softmax", ["r"], ["y"], "a_longer_name")]
    return serve({"m": make_model(nodes, {"x": random(2, 8)}, ["y"])})


def report(daemon, *arguments):
    return json.loads(succeeded(daemon.cli("--json", *arguments)))


def test_models_shows_the_signature(daemon):
    text = succeeded(daemon.cli("models"))
    assert "m, version 1 (default): ready" in text
    assert ["input", "x", "FP32", "[?,?]"] in rows(text)
    assert [model["name"] for model in report(daemon, "models")["models"]] == ["m"]


def test_reload_names_the_nodes_that_change_and_status_shows_the_list(daemon):
    daemon.write_config(RELU_OFF)
    (change,) = report(daemon, "reload", "--dry-run")["changes"]
    assert (change["name"], change["from"], change["to"]) == ("act", "onednn", "native")
    assert "generation 1 stays in use. 1 node would" in succeeded(daemon.cli("reload", "--dry-run"))

    text = succeeded(daemon.cli("reload"))
    assert "Generation 2 is in use. 1 node changed kernel." in text
    assert rows(text)[-1][:5] == ["m", "1", "act", "Relu", "onednn"]
    assert rows(text)[-1][-1] == "ops_off"

    status = rows(succeeded(daemon.cli("status")))
    assert ["Generation", "2"] in status
    assert ["onednn.ops_off", "Relu", "1"] in status


def test_a_bad_config_exits_2_and_changes_nothing(daemon):
    daemon.write_config({**RELU_OFF, "onednn": {"ops_off": ["Rleu"]}})
    result = daemon.cli("reload")
    assert (result.returncode, result.stdout) == (2, "")
    for part in ["opgate.json", "Rleu", "nothing changed"]:
        assert part in result.stderr
    status = succeeded(daemon.cli("status"))
    assert ["Generation", "1"] in rows(status)
    assert "Rleu" in status


def test_a_model_that_fails_exits_1_unless_only_ops_are_reloaded(daemon):
    (daemon.folder / "models/m.onnx").write_text("not a model")
    assert report(daemon, "reload", "--ops-only")["ops_only"]
    result = daemon.cli("--json", "reload")
    assert result.returncode == 1
    assert "model m version 1 failed to load (its last good file serves)" in result.stderr
    assert json.loads(result.stdout)["failed"][0]["model"] == "m"
    assert "stale" in succeeded(daemon.cli("models"))


def test_explain_says_which_shapes_and_aligns_its_columns(daemon, tmp_path):
    daemon.reload(RELU_OFF)
    assert "1 in each unknown dimension" in succeeded(daemon.cli("explain", "m"))
    daemon.infer("m", {"x": random(3, 5)})
    assert "the shapes last served" in succeeded(daemon.cli("explain", "m"))

    np.save(tmp_path / "x.npy", random(4, 9))
    text = succeeded(daemon.cli("explain", "m", "--input", f"x={tmp_path}/x.npy"))
    assert "the inputs given" in text
    assert ["input", "x", "FP32", "[4,9]"] in rows(text)
    heading, relu, softmax = text.splitlines()[-3:]
    assert heading.index("BACKEND") == relu.index("native") == softmax.index("onednn")
    assert heading.index("REASON") == relu.index("ops_off")


def test_an_operator_command_over_tcp_says_to_use_the_admin_socket(daemon):
    result = opgate("--server", daemon.address, "models")
    assert result.returncode == 1
    assert "PERMISSION_DENIED" in result.stderr
    assert "--server unix:PATH" in result.stderr


def test_the_flag_outranks_the_environment(daemon, tmp_path):
    succeeded(opgate("status", env={**os.environ, "OPGATE_SERVER": daemon.admin_address}))
    succeeded(daemon.cli("status", env={**os.environ, "OPGATE_SERVER": f"unix:{tmp_path}/none"}))


def test_the_default_socket_is_found_with_no_flag(daemon, tmp_path):
    folder = tmp_path / "second"
    folder.mkdir()
    np.save(folder / "x.npy", random(1, 2))
    with tempfile.TemporaryDirectory(prefix="opgate") as runtime:
        env = {**os.environ, "XDG_RUNTIME_DIR": runtime, "OPGATE_SERVER": ""}
        second = Daemon(folder, {}, env)
        second.admin_address = f"unix:{runtime}/opgate/admin.sock"
        second.write_config({"listen": {"grpc": second.address}, "model_repository": "../models"})
        with second:
            status = json.loads(succeeded(opgate("--json", "status", env=env)))
            assert Path(status["config_file"]).samefile(second.config_path)
            succeeded(opgate("infer", "m", "--input", "x=x.npy", env=env, cwd=folder))
