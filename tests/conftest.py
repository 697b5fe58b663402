import contextlib

import onnx
import pytest

from support.both_backends import BothBackends
from support.daemon import Daemon


@pytest.fixture
def serve(tmp_path):
    """Starts a daemon for this test: serve({"name": ModelProto}, config, env)."""
    with contextlib.ExitStack() as stack:

        def start(models=None, config=None, env=None):
            repository = tmp_path / "models"
            repository.mkdir(exist_ok=True)
            for name, model in (models or {}).items():
                onnx.save(model, repository / f"{name}.onnx")
            settings = {"model_repository": "models", **(config or {})}
            return stack.enter_context(Daemon(tmp_path, settings, env))

        yield start


@pytest.fixture(scope="session")
def both(tmp_path_factory):
    """The shared daemon for operator tests."""
    with contextlib.closing(BothBackends(tmp_path_factory.mktemp("both"))) as rig:
        yield rig


@pytest.fixture(scope="session")
def portable(tmp_path_factory):
    """Like `both`, with the native kernels that any CPU can run."""
    folder = tmp_path_factory.mktemp("portable")
    with contextlib.closing(BothBackends(folder, {"OPGATE_NATIVE_ISA": "portable"})) as rig:
        yield rig


@pytest.fixture(params=["both", "portable"])
def each_isa(request):
    """Runs the test with `both` and again with `portable`."""
    return request.getfixturevalue(request.param)
