"""What each real graph launches on an H100, so that a lost fusion fails a test.

After a change that is meant, run this with ORTX_WRITE_LAUNCH_LISTS=1, and read the difference in git.
"""

import os
from collections import Counter

import onnx
import pytest
from harness import ROOT
from skeletons import TRAFFIC, ZOO, save_hollow


def launch_list(cli, *flags):
    """How often each kernel is launched for each set of operators."""
    report = cli.json("explain", "model.onnx", *flags)
    counts = Counter(
        f"{one['kernel'].split('<')[0]}: {' '.join(sorted(set(one['ops'])))}" for one in report["launches"]
    )
    return [f"{count:4} {launch}" for launch, count in sorted(counts.items())]


def check_pinned(name, lines):
    pinned = ROOT / f"tests/launch_lists/{name}.txt"
    if os.environ.get("ORTX_WRITE_LAUNCH_LISTS"):
        pinned.write_text("\n".join(lines) + "\n")
    assert lines == pinned.read_text().splitlines()


@pytest.mark.parametrize("skeleton", ZOO, ids=lambda path: path.stem)
def test_zoo(cli, skeleton):
    shapes = save_hollow(skeleton, cli.folder)
    lines = []
    for batch in (1, 8):
        flags = [f"--shape={name}={'x'.join(map(str, [batch, *shape[1:]]))}" for name, shape in shapes.items()]
        lines += [f"fp16, batch {batch}", *launch_list(cli, "--precision", "fp16", *flags)]
    check_pinned(skeleton.stem, lines)


@pytest.mark.parametrize("skeleton", TRAFFIC, ids=lambda path: path.stem)
def test_traffic(cli, skeleton):
    save_hollow(skeleton, cli.folder)
    inputs = onnx.load(cli.folder / "model.onnx", load_external_data=False).graph.input
    axes = {axis.dim_param for port in inputs for axis in port.type.tensor_type.shape.dim}
    lines = ["fp16, guessed sizes", *launch_list(cli, "--precision", "fp16")]
    if "past_sequence_length" in axes:
        lines += ["fp16, one token", *launch_list(cli, "--precision", "fp16", "--dim", "sequence_length=1")]
    check_pinned(skeleton.stem, lines)
