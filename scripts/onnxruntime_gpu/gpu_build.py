"""Runs a script against a release of onnxruntime-gpu, on a machine that needs no GPU and no NVIDIA library."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = Path(sys.prefix) / "bin"
# The CUDA 12 builds look the driver's functions up as they load. The toolkit's stub has them all.
DRIVER_STUB = Path(sys.prefix) / f"targets/{os.uname().machine}-linux/lib/stubs/libcuda.so"
INSIDE = "ORTX_INSIDE_GPU_BUILD"
NVIDIA_LIBRARY = re.compile(r"\[(lib(?:cu|nv)\w*\.so[.\d]*)\]")
NVIDIA_SYMBOL = re.compile(r" U (_*cu\w+|nvrtc\w+|\w+_INTERNAL|\w*Infer\w+|get\w*PluginRegistry)\b")
# Recent builds open these, and find cuDNN's functions, by name.
OPENED_LATER = {"libcudnn.so.9", "libcufft.so.12"}
LOOKED_UP_LATER = re.compile(rb"cudnn[A-Z]\w+(?=\0)")


def tool_output(name: str, *arguments: str | Path) -> str:
    command = [TOOLS / f"{os.uname().machine}-conda-linux-gnu-{name}", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_stand_ins(package: Path, folder: Path) -> None:
    """Fills `folder` with one library, under the name of each NVIDIA library that the providers load."""
    providers = sorted(package.glob("onnxruntime/capi/libonnxruntime_providers_*.so"))
    symbols = set(NVIDIA_SYMBOL.findall(tool_output("nm", "--dynamic", *providers)))
    symbols |= {name.decode() for provider in providers for name in LOOKED_UP_LATER.findall(provider.read_bytes())}
    idle = folder / "idle.c"
    idle.write_text("".join(f"__attribute__((weak)) long {name}(void) {{ return 0; }}\n" for name in sorted(symbols)))
    library = folder / "stand_in.so"
    tool_output("gcc", "-shared", "-fPIC", HERE / "pretend_gpu.c", idle, "-o", library)
    for name in set(NVIDIA_LIBRARY.findall(tool_output("readelf", "--dynamic", *providers))) | OPENED_LATER:
        (folder / name).symlink_to(library)
    (folder / "libcuda.so.1").unlink(missing_ok=True)
    (folder / "libcuda.so.1").symlink_to(DRIVER_STUB)


def run_with(version: str, work: Callable[[], None]) -> None:
    """Starts this script again with that release as `onnxruntime`, and there calls `work`."""
    if INSIDE in os.environ:
        work()
        return
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder) / "package"
        install = ["install", "--quiet", "--no-deps", "--target", str(package), f"onnxruntime-gpu=={version}"]
        if subprocess.run([sys.executable, "-m", "pip", *install], check=False).returncode != 0:
            sys.exit(f"cannot install onnxruntime-gpu {version}")
        make_stand_ins(package, Path(folder))
        environment = os.environ | {INSIDE: "1", "PYTHONPATH": str(package), "LD_LIBRARY_PATH": folder}
        child = subprocess.run(
            [sys.executable, *sys.argv], env=environment, stderr=subprocess.PIPE, text=True, check=False
        )
    if child.returncode != 0:
        sys.exit(f"{child.stderr}onnxruntime-gpu {version} ended with status {child.returncode}")
