"""Runs ONNX models on NVIDIA GPUs, by itself or inside ONNX Runtime.

model = ortx.load("model.onnx", precision="fp16")
outputs = model.run({"x": x})

session = ortx.session("model.onnx", precision="fp16")
outputs = session.run(None, {"x": x})
"""

from __future__ import annotations

import importlib
import os
import threading
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import onnxruntime

    from ortx._model import GpuTensor, Model, Port, State, load
else:

    def __getattr__(name: str) -> object:
        # Each half is imported as it is used: `load` needs no ONNX Runtime, and `session` no compiled binding.
        if name not in __all__:
            raise AttributeError(f"module 'ortx' has no attribute {name!r}")
        return getattr(importlib.import_module("ortx._model"), name)


__all__ = ["PROVIDER", "GpuTensor", "Model", "Port", "State", "devices", "load", "plugin_path", "session"]

PROVIDER = "OrtxExecutionProvider"

_registration = threading.Lock()
_registered = False


def plugin_path() -> Path:
    """The library for `onnxruntime.register_execution_provider_library`. $ORTX_PLUGIN names another."""
    return Path(os.environ.get("ORTX_PLUGIN") or Path(__file__).parent / "lib" / "libortx_ep.so").absolute()


def devices() -> list[onnxruntime.OrtEpDevice]:
    """One for each usable GPU, in CUDA's order. The first call registers the plugin, unless the program has done so."""
    import onnxruntime

    global _registered

    def ours() -> list[onnxruntime.OrtEpDevice]:
        found = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
        return sorted(found, key=lambda device: int(device.ep_metadata["device_id"]))

    with _registration:
        if not _registered and not ours():
            onnxruntime.register_execution_provider_library(PROVIDER, str(plugin_path()))
            _registered = True
        return ours()


def session(
    model: str | bytes | os.PathLike[str],
    *,
    device_id: int | None = None,
    precision: Literal["model", "tf32", "fp16", "bf16", "fp32"] = "model",
    keep_fp32: Iterable[str] = (),
    enable_cudnn: bool = True,
    gpu_mem_limit: int | str | None = None,
    kernels: str | os.PathLike[str] | None = None,
    tune: bool = False,
    cpu_fallback: bool = True,
    options: onnxruntime.SessionOptions | None = None,
) -> onnxruntime.InferenceSession:
    """A session that runs on ortx every node that it covers.

    With no GPU, it warns and runs on ONNX Runtime's CPU provider. With `cpu_fallback=False` that is an error, and so is
    any node that ortx leaves. `options` gets the provider added to it, so it serves one session.
    """
    import onnxruntime

    options = options or onnxruntime.SessionOptions()
    gpus = devices()
    if not gpus and cpu_fallback:
        warnings.warn("ortx has no GPU to use, so the model runs on the CPU; `ortx doctor` says why", stacklevel=2)
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    chosen = [gpu for gpu in gpus if device_id in (None, int(gpu.ep_metadata["device_id"]))]
    if not chosen:
        raise RuntimeError(f"there is no GPU {device_id or 0}: ortx can use {len(gpus)}; `ortx doctor` says more")
    settings = {
        "precision": precision,
        "keep_fp32": keep_fp32 if isinstance(keep_fp32, str) else ",".join(keep_fp32),
        "enable_cudnn": str(int(enable_cudnn)),
        "tune": str(int(tune)),
    }
    if gpu_mem_limit is not None:
        settings["gpu_mem_limit"] = str(gpu_mem_limit)
    if kernels is not None:
        settings["kernels"] = os.fspath(kernels)
        # The kernels are those of the graph as the file has it.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_provider_for_devices(chosen[:1], settings)
    if not cpu_fallback:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # Otherwise ONNX Runtime answers an error of ours by moving the whole session to the CPU.
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)
