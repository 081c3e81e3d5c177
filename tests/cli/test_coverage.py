"""ortx coverage and ortx ops, as a user calls them."""

import json
import os
import pty
import subprocess
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest
from onnx import parser

ROOT = Path(__file__).parents[2]
ORTX = os.environ.get("ORTX", str(ROOT / "build/ortx"))
CLASSIFIER = ROOT / "models/classifier.onnx"
SUITE = Path(onnx.__file__).parent / "backend/test/data"
OLD = ["--against", "onnxruntime=1.22"]
NEW = ["--against", "onnxruntime=1.30"]
GAP = "(float[2,4] x) => (float[2,4] y) { a = Relu(x) [gap] b = Acos(a) y = Relu(b) }"


def ortx(*arguments):
    return subprocess.run([ORTX, *map(str, arguments)], capture_output=True, text=True, check=False)


def report(*arguments, code=None):
    result = ortx(*arguments, "--format", "json")
    assert result.returncode in ([0, 1] if code is None else [code]), result.stderr
    return json.loads(result.stdout)


def coverage(*arguments, code=None):
    return report("coverage", *arguments, code=code)["models"][0]


def gaps(model):
    return {node["op"]: node for node in model["nodes"] if node["status"] in ("cpu", "unsupported")}


def placements(model):
    return [(node["op"], node["status"]) for node in model["nodes"]]


@pytest.fixture
def save(tmp_path):
    def write(graph, opset=17, functions="", name="model.onnx"):
        imports = f'opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]'
        functions = functions and f'<domain: "local", {imports}> {functions}'
        onnx.save(parser.parse_model(f"<ir_version: 10, {imports}> g {graph} {functions}"), tmp_path / name)
        return tmp_path / name

    return write


def test_ortx_covers_the_examples():
    for model in report("coverage", ROOT / "models", code=0)["models"]:
        assert [node["name"] for node in model["nodes"]] == [node.name for node in onnx.load(model["path"]).graph.node]
        assert {node["status"] for node in model["nodes"]} == {"cuda"}


def test_the_opset_22_example_on_two_releases():
    old = ortx("coverage", CLASSIFIER, *OLD)
    assert old.returncode == 1
    assert "GlobalAveragePool-22: kernels cover versions 1 to 21" in old.stdout
    assert "fix: at opset 21" in old.stdout
    assert "covered from onnxruntime 1.25.0" in old.stdout
    assert list(gaps(coverage(CLASSIFIER, *NEW, code=1))) == ["MaxPool"]
    assert list(gaps(coverage(CLASSIFIER, *OLD, "--opset", "21", code=1))) == ["Flatten"]
    assert "fix: at opset 20" in old.stdout
    coverage(CLASSIFIER, *OLD, "--opset", "20", code=0)


def test_the_manual_shows_what_the_command_prints():
    command = "ortx coverage models/classifier.onnx --against onnxruntime=1.22 --dim batch=1"
    printed = subprocess.run([ORTX, *command.split()[1:]], cwd=ROOT, capture_output=True, text=True, check=False)
    assert f"$ {command}\n{printed.stdout}" in (ROOT / "docs/coverage.md").read_text()


def test_every_node_is_listed_with_its_status(save):
    graph = """(float[2,4] x, string[2] s, bool c) => (float[2,4] y, string[4] t, float[2,4] z) {
      shape = Shape(x)  r = Reshape(x, shape)  t = Concat<axis=0>(s, s)  z = local.Unknown(x)
      y = If(c) <then_branch = a () => (float[2,4] p) { p = local.Twice(r) },
                 else_branch = b () => (float[2,4] q) { q = Neg(r) }> }"""
    model = coverage(save(graph, functions="Twice (v) => (w) { w = Add(v, v) }"), code=1)
    assert placements(model) == [
        ("Shape", "host"),
        ("Reshape", "cuda"),
        ("Concat", "cpu"),
        ("Unknown", "unsupported"),
        ("If", "cuda"),
        ("Twice", "cuda"),
        ("Add", "cuda"),
        ("Neg", "cuda"),
    ]
    assert model["counts"] == {"cuda": 4, "host": 1, "cpu": 1, "unsupported": 1}
    assert model["nodes"][6]["caller"] == model["nodes"][5]["name"]


