#!/usr/bin/env python3
"""Writes crates/llm/tests/data/logits.json: tokens and logits that owe nothing to vkrun.

They come from the `transformers` library in float32, for SmolLM2 and for tiny models of the other
architectures. The tests make the tiny models' weights again, by the formula in `tiny_weight`.

Needs: pip install torch 'transformers>=5'
"""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUTPUT = Path(__file__).parents[1] / "crates/llm/tests/data/logits.json"
QUESTION = "What is the capital of France?"
RAW_PROMPT = "The three primary colours are"
NEW_TOKENS = 12
TOKENIZED = [
    "",
    "Crème brûlée costs €7.50 in 東京 🙂",
    "  two spaces,\ttabs\r\nand 1234567 digits; it's   fine  \n\n",
    "<|im_start|>user\nHi<|im_end|>",
]

# Longer than a chunk of the prompt and than the sliding window, and no round number.
TINY_TOKENS = 150
TINY: dict[str, Any] = {
    "vocab_size": 640,
    "hidden_size": 128,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
}
LLAMA_3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
TINY_MODELS: dict[str, dict[str, Any]] = {
    "llama3": {"model_type": "llama", "head_dim": 64, "rope_scaling": LLAMA_3_SCALING},
    "linear": {"model_type": "llama", "rope_scaling": {"type": "linear", "factor": 4.0}},
    "mistral": {"model_type": "mistral", "sliding_window": 24, "num_key_value_heads": 1},
    # Qwen 2 names a window, and does not use it.
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True, "sliding_window": 24},
}


def tiny_weight(name: str, shape: torch.Size) -> torch.Tensor:
    """Values that f16 and bf16 hold exactly. As `values` in crates/llm/tests/llm/tiny.rs."""
    state = 0
    for byte in name.encode():
        state = (state * 31 + byte) % 2**32
    steps = []
    for _ in range(shape.numel()):
        state = (state * 1_664_525 + 1_013_904_223) % 2**32
        steps.append((state >> 26) - 32)
    values = torch.tensor(steps, dtype=torch.float32).reshape(shape)
    return 1 + values / 64 if "norm" in name else values / 128


def sample_logits(
    model: PreTrainedModel, ids: list[int], positions: list[int]
) -> list[list[float]]:
    """Rows of position, token and logit: the three best tokens, and five from all over."""
    logits = model(torch.tensor([ids])).logits[0]
    rows = []
    for position in positions:
        row = logits[position]
        spread = [(position + i * len(row) // 5) % len(row) for i in range(5)]
        tokens = row.topk(3).indices.tolist() + spread
        rows += [[position, token, round(row[token].item(), 5)] for token in tokens]
    return rows


def greedy(model: PreTrainedModel, prompt: list[int], end: int | None = None) -> list[int]:
    new: list[int] = []
    while len(new) < NEW_TOKENS:
        token = model(torch.tensor([prompt + new])).logits[0, -1].argmax().item()
        if token == end:
            break
        new.append(token)
    return new


def smollm2() -> dict[str, Any]:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    messages = [{"role": "user", "content": QUESTION}]
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    answer = greedy(model, chat, tokenizer.eos_token_id)
    continued = greedy(model, tokenizer.encode(RAW_PROMPT), tokenizer.eos_token_id)
    from_file = Tokenizer.from_pretrained(MODEL)
    return {
        "ids": chat,
        "logits": sample_logits(model, chat, [0, 1, 7, 20, len(chat) - 1]),
        "greedy": answer,
        "question": QUESTION,
        "answer": tokenizer.decode(answer),
        "raw": {"prompt": RAW_PROMPT, "ids": continued, "text": tokenizer.decode(continued)},
        "tokenized": [[text, from_file.encode(text).ids] for text in TOKENIZED],
    }


def tiny(changes: dict[str, Any]) -> dict[str, Any]:
    config = TINY | changes
    # The library changes the dictionaries that it is given.
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**deepcopy(config))).eval()
    for name, parameter in model.named_parameters():
        parameter.copy_(tiny_weight(name, parameter.shape))
    ids = [(i * i * 7 + i * 3 + 5) % config["vocab_size"] for i in range(TINY_TOKENS)]
    logits = sample_logits(model, ids, [0, 1, 23, 24, 64, 127, 128, TINY_TOKENS - 1])
    return {"config": config, "ids": ids, "logits": logits, "greedy": greedy(model, ids)}


def main() -> None:
    with torch.no_grad():
        cases = {"smollm2": smollm2()} | {name: tiny(it) for name, it in TINY_MODELS.items()}
    lines = [f'"{name}":{json.dumps(case, separators=(",", ":"))}' for name, case in cases.items()]
    OUTPUT.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
