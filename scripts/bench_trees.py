"""Times a tree ensemble from host memory to host memory: in ortx, and in ONNX Runtime on every core of the CPU."""

import argparse
import json
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

FEATURES = 50


def random_forest(trees: int, depth: int, rows: int) -> onnx.ModelProto:
    """Full trees that split on normally distributed features."""
    rng = np.random.default_rng(0)
    size = 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    is_leaf = node >= size // 2
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": rng.integers(0, FEATURES, node.size),
        "nodes_values": rng.normal(size=node.size),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        "target_treeids": tree[is_leaf],
        "target_nodeids": node[is_leaf],
        "target_ids": 0 * tree[is_leaf],
        "target_weights": rng.normal(size=is_leaf.sum()) / trees,
    }
    attributes = {name: column.tolist() for name, column in columns.items()}
    regressor = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **attributes)
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [rows, FEATURES])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [rows, 1])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(helper.make_graph([regressor], "forest", [x], [y]), opset_imports=opsets, ir_version=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ortx", default="ortx")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()

    model = random_forest(arguments.trees, arguments.depth, arguments.rows)
    x = np.random.default_rng(1).normal(size=(arguments.rows, FEATURES)).astype(np.float32)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (y,) = session.run(None, {"x": x})
    theirs = 1000 * statistics.median(timeit.repeat(lambda: session.run(None, {"x": x}), number=1, repeat=9))

    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "test_data_set_0")
        data.mkdir()
        onnx.save(model, data.parent / "model.onnx")
        onnx.save_tensor(numpy_helper.from_array(x), data / "input_0.pb")
        onnx.save_tensor(numpy_helper.from_array(y), data / "output_0.pb")
        device = ["--device", arguments.device]
        subprocess.run([arguments.ortx, "test", folder, "--atol", "1e-5", *device], check=True)
        bench = [arguments.ortx, "bench", data.parent / "model.onnx", "--data", data, "--format", "json", *device]
        ours = json.loads(subprocess.check_output(bench))["end_to_end_ms"]
    print(f"ONNX Runtime {theirs:.1f} ms, ortx {ours:.2f} ms: {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
