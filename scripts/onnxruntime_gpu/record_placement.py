"""Records where a release of onnxruntime-gpu really places the nodes of some models, with its optimiser off."""

import argparse
import json
import os
import tempfile
from collections import Counter
from pathlib import Path

import gpu_build
import onnx

COPIES = {"MemcpyToHost", "MemcpyFromHost"}


def placement(model: Path) -> dict[str, object] | None:
    """How many nodes of each operator the main graph leaves on the CPU, and its copies. None if it does not load."""
    import onnxruntime  # Only now is it the release that was asked for

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/placed.onnx"
        try:
            session = onnxruntime.InferenceSession(model, options, providers=["CUDAExecutionProvider"])
        except Exception:  # Its errors share no narrower base
            return None
        placed = onnx.load(options.optimized_model_filepath, load_external_data=False)
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("the CUDA provider did not open")
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name == "CPUExecutionProvider"]
    on_cpu = Counter(node.op_type for part in parts for node in part.get_nodes())
    return {"cpu": dict(sorted(on_cpu.items())), "copies": sum(node.op_type in COPIES for node in placed.graph.node)}


def record(folder: Path, output: Path) -> None:
    found = {path.relative_to(folder).as_posix(): placement(path) for path in sorted(folder.rglob("*.onnx"))}
    lines = [f"{json.dumps(name)}: {json.dumps(where)}" for name, where in found.items() if where]
    output.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{len(lines)} of {len(found)} models loaded")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", help="a release on PyPI that records placements, such as 1.30.0")
    parser.add_argument("folder", type=Path, help="searched for .onnx files")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    os.environ["ALLOW_RELEASED_ONNX_OPSET_ONLY"] = "0"
    gpu_build.run_with(arguments.version, lambda: record(arguments.folder, arguments.output))


if __name__ == "__main__":
    main()
