"""Times ONNX Runtime's GPU providers, where they are installed."""

import importlib.util
import statistics
import time
from pathlib import Path

import numpy as np
from cases import CASES, Case
from fill import make_input
from ortx_runs import Ortx, input_shapes

LABELS = {"CUDAExecutionProvider": "ONNX Runtime CUDA", "TensorrtExecutionProvider": "TensorRT"}


def provider_options(provider: str, case: Case) -> dict[str, object] | None:
    """None where the provider cannot be asked for the case's precision without converting the model."""
    if provider == "CUDAExecutionProvider":
        return None if case.precision == "fp16" else {"use_tf32": int(case.precision == "tf32")}
    return None if case.precision == "fp32" else {"trt_fp16_enable": case.precision == "fp16"}


def median_ms(
    model: Path, shapes: dict[str, list[int]], provider: str, options: dict[str, object], device: str
) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=[(provider, options)])
    if session.get_providers()[0] != provider:
        raise SystemExit(f"{provider} is installed, but did not start")
    binding = session.io_binding()
    for name, shape in shapes.items():
        values = make_input(name, shape, np.random.default_rng(0))
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(values, device))
    for output in session.get_outputs():
        binding.bind_output(output.name, device)
    times = []
    for _ in range(40):
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[10:])


def time_providers(ortx: Ortx) -> dict[str, dict[str, float]]:
    """Like ortx, each provider is judged by a case's slowest export."""
    if importlib.util.find_spec("onnxruntime") is None:
        return {}
    import onnxruntime

    return {
        label: {
            str(case): max(
                median_ms(ortx.model(export.stem), input_shapes(export, case.batch), provider, options, "cuda")
                for export in case.exports
            )
            for case in CASES
            if (options := provider_options(provider, case)) is not None
        }
        for provider, label in LABELS.items()
        if provider in onnxruntime.get_available_providers()
    }
