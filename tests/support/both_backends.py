"""One long-lived daemon that serves the model under test twice: with oneDNN on, and wholly off."""

import onnx
import pytest
from tritonclient.utils import InferenceServerException

from support.daemon import Daemon
from support.graphs import assert_close, make_model, node, onnxruntime_outputs, random

BACKENDS = ("onednn", "native")


class LoadError(Exception):
    """The daemon refused the model."""


class BothBackends:
    """The models are named after the back ends: "onednn" and "native"."""

    def __init__(self, folder, env=None):
        self.folder = folder
        self.env = env
        self.daemon = None
        self.model_path = folder / "model.onnx"

    def close(self):
        if self.daemon:
            self.daemon.stop()

    def _start(self):
        # A second, sound model keeps the daemon up whatever becomes of the one under test.
        spare = make_model([node("Identity", ["x"], ["y"])], {"x": random(1)}, ["y"])
        onnx.save(spare, self.folder / "spare.onnx")
        self.daemon = Daemon(self.folder, {"models": {"spare": {"path": "spare.onnx"}}}, self.env)
        self.daemon.start()

    def load(self, model, onednn=None):
        """Serves `model` (a ModelProto or a path). `onednn` is the block for the first name."""
        if self.daemon and self.daemon.process.poll() is not None:
            crashed, self.daemon = self.daemon, None
            pytest.fail(f"opgated died:\n{crashed.log()[-6000:]}")
        if not self.daemon:
            self._start()
        path = model
        if hasattr(model, "graph"):
            path = self.model_path
            path.write_bytes(model.SerializeToString())
        models = {
            "spare": {"path": "spare.onnx"},
            "onednn": {"path": path, "onednn": onednn or {}},
            "native": {"path": path, "onednn": {"enabled": False}},
        }
        if failed := self.daemon.reload({"models": models})["failed"]:
            raise LoadError(failed[0]["error"])

    def check(self, model, feeds, expected=None, tolerance=1e-4, onednn=None):
        """Both back ends give `expected`, or else what onnxruntime gives."""
        self.load(model, onednn)
        if expected is None:
            expected = onnxruntime_outputs(model, feeds)
        for backend in BACKENDS:
            assert_close(self.daemon.infer(backend, feeds), expected, tolerance)

    def traced_nodes(self, feeds, backend="onednn"):
        """The trace's entries, by name, for one more request to the loaded model."""
        _, trace = self.daemon.traced_infer(backend, feeds)
        return {entry["name"]: entry for entry in trace["nodes"]}

    def check_refused(self, model, feeds, match, code="INVALID_ARGUMENT"):
        """The model loads, and both back ends refuse the request with that code and message."""
        self.load(model)
        for backend in BACKENDS:
            with pytest.raises(InferenceServerException, match=match) as refusal:
                self.daemon.infer(backend, feeds)
            assert refusal.value.status() == f"StatusCode.{code}"
