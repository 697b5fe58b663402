"""How far a model in a lower precision is from onnxruntime's f32, on real inputs.

Each measure takes `run(feeds)`, which gives the model's first output.
"""

import functools

import numpy as np

from support import samples, zoo
from support.graphs import onnxruntime_session

SENTENCES = [
    "A wonderful, moving film.",
    "The invoice is due at the end of the month.",
    "How do I reset my password?",
    samples.PASSAGE,
    samples.PASSAGE * 3,
]


def served(daemon, model):
    return lambda feeds: next(iter(daemon.infer(model, feeds).values()))


def in_f32(path):
    session = onnxruntime_session(path)
    return lambda feeds: session.run(None, feeds)[0]


def cosine(a, b):
    a, b = (np.ravel(v).astype(np.float64) for v in (a, b))
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def minilm_cosine(run):
    """The lowest over the sentences' embeddings, which are the means over their tokens."""
    exact = in_f32(zoo.minilm())
    all_feeds = [samples.bert_inputs([sentence]) for sentence in SENTENCES]
    return min(cosine(run(f).mean(axis=1), exact(f).mean(axis=1)) for f in all_feeds)


def _classes(run):
    return np.array([run({"pixel_values": x}).argmax() for x in samples.photographs()])


@functools.cache
def _classes_in_f32(name):
    return _classes(in_f32(zoo.exported(name)))


def top1_agreement(run, name="resnet50"):
    """The share of the photographs that get the same class."""
    return float(np.mean(_classes(run) == _classes_in_f32(name)))
