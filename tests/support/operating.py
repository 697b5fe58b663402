"""What an operator's tests share: small models, the admin reports, and oneDNN's own log."""

import json

import grpc
import numpy as np
import pytest

from support.daemon import admin_messages, infer_inputs
from support.graphs import make_model, node, random

CHAIN_FEEDS = {"a": random(10, 20, 30, seed=1), "b": random(10, 20, 30, seed=2)}
VERBOSE = {"ONEDNN_VERBOSE": "1"}
ROW = {"x": np.array([[1, -2, 3]], np.float32)}


def chain_model(names=("add", "transpose", "matmul", "relu")):
    """relu(matmul(a + b, transpose(b)))"""
    nodes = [
        node("Add", ["a", "b"], ["sum"], names[0]),
        node("Transpose", ["b"], ["bt"], names[1], perm=[0, 2, 1]),
        node("MatMul", ["sum", "bt"], ["product"], names[2]),
        node("Relu", ["product"], ["y"], names[3]),
    ]
    return make_model(nodes, CHAIN_FEEDS, ["y"])


def chain_outputs(feeds=CHAIN_FEEDS):
    a, b = feeds["a"], feeds["b"]
    return {"y": np.maximum((a + b) @ b.transpose(0, 2, 1), 0)}


def scale_model(factor, name="scale"):
    """y = factor * x, so a reply tells which file gave it."""
    nodes = [node("Mul", ["x", "factor"], ["y"], name)]
    return make_model(nodes, ROW, ["y"], {"factor": np.float32(factor)})


def factor_of(daemon, model, **options):
    return daemon.infer(model, ROW, **options)["y"][0, 0]


def save(model, path):
    """`model` may be bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())


def reply_parameters(daemon, model, feeds):
    """The generation and the digest that a reply carries."""
    parameters = daemon.client.infer(model, infer_inputs(feeds)).get_response().parameters
    return parameters["config_generation"].int64_param, parameters["config_digest"].string_param


def status(daemon):
    return json.loads(daemon.admin.Status(admin_messages.StatusRequest()).json)


def models(daemon):
    return json.loads(daemon.admin.Models(admin_messages.ModelsRequest()).json)["models"]


def explain(daemon, model, **fields):
    request = admin_messages.ExplainRequest(model=model, **fields)
    return json.loads(daemon.admin.Explain(request).json)


def refused_reload(daemon, config=None, **flags):
    """The message of a reload that must be refused as a bad config."""
    with pytest.raises(grpc.RpcError) as refusal:
        daemon.reload(config, **flags)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return refusal.value.details()


def verbose_infer(daemon, model, feeds):
    """The outputs, the trace, and (kind, impl, attributes) of each primitive that oneDNN ran."""
    daemon.infer(model, feeds)  # packs any weights
    offset = daemon.stdout_path.stat().st_size
    outputs, trace = daemon.traced_infer(model, feeds)
    primitives = []
    for line in daemon.stdout_path.read_bytes()[offset:].decode().splitlines():
        if ",exec,cpu," in line:
            kind, impl, *rest = line.partition(",exec,cpu,")[2].split(",")
            primitives.append((kind, impl, ",".join(rest)))
    return outputs, trace, primitives
