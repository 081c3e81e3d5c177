#!/usr/bin/env python3
"""Writes the example models beside this script, or into the folder given. Their weights are seeded random numbers."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

Port = tuple[str, int, Sequence[int | str]]


class Builder:
    """Collects nodes and weights. Each value is named after the node that makes it."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.rng = np.random.default_rng(0)

    def op(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, values: npt.NDArray[Any]) -> str:
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def random(self, name: str, shape: Sequence[int], fan_in: int = 1) -> str:
        return self.constant(name, (self.rng.standard_normal(shape) / np.sqrt(fan_in)).astype(np.float32))

    def conv(self, name: str, x: str, inputs: int, outputs: int, size: int = 3) -> str:
        weight = self.random(f"{name}.weight", [outputs, inputs, size, size], inputs * size * size)
        return self.op("Conv", name, x, weight, self.random(f"{name}.bias", [outputs], 100), pads=[size // 2] * 4)

    def linear(self, name: str, x: str, inputs: int, outputs: int) -> str:
        product = self.op("MatMul", f"{name}.product", x, self.random(f"{name}.weight", [inputs, outputs], inputs))
        return self.op("Add", name, product, self.random(f"{name}.bias", [outputs], 100))

    def norm(self, name: str, x: str, width: int) -> str:
        scale = self.constant(f"{name}.scale", np.ones(width, np.float32))
        return self.op("LayerNormalization", name, x, scale, self.random(f"{name}.bias", [width], 100))

    def model(self, name: str, opset: int, inputs: Sequence[Port], outputs: Sequence[Port]) -> onnx.ModelProto:
        ports = ([helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs))
        graph = helper.make_graph(self.nodes, name, next(ports), next(ports), self.weights)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])


def classifier() -> onnx.ModelProto:
    """An image classifier at opset 22, which gave Conv and the pools new versions."""
    b = Builder()
    x = b.op("Relu", "relu1", b.conv("conv1", "image", 3, 16))
    x = b.op("MaxPool", "pool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = b.op("Relu", "relu2", b.conv("conv2", x, 16, 32))
    x = b.op("Flatten", "features", b.op("GlobalAveragePool", "average", x))
    x = b.op("LogSoftmax", "log_probabilities", b.linear("head", x, 32, 10))
    b.op("ArgMax", "label", x, axis=1, keepdims=0)
    outputs: list[Port] = [(x, TensorProto.FLOAT, ["batch", 10]), ("label", TensorProto.INT64, ["batch"])]
    return b.model("classifier", 22, [("image", TensorProto.FLOAT, ["batch", 3, 32, 32])], outputs)


def encoder() -> onnx.ModelProto:
    """One transformer layer over token ids, with attention spelt out as exporters do."""
    b = Builder()
    vocabulary, width, heads = 100, 32, 2
    x = b.op("Gather", "embedded", b.random("embedding", [vocabulary, width]), "input_ids")
    by_head = b.constant("by_head", np.array([0, 0, heads, width // heads]))

    def project(name: str, order: list[int]) -> str:
        split = b.op("Reshape", f"{name}.split", b.linear(name, x, width, width), by_head)
        return b.op("Transpose", f"{name}.heads", split, perm=order)

    scores = b.op("MatMul", "scores", project("query", [0, 2, 1, 3]), project("key", [0, 2, 3, 1]))
    scores = b.op("Mul", "scaled", scores, b.constant("scale", np.array((width // heads) ** -0.5, np.float32)))
    keep = b.op("Unsqueeze", "mask.rows", "attention_mask", b.constant("mask.axes", np.array([1, 2])))
    zero, lowest = (b.constant(n, np.array(v, np.float32)) for n, v in [("zero", 0), ("lowest", np.finfo("f").min)])
    bias = b.op("Where", "mask.bias", b.op("Cast", "mask.keep", keep, to=TensorProto.BOOL), zero, lowest)
    weights = b.op("Softmax", "weights", b.op("Add", "masked", scores, bias))
    mixed = b.op("MatMul", "mixed", weights, project("value", [0, 2, 1, 3]))
    mixed = b.op("Transpose", "mixed.tokens", mixed, perm=[0, 2, 1, 3])
    mixed = b.op("Reshape", "mixed.joined", mixed, b.constant("by_token", np.array([0, 0, width])))
    x = b.norm("norm", b.op("Add", "residual1", x, b.linear("output", mixed, width, width)), width)
    wide = b.op("Gelu", "gelu", b.linear("up", x, width, 2 * width))
    x = b.norm("hidden", b.op("Add", "residual2", x, b.linear("down", wide, 2 * width, width)), width)
    inputs: list[Port] = [(name, TensorProto.INT64, ["batch", "sequence"]) for name in ("input_ids", "attention_mask")]
    return b.model("encoder", 20, inputs, [(x, TensorProto.FLOAT, ["batch", "sequence", width])])


def upscaler() -> onnx.ModelProto:
    """Doubles an image of any size, with DepthToSpace as its last step."""
    b = Builder()
    x = b.op("Tanh", "tanh", b.conv("conv1", "image", 3, 16, size=5))
    x = b.op("DepthToSpace", "upscaled", b.conv("conv2", x, 16, 12), blocksize=2, mode="CRD")
    output: Port = (x, TensorProto.FLOAT, ["batch", 3, "2*height", "2*width"])
    return b.model("upscaler", 17, [("image", TensorProto.FLOAT, ["batch", 3, "height", "width"])], [output])


EXAMPLES: list[Callable[[], onnx.ModelProto]] = [classifier, encoder, upscaler]

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for make in EXAMPLES:
        example = make()
        onnx.checker.check_model(example, full_check=True)
        onnx.save(example, folder / f"{make.__name__}.onnx")
