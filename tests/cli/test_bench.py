"""ortx bench. These check what is reported, not how long anything takes."""

import json
import os

import numpy as np
import pytest
from harness import model

CHAIN = model("(float[batch,250] x) => (float[batch,250] y) { a = Exp(x) y = Neg(a) }")


@pytest.mark.parametrize("device", ["cpu", "emulated"])
def test_the_figures(cli, device):
    report = cli.json("bench", CHAIN, "--device", device, "--runs", 7, "--dim", "batch=4")
    assert report["runs"] == 7
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert min(report["end_to_end_ms"], report["first_run_ms"]) > 0
    assert report["inputs"][0]["shape"] == [4, 250]
    if device == "cpu":
        assert (report["kernels"], report["gpu_bytes"]) == (0, 0)
    else:
        assert report["kernels"] == 1
        assert report["gpu_bytes"] >= 8000


def test_the_profile(cli):
    flags = ["bench", CHAIN, "--device", "faulty", "--runs", 1, "--profile"]
    first, second = cli.json(*flags, "--trace", "trace.json")["profile"]
    assert (first["nodes"], first["ops"], second["nodes"]) == (["a"], ["Exp"], ["y"])
    assert (first["microseconds"], first["tflops"], first["gb_per_s"]) == (2, 3, 4)
    events = json.loads((cli.folder / "trace.json").read_text())["traceEvents"]
    assert [(event["ph"], event["ts"], event["dur"]) for event in events] == [("X", 0, 2), ("X", 2, 2)]
    rows = [line.split() for line in cli(*flags).stdout.splitlines()]
    assert ["0", "2.0", "50.0%", "3.0", "4", "25%", "reference:", "a", "(Exp)"] in rows
    assert rows[-1] == ["2", "4.0", "100.0%", "3.0", "4", "25%", "in", "all"]


def test_varying_sizes_share_their_plans(cli):
    report = cli.json("bench", CHAIN, "--device", "emulated", "--vary", "batch=1:40", "--runs", 60)
    assert (report["runs"], report["vary"]) == (60, ["batch=1:40"])
    assert 20 <= report["shapes"] <= 40
    assert 1 <= report["plans"] <= 2  # A size of 1 broadcasts, so it has a plan of its own.
    assert 0 < report["min_ms"] <= report["mean_ms"] <= report["p99_ms"]


def test_a_size_that_becomes_a_scalar_compiles_nothing(cli):
    scaled = model(
        """(float[n,8] x) => (float[n,8] y) {
        s = Shape<end = 1>(x) c = Cast<to = 1>(s) p = MatMul(x, w) y = Div(p, c) }""",
        w=np.eye(8, dtype=np.float32),
    )
    env = {**os.environ, "ORTX_CACHE_DIR": str(cli.folder / "cache")}
    report = cli.json("bench", scaled, "--device", "dry", "--vary", "n=33:64", "--runs", 40, env=env)
    assert report["shapes"] > 10
    assert (report["plans"], report["compile_waits"]) == (1, 1)


def test_a_later_process_starts_with_the_kernels_of_the_shapes_seen_before(cli):
    product = model("(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", w=np.eye(64, dtype=np.float32))
    env = {**os.environ, "ORTX_CACHE_DIR": str(cli.folder / "cache")}
    flags = ["bench", product, "--device", "dry", "--precision", "fp16", "--vary", "n=1:3000", "--runs", 40]
    assert 1 <= cli.json(*flags, "--seed", 1, env=env)["compile_waits"] <= 3
    assert cli.json(*flags, "--seed", 2, env=env)["compile_waits"] == 0


@pytest.mark.parametrize(
    ("text", "message"), [("batch=8", "LO:HI"), ("batch=9:2", "9 is more than 2"), ("rows=1:2", "batch")]
)
def test_a_bad_range_is_named(cli, text, message):
    assert message in cli.error("bench", CHAIN, "--device", "cpu", "--vary", text)


def test_plain_bench_says_that_it_repeats_one_shape(cli):
    assert "--vary" in cli("bench", CHAIN, "--device", "cpu", "--runs", 3).stdout
