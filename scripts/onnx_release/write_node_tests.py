"""Writes the imported onnx package's node tests as folders, which it no longer ships, and prints where they are.

Usage: write_node_tests.py OLDER_NODE_TESTS

`node` gets the tests. `older` gets those of an older release that test something else: a case that is gone, or that has
moved on to a later opset. Where both releases have a case at the same opset, the newer one's data is right.
"""

import json
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

DEFAULT_TOLERANCE = (1e-3, 1e-7)


def proto_of(value: Any, port: onnx.ValueInfoProto) -> Any:
    if isinstance(value, onnx.TensorProto):
        return value
    if port.type.HasField("tensor_type"):
        return numpy_helper.from_array(np.asarray(value), port.name)
    if port.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, port.name)
    if port.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, port.name)
    return numpy_helper.from_dict(value, port.name)


def write_case(case: Any, folder: Path) -> None:
    graph = case.model.graph
    for index, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{index}"
        data.mkdir(parents=True)
        for role, values, ports in (("input", inputs, graph.input), ("output", outputs, graph.output)):
            for k, (value, port) in enumerate(zip(values, ports, strict=False)):
                (data / f"{role}_{k}.pb").write_bytes(proto_of(value, port).SerializeToString())
    onnx.save(case.model, folder / "model.onnx")
    if (case.rtol, case.atol) != DEFAULT_TOLERANCE:
        (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))


def opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {entry.domain: entry.version for entry in model.opset_import}


def write_suite(folder: Path, older_cases: Path) -> None:
    warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
    current = {}
    for case in collect_testcases(None):  # type: ignore[arg-type]
        write_case(case, folder / "node" / case.name)
        current[case.name] = opsets(case.model)  # type: ignore[arg-type]
    for older in older_cases.iterdir():
        if current.get(older.name) != opsets(onnx.load(older / "model.onnx")):
            shutil.copytree(older, folder / "older" / older.name)


def main() -> None:
    folder = Path(onnx.__file__).parents[1] / "tests"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        write_suite(partial, Path(sys.argv[1]))
        partial.rename(folder)
    print(folder)


if __name__ == "__main__":
    main()
