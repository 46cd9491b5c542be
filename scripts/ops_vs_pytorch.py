#!/usr/bin/env python3
"""Times vkrun's built-in kernels and MiniLM beside PyTorch on CUDA, and prints Markdown tables.

Needs an NVIDIA GPU with 8 GiB free, and: pip install torch transformers huggingface_hub
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from huggingface_hub import snapshot_download
from torch.nn.functional import scaled_dot_product_attention as sdpa
from transformers import AutoModel

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ROWS, COLUMNS = 32_768, 4096
BYTES = ROWS * COLUMNS * 4
BATCHES = [(1, 32), (64, 128)]

# As in benches/ops and crates/minilm/examples/latency.rs.
RUNS, SAMPLES, SAMPLE_SECONDS = 10, 15, 1e-3
WARM_UP_SECONDS, REST_SECONDS = 0.5, 0.25
MODEL_SAMPLES = 101
LEAST_COSINE = 0.999

# A product's ideal time is the longer of its bytes at the add's bandwidth and its arithmetic at
# this rate. Its overhead is what is left of its time after this allowance for a dispatch.
IDEAL_FLOPS, DISPATCH_SECONDS = 340e12, 8e-6


@dataclass
class Case:
    """A workload of benches/ops. `work` over seconds gives `unit`."""

    name: str
    work: float
    unit: str
    run: Callable[[], object]


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return (torch.rand(shape, device="cuda") * 2 - 1).to(dtype)


def memory_cases() -> Iterator[Case]:
    x, y, out = random(ROWS, COLUMNS), random(ROWS, COLUMNS), random(ROWS, COLUMNS)
    weight, bias = random(COLUMNS), random(COLUMNS)
    counts = torch.randint(16, (ROWS * COLUMNS,), dtype=torch.int32, device="cuda")
    runs: list[tuple[str, int, Callable[[], object]]] = [
        ("add", 3, lambda: torch.add(x, y, out=out)),
        ("sum", 1, x.sum),
        ("prefix sum u32", 2, lambda: torch.cumsum(counts, 0, dtype=torch.int32)),
        ("prefix sum f32", 2, lambda: torch.cumsum(x.view(-1), 0, out=out.view(-1))),
        ("softmax", 2, lambda: torch.softmax(x, 1)),
        ("layer norm", 2, lambda: torch.nn.functional.layer_norm(x, [COLUMNS], weight, bias)),
        ("transpose", 2, lambda: out.view(COLUMNS, ROWS).copy_(x.T)),
    ]
    for name, passes, run in runs:
        yield Case(name, passes * BYTES / 1e9, "GB/s", run)


def product_cases() -> Iterator[Case]:
    cube, awkward, one_row = (4096, 4096, 4096), (4095, 4097, 4093), (1, 16_384, 16_384)
    for name, (m, n, k), dtype in [
        ("matmul f16", cube, torch.float16),
        ("matmul f16, b transposed", cube, torch.float16),
        ("matmul f16, awkward", awkward, torch.float16),
        ("matmul f16, WorkgroupMatrices", cube, torch.float16),
        ("matmul f16, SubgroupMatrices", cube, torch.float16),
        ("matmul f16, Registers", cube, torch.float16),
        ("matmul bf16", cube, torch.bfloat16),
        ("matmul f32", cube, torch.float32),
        ("matmul f32, awkward", awkward, torch.float32),
        ("one row f16", one_row, torch.float16),
        ("one row f16, b transposed", one_row, torch.float16),
    ]:
        b = random(n, k, dtype=dtype).T if "transposed" in name else random(k, n, dtype=dtype)
        run = partial(torch.mm, random(m, k, dtype=dtype), b, out=random(m, n, dtype=dtype))
        if m == 1:
            yield Case(name, b.nbytes / 1e9, "GB/s", run)
        else:
            yield Case(name, 2 * m * n * k / 1e12, "TFLOP/s", run)


def peer_of(line: dict[str, Any]) -> Case:
    """PyTorch's side of a case that gives its own shape."""
    name, shape = line["name"], line["shape"]
    label = f"{name} {' x '.join(map(str, shape))}"
    if name == "product":
        m, n, k = shape
        a, b = random(m, k, dtype=torch.float16), random(n, k, dtype=torch.float16).T
        product = partial(torch.mm, a, b, out=random(m, n, dtype=torch.float16))
        return Case(label, 2 * m * n * k / 1e12, "TFLOP/s", product)
    if name == "conv":
        channels = shape[3]
        x, weight = (
            random(*it, dtype=torch.float16).permute(0, 3, 1, 2)
            for it in (shape, [channels, 3, 3, channels])
        )
        convolve = partial(torch.nn.functional.conv2d, x, weight, padding=1)
        return Case(label, 2 * x.numel() * 9 * channels / 1e12, "TFLOP/s", convolve)
    if name == "attention":
        q, k, v = (random(*it, dtype=torch.float16) for it in (shape, line["cache"], line["cache"]))
        is_prompt = shape[2] > 1
        attend = partial(sdpa, q, k, v, is_causal=is_prompt, enable_gqa=k.shape != q.shape)
        if is_prompt:
            return Case(label, 2 * q.numel() * shape[2] / 1e12, "TFLOP/s", attend)
        return Case(label, 2 * k.nbytes / 1e9, "GB/s", attend)
    x = random(*shape)
    if name == "fused":
        b, c = random(*shape), random(*shape)
        silu = torch.nn.functional.silu
        return Case(label, 4 * x.nbytes / 1e9, "GB/s", lambda: torch.addcmul(c, silu(x), b))
    if name == "sort":
        return Case(label, x.numel() / 1e9, "G keys/s", partial(torch.sort, x, descending=True))
    return Case(label, x.numel() / 1e9, "G keys/s", partial(torch.topk, x, line["kept"]))


