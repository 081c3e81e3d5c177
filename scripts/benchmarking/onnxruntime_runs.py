"""Times ONNX Runtime's GPU providers at their best, where they are installed."""

import importlib.util
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from cases import CASES, Case
from fill import make_input
from ortx_runs import Ortx, input_shapes

CUDA = "CUDAExecutionProvider"
LABELS = {CUDA: "ONNX Runtime CUDA", "TensorrtExecutionProvider": "TensorRT"}
EXPORTER = "torchscript17"  # Every architecture has this export, and all its operators have CUDA kernels.


def settings_to_try(provider: str, case: Case) -> list[dict[str, object]]:
    """The first must work. A CUDA graph is refused where a node stays on the CPU, or a size depends on data."""
    if provider != CUDA:
        return [] if case.precision == "fp32" else [{"trt_fp16_enable": case.precision == "fp16"}]
    plain: dict[str, object] = {"use_tf32": int(case.precision != "fp32")}
    graph = plain | {"enable_cuda_graph": 1}
    return [plain, plain | {"prefer_nhwc": 1}, graph, graph | {"prefer_nhwc": 1}]


def in_float16(model: Path) -> Path:
    """The CUDA provider has no setting for fp16, so it gets a converted model, inputs and outputs too."""
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = model.with_name("fp16.onnx")
    if not converted.exists():
        editor = OnnxModel(onnx.load(model))
        editor.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=False)
        editor.save_model_to_file(str(converted))
    return converted


def open_session(model: Path, shapes: dict[str, list[int]], provider: str, settings: dict[str, object]) -> Any:
    import onnxruntime

    # With fixed sizes it folds the shape arithmetic, which a CUDA graph needs.
    options = onnxruntime.SessionOptions()
    for port in onnx.load(model).graph.input:
        for axis, size in zip(port.type.tensor_type.shape.dim, shapes[port.name], strict=True):
            if axis.dim_param:
                options.add_free_dimension_override_by_name(axis.dim_param, size)
    session = onnxruntime.InferenceSession(model, options, providers=[(provider, settings)], enable_fallback=False)
    if session.get_providers()[0] != provider:
        raise SystemExit(f"{provider} is installed, but did not start")
    return session


def median_ms(session: Any, shapes: dict[str, list[int]], device: str) -> float:
    import onnxruntime

    binding = session.io_binding()
    for port in session.get_inputs():
        values = make_input(port.name, shapes[port.name], np.random.default_rng(0))
        values = values.astype(np.float16) if port.type == "tensor(float16)" else values
        binding.bind_ortvalue_input(port.name, onnxruntime.OrtValue.ortvalue_from_numpy(values, device))
    for output in session.get_outputs():
        binding.bind_output(output.name, device)
    times = []
    for _ in range(40):
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[10:])


def best_ms(ortx: Ortx, case: Case, provider: str) -> float:
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

    export = next(path for path in case.exports if path.stem.endswith(EXPORTER))
    model = ortx.model(export.stem)
    if provider == CUDA and case.precision == "fp16":
        model = in_float16(model)
    shapes = input_shapes(export, case.batch)

    times: list[float] = []
    for settings in settings_to_try(provider, case):
        try:
            times.append(median_ms(open_session(model, shapes, provider, settings), shapes, "cuda"))
        except (Fail, RuntimeException, RuntimeError):
            if not times:
                raise
    return min(times)


def time_providers(ortx: Ortx) -> dict[str, dict[str, float]]:
    if importlib.util.find_spec("onnxruntime") is None:
        return {}
    import onnxruntime

    installed = [provider for provider in LABELS if provider in onnxruntime.get_available_providers()]
    if installed:
        onnxruntime.preload_dlls()
    return {
        LABELS[provider]: {
            str(case): best_ms(ortx, case, provider) for case in CASES if settings_to_try(provider, case)
        }
        for provider in installed
    }
