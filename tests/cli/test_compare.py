"""ortx compare: its figures against NumPy's, its verdicts, and its samples."""

import json
import os
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import ORTX, ROOT, floats, model
from test_shards import run_shards

CPU = ("--device", "cpu")
BOTH = ("compare", "a.onnx", "b.onnx", *CPU)
NETWORK = """(float[n,16] x) => (float[n,10] y) {
  h1 = MatMul(x, w1)  r1 = Relu(h1)  h2 = MatMul(r1, w2)  r2 = Relu(h2)  y = MatMul(r2, w3) }"""
RANDOM = np.random.default_rng(0)
WEIGHTS = {f"w{i}": RANDOM.standard_normal((16, n), np.float32) for i, n in enumerate((16, 16, 10), 1)}
NOISY = {name: w * (1 + 0.05 * RANDOM.standard_normal(w.shape, np.float32)) for name, w in WEIGHTS.items()}
NEGATE = model("(float[n] x) => (float[n] y) { y = Neg(x) }")


def forward(x, w1, w2, w3):
    return np.maximum(np.maximum(x.astype(float) @ w1, 0) @ w2, 0) @ w3


@pytest.fixture
def samples(cli):
    """Two models that differ by noise, and a folder of samples for them."""
    cli.save(model(NETWORK, **WEIGHTS), "a.onnx")
    cli.save(model(NETWORK, **NOISY), "b.onnx")
    (cli.folder / "samples/deeper").mkdir(parents=True)
    random = np.random.default_rng(1)
    arrays = {f"{'deeper/' * (i % 2)}{i}.npy": random.standard_normal((4, 16), np.float32) for i in range(30)}
    for name, array in arrays.items():
        np.save(cli.folder / "samples" / name, array)
    return arrays


def test_figures_are_numpys(cli, samples):
    report = cli.json(*BOTH, "--samples", "samples", code=1)
    a, b = (np.stack([forward(x, **weights) for x in samples.values()]) for weights in (WEIGHTS, NOISY))
    cosines = (a * b).sum((1, 2)) / np.linalg.norm(a, axis=(1, 2)) / np.linalg.norm(b, axis=(1, 2))
    (output,) = report["outputs"]
    assert (report["ok"], report["samples"], output["name"]) == (False, 30, "y")
    assert output["top1_agreement"] == (a.argmax(-1) == b.argmax(-1)).mean() < 1
    assert output["top5_agreement"] == (np.argsort(-b)[..., :5] == a.argmax(-1)[..., None]).any(-1).mean()
    assert output["min_cosine"] == pytest.approx(cosines.min(), abs=1e-7)
    assert output["mean_cosine"] == pytest.approx(cosines.mean(), abs=1e-7)
    assert output["relative_l2_error"] == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a), rel=1e-5)
    assert output["worst_sample"] == list(samples)[cosines.argmin()]


def test_limits_replace_the_tolerance(cli, samples):
    assert "give --min-top1" in cli(*BOTH, code=1).stdout
    assert "PASS" in cli(*BOTH, "--samples", "samples", "--min-top1", "0.8", "--min-cosine", "0.95").stdout
    assert "below --min-top1" in cli(*BOTH, "--samples", "samples", "--min-top1", "1", code=1).stdout
    assert "below --min-cosine" in cli(*BOTH, "--min-cosine", "0.99999", code=1).stdout
    assert cli.json("compare", "a.onnx", "a.onnx", *CPU)["outputs"][0]["relative_l2_error"] == 0


@pytest.mark.parametrize(("weights", "limits"), [(WEIGHTS, ()), (NOISY, ("--min-cosine", "0.95"))])
def test_the_damaged_layer_is_named(cli, samples, weights, limits):
    cli.save(model(NETWORK, **weights | {"w2": weights["w2"].T.copy()}), "b.onnx")
    report = cli.json(*BOTH, *limits, code=1)
    assert report["parts_at"]["node"] == "h2"
    own = {layer["tensor"]: layer["own_error"] for layer in report["layers"]["tensors"]}
    assert own["r2"] == 0 and own["y"] < 0.2 < own["h2"]
    assert "the models part at h2 (MatMul)" in cli(*BOTH, *limits, code=1).stdout


