"""--per-node, --save-failure and --keep-fp32. tests/tools/planted_faults.cpp has the wrong kernels."""

import json
import shlex
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import model
from onnx import numpy_helper


def weights(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def around(node, shape, **constants):
    """The node `suspect`, with right kernels before and after it."""
    graph = f"""(float{list(shape)} x) => (float[] y) {{
        before = Sin(x) sums = CumSum(before, axis) a = Tanh(sums) {node} flat = Flatten(suspect)
        wide = Cast<to = 1>(flat) totals = CumSum(wide, axis) y = Cos(totals) }}"""
    return model(graph, axis=np.int64(0), **constants)


def product(depth):
    return around("product = MatMul(a, w) suspect = Add(product, b)", (4, depth), w=weights(depth, 24), b=weights(24))


def in_loop(node, **constants):
    """The suspect is in an If, in a Loop, and its input is zero until the third turn."""
    graph = f"""(float[4, 32] x) => (float[4, 32] y) {{
        y = Loop(turns, , x) <body = body (int64 i, bool go, float[4, 32] state) => (bool again, float[4, 32] next) {{
            again = Identity(go) late = Greater(i, one) gate = Cast<to = 1>(late) a = Mul(state, gate)
            always = Greater(i, minus_one)
            change = If(always) <then_branch = taken () => (float[4, 32] suspect) {{ {node} }},
                                 else_branch = other () => (float[4, 32] none) {{ none = Neg(a) }}>
            sum = Add(state, change) next = Softmax(sum) }}> }}"""
    return model(graph, turns=np.int64(5), one=np.int64(1), minus_one=np.int64(-1), **constants)


IMAGE = (1, 4, 9, 9)
FAULTS = {
    "off-by-one-pad": around("suspect = Conv<pads = [1, 1, 1, 1]>(a, w)", IMAGE, w=weights(6, 4, 3, 3)),
    "dropped-bias": around("c = Conv(a, w, b) suspect = Relu(c)", IMAGE, w=weights(6, 4, 1, 1), b=weights(6) / 1000),
    "wrong-epsilon": around(
        "small = Mul(a, s) suspect = LayerNormalization(small, g)", (4, 64), s=np.float32(0.2), g=weights(64)
    ),
    "unwritten-element": around("suspect = Softmax(a)", (8, 50)),
    "fp16-accumulation": product(256),
    "silent-tf32": product(64),
    "dropped-term": product(2048),
    "padding-counted": around("suspect = AveragePool<kernel_shape = [3, 3], pads = [0, 0, 0, 1]>(a)", IMAGE),
    "last-of-ties": around("whole = Ceil(a) suspect = ArgMax<axis = 1>(whole)", (4, 16)),
    "mean-of-one-more": around("suspect = ReduceMean(a, last)", (4, 4000), last=np.array([-1])),
}


def blamed(report):
    return report["per_node"]["steps"][report["per_node"]["first_step"]]


def check_in_onnxruntime(folder):
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    data = folder / "test_data_set_0"
    feed = {
        port.name: numpy_helper.to_array(onnx.load_tensor(data / f"input_{i}.pb"))
        for i, port in enumerate(session.get_inputs())
    }
    limits = json.loads((folder / "data.json").read_text())
    for i, actual in enumerate(session.run(None, feed)):
        expected = numpy_helper.to_array(onnx.load_tensor(data / f"output_{i}.pb"))
        np.testing.assert_allclose(actual, expected, rtol=limits["rtol"], atol=limits["atol"])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught_traced_and_reproduced(cli, fault):
    sound = cli.json("run", FAULTS[fault], "--device", "emulated", "--per-node")["per_node"]
    assert sound["cause"] == "none" and {step["finding"] for step in sound["steps"]} == {"right"}

    report = cli.json("run", FAULTS[fault], "--device", f"planted-{fault}", "--save-failure", "case", code=1)
    assert report["ok"] is False and report["per_node"]["cause"] == "kernel"
    assert "suspect" in blamed(report)["nodes"]
    assert [step for step in report["per_node"]["steps"] if step["finding"] == "wrong"] == [blamed(report)]

    saved = report["per_node"]["saved_case"]
    assert saved["reproduces"]
    assert {node.name for node in onnx.load(cli.folder / "case/model.onnx").graph.node} == set(blamed(report)["nodes"])
    assert cli(*shlex.split(saved["command"])[1:], code=1).stdout.endswith("0 passed, 1 failed, 0 skipped\n")
    for device in ("cpu", "emulated"):
        cli("test", "case", "--device", device)
    check_in_onnxruntime(cli.folder / "case")


def test_a_fault_inside_a_loop_is_traced_to_its_turn(cli):
    looping = in_loop("suspect = MatMul(a, w)", w=weights(32, 32))
    report = cli.json("run", looping, "--device", "planted-dropped-term", "--save-failure", "case", code=1)
    step = blamed(report)
    assert (step["nodes"], step["runs"], step["worst_run"]) == (["suspect", "sum"], 5, 2)
    assert report["per_node"]["saved_case"]["reproduces"]
    check_in_onnxruntime(cli.folder / "case")


def test_it_checks_the_kernels_of_an_ordinary_run(cli):
    arguments = ("run", FAULTS["dropped-bias"], "--device", "emulated")
    steps = cli.json(*arguments, "--per-node")["per_node"]["steps"]
    assert sum(len(step["kernels"]) for step in steps) == cli.json(*arguments)["kernels"]
    assert ["c", "suspect"] in [step["nodes"] for step in steps]


def test_rounding_that_builds_up_is_no_wrong_kernel(cli):
    layers = " ".join(f"p{i} = MatMul(h{i}, w) h{i + 1} = Sin(p{i})" for i in range(14))
    chaotic = model(f"(float[4, 32] h0) => (float[4, 32] h14) {{ {layers} }}", w=weights(32, 32))
    report = cli.json("run", chaotic, "--device", "emulated", "--precision", "fp16", "--save-failure", "case", code=1)
    steps = report["per_node"]["steps"]
    assert report["per_node"]["cause"] == "drift" and 0 < report["per_node"]["first_step"] < 13
    assert max(step["relative_l2_error"] for step in steps) < 2e-3 and steps[-1]["drift"] > 0.1
    assert not (cli.folder / "case").exists()


def test_drift_follows_values_through_a_loop(cli):
    looping = in_loop("suspect = MatMul(a, w)", w=weights(32, 32))
    steps = cli.json("run", looping, "--device", "planted-dropped-term", "--per-node", code=1)["per_node"]["steps"]
    (later,) = [step for step in steps if "next" in step["nodes"]]
    assert later["finding"] == "right" and later["drift"] > 1e-3


def test_cancellation_is_no_wrong_kernel(cli):
    cancelling = model(
        "(float[4, 512] x) => (float[4, 8] y) { y = MatMul(x, w) }",
        w=np.repeat(np.float32([[1] * 8, [-1] * 8]), 256, axis=0),
    )
    report = cli.json("run", cancelling, "--device", "emulated", "--range", "x=1000:1000.01", "--per-node", code=1)
    assert [step["finding"] for step in report["per_node"]["steps"]] == ["sensitive"]
    assert report["per_node"]["cause"] == "drift"


OVERFLOWING = model(
    """(float[4, 32] x) => (float[4, 32] y) {
        fine = MatMul(x, w) large = MatMul(fine, big) back = MatMul(large, small) y = Softmax(back) }""",
    w=weights(32, 32),
    big=weights(32, 32) * 3e4,
    small=weights(32, 32) * 1e-6,
)


def test_an_overflow_is_named_and_keeping_its_node_cures_it(cli):
    arguments = ("run", OVERFLOWING, "--device", "emulated", "--precision", "fp16")
    report = cli.json(*arguments, "--save-failure", "case", code=1)
    assert report["per_node"]["cause"] == "overflow" and blamed(report)["nodes"] == ["large"]
    assert "wrong" not in [step["finding"] for step in report["per_node"]["steps"]]
    assert "--keep-fp32 large" in cli(*arguments, "--per-node", code=1).stdout
    for kept in ("large", "MatMul"):
        assert cli.json(*arguments, "--keep-fp32", kept, "--per-node")["per_node"]["cause"] == "none"
    cli(*arguments, "--keep-fp32", "fine", code=1)
    assert 'no node or operator named "larg"' in cli.error(*arguments, "--keep-fp32", "larg")


def test_saving_never_overwrites_a_model_but_replaces_its_own_case(cli):
    arguments = ("run", FAULTS["silent-tf32"], "--device", "planted-silent-tf32", "--save-failure")
    assert "already holds a model" in cli.error(*arguments, ".")
    cli(*arguments, "case", code=1)
    (cli.folder / "case/test_data_set_0/input_7.pb").write_bytes(b"stale")
    cli(*arguments, "case", code=1)
    assert sorted(path.name for path in (cli.folder / "case/test_data_set_0").iterdir()) == [
        "input_0.pb",
        "output_0.pb",
    ]


def test_the_page_plots_every_step_and_keeps_names_as_text(cli):
    hostile = onnx.ModelProto()
    hostile.CopyFrom(FAULTS["silent-tf32"])
    hostile.graph.node[3].name = '</title><script>alert("x")</script>'
    page = cli("run", hostile, "--device", "planted-silent-tf32", "--format", "html", code=1).stdout
    assert "<script" not in page
    plot = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
    steps = cli.json("run", hostile, "--device", "planted-silent-tf32", "--per-node", code=1)["per_node"]["steps"]
    assert [point.get("class") for point in plot.iter("circle")] == [step["finding"] for step in steps]
    assert min(plot.iter("circle"), key=lambda point: float(point.get("cy"))).get("class") == "wrong"


def test_without_a_device_it_says_that_nothing_was_checked(cli):
    result = cli("run", OVERFLOWING, "--device", "cpu", "--per-node")
    assert "no kernels to check" in result.stderr and "PASS" not in result.stdout
    assert "contradicts" in cli.error("run", OVERFLOWING, "--per-node", "--no-compare")


def test_fp32_runs_a_float16_model_without_rounding_between_nodes(cli):
    graph = """(float16[1] x) => (float16[1] y, float16[1] z, int16[1] bits) {
        sum = Add(x, large) y = Sub(sum, large) cast = Cast<to = 10>(sum) z = Sub(cast, large)
        bits = BitCast<to = 5>(sum) }"""
    halves = model(graph, opset=26, large=np.float16([4096]))
    assert {name: value[0] for name, value in cli.outputs(halves, "--input", "x=1").items()} == {
        "y": 0,
        "z": 0,
        "bits": 0x6C00,
    }
    widened = cli.outputs(halves, "--input", "x=1", "--precision", "fp32")
    assert {name: value[0] for name, value in widened.items()} == {"y": 1, "z": 0, "bits": 0x6C00}
    assert widened["y"].dtype == np.float16
    cli("run", halves, "--input", "x=1", "--precision", "fp32", "--device", "emulated", "--no-cpu-fallback")