RECURRENT = "(float[2,2,3] x, float[1,{0},3] w, float[1,{0},2] r, float[1,6] p) => (float[2,1,2,2] y) {{ y = {1} }}"
TRANSPOSED = "(float[1,1,4,4] x, float[1,1,3,3] w) => (float[1,1,h,h] y) {{ y = ConvTranspose<{}>(x, w) }}"


# The statuses are those that scripts/onnxruntime_gpu/record_placement.py finds on 1.30.0.
@pytest.mark.parametrize(
    ("graph", "opset", "status", "cause"),
    [
        ("(float[2] x) => (float[2] y) { y = Acos(x) }", 17, "cpu", "no_kernel"),
        ("(float16[2] x) => (float16[2] y) { y = Acos(x) }", 17, "cpu", "no_kernel"),
        ("(double[2] x) => (double[2] y) { y = Acos(x) }", 17, "unsupported", "no_kernel"),
        ("(float[2] x) => (float[2] y) { y = Elu(x) }", 21, "cuda", ""),
        ("(float[2] x) => (float[2] y) { y = Elu(x) }", 22, "cpu", "version"),
        ("(int8[2] x) => (bool[2] y) { y = Greater(x, x) }", 17, "cpu", "type"),
        ("(float[2] x) => (float[2] y) { y = Mish(x) }", 18, "cuda", "function_inlined"),
        ("(float[2] x) => (float[2] y) { y = Celu(x) }", 18, "cpu", "no_kernel"),
        ("(float[2] x) => (int64[1] y) { y = ArgMax<select_last_index=1>(x) }", 13, "cpu", "attribute"),
        ("(float[2] x) => (string[2] y) { y = Cast<to=8>(x) }", 13, "cpu", "type"),
        (RECURRENT.format(6, "GRU<hidden_size=2>(x, w, r)"), 14, "cpu", "attribute"),
        (RECURRENT.format(6, "GRU<hidden_size=2, linear_before_reset=1>(x, w, r)"), 14, "cuda", ""),
        (RECURRENT.format(8, "LSTM<hidden_size=2>(x, w, r)"), 14, "cuda", ""),
        (RECURRENT.format(8, "LSTM<hidden_size=2, clip=1.0>(x, w, r)"), 14, "cpu", "attribute"),
        (RECURRENT.format(8, "LSTM<hidden_size=2, layout=1>(x, w, r)"), 14, "unsupported", "attribute"),
        (RECURRENT.format(8, 'LSTM<hidden_size=2>(x, w, r, "", "", "", "", p)'), 14, "cpu", "attribute"),
        (RECURRENT.format(2, 'RNN<hidden_size=2, activations=["Relu"]>(x, w, r)'), 14, "cpu", "attribute"),
        (TRANSPOSED.format("pads=[1,1,1,1]"), 17, "cuda", ""),
        (TRANSPOSED.format("pads=[0,0,1,1]"), 17, "cpu", "attribute"),
        (TRANSPOSED.format('auto_pad="SAME_UPPER"'), 17, "cpu", "attribute"),
        ("(float[2] x) => (float[2] y) { y = com.microsoft.FastGelu(x) }", 17, "cuda", ""),
        ("(float[2] x) => (float[2] y) { y = local.Unknown(x) }", 17, "unsupported", "no_operator"),
    ],
)
def test_onnxruntime_reasons(save, graph, opset, status, cause):
    node = coverage(save(graph, opset), *NEW, code=int(status != "cuda"))["nodes"][0]
    assert (node["status"], node["cause"]) == (status, cause)


