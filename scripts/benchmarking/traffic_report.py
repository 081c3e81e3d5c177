"""The tables of the stages in traffic_runs.py. Each is a marked part of docs/performance.md, named after its stage."""

from typing import Any

from report import table, write_part
from traffic_runs import DECODERS, LLAMA_FP16, LONG_BATCH, LONG_CACHE, PREFILL, QUANTISED, QUANTISED_BATCHES


def cell(milliseconds: float | None, digits: int = 2) -> str:
    return "" if milliseconds is None else f"{milliseconds:,.{digits}f}"


def pytorch_ms(results: Any, name: str, batch: int, tokens: int) -> Any:
    architecture, form = name.split(".")
    times = results.get("pytorch_decoding", {}) if form.endswith("fp16") else {}
    return times.get(f"{architecture}:{batch}:{tokens}")


def shapes(results: Any) -> str:
    rows = [[name, cell(times["mean_ms"]), cell(times["p99_ms"])] for name, times in results["shapes"].items()]
    return table(["Model", "Mean", "p99"], rows)


def cold_shapes(results: Any) -> str:
    rows = [[name, cell(ms["first_ms"], 0), cell(ms["max_ms"], 0)] for name, ms in results["cold_shapes"].items()]
    return table(["Model", "First result", "Longest further wait"], rows)


def decoding(results: Any) -> str:
    rows = [
        [
            name,
            str(batch),
            *(cell(results["decoding"].get(f"{name}:{batch}:{way}")) for way in ("steps", "shared", "grow")),
            cell(pytorch_ms(results, name, batch, 1)),
        ]
        for name, batch, _ in DECODERS
    ]
    return table(["Model", "Batch", "`bench --steps`", "Plugin, shared", "Plugin, growing", "PyTorch"], rows)


def prefill(results: Any) -> str:
    times = results["prefill"]
    rows = [
        [name, cell(ms), cell(ms / times[LLAMA_FP16]), cell(pytorch_ms(results, name, 1, PREFILL))]
        for name, ms in times.items()
    ]
    return table(["Model", "ortx", "Ratio to fp16", "PyTorch"], rows)


def kv_cache(results: Any) -> str:
    measured = results["kv_cache"]
    rows = [
        [f"A step's GPU time at a capacity of {int(size):,} tokens (ms)", cell(microseconds / 1e3, 3)]
        for size, microseconds in measured["step_us"].items()
    ]
    rate = f"Attention's read rate, with {LONG_CACHE:,} tokens at batch {LONG_BATCH} (GB/s)"
    return table(["", LLAMA_FP16], [*rows, [rate, cell(measured["attention_gb_s"], 0)]])


def int4_memory(results: Any) -> str:
    rows = [
        [name, cell(size["file"] / 1e6, 0), cell(size["gpu"] / 1e6, 0), cell(size["gpu"] / size["file"])]
        for name, size in results["int4_memory"].items()
    ]
    return table(["Model", "Weights in the file (MB)", "All on the GPU (MB)", "Ratio"], rows)


def quantised(results: Any) -> str:
    times = results["quantised"]
    rows = [
        [name, *(cell(times[f"{model}:{batch}"], 3) for batch in QUANTISED_BATCHES for model in (name, original))]
        for name, original in QUANTISED.items()
    ]
    columns = [column for batch in QUANTISED_BATCHES for column in (f"Batch {batch}", "Not quantised")]
    return table(["Model", *columns], rows)


TABLES = {part.__name__: part for part in (shapes, cold_shapes, decoding, prefill, kv_cache, int4_memory, quantised)}


def write_traffic_table(stage: str, results: Any) -> None:
    """PyTorch's times are a column of two tables, and are shown with those that have been measured."""
    parts = ("decoding", "prefill") if stage == "pytorch_decoding" else (stage,)
    if not results.keys() & parts:
        print(results[stage], flush=True)
    for name in filter(results.__contains__, parts):
        text = TABLES[name](results)
        print(f"{text}\n", flush=True)
        write_part(name, text)
