"""Builds a stand-in for NVIDIA's driver."""

import os
import re
import subprocess

from harness import ORTX, ROOT

COMPILER = ROOT / ".env/bin/x86_64-conda-linux-gnu-gcc"


def build_library(path, *words, source=None):
    subprocess.run([COMPILER, "-shared", "-fPIC", "-o", path, *words], input=source, text=True, check=True)


def with_stand_in_driver(folder, archs=(90,), version=13000, largest_cluster=16, client=ORTX):
    """The environment of a machine that has a GPU of each architecture."""
    source = (ROOT / "tests/tools/stand_in_driver.c").read_text()
    opened = {name.decode() for name in re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", client.read_bytes())}
    source += "".join(f"int {name}(void) {{ return 0; }}\n" for name in opened if f"int {name}(" not in source)
    macros = {"ARCHS": ",".join(map(str, archs)), "VERSION": version, "LARGEST_CLUSTER": largest_cluster}
    build_library(folder / "libcuda.so.1", *(f"-D{k}={v}" for k, v in macros.items()), "-x", "c", "-", source=source)
    return {**os.environ, "LD_LIBRARY_PATH": str(folder)}