def test_shape_arithmetic_is_no_gap(save):
    graph = """(float[2,4] x) => (float[4,2] y) { two = Constant<value_ints=[2]>()  six = Constant<value_ints=[6]>()
      shape = Shape(x)  flipped = Sub(six, shape)  same = BitwiseOr(flipped, flipped)  y = Reshape(x, same) }"""
    model = coverage(save(graph, 18), *NEW, code=0)
    assert placements(model)[2:] == [("Shape", "cuda"), ("Sub", "host"), ("BitwiseOr", "host"), ("Reshape", "cuda")]


def test_work_on_data_that_shapes_generate_is_a_gap(save):
    graph = """(float[n] x) => (float[n] y) { shape = Shape(x)  ones = ConstantOfShape(shape)  y = Acos(ones) }"""
    assert list(gaps(coverage(save(graph), *NEW, code=1))) == ["Acos"]


def test_placements_agree_with_onnxruntime_on_the_onnx_suite():
    """Each operator's count of nodes on the CPU is the recorded one, unless the report says that it is unsure."""
    recorded = json.loads((Path(__file__).parent / "data/onnxruntime_1.30.0_placement.json").read_text())
    models = report("coverage", *(SUITE / name for name in recorded), *NEW)["models"]
    unsure = []
    for (name, truth), model in zip(recorded.items(), models, strict=True):
        nodes = [node for node in model["nodes"] if node["op"] != "Constant" and node["cause"] != "function_inlined"]
        assert model["counts"]["unsupported"] == 0, name
        if Counter(node["op"] for node in nodes if node["status"] != "cuda") != truth["cpu"]:
            assert any(node.get("uncertain") for node in nodes), name
            unsure.append(name)
    assert len(unsure) < 0.01 * len(recorded)


def test_no_cudnn():
    model = coverage(CLASSIFIER, *NEW, "--opset", "21", "--no-cudnn", code=1)
    assert {op: node["cause"] for op, node in gaps(model).items()} == {"Conv": "cudnn", "GlobalAveragePool": "cudnn"}
    assert [node["op"] for node in model["nodes"] if node.get("uncertain")] == ["MaxPool", "ArgMax"]
    coverage(CLASSIFIER, "--no-cudnn", code=0)


def test_a_release_refuses_a_newer_opset(save):
    model = coverage(save("(float[2] x) => (float[2] y) { y = Relu(x) }", 23), *OLD, code=1)
    assert "up to 22" in model["refusal"]
    assert [fix["to"] for fix in model["fixes"]] == ["22", "onnxruntime 1.23.0"]


def test_islands_copies_and_bytes(save):
    graph = """(float[n,4] x) => (float[n,4] y, float[n,4] z) { a = Relu(x)
      b = Acos(a)  c = Asin(a)  d = Atan(b)  e = Add(c, d)  f = Mul(e, d)  y = Acos(f)  z = Acos(x) }"""
    path = save(graph)
    # a and f come down, and c and d go up, each once; the model's own inputs and outputs are on the CPU anyway.
    cost = {"islands": 4, "copies": 4, "copies_of_unknown_size": 0, "bytes": 4 * 10 * 4 * 4}
    assert coverage(path, *NEW, "--dim", "n=10")["cost"] == cost
    assert coverage(path, *NEW)["cost"] == cost | {"copies_of_unknown_size": 4, "bytes": 0}


def test_bytes_follow_shape_arithmetic(save):
    graph = """(float[2,4] x) => (float[3,2,4] y) { three = Constant<value_ints=[3]>()  shape = Shape(x)
      wide = Concat<axis=0>(three, shape)  a = Expand(x, wide)  b = Acos(a)  y = Relu(b) }"""
    assert coverage(save(graph), *NEW)["cost"]["bytes"] == 2 * 3 * 2 * 4 * 4


def test_a_fix_by_type(save):
    path = save("(int8[2] x) => (bool[2] y) { y = Greater(x, x) }")
    assert "covered in int32" in ortx("coverage", path, *NEW).stdout
    path = save("(bfloat16[2] x) => (bfloat16[2] y) { y = Ceil(x) }")
    assert "covered in float32" in ortx("coverage", path, *OLD).stdout


