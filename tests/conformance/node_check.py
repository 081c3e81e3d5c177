"""One node, run in ortx against given results or ONNX Runtime's."""

import os
import shutil

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"
ML = "ai.onnx.ml"
# ORTX_TEST_DEVICE=cuda or emulated runs every case there too. Compiling for them all takes minutes.
DEVICES = ["cpu", os.environ.get("ORTX_TEST_DEVICE", "cpu")]


def run_on_devices(cli, *arguments, emulated=False, fallback=False):
    for device in dict.fromkeys([*DEVICES, *["emulated"] * emulated]):
        strict = [] if device == "cpu" or fallback else ["--no-cpu-fallback"]
        assert cli("test", *arguments, "--device", device, *strict).stdout.endswith(" passed, 0 failed, 0 skipped\n")


class NodeCheck:
    def __init__(self, cli, seed):
        self.cli = cli
        self.rng = np.random.default_rng(seed)

    def real(self, *shape, low=-1.0, high=1.0):
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def codes(self, *shape, dtype=np.uint8):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    @staticmethod
    def model(op, inputs, outputs=1, domain=CONTRIB, opset=17, ml_opset=3, constants=(), attributes=(), **named):
        """The model, and what to feed it. An input of None is omitted. `attributes` is for names that are taken."""
        names = [f"x{i}" if value is not None else "" for i, value in enumerate(inputs)]
        given = {i: np.asarray(value) for i, value in enumerate(inputs) if value is not None}
        fed = {names[i]: value for i, value in given.items() if i not in constants}
        results = [f"y{i}" for i in range(outputs)]
        graph = helper.make_graph(
            [helper.make_node(op, names, results, domain=domain, **named, **dict(attributes))],
            "case",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
                for n, v in fed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(value, names[i]) for i, value in given.items() if i in constants],
        )
        opsets = [helper.make_opsetid(*entry) for entry in (("", opset), (CONTRIB, 1), (ML, ml_opset))]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), fed

    def onnxruntime(self, op, inputs, outputs=1, **how):
        model, fed = self.model(op, inputs, outputs, **how)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, fed)

    def __call__(self, op, inputs, outputs=1, expected=None, atol=1e-5, emulated=False, **how):
        if expected is None:
            expected = self.onnxruntime(op, inputs, outputs, **how)
        model, fed = self.model(op, inputs, len(expected), **how)
        shutil.rmtree(self.cli.folder / "case", ignore_errors=True)
        self.cli.case("case", model, fed.values(), expected)
        has_strings = any(getattr(value, "dtype", None) == np.dtype(object) for value in [*fed.values(), *expected])
        run_on_devices(self.cli, "case", "--rtol", 1e-4, "--atol", atol, emulated=emulated, fallback=has_strings)

    def refuses(self, message, op, inputs, outputs=1, code=2, **how):
        model, _ = self.model(op, inputs, outputs, constants=range(len(inputs)), **how)
        assert message in self.cli("run", model, "--device", "cpu", code=code).stderr


def int32(*values):
    return np.array(values, np.int32)
