import numpy as np
import pytest

from support.graphs import assert_close, make_model, node, onnxruntime_outputs, random
from support.layers import kernel_of
from support.recurrent import CELLS, DIRECTIONS, GATES, PREFER, layer, operands


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("op", "options"), CELLS)
def test_onednn_runs_every_cell_and_direction(both, op, options, direction):
    values = operands(op, direction)
    for names in (values, ["x", "w", "r"], ["x", "w", "r", "b", "h"]):
        model, feeds = layer(op, {n: values[n] for n in names}, direction=direction, **options)
        both.check(model, feeds, onednn=PREFER)
        assert kernel_of(both, feeds) == "onednn"


@pytest.mark.parametrize(("hidden", "kernel"), [(90, "native_faster"), (91, "onednn")])
def test_portable_kernels_take_only_small_layers(portable, hidden, kernel):
    model, feeds = layer("LSTM", operands("LSTM", hidden=hidden))
    portable.check(model, feeds)
    assert kernel_of(portable, feeds) == kernel


@pytest.mark.parametrize(
    ("direction", "steps", "batch", "hidden"),
    [("forward", 150, 1, 250), ("reverse", 31, 11, 131), ("bidirectional", 3, 150, 33)],
)
@pytest.mark.parametrize(("op", "options"), CELLS)
def test_layers_of_many_tiles(each_isa, op, options, direction, steps, batch, hidden):
    values = operands(op, direction, steps, batch, hidden=hidden)
    each_isa.check(*layer(op, values, direction=direction, **options))


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("op", "options"), CELLS)
def test_sequence_lengths(both, op, options, direction):
    values = operands(op, direction, steps=9, batch=9, hidden=40)
    values["lengths"] = np.int32([3, 1, 7, 2, 9, 0, 4, 9, 5])
    model, feeds = layer(op, values, direction=direction, **options)
    both.check(model, feeds, onednn=PREFER)
    assert kernel_of(both, feeds) == "unsupported"


@pytest.mark.parametrize(("lengths", "kernel"), [([5, 5, 5], "onednn"), ([5, 4, 5], "unsupported")])
def test_known_lengths_suit_onednn_only_if_full(both, lengths, kernel):
    values = {**operands("GRU"), "lengths": np.int32(lengths)}
    model, feeds = layer("GRU", values, known=("w", "r", "b", "lengths"))
    both.check(model, feeds, onednn=PREFER)
    assert kernel_of(both, feeds) == kernel


@pytest.mark.parametrize(("op", "options"), CELLS)
def test_weights_that_come_with_the_request(both, op, options):
    values = operands(op, "bidirectional")
    model, feeds = layer(op, values, known=(), direction="bidirectional", **options)
    both.check(model, feeds, onednn=PREFER)
    other = {**feeds, "r": -feeds["r"]}
    assert_close(both.daemon.infer("native", other), onnxruntime_outputs(model, other))


FUNCTIONS = [
    ("RNN", {"activations": ["Relu"] * 2}, "onednn"),
    ("RNN", {"activations": ["Sigmoid"] * 2}, "onednn"),
    ("RNN", {"activations": ["LeakyRelu"] * 2, "activation_alpha": [0.2] * 2}, "onednn"),
    ("RNN", {"activations": ["Relu", "Tanh"]}, "unsupported"),
    ("RNN", {"clip": 0.4}, "unsupported"),
    ("GRU", {"clip": 0.4}, "unsupported"),
    ("GRU", {"clip": 0.4, "linear_before_reset": 1}, "unsupported"),
    ("LSTM", {"clip": 0.4}, "unsupported"),
    ("LSTM", {"input_forget": 1}, "unsupported"),
    ("GRU", {"activations": ["Sigmoid", "Softsign", "Sigmoid", "Relu"]}, "unsupported"),
    (
        "LSTM",
        {
            "activations": ["HardSigmoid", "Elu", "Softplus", "Sigmoid", "ScaledTanh", "Affine"],
            "activation_alpha": [0.3, 0.9, 1.2, 0.5],
            "activation_beta": [0.4, 0.7, 0.1],
        },
        "unsupported",
    ),
    (
        "GRU",
        {"activations": ["Sigmoid", "ThresholdedRelu"] * 2, "activation_alpha": [0.3, 0.6]},
        "unsupported",
    ),
]


@pytest.mark.parametrize(("op", "options", "kernel"), FUNCTIONS)
def test_functions_and_clipping(both, op, options, kernel):
    model, feeds = layer(op, operands(op, "bidirectional"), direction="bidirectional", **options)
    both.check(model, feeds, onednn=PREFER)
    assert kernel_of(both, feeds) == kernel


