"""Gathers, scatters, TopK, and the selections whose size depends on the data."""

import numpy as np
import pytest

from support.graphs import make_model, node, random
from support.single_op import SingleOp, ints, ramp


def indices(bound, *shape):
    return np.random.default_rng(1).integers(-bound, bound, shape)


AS_ONNXRUNTIME = {
    "rows": SingleOp("Gather", ramp(50, 300), indices(50, 3, 70).astype(np.int32)),
    "columns": SingleOp("Gather", ramp(301, 9, dtype=np.int64), indices(9, 203), axis=-1),
    "scalar_index": SingleOp("Gather", ramp(2, 3, 5, dtype=np.uint8), np.int64(-1), axis=1),
    "no_index": SingleOp("Gather", ramp(2, 3), ints()),
    "smaller_indices": SingleOp("GatherElements", ramp(3, 4, 5), indices(4, 2, 7, 3), axis=1),
    "last_axis": SingleOp("GatherElements", ramp(3, 4, 5), indices(5, 2, 3, 9), axis=2),
    "tuples": SingleOp("GatherND", ramp(2, 3, 3, 4), indices(3, 2, 5, 2), batch_dims=1),
    "old_scatter": SingleOp("Scatter", ramp(3, 3), [[1, 0], [0, 2]], -ramp(2, 2), opset=9),
    "scatter_slices": SingleOp("ScatterND", ramp(3, 2, 4), [[2, 0], [-3, 1]], -ramp(2, 4)),
    "non_zero": SingleOp("NonZero", np.float32([[[0, -0.0, np.nan], [2, 0, 1e-40]]])),
    "non_zero_of_none": SingleOp("NonZero", np.zeros((2, 3), bool)),
    "compress": SingleOp("Compress", ramp(2, 4, 3), [True, False, True], axis=-2),
    "compress_flat": SingleOp("Compress", ramp(2, 2), [False, True, True]),
    "compress_to_none": SingleOp("Compress", ramp(2, 2), [False, False], axis=1),
    "unique": SingleOp("Unique", indices(9, 5, 20), outputs=4),
    "unique_unsorted": SingleOp("Unique", indices(9, 60).astype(np.float32), sorted=0, outputs=4),
    "unique_slices": SingleOp("Unique", indices(1, 2, 30, 2), axis=1, outputs=4),
    "unique_values_only": SingleOp("Unique", indices(5, 20).astype(np.int8)),
    "top_k_attribute": SingleOp("TopK", random(3, 9), k=4, outputs=2, opset=9),
    "top_none": SingleOp("TopK", random(3, 9), ints(0), outputs=2),
}


@pytest.mark.parametrize("name", AS_ONNXRUNTIME)
def test_agrees_with_onnxruntime(both, name):
    AS_ONNXRUNTIME[name].gives(both)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint16, np.int64, np.bool_])
