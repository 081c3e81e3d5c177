"""Runs each command that docs/guide.md shows with its output, on the real model, and holds the page to the result."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from harness import ORTX, ROOT

EXAMPLES = re.findall(r"```console\n\$ (.*?)\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
# Times, releases and rounding vary between machines, and so does the int8 model, which is calibrated on each.
FIGURES = r"(?<![\w.])-?\d+\.\d+(?:\.\d+|e[-+]\d+)?(?![\w%])|[\d.]+%(?: \(\d+ of)?"
VARYING = re.compile(rf"{FIGURES}|(?<=worst sample: ).*|(?<=shared tensors, on )[^,\n]*")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    environment = os.environ | {"HF_HOME": str(folder / "hub")}
    subprocess.run([sys.executable, ROOT / "models/make_guide_files.py", folder], env=environment, check=True)
    return folder


def test_the_guide_has_its_examples():
    assert {command.split()[1] for command, _ in EXAMPLES} >= {"run", "coverage", "fix", "compare"}


@pytest.mark.parametrize(("command", "shown"), EXAMPLES, ids=[" ".join(c.split()[1:4]) for c, _ in EXAMPLES])
def test_example(files, command, shown):
    result = subprocess.run([ORTX, *shlex.split(command)[1:]], cwd=files, capture_output=True, text=True)
    assert result.returncode == ("FAIL" in shown or "leaves the GPU" in shown), result.stdout + result.stderr
    pattern = ".*".join(map(re.escape, VARYING.sub("#", shown).split("...")))
    assert re.fullmatch(pattern, VARYING.sub("#", result.stdout), re.DOTALL), result.stdout
