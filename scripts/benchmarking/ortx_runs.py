"""Times ortx, through its command line."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from cases import CASES, GROUPS, SKELETONS, Case
from fill import fill, make_input, save_tensors
from onnx import helper

ON_GPU = ("--device", "cuda", "--no-cudnn", "--no-cublas", "--no-cpu-fallback", "--format", "json")
STARTUP_MODELS = ("resnet50.dynamo20", "bert_base.dynamo20")


@dataclass(frozen=True)
class Ortx:
    program: Path
    work: Path
    cache: Path

    def fill_models(self) -> None:
        missing = [skeleton for skeleton in SKELETONS if not self.model(skeleton.stem).exists()]
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(fill, out=self.work, batch=1, expect=False), missing))

    def model(self, export: str) -> Path:
        return self.work / export / "model.onnx"

    def report(self, command: str, model: Path, *flags: str, through: tuple[str, ...] = ()) -> Any:
        words = [*through, str(self.program), command, str(model), *ON_GPU, *flags]
        environment = os.environ | {"ORTX_CACHE_DIR": str(self.cache)}
        process = subprocess.run(words, stdout=subprocess.PIPE, env=environment, text=True, check=False)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(words)} exited with {process.returncode}:\n{process.stdout}")
        return json.loads(process.stdout)


def input_shapes(export: Path, batch: int) -> dict[str, list[int]]:
    notes = {entry.key: entry.value for entry in onnx.load_from_string(export.read_bytes()).metadata_props}
    return {name: [batch, *shape[1:]] for name, shape in json.loads(notes["inputs"]).items()}


def case_flags(case: Case, export: Path) -> list[str]:
    shapes = [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in input_shapes(export, case.batch).items()]
    return [*shapes, "--precision", "model" if case.precision == "fp32" else case.precision]


def write_large_case(ortx: Ortx, export: Path, batch: int) -> Path:
    """A case of three samples in turn, so that the reference need run only those to check every row of the batch."""
    folder = ortx.work / "batches" / f"{export.stem}.{batch}"
    data = folder / "test_data_set_0"
    if (folder / "model.onnx").exists():
        return folder
    data.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    samples = {name: make_input(name, shape, random) for name, shape in input_shapes(export, 3).items()}
    np.savez(folder / "samples.npz", allow_pickle=False, **samples)
    flags = ("--data", str(folder / "samples.npz"), "--save", str(folder), "--device", "cpu")
    outputs = ortx.report("run", ortx.model(export.stem), *flags)["outputs"]
    # Any further output, such as a detector's boxes after suppression, has no row for each sample.
    expected = {output["name"]: np.load(folder / f"{output['name']}.npy") for output in outputs[:1]}
    for role, tensors in (("input", samples), ("output", expected)):
        save_tensors(data, role, {name: rows[np.arange(batch) % 3] for name, rows in tensors.items()})
    (folder / "data.json").write_text('{"relative_l2": 0}')  # So the precision's own limit applies.
    if len(outputs) == 1:
        (folder / "model.onnx").symlink_to(ortx.model(export.stem).absolute())
    else:
        model = onnx.load(ortx.model(export.stem))
        del model.graph.output[1:]
        onnx.save(model, folder / "model.onnx")
    return folder


def check_outputs(ortx: Ortx) -> dict[str, float]:
    """Relative L2 errors of the batch-1 cases. Any case that fails its comparison ends the benchmark."""

    def check(case: Case, export: Path) -> float:
        outputs = ortx.report("run", ortx.model(export.stem), *case_flags(case, export))["outputs"]
        return float(outputs[0]["relative_l2_error"])

    def check_large(case: Case, export: Path) -> None:
        ortx.report("test", write_large_case(ortx, export, case.batch), "--precision", case.precision)

    with ThreadPoolExecutor(8) as pool:
        errors = {str(c): [pool.submit(check, c, export) for export in c.exports] for c in CASES if c.batch == 1}
        for group in GROUPS.values():  # Two groups may share a case's folder.
            for future in [pool.submit(check_large, c, export) for c in group if c.batch > 1 for export in c.exports]:
                future.result()
    return {name: max(future.result() for future in futures) for name, futures in errors.items()}


def time_models(ortx: Ortx, *flags: str) -> dict[str, float]:
    """The median of each case's slowest export, in milliseconds."""

    def bench(case: Case, export: Path, *more: str) -> float:
        return float(ortx.report("bench", ortx.model(export.stem), *case_flags(case, export), *more)["median_ms"])

    # All are compiled at once, and then each has the GPU to itself.
    with ThreadPoolExecutor(8) as pool:
        for compiled in [pool.submit(bench, case, export, "--runs=1") for case in CASES for export in case.exports]:
            compiled.result()
    return {str(case): max(bench(case, export, "--seconds=0.15", *flags) for export in case.exports) for case in CASES}


def operator_model(operator: str, shape: list[int]) -> onnx.ModelProto:
    """One row of peer_ops.py. A channels-last row is Transpose, operator, Transpose."""
    name, *words = operator.split()
    attributes: dict[str, Any] = {}
    for word in words:
        if word.startswith("axis="):
            attributes["axis"] = int(word.removeprefix("axis="))
        elif word.isdigit():
            attributes["blocksize"] = int(word)
    attributes |= {"mode": "CRD"} if "CRD" in words else {}
    if name == "ReduceMean":
        attributes = {"axes": [attributes["axis"]]}
    nodes = [helper.make_node(name, ["x"], ["y"], **attributes)]
    if "nhwc" in words:
        shape = [shape[0], *shape[2:], shape[1]]
        nodes = [
            helper.make_node("Transpose", ["x"], ["a"], perm=[0, 3, 1, 2]),
            helper.make_node(name, ["a"], ["b"], **attributes),
            helper.make_node("Transpose", ["b"], ["y"], perm=[0, 2, 3, 1]),
        ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT16, shape)
    graph = helper.make_graph(nodes, name, [x], [onnx.ValueInfoProto(name="y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def time_operator(ortx: Ortx, operator: str, shape: list[int]) -> float:
    """Its kernels' time, in microseconds."""
    path = ortx.work / "operator.onnx"
    onnx.save(operator_model(operator, shape), path)
    return float(
        sum(launch["microseconds"] for launch in ortx.report("bench", path, "--profile", "--runs", "3")["profile"])
    )


def time_startup(ortx: Ortx, export: str) -> dict[str, float]:
    """From the file to the first result, as a whole process; and a new batch size on the loaded model."""
    model = ortx.model(export)

    flags = ("--precision", "fp16", *(("--dim", "sequence=128") if export.startswith("bert") else ()))
    meter = (sys.executable, "-S", str(Path(__file__).with_name("meter.py")))
    with tempfile.TemporaryDirectory() as empty:
        fresh = replace(ortx, cache=Path(empty))
        cold, *warm = (fresh.report("run", model, "--no-compare", *flags, through=meter) for _ in range(4))
    resize = (*flags, "--runs", "1", "--then-dim", "batch=4")
    _, compiled = (ortx.report("bench", model, *resize)["new_shape_ms"] for _ in range(2))
    return {
        "cold_s": cold["seconds"],
        "warm_s": statistics.median(run["seconds"] for run in warm),
        "new_shape_ms": compiled,
        "model_mb": model.stat().st_size / 1e6,
        "cold_host_mb": cold["megabytes"],
        "warm_host_mb": warm[0]["megabytes"],
    }
