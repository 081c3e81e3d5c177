"""A PASS means right, and a FAIL means wrong. test_checker.py measures the same on random graphs."""

import os

import numpy as np
import pytest
from harness import floats, model

F = np.float32
DEEP = 17  # Layers, each of which adds about a third to the error that it is given.
EMULATED, WRONG, FP16 = ["--device", "emulated"], ["--device", "planted-dropped-term"], ["--precision", "fp16"]


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(F)


def after_product(nodes, ports="", **weights):
    return model(
        f"(float[4,16] x{ports}) => (float[] y) {{ p = MatMul(x, w) {nodes} }}", w=normal(16, 16) / 4, **weights
    )


def with_data(cli, proto, *flags, code, **arrays):
    np.savez(cli.folder / "data.npz", **arrays)
    return cli.json("run", proto, "--data", "data.npz", *flags, code=code)


def allowances(report):
    return [output["allowance"] for output in report["outputs"]]


@pytest.mark.parametrize("fill", [-100, -1e4, -1e9])
def test_a_mask_does_not_set_the_scale(cli, fill):
    masked = after_product("y = Add(p, m)", m=np.where(np.arange(16) % 2, 0, fill).astype(F))
    cli("run", masked, *EMULATED, "--per-node")
    report = cli.json("run", masked, *WRONG, "--per-node", code=1)
    assert (report["outputs"][0]["ok"], report["per_node"]["cause"]) == (False, "kernel")


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, np.ravel])
def test_scores_are_not_judged_by_the_boxes_beside_them(cli, arrange):
    x = np.random.default_rng(0).uniform(0.1, 1, (50, 6)).astype(F) * floats(640, 640, 640, 640, 1, 1)
    inverted = np.concatenate([x[:, :4], 1 - x[:, 4:]], 1)
    echo = model("(float[] x) => (float[] y) { y = Abs(x) }")
    with_data(cli, echo, *EMULATED, *FP16, x=arrange(x), y=arrange(x) * F(1.001), code=0)
    with_data(cli, echo, *EMULATED, *FP16, x=arrange(x), y=arrange(inverted), code=1)
    cli.case("case", echo, [arrange(x)], [arrange(inverted)])
    cli("test", "case", *EMULATED, *FP16, code=1)


def test_rows_that_rounding_could_swap_do_not_widen_the_scale(cli):
    rows = np.random.default_rng(0).uniform(0.1, 1, (50, 6)).astype(F) * floats(640, 640, 640, 640, 1, 1)
    graph = "(float[50] s, float[50,6] x) => (float[] y) { a = Abs(s) v, order = TopK(a, k) y = Gather(x, order) }"
    close = 2 - np.arange(50, dtype=F) / 1024  # Neighbours in float16.
    inverted = np.concatenate([rows[:, :4], 1 - rows[:, 4:]], 1)
    with_data(cli, model(graph, k=[50]), *EMULATED, *FP16, s=close, x=rows, y=rows, code=0)
    with_data(cli, model(graph, k=[50]), *EMULATED, *FP16, s=close, x=rows, y=inverted, code=1)


def test_a_column_that_is_small_by_cancellation_keeps_the_scale_of_its_terms(cli):
    x = np.repeat(normal(64, 16), 2, axis=1) + normal(64, 32) * F(1e-3)
    w = normal(32, 8) / 6
    w[:, 3] = np.tile([1, -1], 16) / 6
    product = model("(float[64,32] x) => (float[] y) { a = Neg(x) y = MatMul(a, w) }", w=w)
    report = with_data(cli, product, *EMULATED, *FP16, "--per-node", x=x, code=0)
    assert report["outputs"][0]["max_rel_error"] > 0.5


def test_small_columns_of_a_batch_whose_samples_are_alike_raise_no_false_alarm(cli):
    sample, w = normal(1, 256), normal(256, 400)
    w[:, :100] -= sample.T * (sample @ w[:, :100] / np.sum(sample**2)) * F(0.999)
    x = np.repeat(sample, 32, axis=0)
    product = model("(float[32,256] x) => (float[] y) { a = Neg(x) y = MatMul(a, w) }", w=w)
    exact = -(x.astype(float) @ w).astype(F)
    rounded = -(x.astype(np.float16).astype(float) @ w.astype(np.float16)).astype(F)
    with_data(cli, product, *EMULATED, *FP16, x=x, y=rounded, code=0)
    exact[:, 0] += F(0.3)  # Within the tolerance of the large columns.
    with_data(cli, product, *EMULATED, *FP16, x=x, y=exact, code=1)


