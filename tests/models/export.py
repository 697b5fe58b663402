"""Exports one Hugging Face model to ONNX: export.py NAME torchscript|dynamo FILE.

It runs in an environment of its own, because PyTorch is large and nothing else needs it.
"""

import sys

import torch
import transformers
from torch.export import Dim

TOKENS = {0: "batch", 1: "tokens"}
IMAGE = {0: "batch", 2: "height", 3: "width"}


class Wrapper(torch.nn.Module):
    """Gives a model positional inputs and a tuple of outputs."""

    def __init__(self, model, call):
        super().__init__()
        self.model = model.eval()
        self.call = call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def tokens(count):
    return torch.randint(1000, 2000, (2, count))


def image_classifier(repository, axes):
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    inputs = {"pixel_values": (torch.randn(2, 3, 224, 224), axes)}
    return Wrapper(model, lambda net, x: net(x).logits), inputs, ["logits"]


def mobilenet_v2():
    import timm

    # Only the benchmark uses it, and speed does not depend on training.
    torch.manual_seed(0)
    model = timm.create_model("mobilenetv2_100")
    with torch.no_grad():
        for _ in range(40):  # settles the batch norms, so that activations keep their scale
            model(torch.randn(2, 3, 64, 64))
    inputs = {"pixel_values": (torch.randn(2, 3, 224, 224), IMAGE)}
    return Wrapper(model, lambda net, x: net(x)), inputs, ["logits"]


def distilbert():
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    mask = torch.ones(2, 9, dtype=torch.int64)
    mask[1, 6:] = 0  # with no padding, tracing would leave the mask out
    inputs = {"input_ids": (tokens(9), TOKENS), "attention_mask": (mask, TOKENS)}
    return Wrapper(model, lambda net, ids, mask: net(ids, mask).logits), inputs, ["logits"]


def detr():
    def detect(net, image):
        found = net(image)
        return found.logits, found.pred_boxes

    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    inputs = {"pixel_values": (torch.randn(2, 3, 256, 320), IMAGE)}
    return Wrapper(model, detect), inputs, ["logits", "boxes"]


def whisper_encoder():
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    inputs = {"input_features": (torch.randn(2, 80, 3000), {0: "batch"})}
    return Wrapper(model, lambda net, x: net(x).last_hidden_state), inputs, ["hidden"]


def distilgpt2():
    def step(net, ids, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = net(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    parts = [
        f"{layer}.{part}" for layer in range(model.config.n_layer) for part in ("key", "value")
    ]
    mask = torch.ones(2, 8, dtype=torch.int64)
    mask[1, 0] = 0
    inputs = {
        "input_ids": (tokens(3), TOKENS),
        "attention_mask": (mask, {0: "batch", 1: "total"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), TOKENS),
        **{f"past.{p}": (torch.randn(2, 12, 5, 64), {0: "batch", 2: "past"}) for p in parts},
    }
    return Wrapper(model, step), inputs, ["logits", *(f"present.{p}" for p in parts)]


RECIPES = {
    "resnet50": lambda: image_classifier("microsoft/resnet-50", IMAGE),
    "vit": lambda: image_classifier("google/vit-base-patch16-224", {0: "batch"}),
    "mobilenet_v2": mobilenet_v2,
    "distilbert": distilbert,
    "detr": detr,
    "whisper_encoder": whisper_encoder,
    "distilgpt2": distilgpt2,
}


def export(name, exporter, path):
    module, inputs, output_names = RECIPES[name]()
    if exporter == "dynamo":
        shapes = tuple(dict.fromkeys(axes, Dim.DYNAMIC) for _, axes in inputs.values())
        options = {"dynamo": True, "dynamic_shapes": (shapes,), "external_data": True}
    else:
        axes = {key: axes for key, (_, axes) in inputs.items()}
        # Unfolded, the file keeps its BatchNormalization nodes, which the daemon has to fold.
        folds = name != "resnet50"
        options = {"dynamo": False, "dynamic_axes": axes, "do_constant_folding": folds}
    samples = tuple(sample for sample, _ in inputs.values())
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            samples,
            path,
            input_names=list(inputs),
            output_names=output_names,
            opset_version=18 if exporter == "dynamo" else 17,
            **options,
        )


if __name__ == "__main__":
    export(*sys.argv[1:])
