"""What all commands share: flags, exit codes and the terminal."""

import os
import pty
import re
import subprocess

import pytest
from harness import NO_GPU, ORTX, ROOT, model

NEG = model("(float[batch,4] x) => (float[batch,4] y) { y = Neg(x) }")


def test_version(cli):
    assert re.fullmatch(r"ortx \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_no_command_shows_the_help(cli):
    assert "coverage" in cli(code=2).stderr


@pytest.mark.parametrize("command", ["run", "test", "bench", "doctor"])
def test_every_flag_is_documented(cli, command):
    flags = set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout))
    assert flags - set(re.findall(r"--[a-z-]+", (ROOT / "docs/cli.md").read_text())) == set()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--frobnicate"], "--frobnicate"),
        (["other.onnx"], "other.onnx"),
        (["--device", "tpu"], '"tpu" is not one of'),
        (["--device", "cuda:-1"], '"cuda:-1" is not one of'),
        (["--precision", "int8"], '--precision: "int8"'),
        (["--format", "xml"], '--format: "xml"'),
        (["--memory-limit", "lots"], '--memory-limit: "lots"'),
        (["--memory-limit", "99999999999T"], "not an amount of memory"),
        (["--rtol", "-1"], '--rtol: "-1"'),
        (["--atol", "nan"], '--atol: "nan"'),
        (["--seed", "1.5"], '--seed: "1.5"'),
        (["--scale", "1/0"], '--scale: "1/0"'),
    ],
)
def test_bad_flag(cli, flags, words):
    assert words in cli.error("run", NEG, *flags)


@pytest.mark.parametrize("flags", [["--precision", "FP16"], ["--precision=half"], ["--no-cudnn", "--tune", "-vv"]])
def test_flags_as_people_type_them(cli, flags):
    assert cli.json("run", NEG, "--device", "CPU", *flags)["precision"] == "model"


@pytest.mark.parametrize(
    ("text", "size"), [("4k", 4096), ("4KiB", 4096), ("4 kB", 4000), ("0.5M", 1 << 19), ("100", 100)]
)
def test_amounts_of_memory(cli, text, size):
    flags = ["run", NEG, "--device", "cpu", "--max-tensor-size", text, "--dim"]
    cli(*flags, f"batch={size // 16}")
    assert "--max-tensor-size" in cli.error(*flags, f"batch={size // 16 + 1}")


def test_auto_says_why_it_takes_the_cpu(cli):
    assert "no GPU" in cli("run", NEG, env=NO_GPU).stderr
    assert cli("run", NEG, "-q", env=NO_GPU).stderr == ""


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize("flags", [["--device", "cuda"], ["--device", "cuda:1"], ["--no-cpu-fallback"]])
def test_a_missing_gpu_that_was_demanded(cli, command, flags):
    cli.error(command, NEG, *flags, code=3, env=NO_GPU)


def test_doctor_says_what_is_missing(cli):
    report = cli.json("doctor", env=NO_GPU)
    assert report["gpu_usable"] is False
    assert any(check["component"] == "NVRTC" and check["ok"] for check in report["checks"])
    missing = [check for check in report["checks"] if not check["ok"]]
    assert missing[0]["detail"] in cli("doctor", env=NO_GPU).stdout


def test_an_unknown_operator_is_a_finding(cli):
    unknown = model("(float[1] x) => (float[1] y) { y = custom.Frobnicate(x) }")
    unknown.opset_import.add(domain="custom", version=1)
    assert "Frobnicate" in cli.error("run", unknown, code=1)


def test_names_cannot_drive_the_terminal(cli):
    name = "é\x1b[2J\x9b\u202e\nverdict"
    hostile = model("(float[1] x) => (float[1] y) { y = Neg(x) }")
    hostile.graph.output[0].name = hostile.graph.node[0].output[0] = name
    assert r"é\x1b[2J\x9b\u202e\nverdict" in cli("run", hostile).stdout
    assert cli("run", hostile, "--format", "json").stdout.isascii()
    assert cli.json("run", hostile)["outputs"][0]["name"] == name


def test_progress_shows_only_on_a_terminal(cli):
    assert cli("run", NEG, "--device", "cpu").stderr == ""
    screen, terminal = pty.openpty()
    command = [ORTX, "run", "model.onnx", "--device", "cpu"]
    subprocess.run(command, cwd=cli.folder, stdout=subprocess.PIPE, stderr=terminal, env={"TERM": "xterm"}, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"running the reference" in shown
    assert shown.endswith(b"\r\x1b[K")
