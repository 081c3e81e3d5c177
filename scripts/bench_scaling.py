"""Time and memory of `ortx run --no-compare` on graphs of 2,000 and 20,000 nodes, planning included.

Arguments go to ortx. The program is $ORTX, or build/ortx.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

ROOT = Path(__file__).parents[1]
BRANCHES = """<then_branch = t () => (float[8, 8] t{i}) {{ t{i} = Neg(x{i}) }},
    else_branch = e () => (float[8, 8] e{i}) {{ e{i} = Cos(x{i}) }}>"""
# One link from x{i} to x{j}, and how many nodes it has.
LINKS = {
    "layers": ("p{i} = MatMul(x{i}, w) q{i} = Add(p{i}, x{i}) x{j} = Tanh(q{i})", 3),
    "fan-out": ("q{i} = Softmax(x0) p{i} = MatMul(x{i}, x0) x{j} = Max(p{i}, q{i})", 3),
    "outputs": ("x{j} = Softmax(x{i})", 1),
    "Ifs": ("s{i} = ReduceSum<keepdims = 0>(x{i}) c{i} = Cast<to = 9>(s{i}) x{j} = If(c{i}) " + BRANCHES, 5),
    "data-dependent sizes": (
        "m{i} = Cast<to = 9>(x{i}) k{i} = Reshape(m{i}, flat) n{i} = NonZero(k{i}) s{i} = Size(n{i}) "
        "f{i} = Cast<to = 1>(s{i}) x{j} = Add(x0, f{i})",
        6,
    ),
    "CPU fallbacks": ("s{i} = Cast<to = 8>(x{i}) f{i} = Cast<to = 1>(s{i}) x{j} = Cos(f{i})", 3),
}


def write_chain(kind: str, nodes: int, path: Path) -> None:
    link, size = LINKS[kind]
    count = nodes // size
    outputs = ", ".join(f"float[8, 8] x{i}" for i in range(1 if kind == "outputs" else count, count + 1))
    body = " ".join(link.format(i=i, j=i + 1) for i in range(count))
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g (float[8, 8] x0) => ({outputs}) {{ {body} }}'
    )
    model.graph.initializer.extend(
        [numpy_helper.from_array(np.eye(8, dtype=np.float32), "w"), numpy_helper.from_array(np.array([-1]), "flat")]
    )
    onnx.save(model, path)


def measure(path: Path) -> tuple[float, float]:
    """The second of two runs, whose kernels are cached."""
    meter = [sys.executable, "-S", str(ROOT / "scripts/benchmarking/meter.py")]
    words = [
        *meter,
        os.environ.get("ORTX", str(ROOT / "build/ortx")),
        "run",
        str(path),
        "--no-compare",
        "-q",
        "--format",
        "json",
        *sys.argv[1:],
    ]
    _, report = (json.loads(subprocess.check_output(words)) for _ in range(2))
    return report["seconds"], report["megabytes"]


def main() -> None:
    print("| Graph | 2,000 nodes | 20,000 nodes |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in LINKS:
            cells = []
            for nodes in (2_000, 20_000):
                write_chain(kind, nodes, Path(folder, "model.onnx"))
                cells.append("{:.2f} s, {:.0f} MB".format(*measure(Path(folder, "model.onnx"))))
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
