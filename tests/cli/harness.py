"""Small models from text, and ortx run on them as a user would."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

ROOT = Path(__file__).parents[2]
ORTX = Path(os.environ.get("ORTX", ROOT / "build/ortx"))
# The same program with the test-only devices. tests/tools/faulty_device.cpp says what --device faulty does.
EMULATED = ORTX.with_name("ortx-emulated")
NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


def model(graph, opset=21, **weights):
    """A node is named after its first output."""
    result = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')
    result.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items())
    name_nodes(result.graph)
    return result


def name_nodes(graph):
    for node in graph.node:
        node.name = node.output[0]
        for attribute in node.attribute:
            name_nodes(attribute.g)


def floats(*values):
    return np.array(values, np.float32)


def proto_of(value):
    if isinstance(value, list):
        return numpy_helper.from_list(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


class Cli:
    """Runs commands in a scratch folder. A model among the arguments is saved there first."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, code=0, env=None):
        words = [self.save(word) if isinstance(word, onnx.ModelProto) else str(word) for word in arguments]
        program = (
            EMULATED if any(word.startswith(("faulty", "emulated", "planted-", "dry")) for word in words) else ORTX
        )
        result = subprocess.run(
            [program, *words], cwd=self.folder, capture_output=True, text=True, env=env, timeout=300
        )
        assert result.returncode in np.atleast_1d(code), result.stdout + result.stderr
        return result

    def save(self, proto, name="model.onnx"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(proto.SerializeToString())
        return name

    def json(self, *arguments, **how):
        report = json.loads(self(*arguments, "--format", "json", **how).stdout)
        assert report["schema"] == 1
        return report

    def error(self, *arguments, code=2, **how):
        """The one line that a refusal prints."""
        result = self(*arguments, code=code, **how)
        assert result.stdout == ""
        (line,) = result.stderr.splitlines()
        assert line.startswith("error: ")
        return line

    def outputs(self, proto, *flags):
        self("run", proto, "--device", "cpu", "--save", "out", *flags)
        return {path.stem: np.load(path) for path in (self.folder / "out").iterdir()}

    def inputs(self, proto, *flags):
        """The values that a run feeds to a model."""
        echo = onnx.ModelProto()
        echo.CopyFrom(proto)
        echo.graph.output.extend(proto.graph.input)
        return self.outputs(echo, *flags)

    def case(self, name, proto, inputs, outputs, data_set=0):
        self.save(proto, f"{name}/model.onnx")
        for role, values in (("input", inputs), ("output", outputs)):
            for index, value in enumerate(values):
                self.save(proto_of(value), f"{name}/test_data_set_{data_set}/{role}_{index}.pb")
