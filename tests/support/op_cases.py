"""Checks many single-node cases in one model, element by element, on both back ends."""

import numpy as np

from support.both_backends import BACKENDS
from support.graphs import make_model, node

NEWEST_OPSET = 29
INTEGER_TYPES = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


class Known:
    """An input that is an initializer of the model."""

    def __init__(self, value):
        self.value = np.asarray(value)


class ChannelsLast:
    """A finite f32 input that reaches the node through a convolution which changes nothing."""

    def __init__(self, value):
        self.value = value


class Case:
    """One node. `expected` is its output, or a tuple of them; an input of None is omitted."""

    def __init__(self, op, inputs, expected=None, **attributes):
        self.op, self.inputs, self.attributes = op, inputs, attributes
        self.expected = expected if isinstance(expected, tuple) else (expected,)

    def __repr__(self):
        values = [np.asarray(getattr(given, "value", given)) for given in self.inputs]
        return f"{self.op} {[f'{v.dtype}{list(v.shape)}' for v in values]} {self.attributes}"


def build(cases, opset=NEWEST_OPSET):
    """The model and its feeds. Case i is the node "n{i}", with outputs "y{i}_{k}"."""
    nodes, feeds, constants, outputs = [], {}, {}, []
    for index, case in enumerate(cases):
        names = []
        for place, given in enumerate(case.inputs):
            name = "" if given is None else f"x{index}_{place}"
            if isinstance(given, Known):
                constants[name] = given.value
            elif isinstance(given, ChannelsLast):
                identity = np.eye(given.value.shape[1], dtype=np.float32)
                constants[f"{name}_w"] = identity.reshape(*identity.shape, 1, 1)
                feeds[f"{name}_plain"] = given.value
                nodes.append(node("Conv", [f"{name}_plain", f"{name}_w"], [name]))
                # A second reader keeps the node from being fused into the convolution.
                nodes.append(node("Abs", [name], [f"{name}_abs"]))
                outputs.append(f"{name}_abs")
            elif name:
                feeds[name] = np.asarray(given)
            names.append(name)
        results = [f"y{index}_{k}" for k in range(len(case.expected))]
        nodes.append(node(case.op, names, results, name=f"n{index}", **case.attributes))
        outputs += results
    return make_model(nodes, feeds, outputs, constants, opset), feeds


def compare(cases, outputs, rtol=1e-5, atol=1e-6):
    """Expected floats may be more precise than the outputs; all else must match in type too."""
    for index, case in enumerate(cases):
        for k, value in enumerate(case.expected):
            got, want = outputs[f"y{index}_{k}"], np.asarray(value)
            assert got.shape == want.shape, case
            if want.dtype.kind == "f":
                assert got.dtype.kind == "f", case
                np.testing.assert_allclose(got, want, rtol, atol, err_msg=repr(case))
            else:
                np.testing.assert_array_equal(got, want, strict=True, err_msg=repr(case))


def check_cases(both, cases, opset=NEWEST_OPSET, backends=BACKENDS, **tolerances):
    """Returns each case's trace entry with oneDNN on."""
    model, feeds = build(cases, opset)
    both.load(model)
    for backend in backends:
        compare(cases, both.daemon.infer(backend, feeds), **tolerances)
    entries = both.traced_nodes(feeds)
    return [entries[f"n{index}"] for index in range(len(cases))]


def check_on_onednn(both, cases, **options):
    entries = check_cases(both, cases, **options)
    assert [c for c, e in zip(cases, entries, strict=True) if e["backend"] != "onednn"] == []


def check_refused(both, case, match, code="INVALID_ARGUMENT", opset=NEWEST_OPSET):
    both.check_refused(*build([case], opset), match, code)


def integers(dtype, *shape, seed=0):
    """Values from the type's whole range, starting with its two ends."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, True)
    values.flat[:2] = limits.min, limits.max
    return values
