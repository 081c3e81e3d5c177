"""Runs folders in the ONNX test layout through ONNX Runtime and the plugin, and counts where their nodes ran."""

import argparse
import ctypes
import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import ortx
from onnx import helper, numpy_helper


def read_value(path: Path, kind: onnx.TypeProto) -> Any:
    if kind.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def is_foreign(value: Any) -> bool:
    """Whether it has a type that NumPy lacks, which ONNX Runtime takes and gives only as an OrtValue."""
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ == "ml_dtypes"


def to_ort_value(array: Any) -> Any:
    if not is_foreign(array):
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.require(array, requirements="C"))
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, helper.np_dtype_to_tensor_dtype(array.dtype))
    packed = numpy_helper.from_array(array).raw_data
    ctypes.memmove(value.data_ptr(), packed, len(packed))
    return value


def from_ort_value(value: Any) -> Any:
    packed = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()) if value.tensor_size_in_bytes() else b""
    return numpy_helper.to_array(onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=packed))


def compare(actual: Any, expected: Any, rtol: float, atol: float) -> None:
    if isinstance(expected, list):
        for ours, theirs in zip(actual, expected, strict=True):
            compare(ours, theirs, rtol, atol)
    elif expected is None or expected.dtype.kind in "OUSbiu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_equal((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)


def open_session(path: Path) -> tuple[Any, bool]:
    """The session, and whether ortx took every node."""
    try:
        return ortx.session(path, cpu_fallback=False), True
    except Exception as error:
        if "fallback to CPU EP has been explicitly disabled" not in str(error):
            raise
    return ortx.session(path), False


def run_case(folder: Path) -> tuple[str, str]:
    try:
        session, whole = open_session(folder / "model.onnx")
    except Exception as error:
        return "does not load", str(error)
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    kinds = {port.name: port.type for port in [*graph.input, *graph.output]}
    limits = json.loads((folder / "data.json").read_text()) if (folder / "data.json").exists() else {}
    try:
        for data in sorted(folder.glob("test_data_set_*")):
            feed = {
                port.name: read_value(data / f"input_{i}.pb", kinds[port.name])
                for i, port in enumerate(session.get_inputs())
            }
            expected = [read_value(data / f"output_{i}.pb", port.type) for i, port in enumerate(graph.output)]
            if any(map(is_foreign, [*feed.values(), *expected])):
                values = {name: to_ort_value(array) for name, array in feed.items()}
                actual = [from_ort_value(value) for value in session.run_with_ort_values(None, values)]
            else:
                actual = session.run(None, feed)
            compare(actual, expected, limits.get("rtol", 1e-3), limits.get("atol", 1e-7))
    except Exception as error:
        return "fails" if whole else "fails, partly on the CPU", str(error)
    return "passes" if whole else "passes, partly on the CPU", ""


def silence_onnxruntime() -> None:
    onnxruntime.set_default_logger_severity(4)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=4)
    arguments = parser.parse_args()
    cases = sorted(path.parent for folder in arguments.folders for path in folder.rglob("model.onnx"))
    counts: Counter[str] = Counter()
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn"), silence_onnxruntime) as pool:
        for case, (outcome, reason) in zip(cases, pool.map(run_case, cases), strict=True):
            counts[outcome] += 1
            if outcome != "passes":
                print(f"{outcome}: {case.name}: {' '.join(reason.split())[:300]}", flush=True)
    print(
        f"ONNX Runtime {onnxruntime.__version__}: "
        + "; ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    )
    return int(any(outcome.startswith("fails") for outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
