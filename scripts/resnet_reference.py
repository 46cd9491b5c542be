#!/usr/bin/env python3
"""Writes the picture and the logits that the Python example of ResNet-18 is tested with.

The logits come from timm on PyTorch, in float64, and owe nothing to vkrun. The picture is the
middle of scikit-image's `chelsea`, which its photographer, Stefan van der Walt, has released under
CC0.

Needs: pip install scikit-image timm
"""

from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
from PIL import Image, ImageOps

FOLDER = Path(__file__).parents[1] / "crates/python/tests/data"


def main() -> None:
    picture = ImageOps.fit(Image.fromarray(skimage.data.chelsea()), (224, 224))
    picture.save(FOLDER / "cat.png", optimize=True)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).double().eval()
    settings = model.pretrained_cfg
    x = (np.asarray(picture) / 255 - settings["mean"]) / settings["std"]
    with torch.no_grad():
        logits = model(torch.from_numpy(x).permute(2, 0, 1)[None])[0]
    np.save(FOLDER / "cat-logits.npy", logits.float().numpy())


if __name__ == "__main__":
    main()
