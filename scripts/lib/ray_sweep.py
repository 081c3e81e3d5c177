"""Runs `ortx test`, `ortx coverage` or `ortx compare` in shards, as Ray tasks, and prints the merged report.

Every machine needs ortx and the files at the same paths, as a shared file system gives them.
"""

import argparse
import ctypes
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import ray

BAD_USAGE = 2
MACHINE = 3
SET_PARENT_DEATH_SIGNAL = 1  # prctl's PR_SET_PDEATHSIG.


def run_shard(command: list[str], folder: str) -> tuple[str, str]:
    """The report and the messages. With no report, bad usage is the caller's to show, and all else is tried again."""
    prctl = ctypes.CDLL(None).prctl
    result = subprocess.run(
        command,
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
        preexec_fn=lambda: prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),  # A lost worker must free its GPU.
    )
    if result.returncode < 0 or (not result.stdout and result.returncode != BAD_USAGE):
        raise ChildProcessError(f"ortx ended with {result.returncode}: {result.stderr.strip()}")
    return result.stdout, result.stderr


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    built = Path(__file__).parents[2] / "build/ortx"
    parser = argparse.ArgumentParser(
        prog="scripts/sweep", description=__doc__, usage="%(prog)s [options] -- test|coverage|compare ARGUMENTS..."
    )
    parser.add_argument("--address", help="of a Ray cluster, or auto (default: start a local Ray)")
    parser.add_argument(
        "--workers", type=positive, help="how many shards run at once (default: one for each GPU, or else each core)"
    )
    parser.add_argument("--shards", type=positive, help="default: four for each worker")
    parser.add_argument("--retries", type=int, default=3, help="of a shard that is lost (default: 3)")
    parser.add_argument("--ortx", default=str(built) if built.exists() else "ortx", help="the program")
    parser.add_argument("--format", default="text", choices=["text", "json", "markdown", "junit", "html"])
    parser.add_argument("command", nargs="+", help="what follows ortx")
    arguments = parser.parse_args()
    if arguments.command[0] not in ("test", "coverage", "compare"):
        parser.error("the command must be test, coverage or compare")
    if any(word.split("=")[0] in ("--shard", "--format", "--junit") for word in arguments.command):
        parser.error("the sweep sets --shard itself, and its own --format, before the --, picks the report")
    program = shutil.which(arguments.ortx)
    if program is None:
        parser.error(f"{arguments.ortx} is not a program; run scripts/build, or give --ortx")
    arguments.ortx = str(Path(program).absolute())
    return arguments


def start_tasks(arguments: argparse.Namespace) -> list[Any]:
    if arguments.address:
        ray.init(address=arguments.address, log_to_driver=False, logging_level=logging.ERROR)
    else:
        cores = max(arguments.workers or 1, len(os.sched_getaffinity(0)))
        ray.init(
            address="local",
            num_cpus=cores,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
        )
    resources = ray.cluster_resources()
    words = [part for word in arguments.command for part in word.lower().split("=")]
    on_cpu = words[0] == "coverage" or ("--device", "cpu") in pairwise(words)
    gpus = 0 if on_cpu else int(resources.get("GPU", 0))
    workers = arguments.workers or gpus or int(resources["CPU"])
    # A task's share of the cores is what keeps more than `workers` from running at once.
    smallest = min(node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"])  # type: ignore[no-untyped-call]
    cores = max(1, int(min(smallest, resources["CPU"] // workers)))
    task = ray.remote(num_cpus=cores, num_gpus=min(gpus, 1), max_retries=arguments.retries, retry_exceptions=True)(
        run_shard
    )
    shards = arguments.shards or 4 * workers
    command = [arguments.ortx, *arguments.command, "--format", "json"]
    if words[0] == "test" and not {"-j", "--jobs"} & set(words):
        command += ["--jobs", str(cores)]
    return [task.remote([*command, "--shard", f"{index}/{shards}"], str(Path.cwd())) for index in range(1, shards + 1)]


def main() -> int:
    arguments = parse_arguments()
    sys.stdout = sys.stderr  # Ray prints its notices. The report comes from another process.
    try:
        tasks = start_tasks(arguments)
    except ConnectionError as error:
        print(f"error: {error}", file=sys.stderr)
        return MACHINE
    with tempfile.TemporaryDirectory() as folder:
        reports = []
        for index, task in enumerate(tasks, 1):
            try:
                report, messages = ray.get(task)
            except ray.exceptions.RayError as error:
                print(f"error: shard {index} is lost: {getattr(error, 'cause', error)}", file=sys.stderr)
                continue
            if not report:
                print(messages, end="", file=sys.stderr)
                return BAD_USAGE
            reports.append(Path(folder, f"{index}.json"))
            reports[-1].write_text(report)
        merging = [arguments.ortx, "merge", *reports, "--partial", "--format", arguments.format]
        code = subprocess.run(merging, check=False).returncode if reports else MACHINE
    return code if len(reports) == len(tasks) else MACHINE


if __name__ == "__main__":
    sys.exit(main())