def test_no_opset_is_suggested_that_opens_another_gap(save):
    graph = "(float[1,4,2] x) => (float[1,4,2] y) { a = TensorScatter(x, x) y = Elu(a) }"  # TensorScatter is new in 24.
    model = coverage(save(graph, 24), *NEW, code=1)
    assert list(gaps(model)) == ["Elu"]
    assert all(fix["kind"] != "opset" for fix in model["fixes"])


def test_runtimes_side_by_side():
    model = coverage(CLASSIFIER, *OLD, *NEW, code=1)
    results = [model, *model["others"]]
    assert [result["runtime"] for result in results] == ["onnxruntime 1.22.0", "onnxruntime 1.30.0", "ortx"]
    lines = ortx("coverage", CLASSIFIER, *OLD, *NEW).stdout.splitlines()
    assert ["GlobalAveragePool-22", "cpu", "cuda", "cuda"] in [line.split() for line in lines]


def test_a_folder_is_ranked_and_a_bad_file_does_not_stop_it(save, tmp_path):
    save(GAP, name="a.onnx")
    (tmp_path / "b.onnx").write_text("not a model")
    save("(float[2] x) => (float[2] y) { a = Asin(x) b = Asin(a) c = Asin(b) y = Acos(c) }", name="c.onnx")
    found = report("coverage", tmp_path, *NEW, code=2)
    assert ["error" in model for model in found["models"]] == [False, True, False]
    assert [(k["op"], k["models"], k["nodes"]) for k in found["missing_kernels"]] == [("Acos", 2, 2), ("Asin", 1, 3)]


def test_a_baseline_fails_only_on_new_gaps(save, tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(report("coverage", save(GAP), *NEW, code=1)))
    flags = [*NEW, "--baseline", baseline]
    coverage(save(GAP), *flags, code=0)
    coverage(save(GAP.replace("[gap]", "[renamed]")), *flags, code=0)
    for op in ("Acos", "Asin"):
        model = coverage(save(GAP.replace("a = Relu", f"[added] a = {op}")), *flags, code=1)
        assert [node["name"] for node in model["nodes"] if node.get("new")] == ["added"]
    models = report("coverage", save(GAP), save(GAP, name="other.onnx"), *flags, code=1)["models"]
    assert [gaps(model)["Acos"]["new"] for model in models] == [False, True]


HOSTILE = '<script>alert("x")</script>|\x1b[2J\n]]>&[a](b)`\u202e'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))


@pytest.mark.parametrize("form", ["text", "json", "markdown", "junit", "html"])
def test_names_stay_text(save, form):
    path = save(GAP, name="<b>\x1b.onnx")
    model = onnx.load(path)
    model.graph.node[1].name = model.graph.node[2].op_type = model.graph.node[2].domain = HOSTILE
    onnx.save(model, path)
    result = ortx("coverage", path, path, *OLD, *NEW, "--format", form)
    assert result.returncode == 1
    assert "alert" in result.stdout
    assert not {"\x1b", "\u202e"} & set(result.stdout)
    if form == "json":
        assert gaps(json.loads(result.stdout)["models"][0])["Acos"]["name"] == HOSTILE
    elif form == "junit":
        suite = ElementTree.fromstring(result.stdout)[0]
        assert int(suite.get("failures")) == len(suite.findall("testcase/failure")) == 2
    elif form != "text":
        assert "<script" not in result.stdout
        assert form == "html" or not any(text in result.stdout for text in ("[a](b)", "<b>", ";|"))


