"""Lists the element types and operator versions of the imported onnx package that ortx lacks. Usage: ... ORTX"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx

ROOT = Path(__file__).parents[2]
# ortx runs the first by its function body, and leaves decoding images to its caller.
NOT_WANTED = {"FlexAttention", "ImageDecoder"}


def missing_types() -> Iterator[str]:
    known = (ROOT / "engine/values/dtype.cpp").read_text()
    for name, number in onnx.TensorProto.DataType.items():
        if f'"{name.lower()}"' not in known:
            yield f"element type {name} ({number})"


def missing_operators(ortx: str) -> Iterator[str]:
    listing = subprocess.run([ortx, "ops", "--format", "json"], check=True, capture_output=True).stdout
    rows = json.loads(listing)["kernels"]
    served = {(r["domain"], r["op"], v) for r in rows for v in range(r["first_version"], r["last_version"] + 1)}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: (s.domain, s.name, s.since_version)):
        if schema.deprecated or schema.domain.endswith("training") or schema.name in NOT_WANTED:
            continue
        if (schema.domain, schema.name, schema.since_version) not in served:
            yield f"operator {schema.domain or 'ai.onnx'} {schema.name}-{schema.since_version}"


def main() -> int:
    missing = [*missing_types(), *missing_operators(sys.argv[1])]
    print(*missing, f"{len(missing)} left to implement of onnx {onnx.__version__}", sep="\n")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
