#!/usr/bin/env python3
"""Writes crates/minilm/tests/reference.json: token ids and embeddings that owe nothing to vkrun.

The tokens come from the `tokenizers` package, and the embeddings from the model's ONNX export on
ONNX Runtime, one sentence at a time and without padding.

Needs: pip install huggingface_hub numpy onnxruntime 'tokenizers>=1'
"""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer, Truncation

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_EXPORT = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
OUTPUT = Path(__file__).parents[1] / "crates/minilm/tests/reference.json"

EMBEDDED = [
    "The cat sleeps on a warm windowsill.",
    "",
    "Compute shaders run thousands of invocations at once.",
    "Hello!",
    "Crème brûlée costs €7.50 in Zürich.",
    "Is 東京 bigger than Paris?",
    (
        "A ferry left the harbour at dawn, carrying forty passengers, two tractors and the week's "
        "post to the outer islands, where a storm had cut the telephone line and nobody had heard "
        "any news since Tuesday."
    ),
]
TOKENIZED = [
    "tabs\tand\r\nlines,\u00a0odd\u2003spaces and \x00con\x07trol\u200b characters\ufffd",
    "“Quotes”—dashes… a+b=c^2 $5 ¿qué? İstanbul ΟΔΟΣ 한국어 🙂",
    "unaffable antidisestablishmentarianism " + "x" * 101,
    "a b " * 150,
]


def embed(session: InferenceSession, ids: list[int]) -> list[float]:
    """The mean of the last layer's vectors, scaled to unit length."""
    tokens = np.array([ids], dtype=np.int64)
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    mean = session.run(None, inputs)[0][0].astype(np.float64).mean(axis=0)
    return [round(float(value), 6) for value in mean / np.linalg.norm(mean)]


def main() -> None:
    settings = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    settings.padding = None
    settings.truncation = Truncation(max_length=MAX_TOKENS)
    tokenizer = settings.compile()
    session = InferenceSession(hf_hub_download(ONNX_EXPORT, "onnx/model.onnx"))
    lines = []
    for text in EMBEDDED + TOKENIZED:
        ids = list(tokenizer.encode(text).ids)
        case = {
            "text": text,
            "ids": ids,
            "embedding": embed(session, ids) if text in EMBEDDED else None,
        }
        lines.append(json.dumps(case, separators=(",", ":")))
    OUTPUT.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
