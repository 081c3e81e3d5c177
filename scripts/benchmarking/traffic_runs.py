"""The stages on the models of models/traffic: changing shapes, decoding and quantised models."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from cases import ROOT
from ortx_runs import Ortx
from traffic_fill import fill

REQUESTS = {
    "bert_base.fp16": "lengths",
    "minilm.fp32": "lengths",
    "minilm.optimised_fp16": "lengths",
    "resnet50.fp16": "batches",
}
# A model, its batch, and the scenarios of drive.py that it is timed in.
DECODERS = [
    ("llama_135m.genai_fp16", 1, ("shared", "grow")),
    ("llama_135m.genai_int4", 1, ("shared",)),
    ("llama_135m.optimum_fp16", 1, ("grow",)),
    ("llama_1b.genai_fp16", 1, ("shared", "grow")),
    ("llama_1b.genai_fp16", 16, ("shared",)),
    ("llama_1b.genai_int4", 1, ("shared",)),
    ("llama_1b.genai_int4", 16, ("shared",)),
    ("whisper_tiny.optimum_merged", 1, ("grow",)),
]
PROMPT, STEPS, PREFILL = 128, 128, 512
PYTORCH_CASES = ("llama_135m:1:1", "llama_1b:1:1", "llama_1b:16:1", f"llama_1b:1:{PREFILL}")
LLAMA_FP16, LLAMA_INT4 = "llama_1b.genai_fp16", "llama_1b.genai_int4"
CAPACITIES = (256, 16384)
LONG_CACHE, LONG_BATCH = 8000, 16
# Each with the model that it was made from.
QUANTISED = {
    "resnet50.qdq_int8": "resnet50.fp16",
    "resnet50.qdq_uint8": "resnet50.fp16",
    "resnet50.qoperator": "resnet50.fp16",
    "bert_base.qdq_int8": "bert_base.fp16",
    "bert_base.qdq_fp8": "bert_base.fp16",
    "minilm.dynamic_int8": "minilm.fp32",
}
QUANTISED_BATCHES = (1, 32)

Jobs = dict[str, Callable[[], Any]]


def run_script(script: str, *words: str, **environment: str) -> Any:
    command = [sys.executable, str(Path(__file__).with_name(script)), *words]
    return json.loads(subprocess.check_output(command, env=os.environ | environment).splitlines()[-1])


@dataclass(frozen=True)
class Traffic:
    ortx: Ortx
    plugin: Path

    def fill(self, names: Iterable[str]) -> None:
        missing = [
            ROOT / f"models/traffic/{name}.skeleton" for name in set(names) if not self.ortx.model(name).exists()
        ]
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(fill, out=self.ortx.work), missing))

    def drive(self, scenario: str, name: str, *flags: str) -> Any:
        places = {"ORTX_PLUGIN": str(self.plugin), "ORTX_CACHE_DIR": str(self.ortx.cache)}
        return run_script("drive.py", scenario, str(self.ortx.model(name)), *flags, **places)

    def bench(self, name: str, *flags: str) -> Any:
        return self.ortx.report("bench", self.ortx.model(name), "--seconds", "0.15", *flags)

    def decode(self, name: str, batch: int, prompt: int, steps: int, *flags: str) -> Any:
        audio = ["--dim=encoder_sequence_length=1500"] if name.startswith("whisper") else []
        sizes = [f"--shape=input_ids={batch}x{prompt}", *audio]
        return self.bench(name, "--steps", str(steps), *sizes, *flags)


def together(jobs: Jobs) -> dict[str, Any]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(jobs, pool.map(lambda job: job(), jobs.values()), strict=True))


def warm_then_time(jobs: Jobs, warming: Jobs | None = None) -> dict[str, Any]:
    """Compiles the kernels of all the jobs at once, and then gives each job the GPU to itself."""
    together(warming or jobs)
    return {name: job() for name, job in jobs.items()}


def request_jobs(traffic: Traffic, seed: int) -> Jobs:
    traffic.fill(REQUESTS)
    flags = ("--count", "200", "--seed", str(seed))
    return {name: partial(traffic.drive, scenario, name, *flags) for name, scenario in REQUESTS.items()}


def time_shapes(traffic: Traffic) -> dict[str, Any]:
    return warm_then_time(request_jobs(traffic, seed=0), warming=request_jobs(traffic, seed=1))


def time_cold_shapes(traffic: Traffic) -> dict[str, Any]:
    results = {}
    for name in REQUESTS:
        with tempfile.TemporaryDirectory() as empty:
            fresh = replace(traffic, ortx=replace(traffic.ortx, cache=Path(empty)))
            results[name] = request_jobs(fresh, seed=0)[name]()
    return results


def time_decoding(traffic: Traffic) -> dict[str, float]:
    traffic.fill(name for name, _, _ in DECODERS)
    jobs: Jobs = {}
    for name, batch, scenarios in DECODERS:
        jobs[f"{name}:{batch}:steps"] = partial(traffic.decode, name, batch, PROMPT, STEPS + 1)
        flags = (f"--batch={batch}", f"--prompt={PROMPT}", f"--count={STEPS}")
        jobs |= {f"{name}:{batch}:{scenario}": partial(traffic.drive, scenario, name, *flags) for scenario in scenarios}
    return {case: report["median_ms"] for case, report in warm_then_time(jobs).items()}


def time_prefill(traffic: Traffic) -> dict[str, float]:
    traffic.fill((LLAMA_FP16, LLAMA_INT4))
    sizes = (f"--dim=sequence_length={PREFILL}", "--dim=past_sequence_length=0")
    jobs: Jobs = {name: partial(traffic.bench, name, *sizes) for name in (LLAMA_FP16, LLAMA_INT4)}
    return {name: report["median_ms"] for name, report in warm_then_time(jobs).items()}


def gpu_microseconds(report: Any, op: str | None = None) -> float:
    return float(sum(launch["microseconds"] for launch in report["profile"] if op is None or op in launch["ops"]))


def time_cache(traffic: Traffic) -> dict[str, Any]:
    traffic.fill([LLAMA_FP16])
    step = partial(traffic.decode, LLAMA_FP16)
    jobs: Jobs = {str(size): partial(step, 1, PROMPT, 8, "--profile", f"--capacity={size}") for size in CAPACITIES}
    jobs["long"] = partial(step, LONG_BATCH, 1, 4, "--profile", f"--dim=past_sequence_length={LONG_CACHE}")
    reports = warm_then_time(jobs)

    long = reports.pop("long")
    cache_bytes = sum(2 * math.prod(port["shape"]) for port in long["inputs"] if "carried_from" in port)
    return {
        "step_us": {size: gpu_microseconds(report) for size, report in reports.items()},
        "attention_gb_s": cache_bytes / gpu_microseconds(long, "GroupQueryAttention") / 1e3,
    }


def measure_int4_memory(traffic: Traffic) -> dict[str, Any]:
    """After a prompt and a step, so that the weights of both count."""
    names = ("llama_135m.genai_int4", LLAMA_INT4)
    traffic.fill(names)
    reports = together({name: partial(traffic.decode, name, 1, 4, 2, "--capacity=5", "--runs=1") for name in names})
    return {
        name: {"file": traffic.ortx.model(name).with_suffix(".data").stat().st_size, "gpu": report["gpu_bytes"]}
        for name, report in reports.items()
    }


def time_quantised(traffic: Traffic) -> dict[str, float]:
    def time_model(name: str, batch: int) -> Any:
        ports = onnx.load(traffic.ortx.model(name), load_external_data=False).graph.input
        sample = "3x224x224" if name.startswith("resnet") else "128"
        return traffic.bench(name, "--precision=fp16", *(f"--shape={port.name}={batch}x{sample}" for port in ports))

    names = {*QUANTISED, *QUANTISED.values()}
    traffic.fill(names)
    jobs: Jobs = {f"{name}:{batch}": partial(time_model, name, batch) for name in names for batch in QUANTISED_BATCHES}
    return {case: report["median_ms"] for case, report in warm_then_time(jobs).items()}


TRAFFIC_STAGES: dict[str, Callable[[Traffic], Any]] = {
    "shapes": time_shapes,
    "cold_shapes": time_cold_shapes,
    "pytorch_decoding": lambda _: run_script("peer_decoding.py", *PYTORCH_CASES),
    "decoding": time_decoding,
    "prefill": time_prefill,
    "kv_cache": time_cache,
    "int4_memory": measure_int4_memory,
    "quantised": time_quantised,
}