def test_error_that_builds_up_blames_no_layer(cli):
    chain = "(float[4] x0) => (float[4] x6) {" + "".join(f" x{i + 1} = Add(x{i}, w)" for i in range(6)) + "}"
    cli.save(model(chain, w=floats(0, 0, 0, 0)), "a.onnx")
    cli.save(model(chain, w=floats(0.05, 0, 0, 0)), "b.onnx")
    assert "no layer stands out" in cli(*BOTH, "--min-cosine", "0.999", code=1).stdout


def test_a_relu_that_the_quantiser_dropped_is_no_parting(cli):
    cli.save(model("(float[99] x) => (float[99] y) { a = Neg(x)  r = Relu(a)  y = Sqrt(r) }"), "a.onnx")
    graph = """(float[99] x) => (float[99] y) {
      r = Neg(x)  q = QuantizeLinear(r, s)  d = DequantizeLinear(q, s)  y = Sqrt(d) }"""
    cli.save(model(graph, s=np.float32(0.02)), "b.onnx")
    assert max(layer["own_error"] for layer in cli.json(*BOTH, "--min-cosine", "0.99")["layers"]["tensors"]) < 0.02


@pytest.mark.parametrize("body", ["y = Sqrt(x)", "y = Concat<axis=0>(x, x)"])
def test_no_limit_excuses_a_nan_or_another_shape(cli, body):
    cli.save(NEGATE, "a.onnx")
    cli.save(model(f"(float[n] x) => (float[m] y) {{ {body} }}"), "b.onnx")
    (output,) = cli.json(*BOTH, "--dim", "n=50", "--min-top1", "0", "--min-cosine", "0", code=1)["outputs"]
    assert (output["top1_agreement"], output["min_cosine"], output["relative_l2_error"]) == (0, 0, None)


def test_labels_and_trailing_axes(cli):
    graph = "(float[2,3,1,1] x) => (float[2,3,1,1] y, int64[2,1,1,1] z) {{ y = {}(x)  z = ArgMax<axis=1>(y) }}"
    cli.save(model(graph.format("Identity")), "a.onnx")
    cli.save(model(graph.format("Abs")), "b.onnx")
    report = cli.json(*BOTH, "--input", "x=1,2,3,-9,1,2", "--samples", "1", "--min-top1", "0.5")
    assert [output["top1_agreement"] for output in report["outputs"]] == [0.5, 0.5]


def test_ports_of_other_names_types_and_sizes_are_paired(cli):
    cli.save(NEGATE, "a.onnx")
    cli.save(model("(float16[7] in) => (float16[7] out) { out = Neg(in) }"), "b.onnx")
    (output,) = cli.json(*BOTH)["outputs"]
    assert 0 < output["relative_l2_error"] < 1e-3 and output["totals"]["rows"] == 8


