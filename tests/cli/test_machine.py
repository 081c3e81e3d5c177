"""A driver, a GPU or an NVRTC that will not do, over a stand-in driver."""

import os
import re
import subprocess

import pytest
from harness import ORTX, ROOT

COMPILER = ROOT / ".env/bin/x86_64-conda-linux-gnu-gcc"
MODEL = ROOT / "models/classifier.onnx"
ANSWERS = {
    "cuDriverGetVersion": "int* version) { *version = VERSION;",
    "cuDeviceGetCount": "int* count) { *count = 1;",
    # 75 and 76 are the two parts of the compute capability.
    "cuDeviceGetAttribute": "int* value, int name) { *value = name == 75 ? ARCH / 10 : name == 76 ? ARCH % 10 : 1;",
}


def machine(folder, version, arch, has_nvrtc=True):
    def build(name, *words, source=None):
        subprocess.run(
            [COMPILER, "-shared", "-fPIC", "-nostdlib", "-o", folder / name, *words],
            input=source,
            text=True,
            check=True,
        )

    names = {name.decode() for name in re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", ORTX.read_bytes())}
    source = "".join(f"int {name}({ANSWERS.get(name, 'void) {')} return 0; }}\n" for name in names)
    build("libcuda.so.1", f"-DVERSION={version}", f"-DARCH={arch}", "-x", "c", "-", source=source)
    if has_nvrtc:
        return {**os.environ, "LD_LIBRARY_PATH": str(folder)}
    build("hide.so", '-DHIDDEN="libnvrtc"', ROOT / "tests/tools/hide_library.cpp")
    return {**os.environ, "LD_LIBRARY_PATH": str(folder), "LD_AUDIT": str(folder / "hide.so")}


@pytest.mark.parametrize(
    ("parts", "advice"),
    [
        ((12040, 90), "supports CUDA 12.4, and ortx needs 13.0; update it to version 580"),
        ((13000, 75), "is sm_75, and ortx needs sm_80"),
        ((13000, 90, False), "install NVRTC 13"),
    ],
)
def test_each_gets_a_message_that_says_what_to_do(cli, parts, advice):
    env = machine(cli.folder, *parts)
    assert advice in cli.error("run", MODEL, "--device", "cuda", env=env, code=3)
    assert advice in cli("run", MODEL, env=env).stderr
    assert advice in cli("doctor", "--no-cudnn", "--no-cublas", env=env).stdout


def test_a_gpu_that_is_not_there_is_named(cli):
    env = machine(cli.folder, 13000, 90)
    assert "no cuda:1: this machine has 1 GPU" in cli.error("run", MODEL, "--device", "cuda:1", env=env, code=3)
