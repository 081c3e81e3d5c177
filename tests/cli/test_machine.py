"""Drivers, GPUs and an NVRTC that will not do, or only just, over a stand-in driver."""

import pytest
from harness import ROOT, model
from stand_in_driver import build_library, with_stand_in_driver

MODEL = ROOT / "models/classifier.onnx"
NO_LIBRARIES = ("--no-cudnn", "--no-cublas")


def machine(folder, version, arch, has_nvrtc=True):
    env = with_stand_in_driver(folder, [arch], version)
    if has_nvrtc:
        return env
    build_library(folder / "hide.so", "-nostdlib", '-DHIDDEN="libnvrtc"', ROOT / "tests/tools/hide_library.cpp")
    return {**env, "LD_AUDIT": str(folder / "hide.so")}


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


@pytest.mark.parametrize(("archs", "usable"), [((75, 90), 1), ((90, 75), 0)])
def test_one_gpu_that_will_do_is_enough(cli, archs, usable):
    env = with_stand_in_driver(cli.folder, archs)
    report = cli.json("doctor", *NO_LIBRARIES, env=env)
    (gpus,) = (check for check in report["checks"] if check["component"] == "GPU")
    assert report["gpu_usable"] and gpus["ok"]
    assert f"cuda:{usable} Stand-in {usable} (sm_90" in gpus["detail"]
    assert f"cuda:{1 - usable} cannot be used" in gpus["detail"]
    assert f"Models run on the GPU cuda:{usable}." in cli("doctor", *NO_LIBRARIES, env=env).stdout
    too_old = ("--device", f"cuda:{1 - usable}")
    assert "A GPU can be used, but not with --device" in cli("doctor", *NO_LIBRARIES, *too_old, env=env).stdout
    assert "is sm_75" in cli.error("run", MODEL, *too_old, env=env, code=3)


@pytest.mark.parametrize(("allowed", "taken"), [(16, 8), (6, 4)])
def test_cluster_sizes_come_from_the_driver(cli, allowed, taken):
    env = with_stand_in_driver(cli.folder, largest_cluster=allowed)
    assert f"14 clusters of {taken})" in cli("doctor", *NO_LIBRARIES, env=env).stdout


def test_a_gpu_that_nvrtc_does_not_know_gets_ptx(cli):
    env = with_stand_in_driver(cli.folder, [200])
    assert "through PTX for compute_" in cli("doctor", *NO_LIBRARIES, env=env).stdout
    negation = model("(float[4] x) => (float[4] y) { y = Neg(x) }")
    assert cli.json("bench", negation, "--device", "cuda", "--seconds", "0.01", env=env)["device"] == "cuda:0"
