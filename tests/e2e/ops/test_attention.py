"""What ONNX's suite lacks for the attention family: long sequences, mixed types and bad input."""

import numpy as np
import pytest

from support.graphs import assert_close, random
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
def test_several_blocks_of_queries(each_isa, extra, attributes):
    op = SingleOp("Attention", Q, K, V, *extra, opset=25, **attributes)
    op.matches_reference(each_isa, 1e-5)


def attended(q, k, v, mask):
    scores = np.float64(q) @ np.float64(k).swapaxes(2, 3) / q.shape[3] ** 0.5 + mask
    weights = np.exp(scores - scores.max(3, keepdims=True))
    return np.float32(weights / weights.sum(3, keepdims=True) @ v)


def test_every_edge_of_a_block(each_isa):
    def operands(queries, keys, depth, value_depth, mask_rows, mask_columns):
        shapes = [(queries, depth), (keys, depth), (keys, value_depth), (mask_rows, mask_columns)]
        return [random(1, 2, *shape, seed=i) * 2 for i, shape in enumerate(shapes)]

    each_isa.load(SingleOp("Attention", *operands(2, 2, 2, 2, 2, 2), opset=25).model)
    sizes = [(n, 1 + n * 7 % 41, 1 + n % 19, 1 + n * 5 % 37) for n in range(1, 82)]
    for queries, keys, *depths in [*sizes, (20, 400, 256, 8), (20, 9, 257, 8), (9, 2049, 4, 4)]:
        for mask in ((1, keys), (queries, keys)):
            inputs = operands(queries, keys, *depths, *mask)
            outputs = each_isa.daemon.infer("native", {f"x{i}": x for i, x in enumerate(inputs)})
            assert_close(outputs, {"y0": attended(*inputs)}, 2e-5)


def test_rounding_does_not_pile_up_over_many_keys(each_isa):
    """Values of one sign make the running sums large beside each term."""
    q, k, v = (random(1, 1, rows, 8, seed=i) for i, rows in enumerate([40, 2000, 2000]))
    v += 10
    each_isa.load(SingleOp("Attention", q, k, v, opset=25).model)
    y = each_isa.daemon.infer("native", {"x0": q, "x1": k, "x2": v})["y0"]
    assert np.sqrt(np.mean((y / np.float64(attended(q, k, v, 0)) - 1) ** 2)) < 3e-7


@pytest.mark.parametrize("queries", [1, 40])
def test_a_mask_hides_nan_and_a_blind_query_gives_zeros(each_isa, queries):
    q, k, v = random(3, 1, queries, 8), random(3, 1, 21, 8), random(3, 1, 21, 5)
    mask = np.zeros((3, 1, queries, 21), np.float32)
    mask[0, ..., 17] = -np.inf
    expected = attended(q, k, v, mask)
    k[:, :, 17, 0] = np.nan
    mask[1], expected[1], expected[2] = -np.inf, 0, np.nan
    for given in (mask, mask[:, :, :1]):
        SingleOp("Attention", q, k, v, given, opset=25).gives(each_isa, expected, tolerance=1e-5)


def test_packed_heads_match_onnxruntime(each_isa):
    inputs = random(2, 150, 48), random(2, 170, 16), random(2, 170, 10)
    op = SingleOp("Attention", *inputs, opset=23, q_num_heads=6, kv_num_heads=2)
    op.gives(each_isa, tolerance=1e-5)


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
