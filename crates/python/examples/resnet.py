"""Classifies a picture with ResNet-18: `python resnet.py PICTURE`.

The first run fetches the weights (47 MB). Needs: pip install huggingface_hub pillow safetensors
"""

import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import vkrun
from vkrun import Array

WEIGHTS = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
# That model does not name its classes, and this one has the same.
LABELS = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())[
    "id2label"
]


def convolve(x: Array, name: str, norm: str, stride: int = 1, relu: bool = True) -> Array:
    """A convolution, with the batch norm that follows it folded into its weight and bias."""
    scale = WEIGHTS[f"{norm}.weight"] / np.sqrt(WEIGHTS[f"{norm}.running_var"] + 1e-5)
    bias = WEIGHTS[f"{norm}.bias"] - WEIGHTS[f"{norm}.running_mean"] * scale
    weight = WEIGHTS[f"{name}.weight"] * scale[:, None, None, None]
    padding = weight.shape[-1] // 2
    return vkrun.conv2d(
        x, weight, bias, stride=stride, padding=padding, activation="relu" if relu else None
    )


def block(x: Array, name: str, stride: int) -> Array:
    y = convolve(x, f"{name}.conv1", f"{name}.bn1", stride)
    y = convolve(y, f"{name}.conv2", f"{name}.bn2", relu=False)
    if stride > 1:
        x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride, relu=False)
    return vkrun.relu(x + y)


def logits_of(picture: Image.Image) -> Array:
    pixels = vkrun.array(ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), (224, 224)))
    x = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = convolve(x.transpose(2, 0, 1)[None], "conv1", "bn1", stride=2)
    x = vkrun.max_pool2d(x, 3, stride=2, padding=1)
    for layer in range(1, 5):
        x = block(x, f"layer{layer}.0", stride=1 if layer == 1 else 2)
        x = block(x, f"layer{layer}.1", stride=1)
    return vkrun.linear(x.mean((2, 3)), WEIGHTS["fc.weight"], WEIGHTS["fc.bias"])[0]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    chances, classes = vkrun.top_k(vkrun.softmax(logits_of(Image.open(sys.argv[1]))), 5)
    for chance, index in zip(chances.tolist(), classes.tolist(), strict=True):
        print(f"{chance:6.1%}  {LABELS[str(index)]}")
