"""Times PyTorch (cuDNN on, channels-last, fused attention) on zoo models. Needs a GPU.

A case is NAME:PRECISION:BATCH, e.g. resnet50:fp16:1. Prints one JSON line per case, in ms, inputs
already on the GPU, median of synchronised runs:
  eager     plain PyTorch
  graph     the same kernels replayed as one CUDA graph
  compiled  torch.compile with frozen weights, replayed as one CUDA graph (with --compile, in place of the others)
Cases are prepared in parallel, then timed one at a time while the others wait.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock

os.environ.setdefault("TORCHINDUCTOR_FREEZING", "1")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")

import torch
from architectures import ZOO

# Under load a GPU lowers its clock by a tenth within moments. So this times what ortx_runs.py does: after a rest, a
# quarter of the time to warm up, and the rest to measure.
REST_SECONDS = 0.3


def median_ms(run: Callable[[], object], seconds: float = 0.2) -> float:
    time.sleep(REST_SECONDS)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 20 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return round(1e3 * statistics.median(times[len(times) // 4 :]), 4)


def as_graph(run: Callable[[], object]) -> Callable[[], object]:
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        outputs = run()

    def replay() -> object:
        graph.replay()
        return outputs

    return replay


def followed_by(run: Callable[[], object], case: str) -> Callable[[], object]:
    afterwards = ZOO[case.split(":", maxsplit=1)[0]].afterwards
    return run if afterwards is None else lambda: afterwards(run())


def load(case: str) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    name, precision, batch = case.split(":")
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(precision, torch.float32)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.benchmark = True
    model = ZOO[name].build().eval().to("cuda", dtype)
    inputs = [x.to("cuda", dtype if x.is_floating_point() else None) for x in ZOO[name].inputs(int(batch)).values()]
    if inputs[0].dim() == 4:
        model = model.to(memory_format=torch.channels_last)
        inputs = [x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
    return model, inputs


def measure(case: str, mode: str | None, ready: Barrier, turn: Lock) -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    row: dict[str, object] = {"case": case}
    runs: dict[str, Callable[[], Callable[[], object]]] = {}
    try:
        model, inputs = load(case)
        if mode:
            start = time.perf_counter()
            compiled = torch.compile(model, mode=mode, dynamic=False)
            compiled(*inputs)
            row["compile_s"] = round(time.perf_counter() - start)
    except Exception as error:  # the other cases still wait for this one at the barrier
        row["error"] = repr(error)[:200]
    ready.wait()
    with turn:
        if "error" not in row:
            plain = {"eager": lambda: lambda: model(*inputs), "graph": lambda: as_graph(lambda: model(*inputs))}
            runs = {"compiled": lambda: as_graph(lambda: compiled(*inputs))} if mode else plain
        for label, prepare in runs.items():
            try:
                row[label] = median_ms(followed_by(prepare(), case))
            except Exception as error:
                row[f"{label}_error"] = repr(error)[:120]
        print(json.dumps(row), flush=True)
    ready.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--compile", nargs="?", const="default", choices=["default", "max-autotune-no-cudagraphs"])
    args = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    barrier, lock = spawn.Barrier(len(args.cases)), spawn.Lock()
    workers = [spawn.Process(target=measure, args=(case, args.compile, barrier, lock)) for case in args.cases]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
