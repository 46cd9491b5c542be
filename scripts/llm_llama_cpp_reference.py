#!/usr/bin/env python3
"""Writes what llama.cpp makes of GGUF files into crates/llm/tests/data.

`tokens.json` has two small vocabularies, trained here, and `llama-tokenize`'s tokens for them.
`perplexity.json` has `llama-perplexity`'s figures for SmolLM2, on the CPU.

Needs llama.cpp on the PATH, the folder that scripts/llm-gguf makes, and:
pip install gguf sentencepiece tokenizers
"""

import argparse
import io
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import gguf
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

DATA = Path(__file__).parents[1] / "crates/llm/tests/data"
TEXT = DATA / "text.txt"
VOCABULARY_SIZE = 600
PRE_TOKENIZERS = ["default", "gpt-2", "llama-bpe", "qwen2", "smollm", "tekken"]
TEXTS = [
    "The clock's hands, she said, DON'T move in McTavish's harbour.",
    " In 1987 there were 2141987 parts ($5+3=8)...\n\n  and   more\t\n",
    "Crème brûlée, 東京 🙂",
    "<s>one</s> two<tool>three",
]
# The context and the number of chunks: the whole text, and a quick form for the tests.
PERPLEXITY_RUNS = {"whole": (512, 2), "quick": (64, 2)}


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=True)


def byte_level_vocabulary(lines: list[str]) -> dict[str, Any]:
    """It is trained on whole lines, so it has merges that only a pre-tokenizer can prevent."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=["<tool>", "<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=4,
        show_progress=False,
    )
    tokenizer.train_from_iterator(lines + TEXTS[:2] * 20, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    # No merge leads to the last token, so only the families that look up whole words can reach it.
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "Ġharbour"]
    special = [gguf.TokenType.USER_DEFINED, gguf.TokenType.CONTROL, gguf.TokenType.CONTROL]
    return {
        "model": "gpt2",
        "tokens": tokens,
        "token_type": special + [gguf.TokenType.NORMAL] * (len(tokens) - len(special)),
        "merges": [" ".join(pair) for pair in model["merges"]],
        "bos_token_id": 1,
        "eos_token_id": 2,
    }


def sentence_piece_vocabulary(lines: list[str]) -> dict[str, Any]:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=VOCABULARY_SIZE,
        byte_fallback=True,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ids = range(VOCABULARY_SIZE)
    special = [gguf.TokenType.UNKNOWN, gguf.TokenType.CONTROL, gguf.TokenType.CONTROL]
    special += [gguf.TokenType.BYTE] * 256
    return {
        "model": "llama",
        "tokens": [pieces.id_to_piece(i) for i in ids],
        "token_type": special + [gguf.TokenType.NORMAL] * (len(ids) - len(special)),
        "scores": [pieces.get_score(i) for i in ids],
    }


def tokenize(metadata: dict[str, Any]) -> list[list[int]]:
    with tempfile.TemporaryDirectory() as folder:
        file, text_file = Path(folder, "vocabulary.gguf"), Path(folder, "text")
        out = gguf.GGUFWriter(file, "llama")
        for key, value in metadata.items():
            kind = gguf.GGUFValueType.UINT32 if key.endswith("_id") else None
            value = [int(it) for it in value] if key == "token_type" else value
            kind = kind or gguf.GGUFValueType.get_type(value)
            out.add_key_value(f"tokenizer.ggml.{key}", value, kind)
        out.write_header_to_file()
        out.write_kv_data_to_file()
        out.close()
        all_ids = []
        for text in TEXTS:
            text_file.write_bytes(text.encode())
            done = run("llama-tokenize", "-m", file, "-f", text_file, "--ids", "--no-escape")
            all_ids.append(json.loads(done.stdout))
        return all_ids


def tokens() -> dict[str, Any]:
    lines = [line for line in TEXT.read_text(encoding="utf-8").splitlines() if line]
    vocabularies = {"gpt2": byte_level_vocabulary(lines), "llama": sentence_piece_vocabulary(lines)}
    variants: list[tuple[str, dict[str, Any]]] = [("gpt2", {"pre": it}) for it in PRE_TOKENIZERS]
    variants += [("llama", {}), ("llama", {"add_space_prefix": False, "add_bos_token": False})]
    cases = [
        {"vocabulary": name, "settings": settings, "ids": tokenize(vocabularies[name] | settings)}
        for name, settings in variants
    ]
    return {"texts": TEXTS, **vocabularies, "cases": cases}


def perplexity(file: Path, context: int, chunks: int) -> dict[str, Any]:
    options = ["-c", context, "-b", context, "--chunks", chunks, "--device", "none"]
    done = run("llama-perplexity", "-m", file, "-f", TEXT, *options)
    found = re.search(r"PPL = (\S+) \+/- (\S+)", done.stdout + done.stderr)
    if not found:
        raise SystemExit(f"llama-perplexity gave no figure:\n{done.stderr}")
    figures = {"perplexity": float(found[1]), "uncertainty": float(found[2])}
    return {"context": context, "chunks": chunks, **figures}


def write(name: str, entries: dict[str, Any]) -> None:
    lines = [f'"{key}":{json.dumps(it, separators=(",", ":"))}' for key, it in entries.items()]
    (DATA / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with SmolLM2's GGUF files")
    folder = parser.parse_args().folder
    write("tokens.json", tokens())
    figures = {}
    for kind in ["F16", "Q8_0", "Q4_K_M"]:
        file = folder / f"smollm2-{kind}.gguf"
        figures[kind] = {name: perplexity(file, *it) for name, it in PERPLEXITY_RUNS.items()}
    write("perplexity.json", figures)


if __name__ == "__main__":
    main()
