"""Writes a first corpus for a fuzz target: seeds.py TARGET FOLDER."""

import io
import sys
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).parents[2]


def models():
    paths = (Path(onnx.__file__).parent / "backend/test/data").rglob("model.onnx")
    return [path.read_bytes() for path in paths if path.stat().st_size < 4096]


def arrays():
    def saved(write):
        file = io.BytesIO()
        write(file)
        return file.getvalue()

    for kind in ("<f4", ">f8", "<f2", "|b1", ">i2", "<u8", "<c8", "<U3", "|S2", "|V2"):
        for array in (np.zeros((2, 3), kind), np.zeros((3, 1, 2), kind, "F"), np.zeros((), kind)):
            for version in ((1, 0), (2, 0), (3, 0)):
                yield saved(lambda file: np.lib.format.write_array(file, array, version))  # noqa: B023
            for save in (np.savez, np.savez_compressed):
                yield saved(lambda file: save(file, x=array, y=array))  # noqa: B023


def flags():
    words = (
        "1x3x224x224 1,3,224 [1,3] [] 4GiB 1.5G 4GB 1/255 0.5,-1e3 FP16 x=1 a=b=c ~/x -1:1 true [[1,2],[3,4]] inf nan"
    )
    return [word.encode() for word in [*words.split(), str(2**63), str(2**64 - 1)]]


def tables():
    for path in (ROOT / "registry/runtimes/tables").iterdir():
        header, *rows = path.read_bytes().splitlines(keepends=True)
        for first in range(0, len(rows), 40):
            yield header + b"".join(rows[first : first + 2])
    yield (
        b"## Operators implemented by CUDAExecutionProvider\n"
        b"| Op Name | Parameters | OpSet Version | Types Supported |\n"
        b"|---|---|---|---|\n|**Operator Domain:** *ai.onnx*||||\n"
        b"|Abs|*in* X:**T**<br> *out* Y:**T**|13+|**T** = tensor(float), tensor(int8)|\n"
        b"|||[6, 12]|**T** = tensor(float)<br/> **T1** = seq(tensor(bool))|\n|||1|**T** = optional(tensor(float))|\n"
    )


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True)
    for number, content in enumerate({"model": models, "npy": arrays, "flags": flags, "tables": tables}[sys.argv[1]]()):
        (folder / f"seed{number}").write_bytes(content)
