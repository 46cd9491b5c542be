#!/usr/bin/env python3
"""Times crates/llm beside llama.cpp's Vulkan back end on the same files, and prints a table.

The files have random weights, and are written if they are missing (9 GB in all). llama.cpp has
flash attention on, and counts by its best repetition; vkrun counts by its median.

Needs `llama-bench` built with Vulkan, as conda-forge's is, and: pip install gguf numpy
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import random_gguf

MODELS = ["135m-F16", "1b-F16", "1b-Q8_0", "1b-Q4_0", "1b-Q4_K", "7b-Q4_0"]
# As in crates/llm/src/bench.rs.
PROMPT_LEN, DECODE_LEN = 512, 128


def run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"`{' '.join(words)}` ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def time_peer(arguments: argparse.Namespace, file: Path, *work: object) -> list[float]:
    """The best rate of each test that `work` asks for, in llama-bench's order."""
    options = ["-fa", 1, "-ngl", 99, "-sm", "none", "-r", arguments.repetitions, "-o", "json"]
    tests = json.loads(run(arguments.llama_bench, "-m", file, *options, *work))
    # Without a GPU, llama-bench runs on the CPU and does not complain.
    if not all("Vulkan" in test["backends"] and test["gpu_info"] for test in tests):
        sys.exit("llama-bench has found no Vulkan GPU; see its --list-devices")
    print(f"{file.name}: llama.cpp ran on {tests[0]['gpu_info']}", file=sys.stderr)
    return [max(test["samples_ts"]) for test in tests]


def time_ours(arguments: argparse.Namespace, file: Path, depth: int) -> dict[str, float]:
    cargo = ["cargo", "run", "--quiet", "--release", "-p", "llm", "--"]
    options = ["--bench", "--json", "--depth", depth, "--repetitions", arguments.repetitions]
    return dict(json.loads(run(*([arguments.llm] if arguments.llm else cargo), file, *options)))


def compare(arguments: argparse.Namespace, model: str) -> list[str]:
    size, kind = model.split("-")
    file = arguments.folder / f"random-{model}.gguf"
    if not file.exists():
        random_gguf.write(size, kind, file)
    depth = arguments.depth
    prompt, decode = time_peer(arguments, file, "-p", PROMPT_LEN, "-n", DECODE_LEN)
    (deep_decode,) = time_peer(arguments, file, "-p", 0, "-n", DECODE_LEN, "-d", depth)
    empty, deep = time_ours(arguments, file, 0), time_ours(arguments, file, depth)
    rates = [
        (f"Prompt of {PROMPT_LEN}", empty["prompt_tokens_per_s"], prompt),
        (f"Decoding {DECODE_LEN}", empty["decode_tokens_per_s"], decode),
        (f"Decoding {DECODE_LEN} after {depth:,}", deep["decode_tokens_per_s"], deep_decode),
    ]
    return [
        f"| {size.upper()}, {kind} | {work} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |"
        for work, ours, theirs in rates
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--folder", type=Path, default=Path("target/gguf"), help="for the files")
    parser.add_argument("--llama-bench", default="llama-bench", help="the peer's program")
    parser.add_argument("--llm", help="our program, already built (default: use cargo)")
    parser.add_argument("--depth", type=int, default=4096, help="the tokens in the long cache")
    parser.add_argument("--repetitions", type=int, default=10)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    print("| Model | Work | vkrun, tokens/s | llama.cpp, tokens/s | Ratio |")
    print("| --- | --- | --: | --: | --: |", flush=True)
    for model in arguments.models:
        print("\n".join(compare(arguments, model)), flush=True)


if __name__ == "__main__":
    main()
