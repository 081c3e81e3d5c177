"""The latency of ortx.load's `run` with each kind of tensor, beside that of `ortx bench`. It needs PyTorch."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import ortx
import torch

# A GPU's clock falls under load, by how much depends on the data. So every column has the inputs and the warm-up of
# `ortx bench`, starts from rest, and is the median of several turns.
REST_SECONDS, WARMUP_SECONDS, SECONDS = 0.2, 0.05, 0.15
TURNS = 3
VOCABULARY = 1000


def generate(port: ortx.Port, dims: dict[str, int]) -> Any:
    shape = [dims[axis] if isinstance(axis, str) else axis or 1 for axis in port.shape or ()]
    random = np.random.default_rng(0)
    if "mask" in port.name:
        return np.ones(shape, port.dtype)
    values = random.integers(VOCABULARY, size=shape) if "int" in port.dtype else random.normal(size=shape)
    return np.asarray(values, port.dtype)


def median_ms(model: ortx.Model, inputs: dict[str, Any]) -> float:
    time.sleep(REST_SECONDS)
    times: list[float] = []
    warm = time.perf_counter() + WARMUP_SECONDS
    while (start := time.perf_counter()) < warm + SECONDS or not times:
        outputs = model.run(inputs)  # The last ones live until it returns, as in most programs.
        if start >= warm:
            times.append(time.perf_counter() - start)
    del outputs
    return 1000 * statistics.median(times)


def bench_ms(command: str, path: Path, arrays: dict[str, Any]) -> float:
    with tempfile.NamedTemporaryFile(suffix=".npz") as data:
        np.savez(data.name, **arrays)
        flags = ["--precision=fp16", "--device=cuda", "--format=json", f"--seconds={SECONDS}", f"--data={data.name}"]
        return float(json.loads(subprocess.check_output([command, "bench", path, *flags]))["median_ms"])


def measure(path: Path, dims: dict[str, int], command: str) -> list[float]:
    model = ortx.load(path, device="cuda", precision="fp16")
    arrays = {port.name: generate(port, dims) for port in model.inputs}
    pinned = {name: model.pinned(array.shape, array.dtype) for name, array in arrays.items()}
    for name, array in arrays.items():
        pinned[name][...] = array
    tensors = {name: torch.from_numpy(array).cuda() for name, array in arrays.items()}
    model.run(tensors)  # This compiles.

    turns = [
        [bench_ms(command, path, arrays), *(median_ms(model, inputs) for inputs in (tensors, arrays, pinned))]
        for _ in range(TURNS)
    ]
    return [statistics.median(column) for column in zip(*turns, strict=True)]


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
