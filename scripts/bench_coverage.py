"""Times `ortx coverage` on the models named, and on a generated one of 20,000 nodes that has gaps on ONNX Runtime."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

import onnx
from onnx import TensorProto, helper

ORTX = Path(__file__).resolve().parents[1] / "build/ortx"
FLAGS = [
    [],
    ["--format", "json"],
    ["--against", "onnxruntime=1.22"],
    ["--against", "onnxruntime=1.22", "--format", "json"],
]
RUNS = 5


def long_chain(length: int) -> onnx.ModelProto:
    """At opset 22, so that Elu is a gap with a fix, and Acos one with none."""
    usual = ["Relu", "Sigmoid", "Tanh", "Neg", "Abs"]
    ops = [{500: "Elu", 900: "Acos"}.get(i % 1000, usual[i % len(usual)]) for i in range(length)]
    nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"], f"node{i}") for i, op in enumerate(ops)]
    first, last = (helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [2, 8]) for i in (0, length))
    return helper.make_model(
        helper.make_graph(nodes, "chain", [first], [last]), opset_imports=[helper.make_opsetid("", 22)]
    )


def measure(model: Path, flags: list[str]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU and peak megabytes. GNU time keeps Python's own memory out of the last."""
    command: list[str | Path] = ["/usr/bin/time", "--format", "%e %U %S %M", ORTX, "coverage", model, *flags]
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if result.returncode > 1:
        raise SystemExit(result.stderr)
    clock, user, system, kilobytes = map(float, result.stderr.splitlines()[-1].split())
    return clock, user + system, kilobytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    models = parser.parse_args().models
    with tempfile.TemporaryDirectory() as folder:
        chain = Path(folder) / "20000_nodes.onnx"
        onnx.save(long_chain(20_000), chain)
        for model in [*models, chain]:
            print(model)
            for flags in FLAGS:
                clock, cpu, memory = map(
                    statistics.median, zip(*(measure(model, flags) for _ in range(RUNS)), strict=True)
                )
                print(f"  {clock:.2f} s, {cpu:.2f} s of CPU, {memory:.0f} MB  {' '.join(flags)}")


if __name__ == "__main__":
    main()
