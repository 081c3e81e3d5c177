"""Times ortx beside PyTorch on this GPU, and rewrites the figures of docs/performance.md.

The results file grows stage by stage, so stages can be run, or run again, one at a time. A stage on the models of
models/traffic prints its table, and writes it into the page at once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cases import CASES, ROOT
from onnxruntime_runs import time_providers
from ortx_runs import STARTUP_MODELS, Ortx, check_outputs, time_models, time_operator, time_startup
from report import write_report
from traffic_report import write_traffic_table
from traffic_runs import TRAFFIC_STAGES, Traffic


def peer_rows(script: str, *arguments: str) -> list[Any]:
    output = subprocess.run(
        [sys.executable, Path(__file__).with_name(script), *arguments], stdout=subprocess.PIPE, check=True
    )
    return [json.loads(line) for line in output.stdout.splitlines() if line.startswith(b"{")]


def time_pytorch(_: Ortx) -> dict[str, float]:
    count = max(round(len(CASES) / len(os.sched_getaffinity(0))), 1)  # Each compiles on about one core.
    batches = (CASES[first::count] for first in range(count))
    rows = [row for batch in batches for row in peer_rows("peers.py", *map(str, batch), "--compile")]
    if failed := [row for row in rows if "compiled" not in row]:
        raise SystemExit(f"PyTorch failed: {failed}")
    return {row["case"]: row["compiled"] for row in rows}


def time_operators(ortx: Ortx) -> list[Any]:
    rows = [row for row in peer_rows("peer_ops.py") if row["op"] != "copy"]
    return [row | {"ortx_us": time_operator(ortx, row["op"], row["shape"])} for row in rows]


def describe_machine(_: Ortx) -> str:
    import torch

    cudnn = torch.backends.cudnn.version()
    versions = f"PyTorch {torch.__version__} and cuDNN {cudnn // 10000}.{cudnn // 100 % 100}"
    return f"one {torch.cuda.get_device_name()}, with {versions}"


# `default` comes before `tuned`, whose choices later runs would pick up from the cache.
STAGES: dict[str, Callable[[Ortx], Any]] = {
    "machine": describe_machine,
    "errors": check_outputs,
    "startup": lambda ortx: {export: time_startup(ortx, export) for export in STARTUP_MODELS},
    "default": time_models,
    "tuned": lambda ortx: time_models(ortx, "--tune"),
    "tuned_errors": check_outputs,
    "operators": time_operators,
    "pytorch": time_pytorch,
    "onnxruntime": time_providers,
}


def main() -> None:
    stages = [*TRAFFIC_STAGES, *STAGES]
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("--ortx", type=Path, default=ROOT / "build/ortx")
    parser.add_argument("--plugin", type=Path, help="libortx_ep.so, if it is not beside ortx")
    parser.add_argument("--results", type=Path, default=ROOT / "build/benchmark.json")
    parser.add_argument("--stages", nargs="*", choices=stages, default=stages, help="none only writes the page")
    parser.add_argument("--work", type=Path, help="keep the filled models (18 GB) and ortx's cache here")
    args = parser.parse_args()

    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    with tempfile.TemporaryDirectory() as temporary:
        work = args.work or Path(temporary)
        ortx = Ortx(args.ortx, work, work / "cache")
        traffic = Traffic(ortx, args.plugin or args.ortx.with_name("libortx_ep.so"))
        if STAGES.keys() & args.stages:
            ortx.fill_models()
        for stage in args.stages:
            print(f"measuring: {stage}", file=sys.stderr, flush=True)
            results[stage] = STAGES[stage](ortx) if stage in STAGES else TRAFFIC_STAGES[stage](traffic)
            args.results.write_text(json.dumps(results, indent=1))
            if stage in TRAFFIC_STAGES:
                write_traffic_table(stage, results)
    write_report(results)


if __name__ == "__main__":
    main()
