"""Inputs for the real models, made on the spot."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from tokenizers import Tokenizer

from support import zoo

PASSAGE = (
    "When one kernel gives wrong results, crashes or is slow on some shape, an operator switches "
    "off that kernel alone and the rest of the model keeps its speed. "
)


def picture(batch, height, width):
    """Smooth random colour fields, scaled as ImageNet networks expect."""
    generator = np.random.default_rng([batch, height, width])
    images = [
        Image.fromarray(generator.integers(0, 256, (9, 9, 3), np.uint8)).resize((width, height))
        for _ in range(batch)
    ]
    return _imagenet_tensor(images)


def _imagenet_tensor(images):
    return np.ascontiguousarray((np.stack(images).transpose(0, 3, 1, 2) - 116.0) / 58, np.float32)


def photographs():
    """Three square crops of each photograph, and their mirror images: 48 batches of one."""
    for path in zoo.photographs():
        whole = Image.open(path).convert("RGB")
        for corner in (0, 0.5, 1):
            crop = ImageOps.fit(whole, (224, 224), bleed=0.1 * corner, centering=(corner, corner))
            yield from (_imagenet_tensor([image]) for image in (crop, ImageOps.mirror(crop)))


def bert_inputs(sentences, length=None):
    """Token ids, mask and segment ids, padded to the longest sentence or cut to `length`."""
    tokenizer = Tokenizer.from_file(str(zoo.hub_file("Xenova/all-MiniLM-L6-v2", "tokenizer.json")))
    tokenizer.enable_padding(length=length)
    tokenizer.enable_truncation(length or 512)
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([e.ids for e in encodings], np.int64),
        "attention_mask": np.array([e.attention_mask for e in encodings], np.int64),
        "token_type_ids": np.array([e.type_ids for e in encodings], np.int64),
    }


def page(lines, width, height):
    """Black lines of text, well apart, on white."""
    image = Image.new("RGB", (width, height), "white")
    font = ImageFont.load_default(size=30)
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((24, 24 + 72 * row), line, fill="black", font=font)
    return image


def ocr_tensor(image):
    """As PaddleOCR's networks take it: BGR, channels first, from -1 to 1."""
    pixels = np.asarray(image, np.float32)[:, :, ::-1].transpose(2, 0, 1)
    return np.ascontiguousarray(pixels[None] / 127.5 - 1)


def vowel_then_silence(batch, rate, seconds=0.6):
    """A gliding voice with three formants, for the first half of the time."""
    time = np.arange(int(rate * seconds)) / rate
    phase = 2 * np.pi * (120 * time + 60 * time**2)
    voice = sum(
        np.sin(k * phase) * np.exp(-(((k * 130 - formant) / 160) ** 2))
        for k in range(1, 28)
        for formant in (700, 1200, 2600)
    )
    noise = np.random.default_rng(0).normal(0, 0.002, (batch, time.size))
    return (0.1 * voice * (time < seconds / 2) + noise).astype(np.float32)


def spectrogram(batch):
    """That voice, padded to 30 s, as Whisper takes it: 80 log-mel bands every 10 ms."""
    rate, window, hop, frames = 16000, 400, 160, 3000
    audio = vowel_then_silence(batch, rate, seconds=4)
    audio = np.pad(audio, [(0, 0), (0, frames * hop + window - audio.shape[1])])
    pieces = audio[:, np.arange(frames)[:, None] * hop + np.arange(window)]
    power = np.abs(np.fft.rfft(pieces * np.hanning(window))) ** 2
    edges = 700 * (np.geomspace(1, 1 + rate / 2 / 700, 82) - 1)
    hertz = np.fft.rfftfreq(window, 1 / rate)
    bands = [
        np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(80)
    ]
    level = np.log10(np.maximum(bands @ power.transpose(0, 2, 1), 1e-10))
    return ((np.maximum(level, level.max() - 8) + 4) / 4).astype(np.float32)
