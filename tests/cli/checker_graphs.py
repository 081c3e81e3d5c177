"""Seeded small graphs of the kinds that mislead a comparison. Each has one product that a fault can be planted in."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from harness import model

F = np.float32
DEPTH = 40  # Of the suspect product, and of no other.


@dataclass
class Sample:
    proto: onnx.ModelProto
    rows: int
    columns: int  # Of the suspect's result.
    # For an output of mixed kinds, a number for each element that tells its kind. Masks have a negative one.
    kinds: dict = field(default_factory=dict)
    is_float16: bool = False
    size: float = 1.0  # The RMS of the suspect's result.
    has_ties: bool = False  # They are ties if the input `ones` is all 1.


def weight(rng, depth, columns, dtype=F):
    return (rng.standard_normal((depth, columns)) / np.sqrt(depth)).astype(dtype)


def sizes(rng):
    return 8 * int(rng.integers(1, 5)), 8 * int(rng.integers(2, 9))


def masks(rng):
    rows, columns = sizes(rng)
    fill = F(rng.choice([-100, -1e4, -6e4, -1e9, np.finfo(F).min, -np.inf]))
    keep = [
        rng.random((rows, columns)) < rng.uniform(0.1, 0.9),
        np.tri(rows, columns, dtype=bool),
        np.tile(np.arange(columns) < rng.integers(4, columns), (rows, 1)),
    ][rng.integers(3)]
    masking = rng.choice(["y = Add(p, added)", "y = Where(keep, p, fill)"])
    graph = f"(float[{rows},{DEPTH}] x) => (float[] y) {{ p = MatMul(x, w) {masking} }}"
    proto = model(graph, w=weight(rng, DEPTH, columns), added=np.where(keep, F(0), fill), keep=keep, fill=fill)
    return Sample(proto, rows, columns, kinds={"y": np.where(keep, 0, -1)})


def mixed_scales(rng):
    rows, columns = sizes(rng)
    shape = [(1, columns), (rows, 1)][rng.integers(2)]
    levels = 10.0 ** rng.uniform(-1.5, 3, rng.integers(2, 6))
    kinds = rng.integers(len(levels), size=shape)
    graph = f"(float[{rows},{DEPTH}] x) => (float[] y) {{ p = MatMul(x, w) y = Mul(p, levels) }}"
    proto = model(graph, w=weight(rng, DEPTH, columns), levels=levels[kinds].astype(F))
    return Sample(proto, rows, columns, kinds={"y": np.broadcast_to(kinds, (rows, columns))})


def quantised(rng):
    rows, columns = (4 * size for size in sizes(rng))
    depths = [columns] * int(rng.integers(3, 6))
    suspect = int(rng.integers(len(depths) - 1))
    depths[suspect] = DEPTH
    fp8 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT8E4M3FN)
    zero = [np.int8(0), np.uint8(128), np.zeros((), fp8), None][rng.integers(4)]
    nodes, weights = "", {} if zero is None else dict(s=F(0.035), z=zero)
    for i, (depth, width) in enumerate(zip(depths, [*depths[1:], columns], strict=True)):
        w = weight(rng, depth, width)
        if zero is None:
            nodes += f" q{i}, s{i}, z{i} = DynamicQuantizeLinear(x{i}) d{i} = DequantizeLinear(q{i}, s{i}, z{i})"
        else:
            nodes += f" q{i} = QuantizeLinear(x{i}, s, z) d{i} = DequantizeLinear(q{i}, s, z)"
        nodes += f" x{i + 1} = MatMul(d{i}, w{i})"
        weights[f"w{i}"] = w
    graph = f"(float[{rows},{depths[0]}] x0) => (float[] x{len(depths)}) {{{nodes} }}"
    return Sample(model(graph, **weights), rows, columns)


def float16(rng):
    rows, columns = sizes(rng)
    half = np.float16
    if rng.integers(2):
        size = float(rng.choice([1, 200]))  # Squares of the larger overflow.
        graph = f"""(float16[{rows},{DEPTH}] x) => (float16[] y) {{
            p = MatMul(x, w) s = Mul(p, p) m = ReduceMean(s, axes) e = Add(m, eps) r = Sqrt(e) y = Div(p, r) }}"""
        proto = model(graph, w=weight(rng, DEPTH, columns, half) * half(size), axes=[-1], eps=half(1e-5))
        return Sample(proto, rows, columns, is_float16=True, size=size)

    graph = f"""(float16[{rows},16] q, float16[16,{rows}] k, float16[{rows},{DEPTH}] x) => (float16[] y) {{
        v = MatMul(x, w) s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v) }}"""
    seen = np.tri(rows, dtype=bool) & (np.arange(rows) >= rng.integers(3))  # Left padding masks whole rows.
    proto = model(graph, w=weight(rng, DEPTH, columns, half), mask=np.where(seen, 0, -65504).astype(half))
    return Sample(proto, rows, columns, is_float16=True)


def detection_head(rng):
    rows, classes = 64 * int(rng.integers(1, 4)), 4 * int(rng.integers(1, 8))
    head = "p = MatMul(x, w) a = Sigmoid(p) all = Mul(a, pixels)"
    is_box = np.arange(4 + classes) < 4
    weights = dict(w=weight(rng, DEPTH, 4 + classes), pixels=np.where(is_box, 640, 1).astype(F))
    if rng.integers(2):
        proto = model(f"(float[{rows},{DEPTH}] x) => (float[] y) {{ {head} y = Transpose(all) }}", **weights)
        return Sample(proto, rows, 4 + classes, kinds={"y": np.tile(is_box[:, None].astype(int), rows)})

    # Each score has a twin that sums the same terms backwards, so only rounding orders the two.
    terms = weight(rng, 96, rows // 2)
    graph = f"""(float[{rows},{DEPTH}] x, float[1,96] ones) => (float[] scores, float[] y) {{
        {head} s = MatMul(ones, twins) scores, order = TopK(s, k) y = Gather(all, order) }}"""
    proto = model(graph, twins=np.concatenate([terms, terms[::-1]], 1), k=[rows // 2], **weights)
    kinds = {"y": np.tile(is_box.astype(int), (1, rows // 2, 1))}
    return Sample(proto, rows, 4 + classes, kinds=kinds, has_ties=True)


FAMILIES = [masks, mixed_scales, quantised, float16, detection_head]
