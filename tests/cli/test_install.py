"""What cmake --install leaves."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ORTX, ROOT

TOOLS = ROOT / ".env/bin"
ENV = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([TOOLS / "cmake", "--install", ORTX.parent, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved")


def test_a_c_program_outside_the_checkout_builds_and_runs(prefix, tmp_path, cli):
    shutil.copytree(ROOT / "examples", tmp_path / "source")
    settings = {
        "CMAKE_PREFIX_PATH": prefix,
        "CMAKE_C_COMPILER": TOOLS / "x86_64-conda-linux-gnu-gcc",
        "CMAKE_C_FLAGS": "-std=c99 -pedantic -Wall -Wextra -Werror",
        "CMAKE_MAKE_PROGRAM": TOOLS / "ninja",
    }
    for words in (
        ["-GNinja", "-Ssource", "-Bbuilt", *(f"-D{k}={v}" for k, v in settings.items())],
        ["--build", "built"],
    ):
        subprocess.run([TOOLS / "cmake", *words], cwd=tmp_path, check=True)

    encoder = ROOT / "models/encoder.onnx"
    result = subprocess.run(
        [tmp_path / "built/run", encoder, "5", "device=cpu"], capture_output=True, text=True, env=ENV
    )
    assert (result.returncode, result.stderr) == (0, "")
    expected = cli.outputs(encoder, "--dim", "sequence=5", "--input", "input_ids=1")["hidden"]
    assert result.stdout.split()[:3] == ["hidden:", str(expected.nbytes), "bytes"]
    assert [float(word) for word in result.stdout.split()[3:]] == pytest.approx(expected.flat[:4], rel=1e-5)


def test_the_c_library_shares_no_name_with_a_programs_own_libraries(prefix):
    listing = subprocess.check_output(["ldd", prefix / "lib/libortx.so"], text=True, env=ENV)
    assert str(ROOT / ".env") not in listing
    needed = [Path(word) for word in listing.split() if word.startswith(str(prefix)) and "libgcc_s" not in word]
    assert {"libortx-stdc++.so.6", "libortx-onnx.so"} <= {path.name for path in needed}
    assert all(path.name.startswith("libortx-") for path in needed)
    symbols = subprocess.check_output(
        [TOOLS / "x86_64-conda-linux-gnu-nm", "-Dj", "--defined-only", *needed], text=True
    )
    assert [name for name in symbols.split() if name.startswith("_Z")] == []


def test_an_installed_ortx_runs_from_any_place_on_its_own_libraries(prefix):
    program = prefix / "bin/ortx"
    assert str(ROOT / ".env") not in subprocess.check_output(["ldd", program], text=True, env=ENV)
    subprocess.run(
        [program, "run", ROOT / "models/classifier.onnx", "--device", "cpu"], check=True, capture_output=True, env=ENV
    )
    assert (prefix / "lib/libortx_ep.so").is_file()
    licences = dict(line.split(" ", 1) for line in (prefix / "lib/ortx/licenses/index.txt").read_text().splitlines())
    assert {"libonnx", "libprotobuf", "libabseil", "libstdcxx", "eigen", "cli11"} <= licences.keys()
    assert licences["libonnx"].endswith(": Apache-2.0")
    assert "python" not in licences
    assert "GCC RUNTIME LIBRARY EXCEPTION" in next(prefix.glob("lib/ortx/licenses/libstdcxx/*")).read_text()
    assert r"\-\-per\-node" in (prefix / "share/man/man1/ortx.1").read_text()

    def completions(*words):
        script = f'. "$0"; COMP_WORDS=(ortx "$@"); COMP_CWORD={len(words)}; _ortx; echo "${{COMPREPLY[*]}}"'
        return subprocess.check_output(
            ["bash", "-c", script, prefix / "share/bash-completion/completions/ortx", *words], text=True
        ).split()

    assert completions("co") == ["compare", "coverage", "compile"]
    assert completions("run", "--per") == ["--per-node"]
    assert completions("bench", "--precision", "fp") == ["fp16", "fp32"]
    assert completions("run", "mod") == []  # The shell then offers files.
