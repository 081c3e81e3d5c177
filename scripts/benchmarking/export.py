"""Exports zoo architectures as skeletons: the exporter's graph, with each large weight as its mean and spread."""

import argparse
import json
import math
import tempfile
from pathlib import Path
from typing import Any

import detector
import numpy as np
import onnx
import torch
from architectures import ZOO
from onnx import helper, numpy_helper

EXPORTERS = {"torchscript17": (False, 17), "dynamo20": (True, 20), "dynamo23": (True, 23)}
LARGEST_KEPT = 64  # Elements.
TRACED_BATCH = 2  # Dynamo takes a size of 1 to be fixed.


def export(name: str, exporter: str, path: Path) -> None:
    dynamo, opset = EXPORTERS[exporter]
    torch.manual_seed(0)
    module = ZOO[name].build().eval()
    inputs = ZOO[name].inputs(TRACED_BATCH)
    axes = {key: {0: "batch"} | ({} if value.is_floating_point() else {1: "sequence"}) for key, value in inputs.items()}
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=list(ZOO[name].outputs),
        opset_version=opset,
        dynamo=dynamo,
        dynamic_shapes=tuple(axes.values()) if dynamo else None,
        dynamic_axes=None if dynamo else axes,
    )


def append_suppression(graph: onnx.GraphProto) -> None:
    """Replaces the output `candidates` with `detections`, as detector.suppress does."""
    lists = {"zero": [0], "two": [2], "four": [4], "five": [5], "image_and_box": [0, 2]}
    constants = {name: np.array(values) for name, values in lists.items()} | {
        "most_detections": np.array([detector.MOST_DETECTIONS]),
        "overlap_threshold": np.array([detector.OVERLAP_THRESHOLD], np.float32),
    }
    graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in constants.items())
    steps: list[tuple[str, list[str], str, dict[str, Any]]] = [
        ("Slice", ["candidates", "zero", "four", "two"], "corners", {}),
        ("Slice", ["candidates", "four", "five", "two"], "score_column", {}),
        ("Transpose", ["score_column"], "score_row", {"perm": [0, 2, 1]}),
        ("NonMaxSuppression", ["corners", "score_row", "most_detections", "overlap_threshold"], "selected", {}),
        ("Gather", ["selected", "image_and_box"], "kept", {"axis": 1}),
        ("GatherND", ["candidates", "kept"], "detections", {}),
    ]
    graph.node.extend(helper.make_node(op, inputs, [name], name, **settings) for op, inputs, name, settings in steps)
    graph.output[1].CopyFrom(helper.make_tensor_value_info("detections", onnx.TensorProto.FLOAT, ["detected", 5]))


def strip(model: onnx.ModelProto, input_shapes: dict[str, list[int]]) -> None:
    weights = {}
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and math.prod(tensor.dims) > LARGEST_KEPT:
            values = numpy_helper.to_array(tensor)
            mean, spread = (float(f"{figure:.3g}") for figure in (values.mean(), values.std()))
            weights[tensor.name] = [mean, spread, bool((values > 0).all())]
            tensor.ClearField("raw_data")

    # Dynamo's notes hold stack traces, with the paths of the machine that exported.
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.helper.set_model_props(model, {"weights": json.dumps(weights), "inputs": json.dumps(input_shapes)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [f"{name}.{exporter}" for name in ZOO for exporter in EXPORTERS]
    parser.add_argument("exports", nargs="+", choices=choices, metavar="ARCHITECTURE.EXPORTER")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for stem in arguments.exports:
        name, exporter = stem.split(".")
        with tempfile.TemporaryDirectory() as folder:
            export(name, exporter, Path(folder, "model.onnx"))
            model = onnx.load(Path(folder, "model.onnx"))
        if name == "detector":
            append_suppression(model.graph)
        strip(model, {key: list(value.shape) for key, value in ZOO[name].inputs(1).items()})
        (arguments.out / f"{stem}.skeleton").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
