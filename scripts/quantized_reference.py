#!/usr/bin/env python3
"""Writes random blocks of each quantisation, and then their values by the `gguf` package, as f32.

The tests of `ops` build their matrices from these. Needs: pip install gguf numpy
"""

from pathlib import Path

import gguf
import numpy as np

FOLDER = Path(__file__).parent.parent / "tests" / "ops" / "quantized"
# Where each block has its f16 factors, and the greatest that keeps the weights below about 2.
FACTORS = {
    "Q4_0": ([0], 0.25),
    "Q4_1": ([0, 2], 0.12),
    "Q5_0": ([0], 0.12),
    "Q5_1": ([0, 2], 0.06),
    "Q8_0": ([0], 0.015),
    "Q4_K": ([0, 2], 0.002),
    "Q5_K": ([0, 2], 0.001),
    "Q6_K": ([208], 0.0005),
}
WEIGHTS = 1280


def main() -> None:
    rng = np.random.default_rng(1)
    FOLDER.mkdir(exist_ok=True)
    for name, (places, greatest) in FACTORS.items():
        kind = gguf.GGMLQuantizationType[name]
        length, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = rng.integers(0, 256, (WEIGHTS // length, size), dtype=np.uint8)
        for place in places:
            factors = rng.uniform(-greatest, greatest, (len(blocks), 1)).astype("<f2")
            # Real files have factors that are subnormal in f16.
            factors[0] = 3e-5
            blocks[:, place : place + 2] = factors.view(np.uint8)
        values = gguf.quants.dequantize(blocks, kind).astype("<f4")
        (FOLDER / f"{name}.bin").write_bytes(blocks.tobytes() + values.tobytes())


if __name__ == "__main__":
    main()
