"""Quantises two real models in every way that ONNX Runtime offers, and holds ortx to its CPU results.

The models are timm/resnet18.a1_in1k and Xenova/all-MiniLM-L6-v2. Each form must show no gap, and be within a relative
L2 error of 2%, or twice ONNX Runtime's own difference with its optimiser on and off if that is larger. The forms, their
inputs and those results are kept in FOLDER, so a later check of that folder needs no download.
"""

import argparse
import importlib
import json
import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
# Each word is one token.
SENTENCES = [
    "a cat sleeps in the warm kitchen .",
    "the committee put off its vote until the spring .",
    "how much memory does this card have ?",
    "rain is likely tomorrow , so take a coat .",
    "she solved the puzzle in under ten minutes .",
    "fresh bread needs only flour , water , salt and yeast .",
]
LEAST_LIMIT = 0.02

Feed = dict[str, NDArray[np.generic]]


def download(work: Path) -> dict[str, tuple[Path, list[Feed]]]:
    """Each model's file, and samples of its inputs."""
    sys.path.append(str(ROOT / "models"))
    guide = importlib.import_module("make_guide_files")
    guide.fetch_packages(work / "packages", "sympy", "mpmath")
    hub = importlib.import_module("huggingface_hub")
    onnx.save(guide.download_resnet(), work / "resnet18.onnx")
    photos = [{"image": image} for image in guide.write_photos(work / "packages", work)]

    minilm, words = (hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f) for f in ("onnx/model.onnx", "tokenizer.json"))
    (work / "minilm.onnx").write_bytes(Path(minilm).read_bytes())
    vocabulary = json.loads(Path(words).read_bytes())["model"]["vocab"]
    ids = [np.array([[vocabulary[word] for word in f"[CLS] {sentence} [SEP]".split()]]) for sentence in SENTENCES]
    texts = [{"input_ids": row, "attention_mask": row * 0 + 1, "token_type_ids": row * 0} for row in ids]
    return {"resnet18": (work / "resnet18.onnx", photos), "minilm": (work / "minilm.onnx", texts)}


def quantise(form: str, source: Path, target: Path, samples: list[Feed]) -> None:
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    if form == "optimised_dynamic":
        optimised = source.with_suffix(".optimised.onnx")
        optimizer.optimize_model(str(source), opt_level=0).save_model_to_file(str(optimised))
        source = optimised
    if form.endswith("dynamic"):
        quantization.quantize_dynamic(source, target, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
        return
    feeds = iter(samples)
    reader = argparse.Namespace(get_next=lambda: next(feeds, None))
    if form == "qdq":
        quantization.quantize_static(source, target, reader)
    else:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, target, reader, quantization.QuantFormat.QOperator, activation_type=unsigned
        )


def run_onnxruntime(model: Path, feed: Feed, optimises: bool) -> NDArray[np.float32]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or sums saturate on a CPU without VNNI.
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return np.asarray(onnxruntime.InferenceSession(model, options).run(None, feed)[0], np.float32)


def write_cases(folder: Path) -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as work:
        for name, (source, samples) in download(Path(work)).items():
            for form in ("qdq", "qoperator", "dynamic", "optimised_dynamic"):
                case = folder / f"{name}.{form}"
                case.mkdir(parents=True)
                quantise(form, source, case / "model.onnx", samples)
                np.savez(case / "inputs.npz", allow_pickle=False, **samples[3])
                results = [run_onnxruntime(case / "model.onnx", samples[3], optimises) for optimises in (True, False)]
                np.save(case / "onnxruntime.npy", results)


def distance(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def check(case: Path, program: Path, device: str) -> bool:
    has_gaps = subprocess.run([program, "coverage", case], stdout=subprocess.DEVNULL, check=False).returncode != 0
    with tempfile.TemporaryDirectory() as saved:
        flags = ["--data", str(case / "inputs.npz"), "--device", device, "--no-cpu-fallback", "--no-compare"]
        report = subprocess.check_output([program, "run", case, *flags, "--save", saved, "--format", "json"])
        actual = np.load(Path(saved) / f"{json.loads(report)['outputs'][0]['name']}.npy")
    optimised, plain = np.load(case / "onnxruntime.npy")
    error, own = distance(actual, optimised), distance(plain, optimised)
    passes = not has_gaps and error <= max(LEAST_LIMIT, 2 * own)
    print(f"| {case.name} | {error:.2%} | {own:.2%} | {'gaps' if has_gaps else 'passes' if passes else 'FAILS'} |")
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--device", default="cuda", help="or emulated, or cpu")
    parser.add_argument("--ortx", type=Path, help="the program, if it is not that of build/")
    args = parser.parse_args()
    program = args.ortx or ROOT / ("build/ortx-emulated" if args.device == "emulated" else "build/ortx")
    if not args.folder.exists():
        write_cases(args.folder)
    print("| Model | ortx against ONNX Runtime | Its optimiser off against on | |\n|---|---:|---:|---|")
    failed = [case for case in sorted(args.folder.iterdir()) if not check(case, program, args.device)]
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
