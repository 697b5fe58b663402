"""The engines that are compared. Each is a context manager that gives a Contender."""

import contextlib
import itertools
import tempfile
import time

import onnxruntime
import openvino

from support import accuracy
from support.daemon import Daemon, infer_inputs
from support.graphs import assert_close

# Wide enough for probabilities near a tie; tests/models holds the strict checks.
TOLERANCE = 1e-3


class InProcess:
    """A peer, called in a tight loop in this process: its best case."""

    def __init__(self, run):
        self.run = run

    def check(self, workload):
        outputs = dict(zip(workload.expected, self.run(workload.feeds), strict=True))
        assert_close(outputs, workload.expected, TOLERANCE)

    def first_output(self, feeds):
        return self.run(feeds)[0].copy()  # OpenVINO reuses its buffer

    def seconds(self, all_feeds):
        times = []
        for feeds in all_feeds:
            start = time.perf_counter()
            self.run(feeds)
            times.append(time.perf_counter() - start)
        return times


class Served:
    """opgate, called over gRPC. Its model time is the trace's run_us, planning included."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.ids = map(str, itertools.count())

    def check(self, workload):
        assert_close(self.daemon.infer("model", workload.feeds), workload.expected, TOLERANCE)

    def first_output(self, feeds):
        return accuracy.served(self.daemon, "model")(feeds)

    def traces(self, all_feeds):
        requests = [(infer_inputs(feeds), next(self.ids)) for feeds in all_feeds]
        for inputs, request_id in requests:
            self.daemon.client.infer("model", inputs, request_id=request_id)
        return [self.daemon.trace_of(request_id) for _, request_id in requests]

    def seconds(self, all_feeds):
        return [trace["run_us"] / 1e6 for trace in self.traces(all_feeds)]


@contextlib.contextmanager
def opgate(path, threads, env=None, **config):
    config = {"threads": threads, "models": {"model": {"path": path}}, **config}
    with tempfile.TemporaryDirectory() as folder, Daemon(folder, config, env) as daemon:
        yield Served(daemon)


def opgate_native(path, threads):
    return opgate(path, threads, onednn={"enabled": False})


def onnxruntime_at(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@contextlib.contextmanager
def onnxruntime_peer(path, threads):
    session = onnxruntime_at(path, threads)
    yield InProcess(lambda feeds: session.run(None, feeds))


@contextlib.contextmanager
def openvino_peer(path, threads, precision="f32"):
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    yield InProcess(lambda feeds: request.infer(feeds, share_outputs=True).to_tuple())


CONTENDERS = {
    "opgate": opgate,
    "opgate, oneDNN off": opgate_native,
    "onnxruntime": onnxruntime_peer,
    "OpenVINO": openvino_peer,
}
