"""What each real graph launches on an H100, so that a lost fusion fails a test.

After a change that is meant, run this with ORTX_WRITE_LAUNCH_LISTS=1, and read the difference in git.
"""

import os
from collections import Counter

import pytest
from harness import ROOT
from skeletons import ZOO, save_hollow


def launch_list(cli, *flags):
    """How often each kernel is launched for each set of operators."""
    report = cli.json("explain", "model.onnx", *flags)
    counts = Counter(
        f"{one['kernel'].split('<')[0]}: {' '.join(sorted(set(one['ops'])))}" for one in report["launches"]
    )
    return [f"{count:4} {launch}" for launch, count in sorted(counts.items())]


@pytest.mark.parametrize("skeleton", ZOO, ids=lambda path: path.stem)
def test_zoo(cli, skeleton):
    shapes = save_hollow(skeleton, cli.folder)
    lines = []
    for batch in (1, 8):
        flags = [f"--shape={name}={'x'.join(map(str, [batch, *shape[1:]]))}" for name, shape in shapes.items()]
        lines += [f"fp16, batch {batch}", *launch_list(cli, "--precision", "fp16", *flags)]
    pinned = ROOT / f"tests/launch_lists/{skeleton.stem}.txt"
    if os.environ.get("ORTX_WRITE_LAUNCH_LISTS"):
        pinned.write_text("\n".join(lines) + "\n")
    assert lines == pinned.read_text().splitlines()