def warm_up(run: Callable[[], object]) -> None:
    run()
    end = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < end:
        run()
        torch.cuda.synchronize()


def device_seconds(run: Callable[[], object]) -> float:
    """In a graph, as vkrun's side is, so that the host's time is left out."""
    run()
    torch.cuda.synchronize()
    began = time.perf_counter()
    run()
    torch.cuda.synchronize()
    runs = max(RUNS, int(SAMPLE_SECONDS / (time.perf_counter() - began)))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(runs):
            run()
    warm_up(graph.replay)
    time.sleep(REST_SECONDS)
    samples = []
    for _ in range(SAMPLES):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        run()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(float(start.elapsed_time(end)) / 1e3 / runs)
    return statistics.median(samples)


def wall_seconds(run: Callable[[], object]) -> float:
    warm_up(run)
    samples = []
    for _ in range(MODEL_SAMPLES):
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def json_lines(command: list[str], stdin: str = "") -> list[dict[str, Any]]:
    done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def print_row(case: Case, seconds: float) -> None:
    rates = case.work / seconds, case.work / device_seconds(case.run)
    shown = " | ".join(f"{rate:,.{int(rate < 100)}f}" for rate in rates)
    print(f"| {case.name} | {case.unit} | {shown} | {rates[0] / rates[1]:.2f} |")