@pytest.mark.parametrize(
    "nodes",
    [
        "z = Cast<to = 16>(x) y = Abs(x)",
        "z = Cast<to = 16>(x) s = Shape(z) a = Abs(x) y = Reshape(a, s)",
        """z = Cast<to = 16>(x) y = If(yes) <then_branch = t () => (float[] a) { a = Abs(x) },
            else_branch = e () => (float[] b) { h = Cast<to = 16>(x) b = Cast<to = 1>(h) }>""",
    ],
)
def test_each_output_has_the_tolerance_of_what_feeds_it(cli, nodes):
    mixed = model(f"(float[64] x) => (float[] y, bfloat16[] z) {{ {nodes} }}", yes=True)
    report = with_data(cli, mixed, *EMULATED, x=normal(64), y=abs(normal(64)) * F(1.01), code=1)
    assert [output["rtol"] for output in report["outputs"]] == [1e-3, 1e-1]
    assert "(limits: rtol 0.001, atol up to" in cli("run", mixed, *EMULATED).stdout


@pytest.mark.parametrize(
    ("nodes", "ports"),
    [
        ("y = Dropout(p, ratio, off)", ""),
        ("never = Constant<value = bool {0}>() y = Dropout(p, ratio, never)", ""),
        ("y = Dropout(p, ratio, training)", ", bool training"),
    ],
)
def test_a_dropout_that_is_not_training_is_checked(cli, nodes, ports):
    idle = after_product(nodes, ports, ratio=F(0.1), off=False)
    report = cli.json("run", idle, *EMULATED, "--per-node")
    assert report["unchecked"] == [] and {step["finding"] for step in report["per_node"]["steps"]} == {"right"}
    assert cli.json("run", idle, *WRONG, code=1)["outputs"][0]["ok"] is False


@pytest.mark.parametrize("nodes", ["y = Dropout(p, ratio, on)", "a = Sigmoid(p) y = Bernoulli(a)"])
def test_what_feeds_a_random_node_is_checked(cli, nodes):
    random = after_product(nodes, ratio=F(0.1), on=True)
    (unchecked,) = cli.json("run", random, *EMULATED)["unchecked"]
    assert (unchecked["cause"], unchecked["nodes"]) == ("random", ["y"])
    (operand,) = cli.json("run", random, *WRONG, code=1)["random_operands"]
    assert (operand["node"], operand["ok"]) == ("y", False)
    assert "FAIL: no output differs, but what a random node reads does" in cli("run", random, *WRONG, code=1).stdout


def test_the_report_names_what_did_not_run(cli):
    nodes = """spare = Neg(x) y = If(noisy) <then_branch = t () => (float[] a) { a = RandomNormalLike(p) },
                                             else_branch = e () => (float[] b) { b = MatMul(p, w) }>"""
    branching = after_product(nodes, ", bool noisy")
    unchecked = cli.json("run", branching, *EMULATED)["unchecked"]
    assert [(part["cause"], part["nodes"], part.get("branch")) for part in unchecked] == [
        ("unused", ["spare"], None),
        ("not_run", ["y"], "then_branch"),
    ]
    assert "the then_branch of y (If)" in cli("run", branching, *EMULATED).stdout
    cli("run", branching, *WRONG, code=1)


QUANTISERS = {
    "static": "q{i} = QuantizeLinear(x{i}, s, z) d{i} = DequantizeLinear(q{i}, s, z)",
    "dynamic": "q{i}, s{i}, z{i} = DynamicQuantizeLinear(x{i}) d{i} = DequantizeLinear(q{i}, s{i}, z{i})",
    "spelled out": "a{i} = Div(x{i}, s) q{i} = Round(a{i}) d{i} = Mul(q{i}, s)",
}


def quantised(kind, in_branch=False):
    nodes = " ".join(f"{QUANTISERS[kind]} x{{j}} = MatMul(d{{i}}, w)".format(i=i, j=i + 1) for i in range(4))
    if in_branch:
        nodes = f"""y = If(yes) <then_branch = t () => (float[] x4) {{ {nodes} }},
                                 else_branch = e () => (float[] b) {{ b = Neg(x0) }}>"""
    graph = f"(float[256,128] x0) => (float[] {'y' if in_branch else 'x4'}) {{ {nodes} }}"
    return model(graph, s=F(0.01), z=np.int16(0), w=normal(128, 128) / 11, yes=True)


@pytest.mark.parametrize("kind", QUANTISERS)
@pytest.mark.parametrize(("in_branch", "allowance"), [(False, "decisions"), (True, "sensitive")])
def test_a_neighbouring_code_is_rounding_but_a_wrong_kernel_is_not(cli, kind, in_branch, allowance):
    proto = quantised(kind, in_branch)
    assert allowances(cli.json("run", proto, *EMULATED, "--per-node")) == [allowance]
    for fault in ("dropped-term", "silent-tf32"):
        cli("run", proto, "--device", f"planted-{fault}", code=1)


