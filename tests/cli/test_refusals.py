"""ortx coverage never calls a node covered that ortx run refuses for its attributes or known shapes."""

import numpy as np
import pytest
from harness import model
from onnx import parser

CONSTANTS = {
    "w": np.ones((8, 4), np.float32),
    "filters": np.ones((4, 3, 3, 3), np.float32),
    "picks": np.array([0, 7]),
    "thousand": np.array([1000]),
    "two": np.array(2),
}
BRANCHES = (
    "If(c) <then_branch = t () => (float[] p) {{ p = Neg(x) }}, else_branch = e () => (float[] q) {{ {} q = Neg(x) }}>"
)
BODY = "body = b (int64 i, bool go, float[] v) => (bool on, float[] u) {{ on = Identity(go) {} }}"


def graph(inputs, nodes):
    return model(f"({inputs}) => (float[] y) {{ {nodes} }}", **CONSTANTS)


def refused(report):
    return {node["name"]: node["reason"] for node in report["models"][0]["nodes"] if node["cause"] == "shape"}


@pytest.mark.parametrize(
    ("inputs", "nodes", "flags"),
    [
        ("float[2,5] x", "bad = MatMul(x, w) y = Relu(bad)", []),
        ("float[2,n] x", "bad = MatMul(x, w) y = Relu(bad)", ["--dim", "n=5"]),
        ("float[n,5] x", "a = Relu(x) bad = MatMul(a, w) y = Relu(bad)", []),
        ("float[n,3] x, float[n,4] z", "bad = Add(x, z) y = Relu(bad)", []),
        ("float[n,m] x", "bad = Softmax<axis=2>(x) y = Relu(bad)", []),
        ("float[n,m] x", "a = MatMul(x, w) bad = Transpose<perm=[0,2,1]>(a) y = Relu(bad)", []),
        ("float[n,2,h,h] x", "bad = Conv(x, filters) y = Relu(bad)", []),
        ("float[n,3,2,2] x", "bad = Conv(x, filters) y = Relu(bad)", []),
        ("float[n,5] x", "bad = Gather<axis=1>(x, picks) y = Relu(bad)", []),
        ("float[2,3] x, int64[1] k", "bad, i = TopK<axis=2>(x, k) y = Relu(bad)", []),
        ("float[2,3] x, int64[3] times", "bad = Tile(x, times) y = Relu(bad)", []),
        ("float[2,3] x, float[3] scales", 'bad = Resize(x, "", scales) y = Relu(bad)', []),
        ("float[2,3] x", "i = NonZero(x) bad = Flatten<axis=3>(i) y = Cast<to=1>(bad)", []),
        ("float[2,3] x", "s = SplitToSequence(x) bad = ConcatFromSequence<axis=2>(s) y = Relu(bad)", []),
        ("float[2,5] x", "s = Cast<to=8>(x) f = Cast<to=1>(s) bad = MatMul(f, w) y = Relu(bad)", []),
        ("float[2,5] x, bool c", "a = " + BRANCHES.format("") + " bad = MatMul(a, w) y = Relu(bad)", []),
        ("float[2,8] x", 'y = Loop(two, "", x) <' + BODY.format("bad = MatMul(v, w) u = Relu(bad)") + ">", []),
    ],
)
def test_what_run_refuses_is_a_gap(cli, inputs, nodes, flags):
    proto = graph(inputs, nodes)
    report = cli.json("coverage", proto, *flags, code=1)
    assert list(refused(report)) == ["bad"]
    assert (report["models"][0]["stays_on_gpu"], report["models"][0]["counts"]["unsupported"]) == (False, 1)
    error = cli.error("run", proto, "--device", "cpu", *flags)
    assert 'node "bad"' in error
    if "int64" not in inputs and "NonZero" not in nodes:  # Else the message has values that differ from run to run.
        assert refused(report)["bad"].split(": ", 1)[1] in error


@pytest.mark.parametrize(
    ("inputs", "nodes", "is_uncertain"),
    [
        ("float[n,m] x", "y = MatMul(x, w)", False),
        ("float[n,3] x, float[2,3] z", "y = Concat<axis=1>(x, z)", False),
        ("float[2,3] x, int64[2] shape", "y = Reshape(x, shape)", False),
        ("float[2,3] x, float[2] scales", 'y = Resize(x, "", scales)', False),
        ("float[n] x", "y = Reshape(x, thousand)", True),
        ("float[1000] x", "i = NonZero(x) flat = Reshape(i, thousand) y = Cast<to=1>(flat)", True),
    ],
)
def test_what_some_size_suits_is_no_gap(cli, inputs, nodes, is_uncertain):
    nodes = cli.json("coverage", graph(inputs, nodes))["models"][0]["nodes"]
    assert any(node.get("uncertain") for node in nodes) == is_uncertain


def test_a_branch_counts_unless_shapes_rule_it_out(cli):
    branches = "y = " + BRANCHES.format("bad = MatMul(x, w)")
    assert list(refused(cli.json("coverage", graph("float[2,5] x, bool c", branches), code=1))) == ["bad"]
    cli("coverage", graph("float[2] x", f"n = Size(x) c = Equal(n, two) {branches}"))


def test_a_rank_that_an_open_size_decides_is_no_gap(cli):
    nodes = "a = Slice(x, thousand, far, one) b = Squeeze(a) y = Transpose<perm=[1,0]>(b)"
    proto = model(f"(float[2,n,3] x) => (float[] y) {{ {nodes} }}", thousand=[1000], far=[2000], one=[1])
    cli("coverage", proto)
    cli("run", proto, "--device", "cpu", "--dim", "n=1001")


def test_each_is_listed_beside_other_gaps_and_in_every_format(cli):
    imports = 'opset_import: ["": 21, "local": 1]'
    proto = parser.parse_model(f"""<ir_version: 10, {imports}>
      g (float[n,5] x) => (float[] a, float[] b, float[] c) {{
        [unknown] a = local.Unknown(x)  [first] b = Softmax<axis=7>(x)  [call] c = local.Flip(x) }}
      <domain: "local", {imports}> Flip (v) => (u) {{ [second] u = Transpose<perm=[0,2,1]>(v) }}""")
    report = cli.json("coverage", proto, code=1)
    assert list(refused(report)) == ["first", "call/second"]
    assert {node["status"] for node in report["models"][0]["nodes"]} == {"unsupported"}
    for form in ("text", "markdown", "junit", "html"):
        assert "axis 7 is out of range" in cli("coverage", proto, "--format", form, code=1).stdout

    (cli.folder / "baseline.json").write_text(cli("coverage", proto, "--format", "json", code=1).stdout)
    cli("coverage", proto, "--baseline", "baseline.json")
    (cli.folder / "part.json").write_text(cli("coverage", proto, "--shard", "1/1", "--format", "json", code=1).stdout)
    assert refused(cli.json("merge", "part.json", code=1)) == refused(report)
