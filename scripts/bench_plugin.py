"""The latency of a case in the ONNX test layout: through the plugin with IOBinding, and by `ortx bench`."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import onnx
import onnxruntime
import ortx
from onnx import numpy_helper


def time_plugin(case: Path, precision: str) -> float:
    session = ortx.session(case / "model.onnx", precision=precision, enable_cudnn=False, cpu_fallback=False)  # type: ignore[arg-type]
    feed = {
        port.name: numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/input_{i}.pb"))
        for i, port in enumerate(session.get_inputs())
    }
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", 0))
    for port, array in zip(session.get_outputs(), session.run(None, feed), strict=True):
        binding.bind_ortvalue_output(port.name, onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", 0))
    times = []
    for _ in range(1200):
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[200:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--ortx", default="ortx")
    arguments = parser.parse_args()
    print("| Model | Precision | `ortx bench` (ms) | Plugin (ms) | Ratio |\n|---|---|---:|---:|---:|")
    for case in arguments.cases:
        for precision in ("model", "fp16"):
            flags = [
                "--data",
                case / "test_data_set_0",
                "--precision",
                precision,
                "--no-cudnn",
                "--device",
                "cuda",
                "--format",
                "json",
            ]
            alone = json.loads(subprocess.check_output([arguments.ortx, "bench", case / "model.onnx", *flags]))[
                "median_ms"
            ]
            inside = time_plugin(case, precision)
            print(f"| {case.name} | {precision} | {alone:.3f} | {inside:.3f} | {inside / alone:.2f} |", flush=True)


if __name__ == "__main__":
    main()