def test_neighbouring_codes_in_expected_data(cli):
    proto = quantised("static")
    cli("run", proto, *EMULATED, "--save", "saved")
    assert allowances(cli.json("run", proto, "--device", "cpu", "--data", "saved")) == ["sensitive"]
    with_data(cli, proto, "--device", "cpu", x4=np.load(cli.folder / "saved/x4.npy") * F(1.03), code=1)


def test_a_device_may_be_more_exact_than_a_float16_graph(cli):
    graph = """(float16[2,16] x) => (float16[] y) {
        squares = Mul(x, x) m = ReduceMean(squares, axes) e = Add(m, eps) r = Sqrt(e) y = Div(x, r) }"""
    arguments = ("run", model(graph, axes=[-1], eps=np.float16(1e-5)), *EMULATED, "--range", "x=-400:400", "--per-node")
    assert allowances(cli.json(*arguments)) == ["float32"]
    assert 'node "squares" (Mul-14) overflows float16' in cli(*arguments).stderr


def test_rounding_may_build_up_in_a_deep_float16_graph(cli):
    layers = " ".join(f"p{i} = MatMul(x{i}, w) s{i} = Mul(p{i}, gain) x{i + 1} = Sin(s{i})" for i in range(DEEP))
    graph = f"(float16[16,64] x0) => (float16[] x{DEEP}) {{ {layers} }}"
    proto = model(graph, w=(normal(64, 64) / 8).astype(np.float16), gain=np.float16(1.9))
    assert allowances(cli.json("run", proto, *EMULATED)) == ["drift"]
    one_bad_element = {**os.environ, "ORTX_PLANTED_ERROR": "64,1024,5,1,0.1"}
    cli("run", proto, "--device", "planted-chosen-error", env=one_bad_element, code=1)
    cli("run", proto, *EMULATED, "--rtol", 0.02, code=1)


def test_a_fused_step_may_be_more_exact_than_its_nodes(cli):
    halves = model("(float16[64] x) => (float16[] y) { big = Mul(x, c) y = Div(big, c) }", c=np.float16(6e4))
    assert cli.json("run", halves, *EMULATED, "--per-node")["per_node"]["cause"] == "none"


def test_left_padding_in_float16_names_its_nodes(cli):
    graph = """(float16[4,4] q, float16[4,4] k, float16[4,4] v) => (float16[] y) {
        s = MatMul(q, k) masked = Add(s, fill) p = Softmax(masked) y = MatMul(p, v) }"""
    fill = np.where(np.tri(4, dtype=bool) & (np.arange(4) > 0), 0, -65504).astype(np.float16)
    assert 'node "masked" (Add-14) rounds away in float16' in cli("run", model(graph, fill=fill), *EMULATED).stderr


@pytest.mark.parametrize("precision", ["model", "fp16"])
@pytest.mark.parametrize(
    "choice",
    [
        "v, order = TopK(s, k) y = Gather(boxes, order)",
        """a = Unsqueeze(s, zero) b = Unsqueeze(boxes, zero) kept = NonMaxSuppression(b, a, k, overlap)
           order = Gather<axis = 1>(kept, two) y = Gather(boxes, order)""",
    ],
)
def test_tied_scores_may_swap_rows(cli, choice, precision):
    terms = normal(512, 64)
    constants = dict(k=[40], zero=[0], two=2, overlap=floats(0.5), boxes=normal(128, 4))
    tied = model(
        f"(float[1,512] x) => (float[] y) {{ s = MatMul(x, w) {choice} }}",
        w=np.concatenate([terms, terms[::-1]], 1),
        **constants,
    )
    flags = ("--input", "x=1", "--precision", precision)
    report = cli.json("run", tied, *EMULATED, *flags)
    assert precision == "fp16" or allowances(report) == ["decisions"]
    cli("run", tied, "--device", "planted-chosen-error", *flags, code=1, env={"ORTX_PLANTED_ERROR": "512,16,3,1,30"})


def test_the_wrong_one_of_equal_scores_is_no_tie(cli):
    ranked = model("(float[4,16] x) => (int64[] i) { a = Tanh(x) whole = Ceil(a) i = ArgMax<axis = 1>(whole) }")
    cli("run", ranked, "--device", "planted-last-of-ties", code=1)


def test_no_kernel_is_blamed_for_an_output_that_nobody_uses(cli):
    counting = model("(float[4] x) => (int64[n] counts) { a, b, c, counts = Unique(x) }")
    assert cli.json("run", counting, *EMULATED, "--per-node", "--input", "x=3,1,2,2")["per_node"]["cause"] == "none"
