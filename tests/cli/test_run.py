"""ortx run: comparison, the report and --save."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import ROOT, floats, model
from numpy.testing import assert_allclose

EXAMPLES = sorted((ROOT / "models").glob("*.onnx"))
NEG = model("(float[n] x) => (float[n] y) { y = Neg(x) }")


def against_data(cli, found, expected, *flags, code):
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(found.dtype)).lower()
    np.savez(cli.folder / "data.npz", x=found, y=expected)
    echo = model(f"({kind}[] x) => ({kind}[] y) {{ y = Identity(x) }}")
    report = cli.json("run", echo, "--device", "cpu", "--data", "data.npz", *flags, code=code)
    assert report["compared"] is True
    (output,) = report["outputs"]
    assert output["ok"] is (code == 0)
    return output


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_agree_with_onnx_runtime(cli, path):
    example = onnx.load(path)
    values = cli.inputs(example, "--dim", "batch=2")
    feed = {port.name: values[port.name] for port in example.graph.input}
    for port, expected in zip(example.graph.output, onnxruntime.InferenceSession(path).run(None, feed), strict=True):
        assert_allclose(values[port.name], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_run_wholly_on_a_device(cli, path):
    sizes = ["--shape", "image=1x3x12x20"] if path.stem == "upscaler" else []
    report = cli.json("run", path, "--device", "emulated", "--no-cpu-fallback", *sizes)
    assert (report["compared"], report["ok"], report["cpu_fallback"]) == (True, True, [])
    assert report["kernels"] > 0
    assert "cuda" not in report["device"]


def test_examples_are_what_their_script_makes(tmp_path):
    subprocess.run([sys.executable, ROOT / "models/make_models.py", tmp_path], check=True)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {p.name: p.read_bytes() for p in EXAMPLES}


@pytest.mark.parametrize("flags", [["--device", "cpu"], ["--device", "faulty", "--no-compare"]])
def test_nothing_compared_is_never_a_pass(cli, flags):
    report = cli.json("run", NEG, *flags)
    assert report["compared"] is False
    assert "ok" not in report
    (output,) = report["outputs"]
    assert (output["name"], output["shape"], output["dtype"], "ok" in output) == ("y", [16], "float32", False)
    assert cli("run", NEG, *flags).stdout.splitlines()[-1].startswith("verdict   not compared")


def test_the_errors_and_where_they_are(cli):
    expected = floats([100, 1], [0.5, 2])
    output = against_data(cli, floats([103, 1], [1, np.nan]), expected, code=1)
    assert (output["max_abs_error"], output["max_abs_error_at"]) == (3, [0, 0])
    assert (output["max_rel_error"], output["max_rel_error_at"]) == (1, [1, 0])
    assert output["relative_l2_error"] == pytest.approx((9.25 / 10001.25) ** 0.5)
    assert (output["out_of_tolerance"], output["not_finite_on_one_side"]) == (3, 1)
    assert "at [1,1] found nan, expected 2" in output["reason"]


@pytest.mark.parametrize(
    ("found", "expected", "flags", "code"),
    [
        (floats(np.nan, np.inf, -0.0), floats(np.nan, np.inf, 0), [], 0),
        (floats(np.inf), floats(-np.inf), ["--atol", "1e30"], 1),
        (floats(1000, 0.1), floats(1000, 0), [], 0),  # Small beside the RMS.
        (floats(1e-6, 1e-7), floats(1e-6, 0), [], 1),  # Large beside the RMS.
        (floats(1000, 0.1), floats(1000, 0), ["--atol", "0.01"], 1),
        (floats(-3.4e38, 1), floats(-3.4e38, 2), [], 1),  # A mask does not widen the tolerance.
        (floats(1.1), floats(1), ["--rtol", "0.2"], 0),
        (np.float16([1.004]), np.float16([1]), [], 0),
        (floats(1.004), floats(1), [], 1),
        (np.float64([1.00001]), np.float64([1]), [], 1),
        (np.float64([1e300, 2e300]), np.float64([1e300, 1e300]), [], 1),
        (np.int64([2**62 + 1]), np.int64([2**62]), ["--rtol", "1"], 1),
        (np.uint64([2**64 - 1]), np.uint64([2**64 - 2]), [], 1),
        (np.complex64([1 + 2j]), np.complex64([1 + 2j]), [], 0),
        (np.complex64([1 + 2j]), np.complex64([1 - 2j]), [], 1),
        (floats(1, 2), floats([1, 2]), [], 1),
        (floats(1), np.float64([1]), [], 1),
    ],
)
def test_tolerance(cli, found, expected, flags, code):
    against_data(cli, found, expected, *flags, code=code)


def test_a_bias_fails_though_each_element_is_close(cli):
    output = against_data(cli, np.full(9, 1.04, np.float16), np.ones(9, np.float16), code=1)
    assert output["out_of_tolerance"] == 0
    assert "relative L2" in output["reason"]


def test_a_wrong_device_is_a_finding(cli):
    wrong = model("(float[4] x) => (float[4] y, float[4] drift) { y = Neg(x) drift = Abs(x) }")
    flags = ["run", wrong, "--device", "faulty", "--input", "x=1"]
    assert [output["ok"] for output in cli.json(*flags, code=1)["outputs"]] == [True, False]
    assert cli(*flags, code=1).stdout.splitlines()[-1] == "verdict   FAIL: 1 of 2 outputs differ"
    assert cli.json(*flags, "--precision", "fp16")["ok"] is True


@pytest.mark.parametrize(("last", "near"), [(0.9999, 1), (0.995, 0)])
@pytest.mark.parametrize("ranking", ["i = ArgMax<axis = 1>(drift)", "v, i = TopK<axis = 1>(drift, k)"])
def test_near_ties(cli, ranking, last, near):
    ranked = model(f"(float[2,2,2] x) => (int64[] i) {{ drift = Abs(x) {ranking} }}", k=[1])
    flags = ["run", ranked, "--device", "faulty", "--input", f"x=1,2,2,1,2,1,1,{last}"]
    (output,) = cli.json(*flags, code=1)["outputs"]
    assert (output["out_of_tolerance"], output["near_ties"]) == (1, near)
    assert ("is a near tie" if near else "not near ties") in cli(*flags, code=1).stdout


@pytest.mark.parametrize(("last", "code"), [(99.9, 0), (99.1, 1)])
def test_a_lowered_precision_excuses_only_near_ties(cli, last, code):
    ranked = model("(float[2] x) => (int64[] i) { drift = Abs(x) i = ArgMax(drift) }")
    report = cli.json("run", ranked, "--device", "faulty", "--precision", "fp16", "--input", f"100,{last}", code=code)
    assert report["outputs"][0]["out_of_tolerance"] == 1


def test_scores_are_not_taken_for_the_indices_that_rank_them(cli):
    graph = "(float16[2,3] x) => (int64[] i, float16[] y) { i = ArgMax(x) y = Flatten(x) }"
    np.savez(cli.folder / "data.npz", x=np.ones((2, 3), np.float16), y=np.zeros((2, 3), np.float16))
    report = cli.json("run", model(graph), "--device", "emulated", "--precision", "fp32", "--data", "data.npz", code=1)
    assert report["outputs"][1]["out_of_tolerance"] == 6
    assert "near_ties" not in report["outputs"][1]


def test_the_reference_takes_the_devices_draws(cli):
    noisy = model("(float[64] x) => (float[64] y) { noise = RandomNormalLike(x) y = Add(x, noise) }")
    result = cli("run", noisy, "--device", "emulated")
    assert 'node "noise" (RandomNormalLike-1) is random' in result.stderr
    assert "PASS" in result.stdout


def test_a_fallback_is_always_named(cli):
    partial = model("(float[4] x) => (float[4] y) { uncovered = Abs(x) y = Neg(uncovered) }")
    assert cli.json("run", partial, "--device", "faulty")["cpu_fallback"] == ["uncovered"]
    assert "on the CPU: uncovered" in cli("run", partial, "--device", "faulty", "-q").stdout
    assert "uncovered" in cli.error("run", partial, "--device", "faulty", "--no-cpu-fallback", code=1)


@pytest.mark.parametrize(("value", "words"), [("2,2", "is constant"), ("1,inf", "1 NaN or infinite"), ("[]", "empty")])
def test_outputs_that_prove_little(cli, value, words):
    assert words in cli("run", NEG, "--device", "cpu", "--input", f"x={value}").stderr


def test_saved_names_stay_inside_and_never_collide(cli):
    names = ["../y", "a/b", "a%2Fb", "a_b", ".", "n" * 300, "n" * 301]
    nodes = " ".join(f"y{i} = Constant<value_int = {i}>()" for i in range(len(names)))
    many = model(f"() => ({', '.join(f'int64 y{i}' for i in range(len(names)))}) {{ {nodes} }}")
    for name, node, port in zip(names, many.graph.node, many.graph.output, strict=True):
        port.name = node.output[0] = name
    saved = cli.outputs(many)
    assert sorted(saved.values()) == list(range(len(names)))
    assert (saved["a%2Fb"], saved["a_b"]) == (1, 3)
    assert {path.name for path in cli.folder.iterdir()} == {"model.onnx", "out"}


def test_a_sequence_is_saved_item_by_item(cli):
    pair = model("(float[1] x) => (seq(float[1]) s) { n = Neg(x) s = SequenceConstruct(x, n) }")
    assert cli.outputs(pair, "--input", "x=2") == {"s@0": 2, "s@1": -2}


def test_save_is_whole_or_not_at_all(cli):
    (cli.folder / "out/b.npy").mkdir(parents=True)
    (cli.folder / "out/a.npy").write_text("old")
    pair = model("(float[1] x) => (float[1] a, float[1] b) { a = Neg(x) b = Abs(x) }")
    assert "b.npy" in cli.error("run", pair, "--device", "cpu", "--save", "out")
    assert (cli.folder / "out/a.npy").read_text() == "old"
    assert {path.name for path in (cli.folder / "out").iterdir()} == {"a.npy", "b.npy"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "ant\nbee\ntabby cat\n"),
        ("labels.txt", "\ufeffant\r\nbee\r\ntabby cat\r\n\r\n"),
        ("labels.json", '["ant", "bee", "tabby cat"]'),
        ("config.json", '{"id2label": {"2": "tabby cat", "0": "ant", "1": "bee"}}'),
    ],
)
def test_top_with_labels(cli, name, text):
    (cli.folder / name).write_bytes(text.encode())
    flags = ["run", NEG, "--device", "cpu", "--input", "x=-2,-1,-3", "--top", "2", "--labels", name]
    assert cli.json(*flags)["outputs"][0]["top"] == [
        {"row": 0, "index": 2, "value": 3, "label": "tabby cat"},
        {"row": 0, "index": 0, "value": 2, "label": "ant"},
    ]
    assert "3  tabby cat" in cli(*flags).stdout


def test_top_takes_each_row_and_puts_nan_last(cli):
    rows = model("(float[2,3] x) => (float[] y) { y = Identity(x) }")
    top = cli.json("run", rows, "--device", "cpu", "--input", "x=nan,1,1,4,6,5", "--top", "9")["outputs"][0]["top"]
    assert [(entry["row"], entry["index"]) for entry in top] == [(0, 1), (0, 2), (0, 0), (1, 1), (1, 2), (1, 0)]
    assert {entry["label"] for entry in top} == {None}


def test_labels_that_do_not_fit_are_refused(cli):
    (cli.folder / "labels.txt").write_text("background\nant\nbee\n")
    error = cli.error("run", NEG, "--device", "cpu", "--input", "x=1,2", "--labels", "labels.txt")
    assert "it has 3 labels, but the last axis of the outputs has 2 elements" in error
