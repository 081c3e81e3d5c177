"""The latency of ortx.load's `run` with each kind of tensor, beside that of `ortx bench`. It needs PyTorch."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import ortx
import torch

WARMUP_RUNS = 20
SECONDS = 0.3
VOCABULARY = 1000


def generate(port: ortx.Port, dims: dict[str, int]) -> Any:
    shape = [dims[axis] if isinstance(axis, str) else axis or 1 for axis in port.shape or ()]
    random = np.random.default_rng(0)
    if "mask" in port.name:
        return np.ones(shape, port.dtype)
    values = random.integers(VOCABULARY, size=shape) if "int" in port.dtype else random.normal(size=shape)
    return np.asarray(values, port.dtype)


def median_ms(model: ortx.Model, inputs: dict[str, Any]) -> float:
    times: list[float] = []
    for _ in range(WARMUP_RUNS):
        outputs = model.run(inputs)
    end = time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end:
        outputs = model.run(inputs)  # The last ones live until it returns, as in most programs.
        times.append(time.perf_counter() - start)
    del outputs
    return 1000 * statistics.median(times)


def measure(path: Path, dims: dict[str, int], command: str) -> list[float]:
    flags = [
        "--precision",
        "fp16",
        "--device",
        "cuda",
        "--format",
        "json",
        *(f"--dim={k}={v}" for k, v in dims.items()),
    ]
    alone = json.loads(subprocess.check_output([command, "bench", path, *flags]))["median_ms"]

    model = ortx.load(path, device="cuda", precision="fp16")
    arrays = {port.name: generate(port, dims) for port in model.inputs}
    pinned = {name: model.pinned(array.shape, array.dtype) for name, array in arrays.items()}
    for name, array in arrays.items():
        pinned[name][...] = array
    tensors = {name: torch.from_numpy(array).cuda() for name, array in arrays.items()}
    return [alone, *(median_ms(model, inputs) for inputs in (tensors, arrays, pinned))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="MODEL:NAME=SIZE...", help="such as gpt2.onnx:batch=1:sequence=128")
    parser.add_argument("--ortx", default="ortx")
    arguments = parser.parse_args()
    print("| Model | `ortx bench` | PyTorch | NumPy | NumPy, pinned inputs |\n|---|---:|---:|---:|---:|")
    for case in arguments.cases:
        path, *sizes = case.split(":")
        dims = {name: int(size) for name, size in (text.split("=") for text in sizes)}
        times = measure(Path(path), dims, arguments.ortx)
        print(f"| {case} | {' | '.join(f'{value:.3f}' for value in times)} |", flush=True)


if __name__ == "__main__":
    main()