def test_the_page_stands_alone_and_draws_each_node():
    tags = Page(ortx("coverage", CLASSIFIER, *OLD, "--format", "html").stdout).tags
    assert not any(tag in ("script", "link", "img") or {"src", "href"} & set(attrs) for tag, attrs in tags)
    regions = [attrs["class"] for _, attrs in tags if attrs.get("class", "").startswith("region")]
    assert regions == ["region cpu", "region cuda"] * 3
    cells = Counter(attrs["class"] for tag, attrs in tags if tag == "i" and "title" in attrs)
    assert cells == Counter(node["status"] for node in coverage(CLASSIFIER, *OLD)["nodes"])


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    reader, writer = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([ORTX, "coverage", CLASSIFIER], stdout=writer, env=environment, check=True)
    assert (b"\x1b[32m" in os.read(reader, 4096)) == coloured
    os.close(reader)
    os.close(writer)


MARKDOWN = """## Operators implemented by CPUExecutionProvider
| Op Name | Parameters | OpSet Version | Types Supported |
|---------|------------|---------------|-----------------|
|**Operator Domain:** *ai.onnx*||||
|Relu|*in* X:**T**<br> *out* Y:**T**|14+|**T** = tensor(float)|
| |
## Operators implemented by CUDAExecutionProvider
|**Operator Domain:** *ai.onnx*||||
|Acos|*in* input:**T**<br> *out* output:**T**|7+|**T** = tensor(float)|
|Relu|*in* X:**T**<br> *out* Y:**T**|13|**T** = tensor(double), tensor(float)|
|||[6, 12]|**T** = tensor(float)|
|**Operator Domain:** *com.microsoft*||||
|Range|*in* start:**T**|1+|**T** = tensor(float)<br/> **V** = seq(tensor(bool)), map(int64,tensor(float))|
## Operators implemented by DmlExecutionProvider
|**Operator Domain:** *ai.onnx*||||
|Relu|*in* X:**T**<br> *out* Y:**T**|14+|**T** = tensor(float)|
"""


def test_against_a_file(save, tmp_path):
    page = tmp_path / "OperatorKernels.md"
    page.write_text(MARKDOWN.replace("\n", "\r\n"))
    model = coverage(save(GAP), "--against", page, code=1)
    assert placements(model) == [("Relu", "cpu"), ("Acos", "cuda"), ("Relu", "cpu")]
    assert model["nodes"][0]["reason"] == "Relu-14: kernels cover versions 6 to 13"
    assert report("ops", "Range", "--against", page)["kernels"][0]["constraints"]["T"] == ["float32"]
    table = ROOT / "registry/runtimes/tables/onnxruntime-1.22.0.jsonl"
    assert coverage(CLASSIFIER, "--against", table) == coverage(CLASSIFIER, *OLD)


