"""scripts/fit_tile_model.py, on the tiles that ortx really offers and times that are made up."""

import os
import re
import subprocess
import sys

import fit_tile_model as tiles
import numpy as np
import pytest
from harness import Cli, model

GEMMS = [
    (128, 768, 768),
    (100, 136, 4096),
    (1024, 3072, 768),
    (8192, 1025, 2048),
    (60, 255, 24),
    (8192, 256, 64),
    (512, 2048, 8192),
]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The lines that --tune logs on a device that runs nothing, with every time set to 1."""
    cli = Cli(tmp_path_factory.mktemp("tiles"))
    ports = [f"float[{m}, {k}] a{i}, float[{k}, {n}] b{i}, float[{n}] c{i}" for i, (m, n, k) in enumerate(GEMMS)]
    epilogues = [f"Add(p{i}, c{i})" if i % 2 else f"Tanh(p{i})" for i in range(len(GEMMS))]
    nodes = [f"p{i} = MatMul(a{i}, b{i}) y{i} = {epilogue}" for i, epilogue in enumerate(epilogues)]
    network = model(
        f"""({", ".join(ports)}, float[8, 96, 28, 28] x, float[128, 96, 3, 3] w, float[192, 48, 3, 3] grouped)
        => ({", ".join(f"float[] y{i}" for i in range(10))})
        {{ {" ".join(nodes)} y7 = Conv(x, w) y8 = Conv<group = 2>(x, grouped)
        y9 = Conv<strides = [9, 9]>(x, w) }}"""
    )
    flags = ("--device", "dry-uncompiled", "--tune", "-v", "--runs", 1, "--no-cudnn", "--no-cublas")
    env = {**os.environ, "ORTX_CACHE_DIR": str(cli.folder / "cache")}
    text = "".join(cli("bench", network, *flags, "--precision", p, env=env).stderr for p in ("fp16", "tf32", "model"))
    return [re.sub(r"=\d+\.\d+", "=1.00", line) for line in text.splitlines()]


def with_times(log, microseconds):
    times = iter(microseconds)
    return [
        re.sub(r"=1\.00", lambda _: f"={next(times):.2f}", line) if tiles.PROBLEM.search(line) else line for line in log
    ]


def test_it_ranks_tiles_as_ortx_does(log):
    timings = tiles.parse(log, tiles.Gpu())
    assert timings.problem[-1] + 1 == 3 * (len(GEMMS) + 3)
    cycles = tiles.estimate(tiles.read_constants(), timings)
    misplaced = np.flatnonzero((np.diff(cycles) < -1e-6) & (np.diff(timings.problem) == 0))
    assert [{name: values[i : i + 2].tolist() for name, values in timings.features.items()} for i in misplaced] == []


def test_every_constant_counts(log):
    timings, constants = tiles.parse(log, tiles.Gpu()), tiles.read_constants()
    cycles = tiles.estimate(constants, timings)
    for name, value in constants.items():
        assert not np.array_equal(tiles.estimate({**constants, name: value * 2}, timings), cycles), name


def run_script(*arguments):
    return subprocess.run([sys.executable, tiles.__file__, *arguments], capture_output=True, text=True)


def test_it_finds_the_constants_behind_noisy_times(log, tmp_path):
    changed = {"kLoadBytesPerCycle": 40, "kSplitKCycles": 3000, "kStoreCyclesPerElement": 0.25}
    cycles = tiles.estimate({**tiles.read_constants(), **changed}, tiles.parse(log, tiles.Gpu()))
    noise = np.random.default_rng(0).normal(1, 0.005, len(cycles))
    (tmp_path / "log").write_text("\n".join(with_times(log, cycles / 1755 * noise)))

    output = run_script(tmp_path / "log", "--reluctance=0.03", "--choice-weight=0").stdout
    found = {name: float(value) for name, value in re.findall(r"double (\w+) = ([\d.]+);", output)}
    assert {name: found[name] for name in changed} == pytest.approx(changed, rel=0.1)
    old, new = (float(error) for error in re.findall(r"RMS error ([\d.]+)%", output))
    assert new < 0.7 and old > 3
    old, new = (float(loss) for loss in re.findall(r"choice ([\d.]+)%", run_script(tmp_path / "log").stdout))
    assert new < old / 2


def test_a_log_without_times_is_refused(tmp_path):
    (tmp_path / "log").write_text("planned 3 launches\n")
    result = run_script(tmp_path / "log")
    assert result.returncode == 1 and "no GEMM has two timed tiles" in result.stderr
