"""Refits the tile model's constants to the `tuned ...` lines that `ortx bench --tune -v` logs, and prints them.

The model is `estimate` in cuda_ops/matrix/tile_choice.cpp. It is repeated here, and a test keeps the two alike.
"""

import argparse
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Constants = dict[str, float]

SOURCE = Path(__file__).parents[1] / "cuda_ops/matrix/tile_choice.cpp"
PROBLEM = re.compile(
    r"tuned (?P<kind>warp|warpgroup) (?P<exact>exact-)?(?P<type>\w+) batch=(?P<batch>\d+) rows=(?P<m>\d+) "
    r"columns=(?P<n>\d+) depth=(?P<k>\d+) taps=(?P<taps>\d+) out=\w+ operands=(?P<operands>\d+) code=\d+"
    r" special=(?P<special>\d+) k_bytes=(?P<k_bytes>\d+)(?P<odd> odd)?(?P<paired> paired)?: (?P<times>.*)"
)
TIME = re.compile(r"(\d+)x(\d+)([p/])(\d+)(?:k(\d+)|w\d+)?s(\d+)=(\d+\.\d+)")
# Only ratios of times matter, so the hardware's peak rate stays as it is, and keeps the others in cycles.
FIXED = "kWgmmaRate"
# Doubling a constant must gain as much as one tile that is 35% off, so those that the logs say little about stay put.
RELUCTANCE = 0.5
# The fit minds both how near the estimates are to the times, and above all whether they put a fast tile first.
CHOICE_WEIGHT = 8
DOUBT = 0.02
WORST_SLOWDOWN = 0.6  # Beyond this, a neighbouring launch is the likelier cause.


@dataclass
class Gpu:
    multiprocessors: int = 132
    shared_bytes: int = 232448
    multiprocessors_in_clusters: int = 120  # What clusters of more than two blocks can use.


@dataclass
class Timings:
    """One entry in each array for each tile that was timed."""

    problem: NDArray[np.int64]  # Counts from 0.
    microseconds: Floats
    features: dict[str, Floats]

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Where each problem's tiles begin."""
        return np.flatnonzero(np.diff(self.problem, prepend=-1))

    @cached_property
    def fastest(self) -> Floats:
        """For each tile, the least time of its problem."""
        return np.minimum.reduceat(self.microseconds, self.starts)[self.problem]


