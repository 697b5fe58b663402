"""Silero VAD: nested If, LSTM, and state that the caller carries from chunk to chunk."""

import numpy as np
import pytest

from support import samples, zoo
from support.both_backends import BACKENDS
from support.graphs import assert_close, onnxruntime_session


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("batch", "rate"), [(1, 16000), (3, 16000), (2, 8000)])
def test_stream(both, backend, batch, rate):
    path = zoo.from_wheel("silero_vad")
    both.load(path)
    session = onnxruntime_session(path)
    audio = samples.vowel_then_silence(batch, rate)
    chunk, context = rate * 32 // 1000, rate * 4 // 1000
    state = reference_state = np.zeros((2, batch, 128), np.float32)
    ours, theirs = [], []
    for end in range(chunk + context, audio.shape[1], chunk):
        feeds = {"input": audio[:, end - chunk - context : end], "sr": np.array(rate, np.int64)}
        chance, state = both.daemon.infer(backend, {**feeds, "state": state}).values()
        reference, reference_state = session.run(None, {**feeds, "state": reference_state})
        ours.append(chance)
        theirs.append(reference)
    assert np.ptp(theirs) > 0.1
    assert_close(
        {"speech": np.array(ours), "state": state},
        {"speech": np.array(theirs), "state": reference_state},
    )