@pytest.mark.parametrize(
    ("flag", "content", "message"),
    [
        ("--against", "", "no CUDA kernels"),
        ("--against", '{"op": 3}', "line 1"),
        ("--against", '{"domain": "", "op": "Abs", "versions": [9, 3], "types": {}}', "9 to 3"),
        ("--against", MARKDOWN.replace("[6, 12]", "soon"), "line 11"),
        ("--against", MARKDOWN.replace("|||[6", "|[6"), "2 cells"),
        ("--baseline", "[", "not a report"),
        ("--baseline", '{"models": [{"path": "a"}]}', "nodes"),
    ],
)
def test_a_bad_table_or_baseline_gets_one_line(tmp_path, flag, content, message):
    (tmp_path / "file").write_text(content)
    result = ortx("coverage", CLASSIFIER, flag, tmp_path / "file")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["coverage", CLASSIFIER, "--against", "onnxruntime=1.2"], "1.22.0, 1.23.0"),
        (["coverage", CLASSIFIER, "--against", "openvino"], "onnxruntime=VERSION"),
        (["coverage", CLASSIFIER, "--against", "tensorrt=8"], "10.15"),
        (["coverage", CLASSIFIER, "--opset", "0"], "--opset"),
        (["coverage", CLASSIFIER, "--opset", "999"], "--opset"),
        (["coverage", CLASSIFIER, "--dim", "batch"], "NAME=SIZE"),
        (["coverage", "missing.onnx"], "missing.onnx"),
        (["coverage", ROOT / "docs"], "no .onnx"),
        (["ops", "--type", "float7"], "float32"),
        (["ops", "--format", "html"], "markdown"),
    ],
)
def test_bad_usage_gets_one_line(arguments, message):
    result = ortx(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(("minor", "newest_opset"), [(20, 21), (21, 22), (23, 23), (24, 25), (27, 26), (31, 27)])
def test_each_release_is_built_in(save, minor, newest_opset):
    against = ("--against", f"onnxruntime=1.{minor}")
    relu = "(float[2] x) => (float[2] y) { y = Relu(x) }"
    assert coverage(save(relu, newest_opset), *against, code=0)["runtime"].startswith(f"onnxruntime 1.{minor}.")
    assert f"up to {newest_opset}" in coverage(save(relu, newest_opset + 1), *against, code=1)["refusal"]


def test_tensorrt_is_marked_as_documented(save):
    graph = """(float[1,1,4,4] x, int32[2] i) => (float[1,1,2,2] y, int32[2] j, int32[2] k, float[1,1] z) {
      a = Relu(x)  y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(a)  j = CumSum(i, i)  k = Neg(i)  z = Det(x) }"""
    model = coverage(save(graph), "--against", "tensorrt", code=1)
    assert "documented" in model["runtime"] and "not measured" in model["notes"][0]
    causes = {op: node["cause"] for op, node in gaps(model).items()}
    assert causes == {"MaxPool": "attribute", "CumSum": "type", "Det": "no_operator"}
    coverage(CLASSIFIER, "--against", "tensorrt", code=0)
    assert "from 9 to 24" in coverage(save(GAP, 8), "--against", "tensorrt", code=1)["refusal"]


def test_what_matches_nothing_gets_a_warning(save, tmp_path):
    result = ortx("coverage", CLASSIFIER, "--dim", "bacth=1")
    assert result.returncode == 0 and 'no input has a dimension "bacth"; there are batch' in result.stderr
    assert ortx("coverage", CLASSIFIER, save(GAP), "--dim", "batch=1").stderr == ""
    row = {"domain": "", "op": "Relu", "versions": [14, None], "types": {"T": ["float32", "map(int64,float)"]}}
    (tmp_path / "table.jsonl").write_text(json.dumps(row))
    result = ortx("coverage", save(GAP), "--against", tmp_path / "table.jsonl")
    assert result.returncode == 1 and result.stderr.endswith("unknown, and were left out: float32\n")


def test_ops_filters():
    rows = report("ops", "global*pool", "--opset", "22", "--type", "bfloat16", code=0)["kernels"]
    assert [(row["op"], row["first_version"], row["device"]) for row in rows] == [
        (op, 22, "cuda") for op in ("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
    ]
    assert report("ops", "Concat", "--device", "cpu")["kernels"][0]["types"] == ["string"]
    rows = report("ops", "GlobalAveragePool", *OLD)["kernels"]
    assert [(row["first_version"], row["last_version"]) for row in rows] == [(1, 21)]


def test_the_kernel_table_agrees_with_the_schemas():
    assert report("ops", "--validate")["faults"] == []


def test_validate_lists_the_holes_of_onnxruntime():
    found = report("ops", "--validate", *NEW, code=1)
    short = {fault["op"] for fault in found["faults"] if fault["kind"] == "stops_short"}
    assert short >= {"MaxPool", "Elu", "Selu", "ThresholdedRelu", "InstanceNormalization", "Dropout", "EyeLike"}
    assert "GlobalAveragePool" not in short
    assert "Acos" in found["missing"]
    assert "Mish" in found["functions"]


def test_the_operator_page_is_current():
    is_current = ortx("ops", "--format", "markdown").stdout == (ROOT / "docs/operators.md").read_text()
    assert is_current, "run: build/ortx ops --format markdown > docs/operators.md"