def read_constants(source: Path = SOURCE) -> Constants:
    return {
        name: float(value) for name, value in re.findall(r"constexpr double (k\w+) = ([\d.]+);", source.read_text())
    }


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def features_of(problem: re.Match[str], tile: re.Match[str], gpu: Gpu) -> dict[str, float]:
    """What TileConfig and rank_tiles work out for one tile."""
    batch, rows, columns, k, taps = (int(problem[name]) for name in ("batch", "m", "n", "k", "taps"))
    m, n, cluster, stages = (int(tile[group]) for group in (1, 2, 4, 6))
    persistent, warp = tile[3] == "p", problem["kind"] == "warp"
    split_k, multicast = (int(tile[5] or 1), cluster) if persistent else (cluster, 1)

    tap_bytes = k * (4 if problem["type"] == "float32" else 2 if problem["type"].endswith("16") else 1)
    k_bytes = int(problem["k_bytes"])
    k_tiles = ceil_div(taps * ceil_div(tap_bytes, 16), 8) if warp else taps * ceil_div(tap_bytes, k_bytes)

    ring_bytes, staging_bytes = stages * (m + n) * k_bytes, 4 * m * n if not persistent and (split_k > 1 or warp) else 0
    shared_bytes = (ring_bytes + staging_bytes if split_k > 1 else max(ring_bytes, staging_bytes)) + 16 * stages + 8
    by_registers = 1 if persistent or m * n > 128 * 128 else 2 if m * n > 64 * 96 else 4
    blocks = batch * ceil_div(rows, m * multicast) * ceil_div(columns, n) * multicast * split_k
    stationary = "w" in tile[0]
    unit = ceil_div(columns, n) if stationary else 2 if persistent else 1
    usable = gpu.multiprocessors_in_clusters if cluster > 2 else gpu.multiprocessors // unit * unit
    return {
        "m": m,
        "n": n,
        "split_k": split_k,
        "multicast": multicast,
        "stationary": stationary,
        "stages": stages,
        "persistent": persistent,
        "k_bytes": k_bytes,
        "k_tiles_in_block": ceil_div(k_tiles, split_k),
        "waves": ceil_div(blocks, usable),
        "blocks": blocks,
        "readers": min(blocks, usable),
        "partial_sums": rows * columns * split_k if persistent and split_k > 1 else 0,
        "resident": min(max(gpu.shared_bytes // (shared_bytes + 1200), 1), by_registers),
        "half_full": 2 * blocks > gpu.multiprocessors,
        "warp": warp,
        "exact": problem["exact"] is not None,
        "im2col": taps > 1,
        "odd": problem["odd"] is not None,
        "beyond_l2": batch * rows * columns > 1 << 23,
        "paired": problem["paired"] is not None,
        "special": int(problem["special"]),
        "operands": int(problem["operands"]),
    }


def parse(lines: Iterable[str], gpu: Gpu) -> Timings:
    problems: list[int] = []
    microseconds: list[float] = []
    rows: list[dict[str, float]] = []
    for problem in filter(None, map(PROBLEM.search, lines)):
        tiles = [tile for tile in TIME.finditer(problem["times"]) if float(tile[7]) > 0]
        if len(tiles) < 2:
            continue
        problems += [problems[-1] + 1 if problems else 0] * len(tiles)
        microseconds += [float(tile[7]) for tile in tiles]
        rows += [features_of(problem, tile, gpu) for tile in tiles]
    if not rows:
        raise ValueError("no GEMM has two timed tiles; log `ortx bench --tune -v` on a GPU, from an empty cache")
    features = {name: np.array([row[name] for row in rows], np.float64) for name in rows[0]}
    return Timings(np.array(problems), np.array(microseconds), features)


def estimate(c: Constants, timings: Timings) -> Floats:
    """Cycles."""
    f = timings.features
    area, waves, persistent = f["m"] * f["n"], f["waves"], f["persistent"] > 0
    together = np.minimum(f["resident"], waves)

    lone_warpgroup = (f["m"] == 64) & ~persistent & (together == 1)
    wgmma_rate = c["kWgmmaRate"] / np.where(lone_warpgroup, c["kLoneWarpgroupSlowdown"], 1)
    rate = np.where(f["warp"], np.where(f["exact"], c["kExactMmaRate"], c["kMmaRate"]), wgmma_rate)
    multiply = area * f["k_bytes"] / rate
    sharers_of_b = np.where(f["stationary"], waves, f["multicast"])
    fetched = f["m"] * np.where(f["im2col"], c["kIm2colFetchWeight"], 1) + f["n"] / sharers_of_b
    bytes_per_cycle = np.minimum(c["kLoadBytesPerCycle"], c["kL2BytesPerCycle"] / f["readers"])
    load = fetched * f["k_bytes"] / bytes_per_cycle + c["kLoadIssueCycles"]
    latency = c["kLoadLatencyCycles"] / f["stages"] / together
    mainloop = (multiply**4 + load**4 + latency**4) ** 0.25 * f["k_tiles_in_block"]
    mainloop += f["odd"] * f["beyond_l2"] * c["kOddRowCycles"] * f["m"]

    busy_waves = waves - c["kIdleWaveSaving"] * (waves - f["blocks"] / f["readers"])
    extras = c["kOperandCyclesPerElement"] * f["operands"] + c["kSpecialCyclesPerElement"] * f["special"]
    store = area / f["split_k"] * (c["kStoreCyclesPerElement"] + extras) / (1 + f["paired"])
    store *= np.where(f["odd"], np.where(persistent, c["kPersistentOddStoreSlowdown"], c["kOddStoreSlowdown"]), 1)
    from_registers = store + c["kTileCycles"] + c["kColumnCycles"] * f["n"]
    ping_pong = busy_waves * np.hypot(mainloop, from_registers / 2) + c["kPersistentExposedStore"] * from_registers
    cooperative = busy_waves * (mainloop + c["kCooperativeExposedStore"] * from_registers)
    staying = np.where(area > 128 * 128, cooperative, ping_pong)
    in_parts = busy_waves * (mainloop + c["kCooperativeExposedStore"] * c["kStoreCyclesPerElement"] * area)
    in_parts += c["kSecondLaunchCycles"] + f["partial_sums"] / c["kPartialSumsPerCycle"]
    staying = np.where(f["partial_sums"] > 0, in_parts, staying) + c["kPersistentStartCycles"]
    staying += (f["multicast"] > 1) * c["kMulticastStartCycles"]

    merge = c["kSplitKCycles"] + c["kSplitKCyclesPerBlock"] * f["split_k"] + c["kSplitKCyclesPerElement"] * area
    store = store * 128 / f["m"] + (f["split_k"] > 1) * merge + (area > 128 * 128) * c["kWideTileCycles"]
    crowding = (f["resident"] > 1) * f["half_full"] * c["kCrowdingWaves"]
    block_to_a_tile = (busy_waves + crowding) * mainloop + np.ceil(waves / together) * (store + c["kBlockStartCycles"])
    block_to_a_tile += (f["resident"] == 1) * c["kLoneBlockCycles"]
    return np.where(persistent, staying, block_to_a_tile) + c["kLaunchCycles"]


def errors(constants: Constants, timings: Timings) -> Floats:
    """Log ratios of estimate to time, less their mean in each problem, since only the order of its tiles matters."""
    ratios = np.log(estimate(constants, timings) / timings.microseconds)
    means = np.bincount(timings.problem, ratios) / np.bincount(timings.problem)
    return np.asarray(ratios - means[timings.problem], np.float64)


def regret(constants: Constants, timings: Timings) -> float:
    """How much slower the model's first choice is than the fastest tile, as a mean over the problems."""
    starts = timings.starts[1:]
    problems = zip(np.split(estimate(constants, timings), starts), np.split(timings.microseconds, starts), strict=True)
    return float(np.mean([times[cycles.argmin()] / times.min() - 1 for cycles, times in problems]))


def doubts(constants: Constants, timings: Timings) -> Floats:
    """For each problem, how much slower its choice would be than the fastest tile, were each estimate a little off."""
    starts = timings.starts
    cycles = estimate(constants, timings)
    chances = (np.minimum.reduceat(cycles, starts)[timings.problem] / cycles) ** (1 / DOUBT)
    slowdowns = np.minimum(timings.microseconds / timings.fastest - 1, WORST_SLOWDOWN)
    return np.asarray(np.add.reduceat(chances * slowdowns, starts) / np.add.reduceat(chances, starts), np.float64)


def fit(
    start: Constants, timings: Timings, reluctance: float = RELUCTANCE, choice_weight: float = CHOICE_WEIGHT
) -> Constants:
    """Levenberg-Marquardt on the logarithms of the constants, which keeps them positive."""
    names = [name for name in start if name != FIXED]
    weights = timings.fastest**0.25 / np.mean(timings.fastest**0.25)  # Long launches are timed with less noise.

    def moved(shifts: Floats) -> Constants:
        return start | {name: start[name] * float(np.exp(shift)) for name, shift in zip(names, shifts, strict=True)}

    def residuals(shifts: Floats) -> Floats:
        misses = weights * errors(moved(shifts), timings) * timings.fastest / timings.microseconds
        choices = choice_weight * weights[timings.starts] * np.sqrt(doubts(moved(shifts), timings))
        return np.concatenate([misses, choices, reluctance * shifts])

    shifts, damping, identity = np.zeros(len(names)), 1.0, np.eye(len(names))
    for _ in range(100):
        current = residuals(shifts)
        jacobian = np.column_stack([(residuals(shifts + 1e-6 * unit) - current) / 1e-6 for unit in identity])
        change = np.linalg.solve(jacobian.T @ jacobian + damping * identity, -jacobian.T @ current)
        if np.abs(change).max() < 1e-5:
            break
        if np.sum(residuals(shifts + change) ** 2) < np.sum(current**2):
            shifts, damping = shifts + change, damping / 3
        else:
            damping *= 4
    return moved(shifts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--multiprocessors", type=int, default=Gpu.multiprocessors, help="default: an H100's")
    parser.add_argument("--shared-bytes", type=int, default=Gpu.shared_bytes, help="the most that a block may have")
    parser.add_argument("--reluctance", type=float, default=RELUCTANCE, help="to move a constant")
    parser.add_argument("--choice-weight", type=float, default=CHOICE_WEIGHT, help="with 0, it fits the times alone")
    options = parser.parse_args()
    try:
        lines = [line for log in options.logs for line in log.read_text(errors="replace").splitlines()]
        timings = parse(lines, Gpu(options.multiprocessors, options.shared_bytes))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")

    old = read_constants()
    fitted = fit(old, timings, options.reluctance, options.choice_weight)
    new = {name: float(f"{value:.4g}") for name, value in fitted.items()}
    for name, value in new.items():
        print(f"constexpr double {name} = {value:g};  // Was {old[name]:g}.")
    print(f"\n{len(timings.problem)} tiles of {timings.problem[-1] + 1} problems")
    for label, constants in (("old", old), ("new", new)):
        error_rms = np.sqrt(np.mean(errors(constants, timings) ** 2))
        print(f"{label}: RMS error {error_rms:.1%}, first choice {regret(constants, timings):.1%} slower than the best")


if __name__ == "__main__":
    main()
