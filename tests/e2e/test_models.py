"""Where models come from, which version serves, and what a bad file may and may not harm."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper
from tritonclient.utils import InferenceServerException

from support.daemon import BUILD, PATIENCE, ROOT, infer_inputs, wait_for
from support.graphs import backends, make_model, node
from support.operating import ROW, factor_of, models, save, scale_model, status

BASE = {"model_repository": "models"}
CORRUPT = b"\xff not a model"


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "models"


def block(**settings):
    return {**BASE, "models": {"net": settings}}


def states(daemon):
    return [(m["name"], m["version"], m["state"], m["default"]) for m in models(daemon)]


def summary(items, key):
    return [(item["model"], item["version"], item[key]) for item in items]


def refusal(daemon, model, **options):
    with pytest.raises(InferenceServerException) as error:
        factor_of(daemon, model, **options)
    return error.value.status().removeprefix("StatusCode."), error.value.message()


def run(folder, config, *flags):
    """For a daemon that is expected to exit by itself."""
    listen = {"grpc": "127.0.0.1:0", "http": "off", "admin": "unix:admin.sock"}
    (folder / "run.json").write_text(json.dumps({"listen": listen, **config}))
    command = [BUILD / "opgated", "--config", folder / "run.json", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def test_the_highest_version_serves_unless_the_config_says_otherwise(serve, repository):
    for version in (1, 2, 10):
        save(scale_model(version), repository / f"net/{version}/model.onnx")
    (repository / "net/11").mkdir()  # still being copied
    save(CORRUPT, repository / "net/12.bak/model.onnx")
    save(CORRUPT, repository / ".hidden.onnx")
    save(b"notes", repository / "README.md")
    daemon = serve()
    assert states(daemon) == [("net", "10", "ready", True)]
    assert factor_of(daemon, "net") == factor_of(daemon, "net", model_version="10") == 10
    code, message = refusal(daemon, "net", model_version="2")
    assert (code, message.endswith("are: 10")) == ("NOT_FOUND", True)

    report = daemon.reload(block(extra_versions=[2, 10, 1]))
    assert summary(report["models"], "change") == [("net", "1", "added"), ("net", "2", "added")]
    assert [factor_of(daemon, "net", model_version=v) for v in ("", "1", "2")] == [10, 1, 2]
    assert list(daemon.client.get_model_metadata("net").versions) == ["1", "2", "10"]

    daemon.reload(block(version=2))
    assert states(daemon) == [("net", "2", "ready", True)]
    [failed] = daemon.reload(block(version=7))["failed"]
    assert "no version 7" in failed["error"]
    assert factor_of(daemon, "net") == 2


def test_a_path_hides_the_repository_and_links_are_followed(serve, repository, tmp_path):
    save(scale_model(5), tmp_path / "elsewhere/five.onnx")
    repository.mkdir()
    (repository / "linked.onnx").symlink_to(tmp_path / "elsewhere/five.onnx")
    daemon = serve({"net": scale_model(1)}, block(path="elsewhere/five.onnx"))
    assert (factor_of(daemon, "net"), factor_of(daemon, "linked")) == (5, 5)


def test_two_files_for_one_version_are_not_guessed_between(serve, repository):
    save(scale_model(2), repository / "net/1/model.onnx")
    daemon = serve({"net": scale_model(1), "other": scale_model(3)})
    code, message = refusal(daemon, "net")
    assert (code, "net.onnx and " in message) == ("UNAVAILABLE", True)


def test_files_are_compared_by_content(serve, repository):
    daemon = serve({"net": scale_model(1), "gone": scale_model(1)})
    for factor in range(2, 6):
        save(scale_model(factor), repository / "net.onnx")
        assert summary(daemon.reload()["models"], "change") == [("net", "1", "changed")]
        assert factor_of(daemon, "net") == factor
    save(scale_model(5), repository / "net.onnx")
    (repository / "gone.onnx").unlink()
    assert summary(daemon.reload()["models"], "change") == [("gone", "1", "removed")]
    assert refusal(daemon, "gone")[0] == "NOT_FOUND"


def test_a_reply_comes_from_the_file_of_its_generation(serve, repository):
    daemon = serve({"net": scale_model(1)})
    replies = []

    def note(result, error):
        replies.append(error or (result.get_response(), result.as_numpy("y")[0, 0]))

    for generation in range(2, 32):
        save(scale_model(generation), repository / "net.onnx")
        for _ in range(20):
            daemon.client.async_infer("net", infer_inputs(ROW), note)
        daemon.reload()
    wait_for(lambda: len(replies) == 600, "the replies")
    for response, factor in replies:
        assert response.parameters["config_generation"].int64_param == factor


@pytest.mark.parametrize("damage", ["corrupt", "empty", "deleted", "lacks_node"])
def test_a_bad_file_leaves_the_last_good_one_under_the_new_lists(serve, repository, damage):
    daemon = serve({"net": scale_model(1), "other": scale_model(2)})
    contents = {"corrupt": CORRUPT, "empty": b"", "lacks_node": scale_model(9, "renamed")}
    (repository / "net.onnx").unlink()
    if damage in contents:
        save(contents[damage], repository / "net.onnx")
    save(scale_model(3), repository / "other.onnx")
    for _ in range(2):
        report = daemon.reload(block(onednn={"nodes_off": ["scale"]}))
        assert summary(report["failed"], "serving") == [("net", "1", True)]
        outputs, trace = daemon.traced_infer("net", ROW)
        assert (outputs["y"][0, 0], trace["nodes"][0]["reason"]) == (1, "nodes_off")
    assert factor_of(daemon, "other") == 3
    assert states(daemon)[0] == ("net", "1", "stale", True)
    assert "model net failed to load" in status(daemon)["last_reload"]["error"]

    save(scale_model(4), repository / "net.onnx")
    assert daemon.reload()["failed"] == []
    assert factor_of(daemon, "net") == 4


def test_a_bad_new_version_leaves_the_old_one_as_the_default(serve, repository):
    save(scale_model(1), repository / "net/1/model.onnx")
    daemon = serve()
    save(CORRUPT, repository / "net/2/model.onnx")
    shutil.rmtree(repository / "net/1")
    for _ in range(2):
        assert summary(daemon.reload()["failed"], "serving") == [("net", "2", True)]
        assert states(daemon) == [("net", "1", "ready", True), ("net", "2", "unavailable", False)]
        assert factor_of(daemon, "net") == 1
    assert refusal(daemon, "net", model_version="2")[0] == "UNAVAILABLE"


def test_an_empty_folder_fails_only_if_it_was_a_model(serve, repository):
    save(scale_model(1), repository / "net/1/model.onnx")
    (repository / "notes").mkdir()
    daemon = serve()
    assert "notes is not served" in daemon.log()
    (repository / "net/1/model.onnx").unlink()
    assert summary(daemon.reload()["failed"], "serving") == [("net", "1", True)]
    assert factor_of(daemon, "net") == 1


def test_ops_only_deploys_nothing_else(serve, repository):
    daemon = serve({"net": scale_model(1), "gone": scale_model(2), "broken": scale_model(3)})
    save(scale_model(7), repository / "net.onnx")
    save(scale_model(8), repository / "new.onnx")
    save(CORRUPT, repository / "broken.onnx")
    (repository / "gone.onnx").unlink()
    config = {**BASE, "onednn": {"ops_off": ["Mul"]}, "models": {"new": {}}}
    report = daemon.reload(config, ops_only=True)
    assert (report["models"], report["failed"]) == ([], [])
    assert [factor_of(daemon, name) for name in ("net", "gone", "broken")] == [1, 2, 3]
    assert refusal(daemon, "new")[0] == "NOT_FOUND"
    assert backends(daemon.traced_infer("net", ROW)[1]) == {"scale": "native"}
    daemon.reload()
    assert [factor_of(daemon, name) for name in ("net", "new")] == [7, 8]


def test_at_start_a_bad_file_harms_only_its_model(serve, repository):
    save(CORRUPT, repository / "broken.onnx")
    daemon = serve({"net": scale_model(2)})
    assert factor_of(daemon, "net") == 2
    assert not daemon.client.is_model_ready("broken")
    assert refusal(daemon, "broken")[0] == "UNAVAILABLE"
    assert summary(status(daemon)["failed"], "serving") == [("broken", "1", False)]
    assert summary(daemon.reload()["failed"], "serving") == [("broken", "1", False)]


@pytest.mark.parametrize(
    ("config", "flags", "code", "words"),
    [
        ({**BASE, "require_all_models": True}, [], 1, "model broken failed to load"),
        (BASE, ["--check"], 1, "model broken failed to load"),
        ({}, [], 1, "no model to serve"),
        ({"models": {"net": {"path": "missing.onnx"}}}, [], 1, "missing.onnx"),
        ({"model_repository": "missing"}, [], 2, "cannot read the model_repository"),
        (block(onednn={"nodes_off": ["scael"]}), ["--check"], 2, 'did you mean "scale"?'),
        ({**BASE, "models": {"nte": {}}}, [], 2, 'did you mean "net"?'),
    ],
)
def test_exit_codes(tmp_path_factory, config, flags, code, words):
    folder = tmp_path_factory.mktemp("x")
    save(scale_model(1), folder / "models/net.onnx")
    save(CORRUPT, folder / "models/broken.onnx")
    result = run(folder, config, *flags)
    assert (result.returncode, words in result.stderr) == (code, True), result.stderr


def test_the_example_config_passes_the_check(tmp_path):
    shutil.copy(ROOT / "config/example.json", tmp_path)
    save(scale_model(1), tmp_path / "models/net.onnx")
    command = [BUILD / "opgated", "--check", "--config", tmp_path / "example.json"]
    subprocess.run(command, check=True, timeout=PATIENCE)
    assert not (tmp_path / "trace.jsonl").exists()


def test_an_input_with_a_default_is_optional(serve):
    model = scale_model(2)
    model.graph.input.append(helper.make_tensor_value_info("factor", TensorProto.FLOAT, []))
    daemon = serve({"net": model})
    assert models(daemon)[0]["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, -1]}]
    assert daemon.infer("net", {**ROW, "factor": np.float32(5)})["y"][0, 0] == 5
    assert factor_of(daemon, "net") == 2


def test_what_the_protocol_cannot_carry_is_refused_by_name(serve):
    listed = make_model([node("SequenceLength", ["items"], ["y"])], {}, ["y"])
    items = helper.make_tensor_sequence_value_info("items", TensorProto.FLOAT, None)
    listed.graph.input.append(items)
    text = make_model([node("Identity", ["words"], ["y"])], {}, ["y"])
    text.graph.input.append(helper.make_tensor_value_info("words", TensorProto.STRING, [1]))
    undeclared = make_model([node("SequenceConstruct", ["x"], ["made"])], ROW, ["made"])
    daemon = serve({"listed": listed, "text": text, "undeclared": undeclared})
    assert 'input "items" is a sequence' in refusal(daemon, "listed")[1]
    assert "words" in refusal(daemon, "text")[1]
    code, message = refusal(daemon, "undeclared")
    assert (code, 'output "made" is a sequence' in message) == ("UNIMPLEMENTED", True)
