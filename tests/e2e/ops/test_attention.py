"""What ONNX's suite lacks for the attention family: long sequences, mixed types and bad input."""

import numpy as np
import pytest

from support.graphs import random
from support.single_op import SingleOp, ints

Q, K, V = random(2, 4, 301, 9), random(2, 2, 333, 9), random(2, 2, 333, 21)


@pytest.mark.parametrize(
    ("extra", "attributes"),
    [
        ([], {"softcap": 2.0}),
        ([random(2, 1, 1, 333)], {}),
        ([random(4, 301, 333)], {"is_causal": 1}),
        ([random(301, 200) > 2.5], {}),
        ([None, random(2, 2, 7, 9), random(2, 2, 7, 21)], {"is_causal": 1}),
        ([None, None, None, ints(40, 333)], {"is_causal": 1, "left_window_size": 17}),
        ([], {"left_window_size": 3, "right_window_size": 5}),
        ([], {"outputs": 4, "is_causal": 1, "qk_matmul_output_mode": 3}),
    ],
)
def test_several_blocks_of_queries(both, extra, attributes):
    SingleOp("Attention", Q, K, V, *extra, opset=25, **attributes).matches_reference(both, 1e-5)


def test_packed_heads_match_onnxruntime(both):
    inputs = random(2, 150, 48), random(2, 170, 16), random(2, 170, 10)
    op = SingleOp("Attention", *inputs, opset=23, q_num_heads=6, kv_num_heads=2)
    op.gives(both, tolerance=1e-5)


def test_no_keys_give_zeros(both):
    op = SingleOp("Attention", Q, K[:, :, :0], V[:, :, :0], opset=25)
    op.gives(both, np.zeros((2, 4, 301, 21), np.float32))


def test_linear_attention_keeps_an_f32_state_beside_f16(both):
    inputs = [random(2, 5, 8, seed=i, dtype=np.float16) for i in range(3)]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}
    op = SingleOp("LinearAttention", *inputs, random(2, 2, 4, 4), outputs=2, opset=27, **heads)
    op.matches_reference(both, 1e-3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Attention", [Q, K, V[:, :, :5]], {}, "do not fit"),
        ("Attention", [Q, K, V, random(3, 333)], {}, "does not broadcast"),
        ("Attention", [Q, K, V, None, K], {}, "go together"),
        ("Attention", [Q, K, V, None, None, None, ints(1, 334)], {}, "holds 334"),
        ("Attention", [Q[0], K[0], V[0]], {}, "q_num_heads"),
        ("RotaryEmbedding", [random(1, 1, 2, 4), *[random(3, 2)] * 2, [[0, 3]]], {}, "position 3"),
        ("GroupedMatMul", [random(1, 2), random(2, 2, 3), [[2]]], {}, "no group 2"),
        ("CausalConvWithState", [random(1, 2, 3), random(2, 1, 4)], {"dilation": 2**62}, "range"),
    ],
)
def test_bad_input(both, op, inputs, attributes, message):
    SingleOp(op, *inputs, opset=29, **attributes).is_refused(both, message)
