"""Times a Llama in PyTorch at its best: merged projections, a fixed cache, torch.compile with tuning, one CUDA graph.

A case is NAME:BATCH:TOKENS. With one token it is a decoding step, on a cache of 256 with 192 in use. With more it is a
prompt, which fills the cache and scores every position. Prints a JSON object of milliseconds. Needs a GPU.
"""

import json
import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier, Lock

os.environ["TORCHINDUCTOR_FREEZING"] = "0"  # The weights are arguments, so that one compiled layer serves all.

import torch
import torch.nn.functional as F
from peers import as_graph, median_ms

# Width, inner width, layers, heads, heads of the cache, vocabulary.
SIZES = {"llama_135m": (576, 1536, 30, 9, 3, 49152), "llama_1b": (2048, 8192, 16, 32, 8, 128256)}
HEAD, CAPACITY, IN_USE = 64, 256, 192
PREPARING_SECONDS = 600


def random(*shape: int) -> torch.Tensor:
    return 0.02 * torch.randn(*shape, device="cuda", dtype=torch.float16)


def llama(name: str, batch: int, tokens: int) -> Callable[[], object]:
    width, inner, depth, heads, kv_heads, vocabulary = SIZES[name]
    capacity = CAPACITY if tokens == 1 else tokens
    table, scale = random(vocabulary, width), random(width)
    cos, sin = random(capacity, HEAD), random(capacity, HEAD)
    weights = [(HEAD * (heads + 2 * kv_heads), width), (width, width), (2 * inner, width), (width, inner)]
    layers = [[random(*shape) for shape in weights + 2 * [(batch, kv_heads, capacity, HEAD)]] for _ in range(depth)]
    ids = torch.randint(vocabulary, [batch, tokens], device="cuda")  # Equal rows would draw less power than real ones.
    at = torch.tensor([IN_USE - 1], device="cuda") if tokens == 1 else torch.arange(tokens, device="cuda")
    mask = (torch.arange(capacity, device="cuda") < IN_USE).view(1, 1, 1, -1) if tokens == 1 else None

    def rotate(x: torch.Tensor) -> torch.Tensor:
        return x * cos[at] + torch.cat([-x[..., HEAD // 2 :], x[..., : HEAD // 2]], -1) * sin[at]

    # The last residual is added by the next layer, where it fuses with the norm as it would in one graph.
    def layer(x: torch.Tensor, residual: torch.Tensor, *own: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        qkv, out, up, down, keys, values = own
        x = x + residual
        projected = F.linear(F.rms_norm(x, [width], scale), qkv).view(batch, tokens, -1, HEAD).transpose(1, 2)
        q, k, v = projected.split([heads, kv_heads, kv_heads], 1)
        keys[:, :, at], values[:, :, at] = rotate(k), v
        y = F.scaled_dot_product_attention(rotate(q), keys, values, mask, is_causal=mask is None, enable_gqa=True)
        x = x + F.linear(y.transpose(1, 2).reshape(batch, tokens, width), out)
        gate, linear = F.linear(F.rms_norm(x, [width], scale), up).chunk(2, -1)
        return x, F.linear(F.silu(gate) * linear, down)

    def score(x: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        return F.linear(F.rms_norm(x + residual, [width], scale), table)

    compiled_layer, compiled_score = (torch.compile(part, fullgraph=True, dynamic=False) for part in (layer, score))
    zeros = torch.zeros_like(table[ids])

    def run() -> torch.Tensor:
        x, residual = table[ids], zeros
        for own in layers:
            x, residual = compiled_layer(x, residual, *own)
        return compiled_score(x, residual)

    return run


def measure(case: str, prepared: Barrier, alone: Lock, results: "SimpleQueue[tuple[str, float]]") -> None:
    torch.set_grad_enabled(False)
    torch._inductor.config.coordinate_descent_tuning = True
    name, batch, tokens = case.split(":")
    try:
        run = llama(name, int(batch), int(tokens))  # The graph does not keep the weights alive.
        replay = as_graph(run)
    except Exception:
        prepared.abort()
        raise
    prepared.wait(PREPARING_SECONDS)
    with alone:
        results.put((case, median_ms(replay)))


def main(cases: list[str]) -> None:
    context = multiprocessing.get_context("spawn")
    results: SimpleQueue[tuple[str, float]] = context.SimpleQueue()
    shared = context.Barrier(len(cases)), context.Lock(), results
    workers = [context.Process(target=measure, args=(case, *shared)) for case in cases]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise SystemExit("PyTorch failed")
    print(json.dumps(dict(results.get() for _ in cases)))


if __name__ == "__main__":
    main(sys.argv[1:])
