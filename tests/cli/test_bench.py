"""ortx bench. These check what is reported, not how long anything takes."""

import json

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
