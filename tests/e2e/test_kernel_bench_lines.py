"""The opgate-bench line that `opgate verify` prints runs the very primitive that was at fault."""

import numpy as np
import pytest

from support import recurrent
from support.diagnosis import verify
from support.faults import faulty
from support.graphs import make_model, node, random
from support.kernel_bench import Run, executions, int8_product_kind, passing
from support.operating import VERBOSE
from support.precision import BF16_ENV, needs_bf16


def graph(feeds, constants, *nodes):
    """Each node is (op, inputs, output, attributes), and is named as its output."""
    made = [node(op, ins.split(), [out], out, **dict(*more)) for op, ins, out, *more in nodes]
    values = {name: random(*v) if isinstance(v, tuple) else v for name, v in constants.items()}
    feeds = {name: random(*v) if isinstance(v, tuple) else v for name, v in feeds.items()}
    return make_model(made, feeds, [nodes[-1][2]], values), feeds


def codes(*shape, dtype=np.int8):
    return (np.clip(random(*shape) * 40, -127, 127) + (dtype == np.uint8) * 128).astype(dtype)


def convolutions():
    uneven = {"pads": [0, 1, 1, 2], "strides": [2, 1], "dilations": [1, 2], "group": 2}
    return graph(
        {"x": (2, 8, 11, 9), "gate": (2, 16, 1, 1), "line": (1, 4, 20)},
        {"w": (16, 4, 3, 2), "b": (16,), "v": (16, 16, 1, 1), "u": (1, 16, 3, 3)}
        | {"low": np.float32(-1), "high": np.float32(6), "t": (1, 4, 11)},
        ("Conv", "x w b", "uneven", uneven),
        ("HardSwish", "uneven", "swished"),
        ("Conv", "swished v", "gated"),
        ("Mul", "gated gate", "product"),
        ("Clip", "product low high", "clipped"),
        ("Conv", "clipped v b", "residual"),
        ("Add", "residual swished", "sum"),
        ("LeakyRelu", "sum", "leaky", {"alpha": 0.1}),
        ("Conv", "leaky u", "same", {"auto_pad": "SAME_LOWER"}),
        ("Conv", "line t", "along"),
        ("Add", "same along", "y"),
    )


def products():
    return graph(
        {"x": (2, 6, 3, 16), "mask": (2, 1, 1, 6)},
        {"w": (16, 16), "b": (16,), "v": (10, 108), "c": (10,), "eighth": np.float32(0.125)},
        ("MatMul", "x w", "dense"),
        ("Add", "dense b", "biased"),
        ("Gelu", "biased", "gelu"),
        ("Transpose", "gelu", "q", {"perm": [0, 2, 1, 3]}),
        ("Transpose", "x", "k", {"perm": [0, 2, 3, 1]}),
        ("MatMul", "q k", "scores"),
        ("Mul", "scores eighth", "scaled"),
        ("Add", "scaled mask", "masked"),
        ("Flatten", "masked", "flat"),
        ("Gemm", "flat v c", "head", {"transB": 1}),
    )


def quantised(op, x, w):
    """QDQ nodes around a product, with a Relu before its result is rounded."""
    return graph(
        {"x": codes(*x, dtype=np.uint8)},
        {"w": codes(*w), "s": np.float32(0.02), "z": np.uint8(120), "wz": np.int8(0)},
        ("DequantizeLinear", "x s z", "xf"),
        ("DequantizeLinear", "w s wz", "wf"),
        (op, "xf wf", "product"),
        ("Relu", "product", "relu"),
        ("QuantizeLinear", "relu s z", "y"),
    )


def integer_product():
    feeds = {"x": codes(2, 9, 40, dtype=np.uint8)}
    return graph(feeds, {"w": codes(40, 24)}, ("MatMulInteger", "x w", "y"))


def cell(op, direction, **attributes):
    values = recurrent.operands(op, direction)
    return recurrent.layer(op, values, direction=direction, **attributes)


def cells():
    return {
        "lstm": cell("LSTM", "bidirectional"),
        "gru": cell("GRU", "reverse", linear_before_reset=1),
        "rnn": cell("RNN", "forward"),
    }


def floats():
    return {"convolutions": convolutions(), "products": products()}


def check_lines(serve, models, kind, count, config=None, env=None):
    fault = faulty(f"spoil:{kind}")
    fault["LD_PRELOAD"] += " " + (env or {}).get("LD_PRELOAD", "")
    config = {"threads": 1, "onednn": recurrent.PREFER, **(config or {})}
    daemon = serve({name: model for name, (model, _) in models.items()}, config, fault | VERBOSE)
    found = []
    for name, (_, feeds) in models.items():
        daemon.infer(name, feeds)
        found += verify(daemon, name, feeds)["diverging"]
    served = executions(daemon.stdout_path.read_text(), kind)
    assert len(found) == count
    for entry in found:
        run = passing(entry["bench"], {**(env or {}), **VERBOSE})
        assert run.cases[0].line == entry["bench"]
        assert run.cases[0].impl == entry["impl"]
        assert run.cases[0].descriptor.endswith(f"n{entry['name']}")
        assert run.primitives(kind)[-1] in served, entry["bench"]
        assert "differs from native" in Run(entry["bench"], fault).cases[0].why


@pytest.mark.parametrize(
    ("models", "kind", "count"),
    [
        (floats, "convolution", 5),
        (floats, "matmul", 3),
        (cells, "rnn", 3),
    ],
)
def test_a_line_repeats_the_primitive_and_its_fault(serve, models, kind, count):
    check_lines(serve, models(), kind, count)


@needs_bf16
@pytest.mark.parametrize(
    ("models", "kind", "count"),
    [(floats, "convolution", 5), (floats, "matmul", 3), (cells, "rnn", 3)],
)
def test_in_bf16(serve, models, kind, count):
    check_lines(serve, models(), kind, count, {"precision": "bf16"}, BF16_ENV)


def test_a_quantised_convolution(serve):
    check_lines(serve, {"m": quantised("Conv", (1, 8, 9, 9), (16, 8, 3, 3))}, "convolution", 1)


def test_int8_products(serve):
    models = {
        "group": quantised("MatMul", (9, 40), (40, 24)),
        "sums": integer_product(),
        "floats": graph({"x": (2, 9, 40)}, {"w": (40, 24)}, ("MatMul", "x w", "y")),
    }
    config = {"models": {"floats": {"precision": "int8", "int8": {"scaling": "per_oc"}}}}
    check_lines(serve, models, int8_product_kind(), 3, config)


def test_other_ops_have_no_line(serve):
    model, feeds = graph({"x": (4, 50)}, {}, ("Softmax", "x", "y"))
    daemon = serve({"m": model}, env=faulty("spoil:softmax"))
    (entry,) = verify(daemon, "m", feeds)["diverging"]
    assert not entry.get("bench")