def test_scatter_reductions_with_repeated_indices(both, dtype):
    data, updates = indices(100, 4, 3).astype(dtype), indices(3, 9, 3).astype(dtype)
    rows = indices(4, 9, 1)
    ufuncs = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    for reduction, ufunc in ufuncs.items():
        expected = data.copy()
        ufunc.at(expected, rows[:, 0], updates)
        SingleOp("ScatterND", data, rows, updates, reduction=reduction).gives(both, expected)
        each = rows.repeat(3, 1)
        SingleOp("ScatterElements", data, each, updates, reduction=reduction).gives(both, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_scatter_mean_of_integers_is_exact_and_rounds_down(both, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    data = np.array([[high, low], [5, 6], [low, 0]], dtype)
    updates = np.array([[high, low + 1], [high, 3], [high - 1, low]], dtype)
    expected = np.array([[high - 1, low], [5, 6], [(low + high) // 2, 1]], dtype)
    case = SingleOp("ScatterND", data, [[0], [2], [-3]], updates, reduction="mean", opset=29)
    case.gives(both, expected)


def test_scatter_mean_of_floats_does_not_overflow(both):
    data, updates = np.float64([1e308, 1, 2]), np.float64([1e308, 2, 6])
    case = SingleOp("ScatterElements", data, ints(0, 2, 2), updates, reduction="mean", opset=29)
    case.gives(both, np.float64([1e308, 1, 10 / 3]))


def test_scatter_max_keeps_nan(both):
    data, updates = np.float16([np.nan, 1, 2]), np.float16([5, np.nan, 3])
    case = SingleOp("ScatterElements", data, ints(0, 1, 2), updates, reduction="max")
    case.gives(both, np.maximum(data, updates))


def test_scatter_of_a_tensor_into_itself(both):
    feeds = {"x": ramp(6), "i": ints(5, 4, 3, 2, 1, 0)}
    nodes = [
        node("Neg", ["x"], ["n"]),
        node("ScatterElements", ["n", "i", "n"], ["s"]),
        node("Neg", ["s"], ["y"]),
    ]
    both.check(make_model(nodes, feeds, ["y"]), feeds, {"y": ramp(6)[::-1]})


def test_tensor_scatter_wraps_each_sample(both):
    cache, update = ramp(2, 2, 4, 3), -ramp(2, 2, 3, 3)
    expected = cache.copy()
    expected[0][:, [3, 0, 1]] = update[0]
    expected[1][:, [1, 2, 3]] = update[1]
    case = SingleOp("TensorScatter", cache, update, ints(3, 9), mode="circular", opset=24)
    case.gives(both, expected)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, np.float64, np.int8, np.uint32, np.int64]
)
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_breaks_ties_by_index(both, dtype, largest):
    for shape, axis, k in [((3, 20011), 1, 300), ((2, 300, 3), 1, 300), ((5, 2), 0, 1)]:
        x = indices(100, *shape).astype(dtype)
        keys = x.astype(np.float64) * (-1 if largest else 1)
        order = np.argsort(keys, axis, kind="stable").take(range(k), axis)
        case = SingleOp("TopK", x, ints(k), axis=axis, largest=largest, outputs=2)
        case.gives(both, np.take_along_axis(x, order, axis), order)


def test_top_k_ranks_nan_highest_and_zeros_alike(both):
    x = np.float32([-0.0, np.inf, -np.nan, 0, -np.inf, np.nan])
    order = ints(2, 5, 1, 0, 3, 4)
    SingleOp("TopK", x, ints(6), outputs=2).gives(both, x[order], order)


INVALID = [
    (
        SingleOp("Gather", ramp(3, 2), ints(0, 3)),
        "index 3 at position 1 is out of range for axis 0",
    ),
    (SingleOp("Gather", ramp(3, 2), ints(-(2**63))), "index -9223372036854775808"),
    (SingleOp("Gather", ramp(0, 2), ints(0)), "index 0 at position 0"),
    (SingleOp("GatherElements", ramp(3, 2), [[0, -3]], axis=1), "index -3 at position 1"),
    (SingleOp("GatherElements", ramp(3, 2), [[0, 0, 0]]), "do not fit"),
    (SingleOp("GatherND", ramp(3, 2), [[2, 2]]), "index 2 at position 1 .* axis 1"),
    (SingleOp("GatherND", ramp(3, 2), [[0, 0, 0]]), "do not fit"),
    (SingleOp("GatherND", ramp(3, 2), [[0], [0]], batch_dims=1), "do not fit"),
    (SingleOp("GatherND", ramp(3, 2), [[0]], batch_dims=2), "batch_dims 2"),
    (SingleOp("ScatterElements", ramp(3), ints(3), ramp(1)), "index 3"),
    (SingleOp("ScatterElements", ramp(3), ints(0, 1), ramp(1)), r"expected \[2\]"),
    (SingleOp("ScatterND", ramp(3, 2), [[-4]], ramp(1, 2)), "index -4"),
    (SingleOp("TensorScatter", ramp(1, 4, 2), ramp(1, 2, 2), ints(3), opset=24), r"\[0\] is 3"),
    (SingleOp("TensorScatter", ramp(1, 4, 2), ramp(1, 5, 2), opset=24), "input 1 has shape"),
    (SingleOp("TopK", ramp(3), ints(4), outputs=2), "k = 4"),
    (SingleOp("Compress", ramp(2), [False, False, True]), "selects past"),
]


@pytest.mark.parametrize(("case", "message"), INVALID)
def test_invalid(both, case, message):
    case.is_refused(both, message)
