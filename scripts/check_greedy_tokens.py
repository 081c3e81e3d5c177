"""Checks that `ortx run --steps` gives the greedy tokens of ONNX Runtime's CPU provider, near ties aside.

Each MODEL is a folder that onnxruntime-genai's builder wrote; docs/decoding.md shows how. ONNX Runtime is fed ortx's
tokens one at a time, so a near tie at one step does not hide what happens at the next.
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
SMOLLM2_PROMPT = "504,3575,282,4649,314"  # "The capital of France is"
NEAR_TIE = 2.0**-8  # Of the best score: four to eight steps of float16.


def scores_of_onnxruntime(folder: Path, prompt: list[int], tokens: list[int]) -> Iterator[NDArray[np.float64]]:
    """For each of `tokens`, the scores that it was to be chosen by."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    session = onnxruntime.InferenceSession(folder / decoder["filename"], providers=["CPUExecutionProvider"])
    inputs = {port.name: port for port in session.get_inputs()}
    empty = (1, decoder["num_key_value_heads"], 0, decoder["head_size"])
    caches = {
        name: np.zeros(empty, np.float16 if port.type == "tensor(float16)" else np.float32)
        for name, port in inputs.items()
        if name.startswith("past")
    }
    length = 0
    for new in [prompt, *([token] for token in tokens[:-1])]:
        length += len(new)
        feed = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length - len(new), length)[None],
        }
        logits, *presents = session.run(None, {name: feed[name] for name in feed.keys() & inputs.keys()} | caches)
        names = (port.name.replace("present", "past_key_values") for port in session.get_outputs()[1:])
        caches = dict(zip(names, presents, strict=True))
        yield logits[0, -1].astype(np.float64)


def check(folder: Path, args: argparse.Namespace) -> bool:
    program = args.ortx or ROOT / ("build/ortx-emulated" if args.device == "emulated" else "build/ortx")
    flags = ["--steps", str(args.steps), f"--input=input_ids={args.prompt}", "--device", args.device, "--no-compare"]
    tokens = json.loads(subprocess.check_output([program, "run", folder, *flags, "--format", "json"]))["tokens"]

    prompt = [int(token) for token in args.prompt.split(",")]
    ties = wrong = 0
    for step, (token, scores) in enumerate(zip(tokens, scores_of_onnxruntime(folder, prompt, tokens), strict=True), 1):
        if (best := int(scores.argmax())) != token:
            gap = float(scores[best] - scores[token])
            is_tie = gap <= NEAR_TIE * abs(float(scores[best]))
            ties, wrong = ties + is_tie, wrong + (not is_tie)
            print(f"{folder}: step {step} gives {token}, but ONNX Runtime scores {best} higher by {gap:.3g}")
    print(f"{folder}: {len(tokens) - ties - wrong} the same, {ties} near ties, {wrong} wrong:", *tokens, flush=True)
    return wrong == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--prompt", default=SMOLLM2_PROMPT, help="token numbers, with commas between them")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--device", default="emulated", help="or cuda")
    parser.add_argument("--ortx", type=Path, help="the program, if it is not that of build/")
    args = parser.parse_args()
    failed = [folder for folder in args.models if not check(folder, args)]
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
