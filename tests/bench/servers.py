"""The servers that are compared under load. Each is a context manager that gives its address."""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from bench.contenders import opgate
from support.daemon import PATIENCE, free_port, wait_for
from support.zoo import DEPS

PEERS = Path(__file__).parent / "peers"


@contextlib.contextmanager
def opgate_server(load, threads):
    with opgate(load.path, threads, trace={}) as served:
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
            process.terminate()  # lets Triton remove its shared memory
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE)
            process.kill()


def grpcio_server(load, workers, threads_each):
    port = free_port()
    arguments = map(str, (load.path, port, workers, threads_each))
    return peer_process([sys.executable, PEERS / "grpcio_server.py", *arguments], port)


@functools.cache
def environment_of(peer):
    """A virtual environment, which keeps the peer's many dependencies away from the tests."""
    environment = DEPS / f"{peer}-venv"
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    install = ["install", "--quiet", "--disable-pip-version-check"]
    requirements = PEERS / f"{peer}-requirements.txt"
    subprocess.run([environment / "bin/pip", *install, "-r", requirements], check=True)
    return environment


@contextlib.contextmanager
def mlserver(load, threads):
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
        "parameters": {"uri": str(load.path), "extra": {"workers": threads}},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        Path(folder, "runtime.py").symlink_to(PEERS / "mlserver_runtime.py")
        command = [environment_of("mlserver") / "bin/mlserver", "start", folder]
        with peer_process(command, port, cwd=folder) as address:
            yield address


def triton_config(load, instances):
    lines = [
        'backend: "python"',
        f"instance_group {{ kind: KIND_CPU count: {instances} }}",
        f'parameters {{ key: "path" value {{ string_value: {json.dumps(str(load.path))} }} }}',
    ]
    for kind, tensors in (("input", load.feeds), ("output", load.expected)):
        for name, value in tensors.items():
            form = f"data_type: TYPE_{np_to_triton_dtype(value.dtype)} dims: {list(value.shape)}"
            lines.append(f'{kind} {{ name: "{name}" {form} }}')
    return "\n".join(lines)


@contextlib.contextmanager
def triton_server(load, threads):
    """With one instance of the model for each thread, and without HTTP or metrics."""
    port, python = free_port(), sysconfig.get_python_version()
    environment, stub = environment_of("triton"), "triton_python_backend_stub"
    home = environment / f"lib/python{python}/site-packages/pytriton/tritonserver"
    # The stub embeds Python, which finds its environment through PATH.
    env = {
        **os.environ,
        "PATH": f"{environment}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
    }
    with tempfile.TemporaryDirectory() as folder:
        model, backend = Path(folder, "models/model"), Path(folder, "backends/python")
        shutil.copytree(home / "backends/python", backend, copy_function=os.symlink)
        (backend / stub).symlink_to(home / "python_backend_stubs" / python / stub)
        (model / "1").mkdir(parents=True)
        (model / "1/model.py").symlink_to(PEERS / "triton_model.py")
        (model / "config.pbtxt").write_text(triton_config(load, threads))
        command = [
            *(home / "bin/tritonserver", f"--model-repository={model.parent}"),
            *(f"--backend-directory={backend.parent}", "--disable-auto-complete-config"),
            *("--grpc-address=127.0.0.1", f"--grpc-port={port}"),
            *("--allow-http=false", "--allow-metrics=false"),
        ]
        with peer_process(command, port, env=env) as address:
            yield address


GRPCIO = {
    "grpcio, all threads": lambda load, threads: grpcio_server(load, 1, threads),
    "grpcio, one thread a request": lambda load, threads: grpcio_server(load, threads, 1),
}
BASELINES = {**GRPCIO, "MLServer": mlserver, "Triton": triton_server}
