"""A model file with a few bytes changed either loads or is refused; the daemon lives."""

import os

import numpy as np
from tritonclient.utils import InferenceServerException

from support.both_backends import LoadError
from support.graphs import random
from support.model_text import function, parse_model

ROUNDS = int(os.environ.get("OPGATE_DAMAGE_ROUNDS", "300"))
x = random(3, 2)
FEEDS = {"x": x}
# The loop puts row 0 in front twice, and the map adds both of those to each item.
EXPECTED = {"y": np.repeat(x[[0, 0, 0, 1, 2]] + x[0], 2, axis=0), "z": x.T}

# Names are neighbouring letters, so that a changed one is often another value of the graph.
MODEL = parse_model(
    """main (float[?,2] x) => (y, z) <int64 a = {2}, bool b = {1}, float[2] c = {1, 2}> {
        d, z = Scan(c, x) <num_scan_inputs = 1, scan_input_axes = [0], scan_output_axes = [1],
            body = g (float[2] e, float[2] f) => (float[2] g, float[2] f) {
                g = local.F<k = 0>(e, f)
            }>
        h = SplitToSequence<keepdims = 0>(x)
        i, j = Loop(a, b, h) <body = g (int64 k, bool l, m) => (bool l, n, float[2] o) {
            o = If(l) <then_branch = g () => (p) { p = SequenceAt(m, k) },
                       else_branch = g () => (d) {}>
            n = SequenceInsert(m, o, k)
        }>
        q = SequenceMap(i, j) <body = g (r, s) => (t) { t = Add(r, s) }>
        y = ConcatFromSequence<axis = 0>(q)
    }"""
    + function("F <k: int = 0> (a, b) => (d) { c = Softmax<axis: int = @k>(a)  d = Add(b, c) }")
)


def outcome(both, path):
    try:
        both.load(path)
        both.daemon.infer("native", FEEDS, client_timeout=5)
    except LoadError:
        return "not loaded"
    except InferenceServerException as error:
        assert error.status() != "StatusCode.INTERNAL", error.message()
        return "not run"
    return "run"


def test_seeded_damage(both, tmp_path):
    both.check(MODEL, FEEDS, EXPECTED)
    generator, path, seen = np.random.default_rng(0), tmp_path / "damaged.onnx", set()
    for _ in range(ROUNDS):
        data = bytearray(MODEL.SerializeToString())
        for at in generator.integers(len(data), size=generator.integers(1, 3)):
            data[at] ^= int(generator.choice([1, 2, 3, 4, 8, 16, 128, 255]))
        path.write_bytes(data)
        seen.add(outcome(both, path))
    assert seen == {"not loaded", "not run", "run"}
    both.check(MODEL, FEEDS, EXPECTED)
