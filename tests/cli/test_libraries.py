"""However cuDNN fails, the run goes on without it, and doctor and the log say why."""

import os
import shutil

import numpy as np
import pytest
from harness import ORTX, model

# The emulated device runs the planner without a GPU. Where there is one, ORTX_TEST_DEVICE=cuda tries that instead.
DEVICE = ("--device", os.environ.get("ORTX_TEST_DEVICE", "emulated"), "--no-cublas")
PARTS = ("graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled")
NETWORK = model(
    """(float[1, 4, 8, 8] x) => (float[] y) {
        c = Conv(x, w) n = BatchNormalization(c, p, p, p, p) u = ConvTranspose(n, w)
        y = MaxPool<kernel_shape = [2, 2]>(u) }""",
    w=np.linspace(-1, 1, 144, dtype=np.float32).reshape(4, 4, 3, 3),
    p=np.float32([1, 2, 3, 4]),
)


@pytest.fixture
def stand_in(tmp_path):
    folder = tmp_path / "lib"
    folder.mkdir()
    shutil.copy(ORTX.with_name("libstand-in-cudnn.so"), folder / "libcudnn.so.9")
    for part in PARTS:
        shutil.copy(ORTX.with_name("libhide-cudnn.so"), folder / f"libcudnn_{part}.so.9")  # Any library will do.
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    return {**os.environ, "LD_LIBRARY_PATH": path}


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"LD_AUDIT": str(ORTX.with_name("libhide-cudnn.so"))}, "libcudnn.so.9 could not be loaded"),
        (
            {"LD_AUDIT": str(ORTX.with_name("libhide-cudnn_heuristic.so"))},
            "libcudnn_heuristic.so.9 could not be loaded",
        ),
        ({"STAND_IN_FAILURE": "old"}, "found cuDNN 8.9.7"),
        ({"STAND_IN_FAILURE": "new"}, "found cuDNN 10.1.0"),
        ({"STAND_IN_FAILURE": "parts"}, "differ in version"),
        ({"STAND_IN_FAILURE": "handle"}, "while creating a handle: STAND_IN_ERROR"),
        ({"STAND_IN_FAILURE": "stream"}, "while binding a stream: STAND_IN_ERROR"),
        ({"STAND_IN_FAILURE": "plan"}, "while building a plan: STAND_IN_ERROR"),
        ({}, "no exact and deterministic engine"),
    ],
)
def test_every_failure_means_no_cudnn(cli, stand_in, setting, cause):
    env = {**stand_in, **setting}
    result = cli("run", NETWORK, *DEVICE, "--prefer-cudnn", "--no-cpu-fallback", "-v", env=env)
    assert "PASS" in result.stdout and "cuDNN" not in result.stdout
    assert cause in result.stderr and "no node ran on cuDNN" in result.stderr
    (finding,) = [check for check in cli.json("doctor", *DEVICE, env=env)["checks"] if check["component"] == "cuDNN"]
    assert not finding["ok"] and finding["optional"] and cause in finding["detail"]


def test_it_is_opened_only_on_request(cli, stand_in, tmp_path):
    def opens(*arguments):
        return (
            "the stand-in is open"
            in cli(*arguments, *DEVICE, env={**stand_in, "ORTX_CACHE_DIR": str(tmp_path / "cache")}).stderr
        )

    assert not opens("run", NETWORK)
    assert not opens("run", NETWORK, "--tune", "--no-cudnn")
    assert not opens("doctor", "--no-cudnn")
    assert opens("run", NETWORK, "--tune")
    assert not opens("run", NETWORK)  # It could not run, so it did not win.
    assert "contradict" in cli.error("run", NETWORK, "--prefer-cudnn", "--no-cudnn")
