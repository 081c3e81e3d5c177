"""Segments, streams, memory limits and interruptions, as the commands show them."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from harness import ORTX, floats, model

EMULATED = ("--device", "emulated")


def test_cpu_nodes_side_by_side_split_the_graph_only_once(cli):
    branches = " ".join(
        f"a{i} = {op}(x) s{i} = Cast<to = 8>(a{i}) f{i} = Cast<to = 1>(s{i}) b{i} = Neg(f{i})"
        for i, op in enumerate(["Abs", "Ceil", "Floor"])
    )
    report = cli.json("run", model(f"(float[4] x) => (float[4] y) {{ {branches} y = Sum(b0, b1, b2) }}"), *EMULATED)
    assert len(report["cpu_fallback"]) == 6
    assert (report["segments"], report["copies"]) == (2, 1 + 3 + 3 + 1)


def test_a_long_chain_of_segments_has_none_to_spare(cli):
    def link(i):
        return f"""s{i} = ReduceSum<keepdims = 0>(x{i}) c{i} = Greater(s{i}, zero)
            x{i + 1} = If(c{i}) <then_branch = t () => (float[4] t{i}) {{ t{i} = Sub(x{i}, x0) }},
                                 else_branch = e () => (float[4] e{i}) {{ e{i} = Cos(x{i}) }}>"""

    chain = model(
        f"(float[4] x0) => (float[4] x60, float[4] x30) {{ {' '.join(map(link, range(60)))} }}", zero=np.float32(0)
    )
    report = cli.json("run", chain, *EMULATED, "--no-cpu-fallback")
    assert report["ok"] and 61 <= report["segments"] <= 61 + 60 // 12


def test_streams_run_together_and_share_the_weights(cli):
    product = model("(float[2, 512] x) => (float[2, 512] y) { y = MatMul(x, w) }", w=np.ones((512, 512), np.float32))
    report = cli.json("bench", product, *EMULATED, "--streams", 4, "--runs", 3)
    assert (report["streams"]["count"], report["streams"]["runs"]) == (4, 12)
    assert 1 << 20 < report["streams"]["gpu_bytes"] < 3 << 19
    assert "limit of 1024" in cli.error("bench", product, "--streams", 5000)
    assert "the model needs 1.01 MiB, but the limit is 0.50 MiB" in cli.error(
        "run", product, *EMULATED, "--memory-limit", "512K", code=3
    )


def processes_in(session):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, leader = path.read_text().rsplit(")")[-1].split()[:4]
        except OSError:
            continue
        if int(leader) == session and state != "Z":
            found.append(int(path.parent.name))
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("command", "processes"),
    [(("run", "case/model.onnx", "--save", "out"), 1), (("test", "case", "--junit", "out"), 2)],
)
def test_an_interrupt_ends_a_run_that_would_never_end(cli, command, processes):
    endless = model(
        """(float[1] x) => (float[1] y) { y = Loop(turns, , x) <body = b (int64 i, bool go, float[1] s) =>
            (bool again, float[1] next) { again = Identity(go) next = Cos(s) }> }""",
        turns=np.int64(2**60),
    )
    cli.case("case", endless, [floats(1)], [floats(1)])
    words = [ORTX, *command, "--device", os.environ.get("ORTX_TEST_DEVICE", "cpu"), "--max-loop-iterations", str(2**61)]
    # A shell that runs the tests in the background has them ignore the signal.
    process = subprocess.Popen(
        words, cwd=cli.folder, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: len(processes_in(process.pid)) == processes)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    wait_until(lambda: not processes_in(process.pid))
    assert [path.name for path in cli.folder.iterdir()] == ["case"]
