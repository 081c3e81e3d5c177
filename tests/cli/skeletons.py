"""The zoo and traffic graphs as models that can be planned. Their weights are a sparse file.

Vectors of floats are ones, since the planner looks at the scale of a norm.
"""

import json
import math

import numpy as np
import onnx
from harness import ROOT

ZOO = sorted((ROOT / "models/zoo").glob("*.skeleton"))
TRAFFIC = sorted((ROOT / "models/traffic").glob("*.skeleton"))


def save_hollow(skeleton, folder):
    model = onnx.load_from_string(skeleton.read_bytes())
    notes = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    hollow = notes["weights"] if skeleton in ZOO else json.loads(model.metadata_props[-1].value)
    end = 0
    for tensor in model.graph.initializer:
        if tensor.name not in hollow:
            continue
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if len(tensor.dims) == 1 and dtype.kind == "f":
            tensor.raw_data = np.ones(tensor.dims[0], dtype).tobytes()
        else:
            length = math.prod(tensor.dims) * dtype.itemsize
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in dict(location="weights.data", offset=end, length=length).items():
                tensor.external_data.add(key=key, value=str(value))
            end += length + -length % 4096
    with (folder / "weights.data").open("wb") as weights:
        weights.truncate(end)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return notes.get("inputs", {})
