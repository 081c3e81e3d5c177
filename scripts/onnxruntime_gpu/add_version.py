"""Writes the kernel table of a release of onnxruntime-gpu, for `ortx coverage --against`."""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gpu_build
import onnx.defs
import onnx.parser
import stored_tables

PROVIDERS = {"CUDAExecutionProvider": "cuda", "CPUExecutionProvider": "cpu"}
OPEN_ENDED = 2**31 - 1
INTERNAL_DOMAINS = {"com.ms.internal.nhwc", "com.microsoft.nchwc"}  # Only its own layout passes make such nodes.

Row = dict[str, Any]
Constraints = dict[str, frozenset[str]]


def merge(kernels: list[Constraints]) -> list[Constraints]:
    """Joins kernels that differ in one type parameter only, which admits no new combination of types."""
    merged: list[Constraints] = []
    for kernel in sorted(kernels, key=lambda k: sorted((name, sorted(types)) for name, types in k.items())):
        for other in merged:
            if other.keys() == kernel.keys() and sum(other[name] != kernel[name] for name in kernel) <= 1:
                other.update({name: other[name] | kernel[name] for name in kernel})
                break
        else:
            merged.append(dict(kernel))
    return merged


def kernel_rows(definitions: list[Any]) -> Iterator[Row]:
    groups: dict[tuple[str, str, str, int, int], list[Constraints]] = defaultdict(list)
    for kernel in definitions:
        if kernel.provider in PROVIDERS and kernel.domain not in INTERNAL_DOMAINS:
            first, last = kernel.version_range
            constraints = {
                name: frozenset(re.sub(r"\btensor\((\w+)\)", r"\1", spelling) for spelling in types)
                for name, types in kernel.type_constraints.items()
            }
            groups[PROVIDERS[kernel.provider], kernel.domain, kernel.op_name, first, last].append(constraints)
    for (device, domain, op, first, last), kernels in sorted(groups.items()):
        for kernel in merge(kernels):
            versions = [first, None if last == OPEN_ENDED else last]
            types = {name: sorted(kernel[name]) for name in sorted(kernel)}
            yield {"device": device, "domain": domain, "op": op, "versions": versions, "types": types}


def signature_rows(schemas: list[Any], kernels: list[Row]) -> Iterator[Row]:
    """The type parameter of each operand, for the operators that ONNX itself does not define."""
    implemented = {(kernel["domain"], kernel["op"]) for kernel in kernels}
    standard = {(s.domain, s.name, s.since_version) for s in onnx.defs.get_all_schemas_with_history()}
    for schema in sorted(schemas, key=lambda s: (s.domain, s.name, s.since_version)):
        key = (schema.domain, schema.name, schema.since_version)
        if key[:2] in implemented and key not in standard and not schema.deprecated:
            yield {
                "domain": schema.domain,
                "op": schema.name,
                "since": schema.since_version,
                "inputs": [operand.typeStr for operand in schema.inputs],
                "outputs": [operand.typeStr for operand in schema.outputs],
            }


def loads_opset(runtime: Any, opset: int) -> bool:
    text = f'<ir_version: 8, opset_import: ["": {opset}]> g (float[1] x) => (float[1] y) {{ y = Relu(x) }}'
    try:
        runtime.InferenceSession(onnx.parser.parse_model(text).SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception:  # Its errors share no narrower base.
        return False
    return True


def write_table(output: Path | None) -> None:
    import onnxruntime  # Only now is it the release that was asked for

    bindings = onnxruntime.capi.onnxruntime_pybind11_state
    schemas = bindings.get_all_operator_schema()
    kernels = list(kernel_rows(bindings.get_all_opkernel_def()))
    newest_opset = max(schema.since_version for schema in schemas if not schema.domain)
    header = {
        "runtime": "onnxruntime",
        "version": onnxruntime.__version__,
        "newest_opset": newest_opset,
        "released_opset": next(opset for opset in range(newest_opset, 0, -1) if loads_opset(onnxruntime, opset)),
    }
    rows = [*kernels, *signature_rows(schemas, kernels)]
    path = stored_tables.write(output, header, rows) if output else stored_tables.build_in(header, rows)
    print(f"wrote {len(kernels)} kernels to {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", help="a release on PyPI, such as 1.30.0")
    parser.add_argument("--output", type=Path, help="where to write it; by default among the built-in tables")
    arguments = parser.parse_args()
    gpu_build.run_with(arguments.version, lambda: write_table(arguments.output))


if __name__ == "__main__":
    main()