def test_every_kind_of_sample_and_bad_ones(cli):
    for name in ("a.onnx", "b.onnx"):
        cli.save(NEGATE, name)
    cli.case("samples/case", NEGATE, [floats(1, 2)], [])
    folder = cli.folder / "samples"
    np.save(folder / "good.npy", floats(1, 2, 3))
    np.savez(folder / "archive.npz", x=floats(4, 5))
    np.save(folder / "rank.npy", np.ones((2, 2), np.float32))
    (folder / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    result = cli(*BOTH, "--samples", "samples", "--format", "json", code=2)
    report = json.loads(result.stdout)
    assert (report["ok"], report["samples"]) == (False, 3)
    assert [bad["name"] for bad in report["bad_samples"]] == ["cut.png", "rank.npy"]
    assert all(name in result.stderr for name in ("cut.png", "rank.npy", "case/model.onnx"))


@pytest.mark.parametrize("source", ["samples", "30"])
def test_merged_shards_are_the_report_of_one_process(cli, samples, source):
    (cli.folder / "samples/bad.npy").write_text("no array")
    arguments = (*BOTH, "--samples", source, "--min-cosine", "0.9999")
    code = 2 if source == "samples" else 1
    for count in (3, 40):
        parts = run_shards(cli, count, *arguments)
        for form in ("text", "markdown", "junit", "html"):
            merged = cli("merge", *parts, "--format", form, code=code)
            assert merged.stdout == cli(*arguments, "--format", form, code=code).stdout
    assert "missing 1 of 40" in cli.error("merge", *parts[1:])


def test_a_sweep(cli, samples):
    command = [ROOT / "scripts/sweep", "--workers", "1", "--shards", "2", "--ortx", ORTX, "--format", "json", "--"]
    command += [*BOTH, "--samples", "samples", "--min-cosine", "0.95"]
    environment = os.environ | {"PYTHON": sys.executable}
    result = subprocess.run(command, cwd=cli.folder, capture_output=True, text=True, env=environment, timeout=300)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["samples"] == 30


def test_names_stay_text_in_every_format(cli):
    name = "<script>&\"'</svg>"
    for path, op in (("a.onnx", "Neg"), ("b.onnx", "Abs")):
        proto = model(f"(float[9] x) => (float[9] y) {{ y = {op}(x) }}")
        proto.graph.output[0].name = proto.graph.node[0].output[0] = proto.graph.node[0].name = name
        cli.save(proto, path)
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(cli(*BOTH, "--format", "html", code=1).stdout)
    assert "script" not in tags and tags.count("svg") == 2
    case = ElementTree.fromstring(cli(*BOTH, "--format", "junit", code=1).stdout).find(".//testcase")
    assert case.get("name") == name and case.find("failure") is not None


def test_against_onnxruntime(cli, samples):
    report = cli.json("compare", "a.onnx", "--against", "onnxruntime", *CPU)
    assert report["ok"] and report["outputs"][0]["top1_agreement"] == 1
    package = f"onnxruntime={onnxruntime.__path__[0]}"
    assert onnxruntime.__version__ in cli.json("compare", "a.onnx", "--against", package, *CPU)["expected"]


def test_against_onnxruntime_names_a_wrong_kernel(cli):
    proto = model("(float[2] x) => (float[2] y) { a = Add(x, w)  drift = Exp(a)  y = Neg(drift) }", w=floats(1, 2))
    onnx.save(proto, cli.folder / "a.onnx", save_as_external_data=True, size_threshold=0)
    report = cli.json("compare", "a.onnx", "--against", "onnxruntime", "--device", "faulty", code=1)
    assert report["parts_at"]["node"] == "drift"


def test_strings_and_sequences_reach_onnxruntime(cli):
    graph = """(string[2] s, seq(float[3]) q) => (string[2] t, seq(float[3]) r) {
      t = StringConcat(s, s)  r = SequenceErase(q) }"""
    assert cli.json("compare", model(graph), "--against", "onnxruntime", "--input", "s=é", *CPU)["ok"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "two models"),
        (["b.onnx", "--against", "onnxruntime"], "two models"),
        (["--against", "tensorrt"], "not onnxruntime"),
        (["--against", "onnxruntime=1.22"], "libonnxruntime.so"),
        (["b.onnx", "--samples", "0"], "1 or more"),
        (["b.onnx", "--samples", "absent"], "neither a number nor a folder"),
        (["b.onnx", "--min-top1", "99"], "0.99"),
        (["b.onnx", "--dim", "m=3"], "--dim"),
    ],
)
def test_bad_usage(cli, samples, flags, words):
    assert words in cli.error("compare", "a.onnx", *flags, *CPU)
