"""Sends one pre-serialised inference request, once or under h2load, to a server on loopback."""

import contextlib
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
from tritonclient.grpc import InferResult, service_pb2
from tritonclient.utils import np_to_triton_dtype

from bench.contenders import TOLERANCE
from support.daemon import PATIENCE
from support.graphs import assert_close

METHOD = "/inference.GRPCInferenceService/ModelInfer"
PREFIX_BYTES = 5  # before each gRPC message: a compression flag and the length


def p99(seconds):
    """By rank, so the slowest of fewer than a hundred."""
    return float(np.percentile(seconds, 99, method="higher"))


@dataclass
class Burst:
    per_second: float
    latencies: np.ndarray


class Caller:
    def __init__(self, address, channel, workload, folder):
        self.address = address
        self.workload = workload
        self.folder = folder
        self.method = channel.unary_unary(METHOD)
        request = service_pb2.ModelInferRequest(model_name="model")
        for name, value in workload.feeds.items():
            datatype = np_to_triton_dtype(value.dtype)
            request.inputs.add(name=name, datatype=datatype, shape=value.shape)
            request.raw_input_contents.append(value.tobytes())
        self.request = request.SerializeToString()
        (folder / "body").write_bytes(len(self.request).to_bytes(PREFIX_BYTES) + self.request)
        reply = self.call()
        self.check(reply)
        self.reply_bytes = PREFIX_BYTES + len(reply)

    def call(self):
        return self.method(self.request, timeout=PATIENCE)

    def check(self, reply):
        """Compares a serialised reply's outputs with onnxruntime's, and returns it parsed."""
        message = service_pb2.ModelInferResponse.FromString(reply)
        outputs = {out.name: InferResult(message).as_numpy(out.name) for out in message.outputs}
        assert_close(outputs, self.workload.expected, TOLERANCE)
        return message

    def burst(self, requests, connections=1, streams=1):
        """Sends `requests`, each as soon as a stream is free.

        h2load counts a gRPC error as a success, since it is HTTP 200. But an error carries no
        message, so the bytes received show whether every request got a whole reply.
        """
        log = self.folder / "latencies"
        log.unlink(missing_ok=True)
        command = [
            *("h2load", f"-n{requests}", f"-c{connections}", f"-m{streams}"),
            *("-H", "content-type: application/grpc", "-H", "te: trailers"),
            *("--data", self.folder / "body", "--log-file", log),
            f"http://{self.address}{METHOD}",
        ]
        report = subprocess.check_output(command, text=True, timeout=PATIENCE)
        received = int(re.search(r"\((\d+)\) data", report)[1])
        starts, statuses, micros = np.loadtxt(log, np.int64, usecols=(0, 1, 2), ndmin=2).T
        if received != requests * self.reply_bytes or (statuses == 200).sum() != requests:
            raise RuntimeError(f"not every reply had {self.reply_bytes} bytes:\n{report}")
        return Burst(requests * 1e6 / ((starts + micros).max() - starts.min()), micros / 1e6)


@contextlib.contextmanager
def calling(address, workload):
    """A Caller whose first reply has been checked."""
    options = [("grpc.max_receive_message_length", -1)]
    with grpc.insecure_channel(address, options) as channel, tempfile.TemporaryDirectory() as tmp:
        yield Caller(address, channel, workload, Path(tmp))
