"""The smoke test behind scripts/smoke-no-cudnn. Its argument is the folder that holds the binaries."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

IMAGE = "float[2, 16, 12, 12] x"
# Each operator's input, its node, and the shapes of its weights.
OPERATORS: dict[str, tuple[str, str, dict[str, tuple[int, ...]]]] = {
    "Add": (IMAGE, "y = Add(x, w)", {"w": (16, 1, 1)}),
    "LogSoftmax": (IMAGE, "y = LogSoftmax<axis = 1>(x)", {}),
    "ReduceMean": (IMAGE, "axes = Constant<value_ints = [2, 3]>() y = ReduceMean(x, axes)", {}),
    "ReduceSum": (IMAGE, "axes = Constant<value_ints = [1]>() y = ReduceSum(x, axes)", {}),
    "ArgMax": (IMAGE, "y = ArgMax<axis = 1>(x)", {}),
    "ArgMin": (IMAGE, "y = ArgMin<axis = 3>(x)", {}),
    "Conv": (IMAGE, "y = Conv<pads = [1, 1, 1, 1]>(x, w, b)", {"w": (32, 16, 3, 3), "b": (32,)}),
    "MaxPool": (IMAGE, "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(x)", {}),
    "AveragePool": (IMAGE, "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)", {}),
    "LpPool": (IMAGE, "y = LpPool<kernel_shape = [2, 2]>(x)", {}),
    "GlobalAveragePool": (IMAGE, "y = GlobalAveragePool(x)", {}),
    "GlobalMaxPool": (IMAGE, "y = GlobalMaxPool(x)", {}),
    "BatchNormalization": (IMAGE, "v = Abs(w) y = BatchNormalization(x, w, w, w, v)", {"w": (16,)}),
    "LSTM": ("float[7, 2, 16] x", "y = LSTM<hidden_size = 32>(x, w, r)", {"w": (1, 128, 16), "r": (1, 128, 32)}),
}


def write_models(folder: Path) -> list[Path]:
    random = np.random.default_rng(0)
    for name, (port, nodes, weights) in OPERATORS.items():
        kind = "int64" if name.startswith("Arg") else "float"
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> g ({port}) => ({kind}[] y) {{ {nodes} }}')
        for weight, shape in weights.items():
            model.graph.initializer.append(
                numpy_helper.from_array(random.uniform(-0.5, 0.5, shape).astype(np.float32), weight)
            )
        onnx.save(model, folder / f"{name}.onnx")
    return [*(folder / f"{name}.onnx" for name in OPERATORS), Path(__file__).parents[2] / "models/classifier.onnx"]


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


class Smoke:
    def __init__(self, binaries: Path) -> None:
        self.binaries = binaries
        self.hidden = {**os.environ, "LD_AUDIT": str(binaries / "libhide-cudnn.so")}
        self.failures = 0

    def check(self, ok: bool, claim: str, detail: str = "") -> None:
        print(f"{'ok' if ok else 'FAILED':<7} {claim}", flush=True)
        if not ok:
            self.failures += 1
            print(detail)

    def run(self, *words: str | Path, hide: bool = True) -> subprocess.CompletedProcess[str]:
        return subprocess.run(words, env=self.hidden if hide else None, capture_output=True, text=True, check=False)

    def check_hidden(self) -> bool:
        """Gives whether there is a GPU to use."""
        probe = (sys.executable, "-c", "import ctypes; ctypes.CDLL('libcudnn.so.9')")
        installed = self.run(*probe, hide=False).returncode == 0
        refusal = self.run(*probe).stderr
        self.check(
            "OSError" in refusal,
            f"libcudnn.so.9 cannot be loaded ({'it is installed, and hidden' if installed else 'none is installed'})",
            refusal,
        )
        report = json.loads(self.run(self.binaries / "ortx", "doctor", "--format", "json").stdout)
        (cudnn,) = [check for check in report["checks"] if check["component"] == "cuDNN"]
        self.check(
            "libcudnn.so.9 could not be loaded" in cudnn["detail"], "ortx doctor finds no cuDNN", cudnn["detail"]
        )
        return bool(report["gpu_usable"])

    def check_binaries(self) -> None:
        binaries = sorted(path for path in self.binaries.glob("*ortx*") if is_elf(path))
        self.check(self.binaries / "ortx" in binaries, "ortx is among the binaries to check")
        for binary in binaries:
            linked = self.run("ldd", binary, hide=False)
            self.check(
                linked.returncode == 0 and "libcudnn" not in linked.stdout and "libcublas" not in linked.stdout,
                f"{binary.name} links neither cuDNN nor cuBLAS",
                linked.stdout,
            )
        if (self.binaries / "build.ninja").exists():
            self.check_who_reads_headers()

    def check_who_reads_headers(self) -> None:
        """The adapters are left out where the headers are absent, so nothing else may need them."""
        listing = self.run("ninja", "-C", self.binaries, "-t", "deps").stdout
        outsiders = set()
        for entry in listing.strip().split("\n\n"):
            target, *lines = entry.splitlines() or [""]
            headers = [Path(line.strip()) for line in lines]
            theirs = any(
                path.name.startswith(("cudnn", "cublas")) and "libraries" not in path.parts for path in headers
            )
            if theirs and "/cuda_ops/libraries/" not in target and "stand_in_cudnn" not in target:
                outsiders.add(target.split(":")[0])
        self.check(
            bool(listing) and not outsiders,
            "only their adapters, and the tests' stand-in, read their headers",
            "\n".join(outsiders),
        )

    def check_model(self, model: Path, on_gpu: bool) -> None:
        covered = self.run(self.binaries / "ortx", "coverage", model, "--no-cudnn")
        if on_gpu:
            # Asking for cuDNN makes ortx look for it, which a plain run would never do.
            result = self.run(
                self.binaries / "ortx",
                "run",
                model,
                "--device",
                "cuda",
                "--no-cpu-fallback",
                "--prefer-cudnn",
                "--no-cublas",
                "--format",
                "json",
            )
        else:
            result = self.run(
                self.binaries / "ortx-emulated",
                "run",
                model,
                "--device",
                "dry",
                "--no-cpu-fallback",
                "--no-cudnn",
                "--no-compare",
                "--format",
                "json",
            )
        report = json.loads(result.stdout) if result.returncode == 0 else {}
        ok = (
            covered.returncode == 0
            and report.get("kernels", 0) > 0
            and not report["libraries"]
            and (not on_gpu or report["ok"])
        )
        claim = (
            "matches the reference on the GPU"
            if on_gpu
            else "is covered and planned, and its kernels compile for sm_90a"
        )
        self.check(ok, f"{model.stem} {claim}", covered.stdout + result.stdout + result.stderr)


def main() -> int:
    smoke = Smoke(Path(sys.argv[1]).absolute())
    on_gpu = smoke.check_hidden()
    if not on_gpu and not (smoke.binaries / "ortx-emulated").exists():
        print("error: there is no GPU, and a bundle can be tested only on one", file=sys.stderr)
        return 3
    smoke.check_binaries()
    with tempfile.TemporaryDirectory() as folder:
        for model in write_models(Path(folder)):
            smoke.check_model(model, on_gpu)
    half = (
        "Both halves ran: the checks, and the models on the GPU."
        if on_gpu
        else "Only the half that needs no GPU ran: no kernel was run."
    )
    print(f"{'FAILED' if smoke.failures else 'Passed'}. {half}")
    return 1 if smoke.failures else 0


if __name__ == "__main__":
    sys.exit(main())
