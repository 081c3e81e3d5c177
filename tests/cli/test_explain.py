"""ortx explain, and the note of ortx coverage that comes from the same plan."""

import numpy as np
import pytest
from harness import NO_GPU, model

WEIGHTS = np.ones((64, 64), np.float32)
LAYER = model(
    "(float[batch,64] x) => (float[batch,64] y) { p = MatMul(x, w) s = Add(p, b) r = Relu(s) y = Softmax(r) }",
    w=WEIGHTS,
    b=WEIGHTS[0],
)
DOUBLES = model("(double[batch,64] x) => (double[batch,64] y) { y = MatMul(x, w) }", w=WEIGHTS.astype(np.float64))


def test_it_shows_what_fused_with_no_gpu(cli):
    report = cli.json("explain", LAYER, "--dim", "batch=100", env=NO_GPU)
    assert [(one["nodes"], one["general"]) for one in report["launches"]] == [(["p", "s", "r"], False), (["y"], False)]
    assert report["kernels"] == 2
    assert report["gpu_bytes"] >= WEIGHTS.nbytes + 100 * 64 * 4
    assert min(report["compile_ms"], report["size_ms"]) > 0
    passes = {one["name"]: one["nodes"] for one in report["passes"]}
    assert (passes["specialize"], passes["fuse-elementwise"]) == (4, 2)


def test_the_target_chooses_the_kernels(cli):
    def product_on(target):
        flags = ["--dim", "batch=100", "--precision", "fp16", "--target", target]
        return next(
            one["kernel"]
            for one in cli.json("explain", LAYER, *flags)["launches"]
            if "Relu" in one["ops"] and "gemm" in one["kernel"]
        )

    assert product_on("sm_80").split("<")[0] != product_on("sm_90").split("<")[0]
    assert "sm_80" in cli.error("explain", LAYER, "--target", "sm_75")


def test_a_general_kernel_comes_with_its_reason(cli):
    report = cli.json("explain", DOUBLES, "--dim", "batch=100")
    assert [one["general"] for one in report["launches"]] == [True]
    assert report["declined"] and all(one["nodes"] == ["y"] and one["reason"] for one in report["declined"])
    assert "[general]" in cli("explain", DOUBLES).stdout


def test_the_graph_after_a_pass(cli):
    before, after = (
        "\n".join(cli.json("explain", LAYER, "--dump-after", name)["dump"]) for name in ("norms", "fuse-elementwise")
    )
    assert "MatMul+Add+Relu" not in before and "MatMul+Add+Relu" in after
    assert "fuse-elementwise" in cli.error("explain", LAYER, "--dump-after", "fusion")


@pytest.mark.parametrize(
    ("proto", "flags", "is_noted"),
    [(DOUBLES, ["--dim", "batch=100"], True), (DOUBLES, [], False), (LAYER, ["--dim", "batch=100"], False)],
)
def test_coverage_names_slow_nodes_at_known_shapes(cli, proto, flags, is_noted):
    notes = cli.json("coverage", proto, *flags)["models"][0]["notes"]
    assert ["slow general kernel" in note and note.endswith("y (MatMul)") for note in notes] == [True] * is_noted
