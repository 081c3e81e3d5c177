"""What cmake --install leaves."""

import os
import subprocess

from harness import ORTX, ROOT


def test_an_installed_ortx_runs_from_any_place_on_its_own_libraries(tmp_path):
    subprocess.run(
        [ROOT / ".env/bin/cmake", "--install", ORTX.parent, "--prefix", tmp_path / "first"],
        check=True,
        capture_output=True,
    )
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    program = prefix / "bin/ortx"
    env = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    assert str(ROOT / ".env") not in subprocess.check_output(["ldd", program], text=True, env=env)
    subprocess.run(
        [program, "run", ROOT / "models/classifier.onnx", "--device", "cpu"], check=True, capture_output=True, env=env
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

    assert completions("co") == ["compare", "coverage"]
    assert completions("run", "--per") == ["--per-node"]
    assert completions("bench", "--precision", "fp") == ["fp16", "fp32"]
    assert completions("run", "mod") == []  # The shell then offers files.
