"""Fourier transforms, windows and the mel filter bank."""

import numpy as np
import pytest
from onnx import TensorProto

from support.graphs import random
from support.single_op import SingleOp


def as_pairs(values, dtype):
    return np.stack([values.real, values.imag], -1).astype(dtype)


def as_complex(pairs):
    return pairs[..., 0] + 1j * pairs[..., 1]


@pytest.mark.parametrize("length", [1, 2, 7, 12, 64, 400, 4099])
def test_dft_pads_or_cuts_to_any_length(both, length):
    x = random(2, 20, 3, 2, dtype=np.float64)
    real, values = x[..., :1], as_complex(x)
    for signal, attributes, expected in [
        (x, {}, as_pairs(np.fft.fft(values, length, 1), x.dtype)),
        (x, {"inverse": 1}, as_pairs(np.fft.ifft(values, length, 1), x.dtype)),
        (real, {"onesided": 1}, as_pairs(np.fft.rfft(values.real, length, 1), x.dtype)),
        (x, {"onesided": 1, "inverse": 1}, np.fft.irfft(values, length, 1)[..., None]),
    ]:
        case = SingleOp("DFT", signal, np.int64(length), np.int64(1), **attributes)
        case.gives(both, expected, tolerance=1e-12)


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
def test_dft_default_axis(both, opset, axis):
    x = random(2, 5, 6, 2)
    expected = as_pairs(np.fft.fft(as_complex(x), axis=axis), x.dtype)
    SingleOp("DFT", x, opset=opset).gives(both, expected, tolerance=1e-6)


def test_stft(both):
    signal, window = random(2, 1700, 1), random(400)
    frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0], 400, 1)[:, ::160]
    expected = as_pairs(np.fft.rfft(frames * window), np.float32)
    SingleOp("STFT", signal, np.int64(160), window).gives(both, expected, tolerance=1e-6)


def test_stft_of_a_complex_signal_without_a_window(both):
    signal = random(2, 21, 2)
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(signal), 8, 1)[:, ::3]
    case = SingleOp("STFT", signal, np.int64(3), None, np.int64(8), onesided=0)
    case.gives(both, as_pairs(np.fft.fft(frames), np.float32), tolerance=1e-6)


@pytest.mark.parametrize(
    ("op", "window"),
    [("HannWindow", np.hanning), ("HammingWindow", np.hamming), ("BlackmanWindow", np.blackman)],
)
def test_windows(both, op, window):
    options = {"opset": 29, "output_datatype": TensorProto.DOUBLE}
    SingleOp(op, np.int32(9), periodic=0, **options).gives(both, window(9), tolerance=1e-6)
    SingleOp(op, np.int64(9), **options).gives(both, window(10)[:-1], tolerance=1e-6)


def test_hamming_before_opset_29(both):
    SingleOp("HammingWindow", np.int64(12), opset=17).gives(both, tolerance=1e-6)


def mel(bands, length, rate, low, high):
    return SingleOp("MelWeightMatrix", *np.int64([bands, length, rate]), *np.float32([low, high]))


def test_mel_weight_matrix(both):
    mel(80, 400, 16000, 0, 8000).gives(both, tolerance=1e-6)
    mel(13, 511, 22050, 133, 7000).gives(both, tolerance=1e-6)


INVALID = [
    (SingleOp("DFT", random(2, 4, 3)), "last axis"),
    (SingleOp("DFT", random(2, 4, 1), np.int64(0)), "length is 0"),
    (SingleOp("DFT", random(2, 4, 1), None, np.int64(-1)), "axis may not be the last"),
    (SingleOp("DFT", random(2, 4, 2), onesided=1), "onesided needs"),
    (SingleOp("STFT", random(1, 8, 1), np.int64(0), random(4)), "a step of 0"),
    (SingleOp("STFT", random(1, 8, 1), np.int64(1), random(9)), "frames of 9"),
    (SingleOp("STFT", random(1, 8, 1), np.int64(1), random(3), np.int64(4)), r"expected \[4\]"),
    (SingleOp("HannWindow", np.int64(-1)), "negative"),
    (mel(8, 16, 8000, 0, 90000), "edges"),
    (mel(8, 16, 0, 0, 4000), "edges"),
]


@pytest.mark.parametrize(("case", "message"), INVALID)
def test_invalid(both, case, message):
    case.is_refused(both, message)
