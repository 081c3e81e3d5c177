"""Writes results into the marked parts of docs/performance.md, and draws its chart."""

import re
import statistics
from typing import Any

from cases import GROUPS, IN_THE_MEANS, ROOT, Case

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/performance.svg"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def speedup(results: Any, case: Case, mode: str) -> float:
    return float(results["pytorch"][str(case)] / results[mode][str(case)])


def modes(results: Any) -> dict[str, str]:
    """The ways of running ortx that have been measured, and their headings."""
    return {mode: heading for mode, heading in (("default", "ortx"), ("tuned", "ortx `--tune`")) if mode in results}


def summary(results: Any) -> str:
    def cell(cases: list[Case], mode: str) -> str:
        ratios = [speedup(results, case, mode) for case in cases if case.architecture in IN_THE_MEANS]
        return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})"

    rows = [[group, *(cell(cases, mode) for mode in modes(results))] for group, cases in GROUPS.items()]
    return f"Measured on {results['machine']}.\n\n" + table(
        ["Speed-up: geometric mean (least)", *modes(results).values()], rows
    )


def models(results: Any) -> str:
    others = results.get("onnxruntime", {})
    rows = [
        [
            case.architecture,
            case.precision,
            str(case.batch),
            *(f"{results[column][str(case)]:.3f}" for column in ("pytorch", *modes(results))),
            f"{speedup(results, case, 'default'):.2f}",
            *(f"{times[str(case)]:.3f}" if str(case) in times else "" for times in others.values()),
        ]
        for cases in GROUPS.values()
        for case in cases
    ]
    return table(["Model", "Precision", "Batch", "PyTorch", *modes(results).values(), "Speed-up", *others], rows)


def operators(results: Any) -> str:
    rows = [
        [
            row["op"],
            "x".join(map(str, row["shape"])),
            str(row["GB/s"]),
            f"{row['GB/s'] * row['us'] / row['ortx_us']:.0f}",
        ]
        for row in results["operators"]
    ]
    return table(["Operator", "Input", "PyTorch", "ortx"], rows)


def startup(results: Any) -> str:
    columns = {
        "cold_s": ("File to first result, empty cache (s)", 2),
        "warm_s": ("File to first result, warm cache (s)", 2),
        "new_shape_ms": ("A new batch size, its kernels cached (ms)", 0),
        "model_mb": ("The model's file (MB)", 0),
        "cold_host_mb": ("Peak host memory, empty cache (MB)", 0),
        "warm_host_mb": ("Peak host memory, warm cache (MB)", 0),
    }
    measured = results["startup"]
    rows = [
        [label, *(f"{model[key]:.{digits}f}" for model in measured.values())]
        for key, (label, digits) in columns.items()
    ]
    return table(["", *(name.split(".")[0] for name in measured)], rows)


def chart(results: Any) -> str:
    """A bar for each way of running a case, on a scale that the line at PyTorch's speed crosses."""
    left, unit, pitch = 190, 90, 22
    bar = 18 // len(modes(results))
    font = 'font-family="sans-serif" font-size="12"'
    legend = ", with --tune in light blue" if "tuned" in results else ""
    parts = []
    top = 30
    for group, cases in GROUPS.items():
        parts.append(f'<text x="8" y="{top + 14}" font-weight="bold">{group}</text>')
        for case in cases:
            top += pitch
            label = case.architecture if case.precision == "fp16" else str(case).replace(":", " ")
            parts.append(f'<text x="{left - 8}" y="{top + 13}" text-anchor="end">{label}</text>')
            ratios = [speedup(results, case, mode) for mode in modes(results)]
            for row, (ratio, colour) in enumerate(zip(ratios, ("#2171b5", "#9ecae1"), strict=False)):
                size = f'width="{unit * ratio:.1f}" height="{bar - 1}"'
                parts.append(f'<rect x="{left}" y="{top + bar * row}" {size} fill="{colour}"/>')
            parts.append(f'<text x="{left + unit * max(1.0, *ratios) + 6:.1f}" y="{top + 13}">{ratios[0]:.2f}</text>')
        top += pitch + 8
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{top}" {font}>',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="18">Speed-up over torch.compile (the line){legend}</text>',
        *parts,
        f'<line x1="{left + unit}" x2="{left + unit}" y1="48" y2="{top - 8}" stroke="#444"/>',
        "</svg>\n",
    ])  # fmt: skip


def write_part(name: str, text: str) -> None:
    page = PAGE.read_text()
    marked = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if marked is None:
        raise SystemExit(f"{PAGE} has no part marked {name}")
    PAGE.write_text(f"{page[: marked.start(1)]}{text}\n{page[marked.end(1) :]}")


def write_report(results: Any) -> None:
    """Writes each part whose stages have run."""
    for part in (operators, startup):
        if part.__name__ in results:
            write_part(part.__name__, part(results))
    if not {"machine", "default", "pytorch"} <= results.keys():
        return
    for part in (summary, models):
        write_part(part.__name__, part(results))
    CHART.write_text(chart(results))
