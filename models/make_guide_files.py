"""Writes the files that docs/guide.md works with: ResNet-18, an int8 form, a damaged copy of that, photos and labels.

The weights are timm/resnet18.a1_in1k, the labels are timm's, and the photos are scikit-image's. Those packages are
fetched into a temporary folder, and PyTorch is not needed.
"""

import argparse
import importlib
import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DATA_PACKAGES = ["timm==1.0.22", "scikit-image==0.25.2", "safetensors", "pillow"]
PHOTOS = [
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "grass.png", "gravel.png",
    "hubble_deep_field.jpg", "motorcycle_left.png", "retina.jpg", "rocket.jpg",
]  # fmt: skip
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
DAMAGED_LAYER = "layer3.0.conv2"


class ResNet:
    """The graph, with each batch norm folded into its convolution, as exporters write it."""

    def __init__(self, state: dict[str, np.ndarray]) -> None:
        self.state = state
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, op: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"{name}.output"], name, **attributes))
        return f"{name}.output"

    def parameters(self, name: str, weight: np.ndarray, bias: np.ndarray) -> list[str]:
        names = [f"{name}.weight", f"{name}.bias"]
        self.weights += map(numpy_helper.from_array, (weight, bias), names)
        return names

    def conv(self, x: str, name: str, norm: str, stride: int = 1) -> str:
        gain = self.state[f"{norm}.weight"] / np.sqrt(self.state[f"{norm}.running_var"] + np.float32(1e-5))
        weight = self.state[f"{name}.weight"] * gain[:, None, None, None]
        bias = self.state[f"{norm}.bias"] - self.state[f"{norm}.running_mean"] * gain
        window = list(weight.shape[2:])
        inputs = [x, *self.parameters(name, weight, bias)]
        return self.node("Conv", name, inputs, kernel_shape=window, pads=[window[0] // 2] * 4, strides=[stride] * 2)

    def block(self, x: str, name: str) -> str:
        narrows = f"{name}.downsample.0.weight" in self.state
        y = self.node("Relu", f"{name}.act1", [self.conv(x, f"{name}.conv1", f"{name}.bn1", 2 if narrows else 1)])
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2")
        if narrows:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return self.node("Relu", f"{name}.act2", [self.node("Add", f"{name}.add", [y, x])])

    def model(self) -> onnx.ModelProto:
        x = self.node("Relu", "act1", [self.conv("image", "conv1", "bn1", 2)])
        x = self.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
        for name in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
            x = self.block(x, name)
        x = self.node("Flatten", "flatten", [self.node("GlobalAveragePool", "pool", [x])])
        self.node("Gemm", "fc", [x, *self.parameters("fc", self.state["fc.weight"], self.state["fc.bias"])], transB=1)
        self.nodes[-1].output[0] = "logits"

        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])
        graph = helper.make_graph(self.nodes, "resnet18", [image], [logits], self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 22)])


def write_photos(packages: Path, folder: Path) -> list[np.ndarray]:
    """Saves each photo as 256 by 256 pixels, and gives the middle of each as the model takes it."""
    images, operations = map(importlib.import_module, ("PIL.Image", "PIL.ImageOps"))
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    inputs = []
    for name in PHOTOS:
        photo = operations.fit(images.open(packages / "skimage/data" / name).convert("RGB"), (256, 256))
        photo.save(folder / "photos" / Path(name.replace("chelsea", "cat")).with_suffix(".png"))
        pixels = (np.asarray(photo)[16:240, 16:240] / 255 - MEAN) / DEVIATION
        inputs.append(pixels.transpose(2, 0, 1)[None].astype(np.float32))
    return inputs


def write_labels(packages: Path, path: Path) -> None:
    lists = packages / "timm/data/_info"
    names = dict(line.split("\t") for line in (lists / "imagenet_synset_to_lemma.txt").read_text().splitlines())
    path.write_text("".join(names[synset] + "\n" for synset in (lists / "imagenet_synsets.txt").read_text().split()))


def quantize(source: Path, target: Path, inputs: list[np.ndarray]) -> None:
    from onnxruntime import quantization

    feeds = iter({"image": image} for image in inputs)
    reader = argparse.Namespace(get_next=lambda: next(feeds, None))
    logging.disable(logging.WARNING)  # It advises a preprocessing that this graph does not need.
    quantization.quantize_static(source, target, reader, per_channel=True)


def damage(source: Path, target: Path) -> None:
    """Puts one layer's scales in the wrong order, as a faulty converter might."""
    model = onnx.load(source)
    (scales,) = (tensor for tensor in model.graph.initializer if tensor.name == f"{DAMAGED_LAYER}.weight_scale")
    scales.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scales)[::-1].copy(), scales.name))
    onnx.save(model, target)


def fetch_packages(folder: Path, *others: str) -> None:
    """Makes the data packages and `others` importable, without their dependencies, and Hugging Face's client too."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", str(folder)]
    subprocess.run([*install, "--no-deps", *DATA_PACKAGES, *others], check=True)
    subprocess.run([*install, "--no-warn-conflicts", "huggingface_hub"], check=True)
    sys.path.append(str(folder))


def download_resnet() -> onnx.ModelProto:
    hub, safetensors = map(importlib.import_module, ("huggingface_hub", "safetensors.numpy"))
    return ResNet(safetensors.load_file(hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))).model()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as packages:
        fetch_packages(Path(packages))
        resnet = download_resnet()
        inputs = write_photos(Path(packages), folder)
        write_labels(Path(packages), folder / "labels.txt")

    onnx.save(resnet, folder / "resnet18.onnx")
    quantize(folder / "resnet18.onnx", folder / "int8.onnx", inputs)
    damage(folder / "int8.onnx", folder / "damaged.onnx")


if __name__ == "__main__":
    main()
