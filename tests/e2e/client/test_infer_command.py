"""`opgate infer` against the daemon, with NumPy as the judge of the files on both sides."""

import json
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest

from support.client import opgate, rows, succeeded
from support.daemon import Daemon
from support.graphs import make_model, node, random

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
AWKWARD_NAMES = ["../up", "/a/b", "_a_b", "..", "line\nbreak\x1b[2J", "é" * 200, "out:0"]


def echo(example, outputs=("y",)):
    return make_model([node("Identity", ["x"], [y]) for y in outputs], {"x": example}, outputs)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    models = {np.dtype(code).name: echo(np.zeros((1, 1, 1), code)) for code in TYPES}
    models["bfloat16"] = echo(np.zeros(1, ml_dtypes.bfloat16))
    models["scalar"] = echo(np.float32(0))
    models["awkward"] = echo(np.float32(0), AWKWARD_NAMES)
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    with Daemon(tmp_path_factory.mktemp("daemon"), {"model_repository": folder}) as running:
        yield running


@pytest.fixture
def infer(daemon, tmp_path):
    def run(model, array, *arguments, version=None):
        with (tmp_path / "x.npy").open("wb") as file:
            np.lib.format.write_array(file, np.asarray(array), version)
        command = ["infer", model, "--input", "x=x.npy", *arguments]
        return opgate("--server", daemon.address, *command, cwd=tmp_path)

    return run


@pytest.mark.parametrize("code", TYPES)
def test_every_type_order_and_format_comes_back(infer, tmp_path, code):
    values = np.random.default_rng(0).integers(0, 2 if code == "?" else 127, (2, 3, 5)).astype(code)
    swapped = values.astype(values.dtype.newbyteorder(">"))
    variants = [values, np.asfortranarray(values), np.asfortranarray(swapped)]
    for major, array in enumerate(variants, 1):
        text = succeeded(infer(values.dtype.name, array, version=(major, 0)))
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), values, strict=True)
        assert f"[2,3,5]  {int(values.min())} to {int(values.max())}" in text
        (tmp_path / "y.npy").unlink()


@pytest.mark.parametrize(
    ("model", "shape"), [("scalar", ()), ("float32", (2, 0, 3)), ("float32", (3, 1001, 701))]
)
def test_scalar_empty_and_large_tensors(infer, tmp_path, model, shape):
    succeeded(infer(model, random(*shape)))
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), random(*shape), strict=True)


def test_bfloat16_is_sent_as_it_is_and_saved_as_float32(infer, tmp_path):
    values = random(7, dtype=ml_dtypes.bfloat16)
    succeeded(infer("bfloat16", values))
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), values.astype("f4"), strict=True)


def test_an_input_can_be_a_pipe(daemon, tmp_path):
    np.save(tmp_path / "x.npy", np.float32(2.5))
    with subprocess.Popen(["cat", tmp_path / "x.npy"], stdout=subprocess.PIPE) as cat:
        arguments = ["infer", "scalar", "--input", "x=/dev/stdin", "--output-dir", tmp_path]
        succeeded(daemon.cli(*arguments, stdin=cat.stdout))
    assert np.load(tmp_path / "y.npy") == 2.5


def test_top_ranks_each_row_with_nan_last(infer):
    values = np.float32([[[0.25, np.nan, 7, 7, -1], [5, 4, 3, 2, np.inf]]])
    text = succeeded(infer("float32", values, "--top", 2))
    assert "-1 to inf, and 1 NaN" in text
    assert [row[1:] for row in rows(text)[-4:]] == rows("0 2 7\n0 3 7\n1 4 inf\n1 0 5")
    (output,) = json.loads(succeeded(infer("float32", values, "--top", 9, "--json")))["outputs"]
    assert [[best["index"] for best in row] for row in output["top"]] == [
        [2, 3, 0, 4, 1],
        [4, 0, 1, 2, 3],
    ]
    assert [best["value"] for best in output["top"][0]] == [7, 7, 0.25, -1, None]


def test_json_has_the_reply_and_exact_integers(daemon, infer):
    values = np.int64([[[2**62, 2**62 + 1]]])
    report = json.loads(succeeded(infer("int64", values, "--json", "--top=1", "--id", 'a"b')))
    assert report == {
        "model": "int64",
        "version": "1",
        "id": 'a"b',
        "generation": 1,
        "config_digest": daemon.trace_of('a"b')["config_digest"],
        "outputs": [
            {
                "name": "y",
                "file": "./y.npy",
                "datatype": "INT64",
                "shape": [1, 1, 2],
                "top": [[{"index": 1, "value": 2**62 + 1}]],
            }
        ],
    }


def test_output_names_stay_inside_the_folder_and_apart(infer, tmp_path):
    report = json.loads(succeeded(infer("awkward", np.float32(3), "--output-dir=a/b", "--json")))
    files = {output["name"]: tmp_path / output["file"] for output in report["outputs"]}
    assert list(files) == AWKWARD_NAMES
    assert set(tmp_path.rglob("*.npy")) == {tmp_path / "x.npy", *files.values()}
    assert len(set(files.values())) == len(AWKWARD_NAMES)
    assert {file.parent for file in files.values()} == {tmp_path / "a/b"}
    assert (files["_a_b"].name, files["out:0"].name) == ("_a_b.npy", "out:0.npy")
    assert all(np.load(file) == 3 for file in files.values())
    assert "\x1b" not in succeeded(infer("awkward", np.float32(3)))


def test_only_the_outputs_asked_for_are_written(infer, tmp_path):
    succeeded(infer("awkward", np.float32(3), "--output", "out:0", "--output-dir", "out"))
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["out:0.npy"]


def test_a_link_in_the_folder_is_not_followed(infer, tmp_path):
    (tmp_path / "kept").write_text("kept")
    (tmp_path / "y.npy").symlink_to("kept")
    result = infer("scalar", np.float32(3))
    assert (result.returncode, (tmp_path / "kept").read_text()) == (1, "kept")
    assert "symbolic link" in result.stderr


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        ("absent", [], "NOT_FOUND"),
        ("scalar", ["--model-version", "9"], "NOT_FOUND"),
        ("int64", [], "INT64"),
        ("scalar", ["--output-dir", "x.npy"], "cannot make the folder x.npy"),
    ],
)
def test_a_failed_request_exits_1(infer, tmp_path, model, arguments, cause):
    result = infer(model, np.float32(3), *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
    assert not (tmp_path / "y.npy").exists()
