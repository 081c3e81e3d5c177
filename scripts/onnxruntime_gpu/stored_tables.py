"""The kernel tables that are built in. One is stored whole, and each of the others as its difference from another."""

import json
import sys
from pathlib import Path
from typing import Any

BUILT_IN = Path(__file__).resolve().parents[2] / "registry/runtimes/tables"

Row = dict[str, Any]


def encode(row: Row) -> str:
    return json.dumps(row, separators=(",", ":"))


def path_of(version: str) -> Path:
    return BUILT_IN / f"onnxruntime-{version}.jsonl"


def read(version: str) -> list[Row]:
    """All the rows of a release, in the order by which another table drops some of them."""
    header, *rows = map(json.loads, path_of(version).read_text().splitlines())
    inherited = read(header["base"]) if "base" in header else []
    drops = set(header.get("drops", []))
    return [row for index, row in enumerate(inherited) if index not in drops] + rows


def write(path: Path, header: Row, rows: list[Row]) -> Path:
    path.write_text("".join(encode(row) + "\n" for row in [header, *rows]))
    return path


def build_in(header: Row, rows: list[Row]) -> Path:
    """Stores a release as its difference from the built-in one that it is most like."""
    path = path_of(header["version"])
    if path.exists():
        sys.exit(f"{path} exists, and other tables may build on it; --output writes the table elsewhere")
    wanted = set(map(encode, rows))
    versions = [other.stem.removeprefix("onnxruntime-") for other in sorted(BUILT_IN.glob("onnxruntime-*.jsonl"))]
    bases = {version: list(map(encode, read(version))) for version in versions}
    base = min(bases, key=lambda version: len(wanted.symmetric_difference(bases[version])))
    drops = [index for index, row in enumerate(bases[base]) if row not in wanted]
    inherited = set(bases[base])
    return write(path, header | {"base": base, "drops": drops}, [row for row in rows if encode(row) not in inherited])
