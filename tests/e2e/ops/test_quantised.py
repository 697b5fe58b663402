"""Quantisation, the integer products, and packed codes."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from support.graphs import make_model, node, random
from support.single_op import SingleOp

SIGNS = [(np.uint8, np.uint8), (np.int8, np.int8), (np.uint8, np.int8)]


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    generator = np.random.default_rng([7, *shape])
    return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def scales(*shape):
    return np.asarray(np.abs(random(*shape)) / 50 + 0.01, np.float32)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((37,), {"axis": 1}),
        ((331,), {"axis": -1}),
        ((3, 5, 331), {"axis": 1, "block_size": 8}),
        ((3, 37, 21), {"axis": 2, "block_size": 16}),
    ],
)
def test_granularities(both, dtype, shape, attributes):
    operands = scales(*shape), codes(dtype, *shape)
    SingleOp("QuantizeLinear", random(3, 37, 331), *operands, **attributes).gives(both)
    SingleOp("DequantizeLinear", codes(dtype, 3, 37, 331), *operands, **attributes).gives(both)


def test_ties_go_to_even_before_the_zero_point_is_added(both):
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -np.inf])
    op = SingleOp("QuantizeLinear", x, np.float32(1), np.int8(1))
    op.gives(both, np.int8([1, 3, 3, 1, -1, 127, -128]))


@pytest.mark.parametrize("x", [random(5, 77), np.abs(random(9)), np.zeros(3, np.float32)])
def test_dynamic_quantisation(both, x):
    SingleOp("DynamicQuantizeLinear", x, outputs=3).gives(both)


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(
    ("a", "b"),
    [((35, 67), (67, 261)), ((2, 1, 3, 5), (4, 5, 7)), ((9,), (2, 9, 3)), ((3, 0), (0, 2))],
)
def test_matrix_products(both, left, right, a, b):
    a, b, a_zero, b_zero = codes(left, *a), codes(right, *b), codes(left), codes(right, b[-1])
    sums = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    SingleOp("MatMulInteger", a, b, a_zero, b_zero).gives(both, sums)
    operands = a, scales(), a_zero, b, scales(b.shape[-1]), b_zero, np.float32(0.7), codes(left)
    SingleOp("QLinearMatMul", *operands).matches_reference(both)


def test_a_zero_point_for_each_row_and_sums_that_wrap(both):
    a, b = np.full((2, 40000), 255, np.uint8), np.full((40000, 1), 255, np.uint8)
    sums = np.array([[255 * 255 * 40000], [250 * 255 * 40000]]).astype(np.int32)
    SingleOp("MatMulInteger", a, b, np.uint8([0, 5])).gives(both, sums)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 5, 9, 11), (7, 5, 3, 2), {"pads": [1, 0, 2, 3], "strides": [2, 1]}),
        ((1, 6, 13), (4, 3, 3), {"group": 2, "dilations": [2], "pads": [2, 1]}),
        ((1, 260, 5, 4), (260, 1, 3, 3), {"group": 260, "pads": [1, 1, 1, 1]}),
        ((1, 2, 4, 5, 3), (3, 2, 2, 3, 2), {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_convolutions(both, dtype, x, w, attributes):
    x, w, zero = codes(dtype, *x), codes(dtype, *w), codes(dtype)
    SingleOp("ConvInteger", x, w, zero, zero, **attributes).gives(both)
    bias = codes(np.int16, len(w)).astype(np.int32)
    operands = x, scales(), zero, w, scales(len(w)), dtype(0), np.float32(0.9), zero, bias
    SingleOp("QLinearConv", *operands, **attributes).gives(both)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_network_quantised_by_onnxruntime(both, tmp_path, form):
    feeds = {"x": random(2, 3, 12, 12)}
    weights = {"w": random(8, 3, 3, 3), "b": random(8), "d": random(8, 1, 3, 3)}
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], pads=[1, 1, 1, 1]),
        node("Relu", ["c"], ["r"]),
        node("MaxPool", ["r"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["p", "d"], ["e"], group=8),
        node("Flatten", ["e"], ["f"]),
        node("MatMul", ["f", "m"], ["y"]),
    ]
    model = make_model(nodes, feeds, ["y"], {**weights, "m": random(128, 10)})
    paths = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(model), paths[0])
    # Weights of 7 bits, as onnxruntime's products of mixed signs saturate on some CPUs.
    options = {"per_channel": True, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, **options)
    else:
        options["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(
            *paths, Samples(feeds), quantization.QuantFormat[form], **options
        )
    quantised = onnx.load(paths[1])
    assert any("Quantize" in each.op_type for each in quantised.graph.node)
    # Float convolutions may round a value to the next of the 256 steps.
    both.check(quantised, feeds, tolerance=1 / 100 if form == "QDQ" else 1e-6)


BLOCKS = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18},
    64: {"q2_0": 18, "nvfp4": 36, "mxfp4": 34},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292},
    512: {"iq4_xs": 272, "tq1_0": 108, "tq2_0": 132},
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("elements", "name", "size"), [(n, *row) for n, rows in BLOCKS.items() for row in rows.items()]
)
def test_block_formats(both, elements, name, size):
    attributes = {"format": f"gguf:{name}", "shape": [9, elements]}
    op = SingleOp("DequantizePacked", codes(np.uint8, 9 * size), opset=29, **attributes)
    op.matches_reference(both)


BYTES = codes(np.uint8, 2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [random(2, 3), scales(2)], {}, r"expected \[3\]"),
        ("DequantizeLinear", [BYTES, scales(2, 1)], {"block_size": 2}, r"expected \[2,2\]"),
        ("MatMulInteger", [BYTES, BYTES], {}, "cannot multiply"),
        ("MatMulInteger", [BYTES, BYTES.T, BYTES[0]], {}, "input 2 has shape"),
        ("ConvInteger", [BYTES[None], BYTES[None]], {"group": 2}, "do not fit"),
        ("Pack", [np.uint8([4])], {"bits": 2}, "code 4"),
        ("Pack", [BYTES], {"radix": 256, "group_size": 8}, "group_size"),
        ("Unpack", [BYTES, np.int64(99)], {"bits": 2}, "expected"),
        ("DequantizePacked", [BYTES[0]], {"format": "gguf:q4_0", "shape": [32]}, "expected"),
    ],
)
def test_bad_input(both, op, inputs, attributes, message):
    SingleOp(op, *inputs, opset=29, **attributes).is_refused(both, message)