def print_spread(name: str, figures: list[tuple[float, list[int]]]) -> None:
    """From the best figure to the worst."""
    picks = [figures[(len(figures) - 1) * percent // 100][0] for percent in (0, 50, 90, 100)]
    print(f"| {name} | {' | '.join(f'{it:.2f}' for it in picks)} | {figures[-1][1]} |")


def print_spreads(lines: list[dict[str, Any]], bandwidth: float) -> None:
    def over_ideal(line: dict[str, Any]) -> float:
        m, n, k = line["shape"]
        ideal = max(2 * (m * k + k * n + m * n) / bandwidth, 2 * m * n * k / IDEAL_FLOPS)
        return float((line["seconds"] - DISPATCH_SECONDS) / ideal)

    def share_of_bandwidth(line: dict[str, Any]) -> float:
        outer, length, inner = line["shape"]
        written = 1 if line["name"] == "axis sum" else length
        return float(4 * outer * inner * (length + written) / line["seconds"] / bandwidth)

    print("\n| Cases | Best | Median | 90th percentile | Worst | Its shape |")
    print("| --- | --: | --: | --: | --: | --- |")
    products = [(over_ideal(it), it["shape"]) for it in lines if it["name"] == "random product"]
    print_spread("random products, time over the ideal", sorted(products))
    for name in ("axis sum", "axis scan", "axis softmax"):
        shares = [(share_of_bandwidth(it), it["shape"]) for it in lines if it["name"] == name]
        print_spread(f"{name}, share of the add's bandwidth", sorted(shares, reverse=True))
    near, far = (sum(ratio <= most for ratio, _ in products) for most in (1.3, 2))
    print(f"\nOf {len(products)} products, {near} are within 1.3 of the ideal, and {far} within 2.")


def compare_kernels(command: list[str]) -> None:
    lines = json_lines(command)
    ours = {line["name"]: line for line in lines}
    print(f"vkrun on {ours['add']['device']}")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}\n")
    print("| Kernel | Unit | vkrun | PyTorch | Ratio |\n| --- | --- | --: | --: | --: |")
    for cases in (memory_cases(), product_cases()):
        for case in (case for case in cases if case.name in ours):
            print_row(case, ours[case.name]["seconds"])
    for line in lines:
        if line["name"] in ("product", "fused", "conv", "sort", "top k", "attention"):
            print_row(peer_of(line), line["seconds"])
    print_spreads(lines, 3 * BYTES / ours["add"]["seconds"])


def embed(model: torch.nn.Module, ids: torch.Tensor) -> torch.Tensor:
    """From the host to the host. No sentence is padded, so PyTorch is spared the mask."""
    hidden = model(input_ids=ids.cuda()).last_hidden_state
    return torch.nn.functional.normalize(hidden.mean(1).float()).cpu()


def compare_model(command: list[str], folder: str) -> None:
    model = AutoModel.from_pretrained(folder, add_pooling_layer=False).half().cuda().eval()
    batches = [torch.randint(1000, model.config.vocab_size, shape) for shape in BATCHES]
    results = json_lines([*command, folder], json.dumps([ids.tolist() for ids in batches]))
    print("\n| MiniLM, f16 | vkrun, ms | Eager PyTorch, ms | Ratio | Least cosine |")
    print("| --- | --: | --: | --: | --: |")
    for ids, result in zip(batches, results, strict=True):
        cosine = float((embed(model, ids) * torch.tensor(result["embeddings"])).sum(1).min())
        if not cosine >= LEAST_COSINE:
            raise SystemExit(f"the embeddings differ: cosine {cosine}")
        ours, theirs = result["seconds"] * 1e3, wall_seconds(partial(embed, model, ids)) * 1e3
        shape = f"{ids.shape[0]} x {ids.shape[1]} tokens"
        print(f"| {shape} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} | {cosine:.6f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", help="benches/ops, already built (default: use cargo)")
    parser.add_argument("--latency", help="minilm's latency example, likewise")
    parser.add_argument("--model", help="the model's folder (default: download it)")
    arguments = parser.parse_args()
    kernels = ["cargo", "bench", "--quiet", "--bench", "ops"]
    latency = ["cargo", "run", "--quiet", "--release", "-p", "minilm", "--example", "latency"]
    files = ["config.json", "vocab.txt", "model.safetensors"]

    torch.manual_seed(1)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("highest")
    compare_kernels([arguments.kernels] if arguments.kernels else kernels)
    folder = arguments.model or snapshot_download(MODEL, allow_patterns=files)
    with torch.inference_mode():
        compare_model([arguments.latency] if arguments.latency else latency, folder)


if __name__ == "__main__":
    main()
