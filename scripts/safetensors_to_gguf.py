#!/usr/bin/env python3
"""Converts a SmolLM2 model to an F16 GGUF file, by the conventions of llama.cpp's own converter.

Needs: pip install gguf huggingface_hub numpy safetensors
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text(encoding="utf-8")))


def add_config(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    out.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(out: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType["CONTROL" if added["special"] else "USER_DEFINED"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types(types)
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_add_bos_token(False)
    out.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def interleave(matrix: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Reorders each head's rows, so that the two elements of a rotary pair are neighbours."""
    halves = matrix.reshape(heads, 2, -1, matrix.shape[1])
    return halves.swapaxes(1, 2).reshape(matrix.shape)


def add_tensors(out: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = dict(safetensors.deserialize((folder / "model.safetensors").read_bytes()))
    for name, tensor in sorted(tensors.items()):
        stored = np.frombuffer(tensor["data"], np.uint8)
        values = gguf.dequantize(stored, gguf.GGMLQuantizationType[tensor["dtype"]])
        values = values.reshape(tensor["shape"])
        if ".q_proj." in name:
            values = interleave(values, config["num_attention_heads"])
        if ".k_proj." in name:
            values = interleave(values, config["num_key_value_heads"])
        values = values.astype(np.float16 if values.ndim == 2 else np.float32)
        out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the model hub")
    parser.add_argument("output", help="the GGUF file to write")
    arguments = parser.parse_args()
    folder = Path(arguments.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(arguments.model, allow_patterns=FILES))

    config = read_json(folder / "config.json")
    out = gguf.GGUFWriter(arguments.output, "llama")
    add_config(out, config)
    add_tokenizer(out, folder)
    add_tensors(out, folder, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main()