@pytest.mark.parametrize(("op", "options"), [*CELLS, *(case[:2] for case in FUNCTIONS[5:])])
def test_f64_agrees_with_f32(both, op, options):
    values = operands(op, "bidirectional")
    lengths = {"lengths": np.int32([5, 0, 2])}
    options = {**options, "direction": "bidirectional"}
    expected = onnxruntime_outputs(*layer(op, values | lengths, **options))
    wide = {name: value.astype(np.float64) for name, value in values.items()}
    model, feeds = layer(op, wide | lengths, **options)
    both.check(model, feeds, {name: value.astype(np.float64) for name, value in expected.items()})


@pytest.mark.parametrize("op", GATES)
def test_batch_first(both, op):
    values = operands(op, "bidirectional")
    time_first = onnxruntime_outputs(*layer(op, values, direction="bidirectional"))
    expected = {
        name: value.transpose(2, 0, 1, 3) if name == "y" else value.swapaxes(0, 1)
        for name, value in time_first.items()
    }
    for name in {"x", "h", "c"} & set(values):
        values[name] = values[name].swapaxes(0, 1).copy()
    model, feeds = layer(op, values, ("w", "r", "b", "p", "h"), direction="bidirectional", layout=1)
    both.check(model, feeds, expected, onednn=PREFER)
    assert kernel_of(both, feeds) == "onednn"


@pytest.mark.parametrize("outputs", [["y"], ["", "y_h"], ["", "", "y_c"]])
def test_omitted_outputs(both, outputs):
    both.check(*layer("LSTM", operands("LSTM"), outputs=outputs), onednn=PREFER)


def test_no_steps_leave_zeros(both):
    expected = {"y": random(0, 1, 3, 19), "y_h": np.zeros((1, 3, 19), np.float32)}
    both.check(*layer("GRU", operands("GRU", steps=0)), expected)


def test_endless_empty_steps_are_refused(both):
    values = operands("RNN", size=0) | {"x": np.empty((2**40, 3, 0))}
    wide = {name: value.astype(np.float64) for name, value in values.items()}
    model, feeds = layer("RNN", wide, outputs=["", "y_h"])
    both.check_refused(model, feeds, "would pass the limit", "RESOURCE_EXHAUSTED")


@pytest.mark.parametrize("op", ["LSTM", "GRU"])
def test_two_bidirectional_layers_at_several_sizes(both, op):
    """As exporters write it: each layer's directions are joined by a Transpose and a Reshape."""
    hidden = 24
    nodes, constants = [], {"joined": np.array([0, 0, -1])}
    for source, target, size in (("x", "middle", 10), ("middle", "y", 2 * hidden)):
        values = operands(op, "bidirectional", size=size, hidden=hidden)
        weights = {f"{target}_{name}": values[name] for name in "wrb"}
        constants |= weights
        outputs = [f"{target}_all", f"{target}_last"]
        options = {"direction": "bidirectional", "hidden_size": hidden}
        nodes += [
            node(op, [source, *weights, "lengths"], outputs, **options),
            node("Transpose", outputs[:1], [f"{target}_rows"], perm=[0, 2, 1, 3]),
            node("Reshape", [f"{target}_rows", "joined"], [target]),
        ]
    example = {"x": random(1, 1, 10), "lengths": np.int32([1])}
    model = make_model(nodes, example, ["y", "y_last"], constants)
    both.load(model)
    for steps, batch in ((20, 10), (3, 2), (1, 1), (20, 10)):
        lengths = np.random.default_rng(steps).integers(1, steps + 1, batch, np.int32)
        feeds = {"x": random(steps, batch, 10), "lengths": lengths}
        for backend in ("onednn", "native"):
            assert_close(both.daemon.infer(backend, feeds), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"lengths": np.int32([5, 6, 1])}, {}, "sequence_lens holds 6; expected 0 to 5"),
        ({"lengths": np.int32([5, -1, 1])}, {}, "sequence_lens holds -1"),
        ({"lengths": np.int32([5, 5])}, {}, r"input 4 has shape \[2\]"),
        ({"x": random(5, 3, 8)}, {}, "input 1 has shape"),
        ({"h": random(1, 2, 19)}, {}, "input 5 has shape"),
        ({}, {"hidden_size": 2**62}, "hidden_size is"),
        ({}, {"activations": ["Tanh"]}, "activations has 1 entries; expected 3"),
        ({}, {"direction": "bidirectional"}, "input 1 has shape"),
    ],
)
def test_bad_layers_are_refused(both, changes, options, message):
    both.check_refused(*layer("LSTM", operands("LSTM") | changes, **options), message)
