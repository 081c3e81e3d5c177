"""Text generation with onnxruntime-genai, on ortx's kernels.

model = onnxruntime_genai.Model(ortx.genai.config("smollm2"))
"""

import json
import os
import threading

import onnxruntime_genai

from ortx import PROVIDER, plugin_path

__all__ = ["config"]

_registration = threading.Lock()
_registered = False


def config(
    folder: str | os.PathLike[str], *, device_id: int | None = None, **options: object
) -> onnxruntime_genai.Config:
    """The configuration of the model in `folder`, with ortx as its only provider.

    `device_id` is the GPU as CUDA numbers them, by default the first that ortx can use. `options` are the plugin's,
    such as `gpu_mem_limit="4GiB"`.
    """
    global _registered
    # onnxruntime-genai has its own ONNX Runtime environment, apart from that of the package onnxruntime.
    with _registration:
        if not _registered:
            onnxruntime_genai.register_execution_provider_library(PROVIDER, str(plugin_path()))
            _registered = True

    result = onnxruntime_genai.Config(os.fspath(folder))
    result.clear_providers()
    result.append_provider(PROVIDER)
    if device_id is not None:
        result.set_decoder_provider_options_hardware_device_id(PROVIDER, device_id)
    for name, value in options.items():
        result.set_provider_option(PROVIDER, name, str(int(value) if isinstance(value, bool) else value))
    # It keeps a plugin's KV cache on the host. A shared buffer would go to the GPU and back whole, at every token.
    result.overlay(json.dumps({"search": {"past_present_share_buffer": False}}))
    return result
