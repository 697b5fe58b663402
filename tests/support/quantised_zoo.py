"""Real models in 8 bits, fetched or quantised on first use and cached outside git."""

import tempfile
from pathlib import Path

import onnx
from onnxruntime import quantization

from support import samples, zoo


def minilm_dynamic():
    """As published: DynamicQuantizeLinear and MatMulInteger."""
    return zoo.hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, all_feeds):
        self.all_feeds = iter(all_feeds)

    def get_next(self):
        return next(self.all_feeds, None)


def quantise_static(source, target, all_feeds, **options):
    """onnxruntime's two documented steps: fold BatchNormalization and the like, then quantise."""
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(onnx.load(prepared), target, Calibration(all_feeds), **options)


def image_model_qdq(name, activations="u8", per_channel=True, reduce_range=False):
    """One of export.py's image models in QDQ form, with s8 weights (of 7 bits if reduced)."""

    def make(path):
        pictures = samples.picture(4, 224, 224)
        types = {"u8": quantization.QuantType.QUInt8, "s8": quantization.QuantType.QInt8}
        quantise_static(
            zoo.exported(name),
            path,
            [{"pixel_values": picture[None]} for picture in pictures],
            activation_type=types[activations],
            per_channel=per_channel,
            reduce_range=reduce_range,
        )

    granularity = "channel" if per_channel else "tensor"
    return zoo.cached(f"{name}-qdq-{activations}-{granularity}-{7 if reduce_range else 8}", make)


def resnet50_qdq(**options):
    return image_model_qdq("resnet50", **options)
