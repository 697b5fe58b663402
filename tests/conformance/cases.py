"""The cases that the onnx package ships: its node, simple and light suites."""

import dataclasses
import functools
import hashlib
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from support.daemon import ROOT

CARRIED_TYPES = {
    *(TensorProto.BOOL, TensorProto.STRING, TensorProto.BFLOAT16),
    *(TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
}
RANDOM_OPS = {
    *("Bernoulli", "Multinomial"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
}


@dataclasses.dataclass
class Case:
    name: str
    model_bytes: bytes
    op_types: set
    data_sets: list  # (feeds by name, expected outputs in order)
    rtol: float
    atol: float
    left_out: str | None  # why it is not run

    def model(self):
        return onnx.load_from_string(self.model_bytes)


def op_types(nodes):
    found = set()
    for node in nodes:
        found.add(node.op_type)
        for attribute in node.attribute:
            found |= op_types(attribute.g.node)
    return found


def reason_to_leave_out(model, data_sets):
    for value in [*model.graph.input, *model.graph.output]:
        if not value.type.HasField("tensor_type"):
            return "a sequence, optional or map as input or output"
        if value.type.tensor_type.elem_type not in CARRIED_TYPES:
            return "an element type that the protocol lacks"
    ops = op_types(model.graph.node)
    # Dropout's inputs are the data, the ratio and whether it is training.
    drops = ops == {"Dropout"} and any(len(i) == 3 and i[1] and i[2] for i, _ in data_sets)
    return "random output" if drops or ops & RANDOM_OPS else None


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def required_inputs(model):
    preset = {initializer.name for initializer in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in preset]


def make_case(source, name, model, read_data_sets):
    stored = [] if reason_to_leave_out(model, []) else read_data_sets()
    data_sets = [[list(map(as_array, side)) for side in pair] for pair in stored]
    names = [value.name for value in required_inputs(model)]
    return Case(
        name.removeprefix("test_"),
        model.SerializeToString(),
        op_types(model.graph.node),
        [(dict(zip(names, inputs, strict=True)), outputs) for inputs, outputs in data_sets],
        source.rtol,
        source.atol,
        reason_to_leave_out(model, data_sets),
    )


def read_tensors(folder, prefix):
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    return [onnx.load_tensor(folder / f"{prefix}_{index}.pb") for index in range(count)]


def simple_case(source):
    folder = Path(source.model_dir)

    def read_data_sets():
        sets = sorted(folder.glob("test_data_set*"))
        return [(read_tensors(each, "input"), read_tensors(each, "output")) for each in sets]

    name = source.name.replace("test_", "simple_", 1)
    return make_case(source, name, onnx.load(folder / "model.onnx"), read_data_sets)


def light_case(source):
    path = Path(onnx.__file__).parents[1] / source.url
    model = onnx.load(path)
    inputs = [Runner.generate_dummy_data(value) for value in required_inputs(model)]
    outputs = read_tensors(path.parent, f"{path.stem}_output")
    return make_case(source, path.stem, model, lambda: [(inputs, outputs)])


def generate_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some generators overflow on purpose
        nodes = collect_testcases(None)
    cases = [make_case(each, each.name, each.model, lambda c=each: c.data_sets) for each in nodes]
    cases += map(simple_case, load_model_tests(kind="simple"))
    cases += map(light_case, load_model_tests(kind="real"))
    return sorted(cases, key=lambda case: case.name)


@functools.cache
def all_cases():
    """Generating the node cases takes seconds, so they are kept under build/."""
    recipe = hashlib.sha256(Path(__file__).read_bytes() + np.__version__.encode()).hexdigest()[:8]
    cache = ROOT / "build" / "conformance" / f"onnx-{onnx.__version__}-{recipe}.pickle"
    if not cache.exists():
        cache.parent.mkdir(parents=True, exist_ok=True)
        draft = cache.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(generate_cases()))
        draft.replace(cache)
    return pickle.loads(cache.read_bytes())


def runnable_cases():
    return [case for case in all_cases() if not case.left_out]


def mismatch(case, outputs, expected):
    """How the outputs differ by the suite's own comparison and tolerances, or None."""
    try:
        Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None
