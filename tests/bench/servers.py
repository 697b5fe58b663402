"""The servers that are compared under load. Each is a context manager that gives its address."""

import contextlib
import functools
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from bench.contenders import opgate
from support.daemon import free_port, wait_for
from support.zoo import DEPS

PEERS = Path(__file__).parent / "peers"


@contextlib.contextmanager
def opgate_server(path, threads):
    with opgate(path, threads, trace={}) as served:
        yield served.daemon.address


def is_ready(port):
    # A gRPC channel that is refused backs off for a second, so a plain socket asks first.
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) != 0:
            return False
    with triton.InferenceServerClient(f"127.0.0.1:{port}") as client:
        try:
            return client.is_model_ready("model")
        except InferenceServerException:
            return False


@contextlib.contextmanager
def peer_process(command, port, **options):
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, **options) as process,
    ):
        try:
            wait_for(lambda: process.poll() is not None or is_ready(port), command)
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"{command} exited:\n{log.read()}")
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def grpcio_server(path, workers, threads_each):
    port = free_port()
    arguments = map(str, (path, port, workers, threads_each))
    return peer_process([sys.executable, PEERS / "grpcio_server.py", *arguments], port)


@functools.cache
def mlserver_command():
    """In an environment of its own, which keeps its many dependencies away from the tests."""
    environment = DEPS / "mlserver-venv"
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    install = ["install", "--quiet", "--disable-pip-version-check"]
    requirements = PEERS / "mlserver-requirements.txt"
    subprocess.run([environment / "bin/pip", *install, "-r", requirements], check=True)
    return environment / "bin/mlserver"


@contextlib.contextmanager
def mlserver(path, threads):
    """Without worker processes, metrics or request logs, which all add to a request's time."""
    port = free_port()
    settings = {
        "host": "127.0.0.1",
        "grpc_port": port,
        "http_port": free_port(),
        "grpc_max_message_length": 1 << 28,
        "parallel_workers": 0,
        "debug": False,
        "metrics_endpoint": None,
        "tracing_server": None,
    }
    model = {
        "name": "model",
        "implementation": "runtime.OnnxModel",
        "parameters": {"uri": str(path), "extra": {"workers": threads}},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        Path(folder, "runtime.py").symlink_to(PEERS / "mlserver_runtime.py")
        with peer_process([mlserver_command(), "start", folder], port, cwd=folder) as address:
            yield address


GRPCIO = {
    "grpcio, all threads": lambda path, threads: grpcio_server(path, 1, threads),
    "grpcio, one thread a request": lambda path, threads: grpcio_server(path, threads, 1),
}
BASELINES = {**GRPCIO, "MLServer": mlserver}
