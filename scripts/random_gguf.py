#!/usr/bin/env python3
"""Writes a Llama-shaped GGUF file of random weights and no tokenizer, for timing.

Needs: pip install gguf numpy
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray


@dataclass
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    hidden: int
    vocabulary: int
    tied_output: bool


# Those of SmolLM2 135M, Llama 3.2 1B and Llama 2 7B.
SHAPES = {
    "135m": Shape(30, 576, 9, 3, 1536, 49_152, tied_output=True),
    "1b": Shape(16, 2048, 32, 8, 8192, 128_256, tied_output=True),
    "7b": Shape(32, 4096, 32, 32, 11_008, 32_000, tied_output=False),
}
# The f16 scales that begin a block. They give weights of about 0.02, so activations stay finite.
SCALES = {"Q8_0": [3e-4], "Q4_0": [4e-3], "Q4_K": [1e-4, 7.5e-4]}
CONTEXT = 8192


def random_bytes(kind: str) -> NDArray[np.uint8]:
    """Some megabytes of valid weights, which every matrix repeats."""
    random = np.random.default_rng(0)
    if kind == "F16":
        return (random.standard_normal(1 << 22) * 0.02).astype(np.float16).view(np.uint8)
    _, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = random.integers(0, 256, (1 << 17, block_bytes), dtype=np.uint8)
    scales = np.array(SCALES[kind], np.float16).view(np.uint8)
    blocks[:, : len(scales)] = scales
    if kind == "Q4_0":
        # Its values run from -8 to 7, so their mean is zero only if the scale has either sign.
        blocks[:, 1] |= random.integers(0, 2, len(blocks), dtype=np.uint8) << 7
    return blocks.ravel()


def matrix_shapes(shape: Shape) -> dict[str, tuple[int, int]]:
    width, hidden = shape.width, shape.hidden
    keys = width // shape.heads * shape.kv_heads
    matrices = {"token_embd": (shape.vocabulary, width)}
    if not shape.tied_output:
        matrices["output"] = (shape.vocabulary, width)
    for layer in range(shape.layers):
        matrices |= {
            f"blk.{layer}.attn_q": (width, width),
            f"blk.{layer}.attn_k": (keys, width),
            f"blk.{layer}.attn_v": (keys, width),
            f"blk.{layer}.attn_output": (width, width),
            f"blk.{layer}.ffn_gate": (hidden, width),
            f"blk.{layer}.ffn_up": (hidden, width),
            f"blk.{layer}.ffn_down": (width, hidden),
        }
    return matrices


def write(size: str, kind: str, path: Path) -> None:
    shape, raw_type = SHAPES[size], gguf.GGMLQuantizationType[kind]
    block_len, block_bytes = gguf.GGML_QUANT_SIZES[raw_type]
    if shape.width % block_len:
        raise SystemExit(f"{kind} needs rows of a multiple of {block_len}, not of {shape.width}")
    partial = path.with_suffix(".part")
    out = gguf.GGUFWriter(partial, "llama")
    out.add_context_length(CONTEXT)
    out.add_block_count(shape.layers)
    out.add_embedding_length(shape.width)
    out.add_feed_forward_length(shape.hidden)
    out.add_head_count(shape.heads)
    out.add_head_count_kv(shape.kv_heads)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_rope_dimension_count(shape.width // shape.heads)
    out.add_vocab_size(shape.vocabulary)
    out.add_tokenizer_model("none")

    norms = [f"blk.{i}.{part}_norm" for i in range(shape.layers) for part in ("attn", "ffn")]
    for name in [*norms, "output_norm"]:
        out.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))
    # Every matrix is a view of the start of one array, so a large model takes little memory.
    weights = np.resize(
        random_bytes(kind), shape.vocabulary * shape.width // block_len * block_bytes
    )
    for name, (rows, columns) in matrix_shapes(shape).items():
        matrix = weights[: rows * columns // block_len * block_bytes].reshape(rows, -1)
        out.add_tensor(f"{name}.weight", matrix, raw_dtype=raw_type)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SHAPES)
    parser.add_argument("type", choices=["F16", *SCALES])
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    write(arguments.size, arguments.type, arguments.file)


if __name__ == "__main__":
    main()
