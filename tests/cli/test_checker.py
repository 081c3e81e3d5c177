"""Measures the checker itself: false alarms on a right device, and misses on a wrong one. -s prints the counts."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from checker_graphs import DEPTH, FAMILIES
from harness import Cli

GRAPHS = int(os.environ.get("ORTX_TEST_CHECKER_GRAPHS", 200))
FIRST_SEED = int(os.environ.get("ORTX_TEST_FIRST_SEED", 0))
MOST_TRIES = 4


def largest_move(sample, right, wrong):
    """As a share of the RMS of the element's own kind."""
    moves = [0.0]
    for name, values in right.items():
        kinds = sample.kinds.get(name, np.zeros(values.shape, int))
        for kind in np.unique(kinds[kinds >= 0]):
            before, after = values[kinds == kind], wrong[name][kinds == kind]
            moves.append(np.abs(after - before).max() / np.sqrt(np.mean(before**2)))
    return max(moves)


def measure(seed, folder):
    rng = np.random.default_rng(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    sample = family(rng)
    lowered = not sample.is_float16 and seed % 2 == 1
    threshold = 0.1 if lowered or sample.is_float16 else 0.01
    flags = [
        "--seed",
        seed,
        "--save",
        "out",
        *["--input", "ones=1"] * sample.has_ties,
        *["--precision", "fp16"] * lowered,
    ]
    folder.mkdir()

    def run(device, error=""):
        env = {**os.environ, "ORTX_PLANTED_ERROR": error}
        report = Cli(folder).json("run", sample.proto, "--device", device, *flags, code=(0, 1), env=env)
        return report, {path.stem: np.load(path).astype(np.float64) for path in (folder / "out").iterdir()}

    report, right = run("emulated")
    allowed = any(output["allowance"] != "none" for output in report["outputs"])
    counts = Counter(graphs=1, false_alarms=int(not report["ok"]), allowed_for=int(allowed))

    # The planted kernel sums in another order, and the rows that this swaps are no part of the fault.
    if sample.has_ties:
        report, right = run("planted-chosen-error", f"{DEPTH},1,0,1,0")
        counts.update(false_alarms=int(not report["ok"]))

    # The fault hits one element, one column or everything. It starts at the threshold, and grows until it counts.
    size = threshold
    for _ in range(MOST_TRIES):
        period = rng.choice([sample.rows * sample.columns, sample.columns, 1], p=[0.4, 0.4, 0.2])
        gain, offset = (1 + size / 2, 0) if rng.integers(3) == 0 else (1, 1.1 * size * sample.size)
        report, wrong = run("planted-chosen-error", f"{DEPTH},{period},{rng.integers(period)},{gain},{offset}")
        if largest_move(sample, right, wrong) >= threshold:
            counts.update(faults=1, missed=int(report["ok"]))
            break
        size *= 2
    return family.__name__, counts


def test_the_checker_raises_no_false_alarm_and_catches_planted_faults(tmp_path):
    seeds = range(FIRST_SEED, FIRST_SEED + GRAPHS)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = dict(zip(seeds, pool.map(lambda seed: measure(seed, tmp_path / str(seed)), seeds), strict=True))

    total = sum((counts for _, counts in results.values()), Counter())
    for family in FAMILIES:
        print(family.__name__, dict(sum((c for name, c in results.values() if name == family.__name__), Counter())))
    missed = [seed for seed, (_, counts) in results.items() if counts["missed"]]
    print("all", dict(total), "missed seeds", missed)

    assert [seed for seed, (_, counts) in results.items() if counts["false_alarms"]] == []
    assert total["faults"] >= 0.9 * GRAPHS
    assert len(missed) <= 0.02 * total["faults"]
