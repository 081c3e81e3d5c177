"""ortx compile, and --kernels on a device that compiles what it is not given, and runs nothing."""

import os

import numpy as np
import pytest
from harness import ORTX, Cli, model

NO_NVRTC = {**os.environ, "LD_AUDIT": str(ORTX.with_name("libhide-nvrtc.so"))}
# Rows of other lengths call for other kernels.
SOFTMAX = model("(float[n, m] x) => (float[n, m] y) { y = Softmax(x) }")
BENCH = ("bench", SOFTMAX, "--device", "dry", "--runs", 30, "--kernels")
RANGES = ("--vary", "n=1:3", "--vary", "m=8:136:64")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("compiled"))
    return cli.folder / "kernels", cli.json("compile", SOFTMAX, "-o", "kernels", *RANGES)


def test_the_file_serves_every_size_in_its_ranges_without_nvrtc(cli, compiled):
    path, report = compiled
    assert (report["bytes"], report["shapes"]) == (path.stat().st_size, 9)
    assert report["kernels"] > 2
    assert "libnvrtc" in cli.error(*BENCH[:-1], code=3, env=NO_NVRTC)
    for seed in range(3):
        assert cli(*BENCH, path, *RANGES, "--seed", seed, "--profile", env=NO_NVRTC).stderr == ""


def test_another_size_falls_back_to_nvrtc_or_says_what_the_file_is_for(cli, compiled):
    words = (*BENCH, compiled[0], "--dim", "m=3001")
    assert "so NVRTC compiles kernels instead" in cli(*words).stderr
    error = cli.error(*words, code=3, env=NO_NVRTC)
    assert "precision model" in error and "m=8:136:64" in error and "ortx compile" in error


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-1], lambda data: data[:20], lambda data: b"", lambda data: data[:99] + b"?" + data[100:]],
)
def test_a_damaged_file_falls_back_to_nvrtc_or_is_an_error(cli, compiled, damage):
    (cli.folder / "damaged").write_bytes(damage(compiled[0].read_bytes()))
    words = (*BENCH, "damaged", "--dim", "m=8")
    assert "warning: damaged: it is damaged" in cli(*words).stderr
    assert "it is damaged" in cli.error(*words, env=NO_NVRTC)


def test_a_file_for_another_gpu_names_the_target_and_files_merge(cli, compiled):
    cli("compile", SOFTMAX, "-o", "other", "--target", "sm_90:114", "--dim", "m=8")
    assert "this GPU needs the target sm_90:132" in cli.error(*BENCH, "other", env=NO_NVRTC)
    report = cli.json("compile", SOFTMAX, "-o", "both", "--merge", "other", "--merge", compiled[0], "--dim", "m=8")
    assert [target["target"] for target in report["targets"]] == ["sm_90:114", "sm_90:132"]
    cli(*BENCH, "both", *RANGES, env=NO_NVRTC)


def test_both_branches_of_an_if_on_data_are_compiled(cli):
    def kernels(other_branch):
        graph = f"""(float[4] x) => (float[4] y) {{
            s = ReduceSum<keepdims = 0>(x) c = Greater(s, zero)
            y = If(c) <then_branch = a () => (float[4] p) {{ p = {other_branch}(x) }},
                       else_branch = b () => (float[4] q) {{ q = Neg(x) }}> }}"""
        return cli.json("compile", model(graph, zero=np.float32(0)), "-o", "kernels")["kernels"]

    assert kernels("Abs") == kernels("Neg") + 1


def test_remembered_tuning_goes_into_the_file(cli):
    product = model("(float16[64, 64] x) => (float16[64, 64] y) { y = MatMul(x, w) }", w=np.ones((64, 64), np.float16))
    tuned = {**os.environ, "ORTX_CACHE_DIR": str(cli.folder / "cache")}
    cli("bench", product, "--device", "dry-uncompiled", "--tune", "--no-cublas", "--runs", 1, env=tuned)
    assert cli.json("compile", product, "-o", "kernels", env=tuned)["targets"][0]["tuned"] == 1
    cli("bench", product, "--device", "dry", "--runs", 1, "--kernels", "kernels", env=NO_NVRTC)
    assert "tune first" in cli.error("bench", product, "--device", "dry", "--kernels", "kernels", "--tune")


def test_bad_usage(cli):
    assert "-o FILE" in cli.error("compile", SOFTMAX)
    assert "the model itself" in cli.error("compile", SOFTMAX, "-o", "model.onnx")
    assert "sm_80" in cli.error("compile", SOFTMAX, "-o", "k", "--target", "sm_70")
    assert "multiprocessors" in cli.error("compile", SOFTMAX, "-o", "k", "--target", "sm_90:0")
    assert "step" in cli.error("compile", SOFTMAX, "-o", "k", "--vary", "n=1:3:0")
    assert "ortx compile wrote" in cli.error("compile", SOFTMAX, "-o", "k", "--merge", "model.onnx")
    assert "absent: cannot read" in cli.error(*BENCH, "absent")
    assert not (cli.folder / "k").exists()


@pytest.mark.parametrize(("m", "n", "k"), [(128, 768, 768), (4096, 960, 576), (512, 16384, 2048)])
def test_a_product_that_only_rounds_its_sums_keeps_its_wgmmas_in_flight(cli, m, n, k):
    plain = model("(float16[m, k] a, float16[k, n] b) => (float16[m, n] y) { y = MatMul(a, b) }")
    sizes = (f"--dim={name}={size}" for name, size in (("m", m), ("n", n), ("k", k)))
    env = {**os.environ, "ORTX_CACHE_DIR": str(cli.folder / "cache")}
    log = cli("compile", plain, "-o", "kernels", "-vv", *sizes, env=env).stderr
    assert "_gemm' for 'sm_90a'" in log
    assert "serialized" not in log
