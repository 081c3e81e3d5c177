"""Ordinary files give the right values, and bad ones get one line that names the cause."""

import io
import json
import os
import subprocess
import zipfile

import numpy as np
import pytest
from harness import ORTX
from onnx import TensorProto, helper, numpy_helper, parser

X = np.arange(8, dtype=np.float32).reshape(2, 4) - 3
W = np.arange(400, dtype=np.float32).reshape(4, 100) / 8
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1600\n"
HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>\n'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>\n'


def model_of(body, *functions):
    text = HEADER + f"g (float[2,4] x) => (float y) {{ {body} }}\n" + "\n".join(FUNCTION + f for f in functions)
    model = parser.parse_model(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def product():
    model = model_of("y = MatMul(x, W)")
    model.graph.initializer.append(numpy_helper.from_array(W, "W"))
    return model


def move_outside(tensor, **entries):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def external_product(**entries):
    model = product()
    move_outside(model.graph.initializer[0], **entries)
    return model


class Folder:
    def __init__(self, path):
        self.path = path
        np.save(path / "x.npy", X)

    def write(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content if isinstance(content, bytes) else content.SerializeToString())

    def ortx(self, command, model, *flags):
        if not isinstance(model, str):
            self.write("m/model.onnx", model)
            model = "m/model.onnx"
        return subprocess.run([ORTX, command, model, *flags], cwd=self.path, capture_output=True, timeout=120)

    def run(self, model, *flags, inputs=("--input", "x=x.npy")):
        return self.ortx("run", model, "--device", "cpu", "--save", "out", *inputs, *flags)

    def gives(self, model, expected, *flags, **how):
        result = self.run(model, *flags, **how)
        assert result.returncode == 0, result.stderr
        np.testing.assert_array_equal(np.load(self.path / "out/y.npy"), expected, strict=True)

    def refuses(self, model, words, *flags, **how):
        result = self.run(model, *flags, **how)
        assert result.returncode == 2, result.stderr
        (line,) = result.stderr.decode().splitlines()
        assert words in line

    def coverage(self, model, *flags):
        report = json.loads(self.ortx("coverage", model, "--format", "json", *flags).stdout)
        return {node["name"]: node for node in report["models"][0]["nodes"]}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("count", [0, 5, 601])
def test_every_element_type_in_both_encodings(folder, raw, count):
    model = model_of("")
    model.opset_import[0].version = 25
    model.graph.ClearField("output")
    expected = {}
    for name, number in TensorProto.DataType.items():
        if name in ("UNDEFINED", "STRING"):
            continue
        dtype = helper.tensor_dtype_to_np_dtype(number)
        values = np.resize([0.5, 1, 2] if name == "FLOAT8E8M0" else [1, 0, 1, 1, 0], count).astype(dtype)
        if name.startswith(("INT", "COMPLEX")):
            values = (values.astype(np.complex64) * (-2 + 1j)).astype(dtype) if "X" in name else np.negative(values)
        tensor = numpy_helper.from_array(values, name) if raw else helper.make_tensor(name, number, [count], values)
        model.graph.initializer.append(tensor)
        model.graph.output.append(helper.make_tensor_value_info(name, number, None))
        expected[name] = values
    assert folder.run(model).returncode == 0
    for name, values in expected.items():
        saved = np.load(folder.path / f"out/{name}.npy")
        np.testing.assert_array_equal(saved, values.astype(saved.dtype), err_msg=name)


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "a/b/w.bin", "a/../w.bin", "a\\w.bin", "重 み"])
@pytest.mark.parametrize("offset", [0, 3, 70_001])
def test_external_data(folder, location, offset):
    folder.write(os.path.normpath("m/" + location.replace("\\", "/")), b"\xff" * offset + W.tobytes() + b"more")
    folder.gives(external_product(location=location, offset=offset), X @ W)


def test_external_data_past_4_gib(folder):
    folder.write("m/w.bin", b"")
    with (folder.path / "m/w.bin").open("r+b") as sparse:
        sparse.seek(5 << 30)
        sparse.write(W.tobytes())
    folder.gives(external_product(location="w.bin", offset=5 << 30, length=W.nbytes), X @ W)


def test_external_data_in_an_attribute_of_a_function(folder):
    model = model_of("y = local.F(x)", "F (a) => (b) { w = Constant<value = float {0}>() b = MatMul(a, w) }")
    tensor = model.functions[0].node[0].attribute[0].t
    tensor.CopyFrom(numpy_helper.from_array(W))
    move_outside(tensor, location="w.bin")
    folder.write("m/w.bin", W.tobytes())
    folder.gives(model, X @ W)


@pytest.mark.parametrize("data", ["linked", "beside the link", "beside the target"])
def test_a_model_that_is_a_link(folder, data):
    folder.write("blobs/1", external_product(location="w.bin"))
    (folder.path / "snapshot").mkdir()
    (folder.path / "snapshot/model.onnx").symlink_to("../blobs/1")
    places = {"linked": "blobs/2", "beside the link": "snapshot/w.bin", "beside the target": "blobs/w.bin"}
    folder.write(places[data], W.tobytes())
    if data == "linked":
        (folder.path / "snapshot/w.bin").symlink_to("../blobs/2")
    folder.gives("snapshot/model.onnx", X @ W)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../w.bin"}, "outside"),
        ({"location": "a/../../w.bin"}, "outside"),
        ({"location": "..\\w.bin"}, "outside"),
        ({"location": "up/w.bin"}, "outside"),
        ({"location": "sibling"}, "outside"),
        ({"location": "pipe"}, "regular file"),
        ({"location": "."}, "regular file"),
        ({"location": "pointer"}, "LFS"),
        ({"location": "absent"}, '"absent": cannot find'),
        ({}, "no location"),
        ({"location": "w.bin", "offset": 1}, "truncated"),
        ({"location": "w.bin", "offset": -1}, "offset"),
        ({"location": "w.bin", "offset": 2**63 - 1}, "overflows"),
        ({"location": "w.bin", "length": 4}, "1600 bytes"),
    ],
)
def test_bad_external_data(folder, entries, words):
    for name in ("w.bin", "m/w.bin", "m2/w.bin"):
        folder.write(name, W.tobytes())
    folder.write("m/pointer", LFS_POINTER)
    (folder.path / "m/up").symlink_to("..")
    (folder.path / "m/sibling").symlink_to("../m2/w.bin")
    os.mkfifo(folder.path / "m/pipe")
    folder.refuses(external_product(**entries), words)


@pytest.mark.parametrize("coordinates", [False, True])
def test_sparse_tensors(folder, coordinates):
    indices = np.argwhere(X) if coordinates else np.flatnonzero(X)
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(X[X != 0], "s"), numpy_helper.from_array(indices), [2, 4]
    )
    model = model_of("y = Sum(x, s, c)")
    model.graph.sparse_initializer.append(sparse)
    model.graph.node.append(helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    folder.gives(model, 3 * X)
    model.graph.sparse_initializer[0].dims[1] = 3
    folder.refuses(model, "out of range")


def test_a_repeated_initializer(folder):
    model = product()
    model.graph.initializer.append(numpy_helper.from_array(W, "W"))
    folder.gives(model, X @ W)
    model.graph.initializer.append(numpy_helper.from_array(-W, "W"))
    folder.refuses(model, "more than once")


@pytest.mark.parametrize("size", [None, -1, "?", "", "batch + 1"])
def test_spellings_of_an_open_size(folder, size):
    model = product()
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [size, None if size == "batch + 1" else size])
    )
    model.graph.node[0].domain = "ai.onnx"
    folder.gives(model, X @ W)


CHOICE = "y = If(c) <then_branch = t () => (float o) {{ {} }}, else_branch = e () => (float o) {{ {} }}>"
TRUE = " c = Constant<value = bool {1}>() "


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        # A subgraph captures, through another, a value that a later node makes.
        (model_of(CHOICE.format(CHOICE.format("o = Abs(n)", "o = Neg(n)") + " o = Neg(y)", "o = Neg(x)")
                  + TRUE + "n = Add(x, x)"), -abs(2 * X)),
        # An attribute is passed on, left to its function's default, or left to the operator's.
        (model_of("a = local.F<k = 2.0>(x) b = local.F(x) y = Sub(a, b)",
                  "F <k> (a) => (b) { b = local.G<j: float = @k>(a) }",
                  "G <j: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @j>(a) }"), 1.5 * np.minimum(X, 0)),
        (model_of("y = local.F(x)", "F <k> (a) => (b) { b = Transpose<perm: ints = @k>(a) }"), X.T),
        # An omitted input stays omitted, and a function's names are its own.
        (model_of("x2 = local.F(x) y = Neg(x2)", "F (y, low) => (x) { x = Clip(y, low) }"), -X),
        (model_of("y = local.F(x)", "F (a) => (a) { }"), X),
        (model_of("y = local.F(x)", f"F (a) => (y) {{ {TRUE} {CHOICE.format('o = Neg(a)', 'o = Abs(a)')} }}"), -X),
        (model_of('y = Clip(x, "", "")'), X),
    ],
)  # fmt: skip
def test_subgraphs_and_functions(folder, model, expected):
    folder.gives(model, expected)


def test_layer_normalization_from_before_its_opset(folder):
    model = model_of("s = Sign(x) w = Constant<value = float {3}>() y = LayerNormalization<epsilon = 0.0>(s, w)")
    model.opset_import[0].version = 12
    np.save(folder.path / "x.npy", np.float32([[5, -1, 2, -7]] * 2))
    folder.gives(model, np.float32([[3, -3, 3, -3]] * 2))


def test_function_overloads(folder):
    model = model_of("y = local.F(x)", "F (a) => (b) { b = Abs(a) }", "F (a) => (b) { b = Neg(a) }")
    model.functions[1].overload = model.graph.node[0].overload = "negate"
    folder.gives(model, -X)


def doubling_functions(levels):
    calls = [f"F{i} (a) => (b) {{ t = local.F{i + 1}(a) b = local.F{i + 1}(t) }}" for i in range(levels)]
    return model_of("y = local.F0(x)", *calls, f"F{levels} (a) => (b) {{ b = Neg(a) }}")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (model_of("a = Neg(y) y = Neg(a)"), "cycle"),
        (model_of(TRUE + CHOICE.format("o = Neg(y)", "o = Neg(x)")), "cycle"),
        (model_of(TRUE + CHOICE.format("o = Neg(ghost)", "o = Neg(x)")), "ghost"),
        (model_of("x = Constant<value = float {1}>() y = Neg(x)"), "more than once"),
        (model_of("y = Neg(x, x)"), "has 2 inputs, but must have 1"),
        (model_of("y, z = Neg(x)"), "has 2 outputs, but must have 1"),
        (model_of('y = Add("", x)'), "omitted"),
        (model_of("y = Not(x)"), "float32, but must be bool"),
        (model_of("s = Shape(x) y = Add(x, s)"), "float32 and int64"),
        (model_of("y = Neg<axis = 1>(x)"), '"axis"'),
        (model_of("y = Softmax<axis = 1, axis = 0>(x)"), "twice"),
        (model_of("y = Cast(x)"), '"to" is missing'),
        (model_of("y = local.F(x)", "F (a) => (b) { b = local.G(a) }", "G (a) => (b) { b = local.F(a) }"), "recursive"),
        (model_of("y = local.F(x, x)", "F (a) => (b) { b = Neg(a) }"), "its function has 1"),
        (doubling_functions(80), "--max-nodes"),
        (doubling_functions(200), "--max-nesting"),
        (model_of("s = Constant<value_ints = [1048576, 1048576]>() y = ConstantOfShape(s)"), "--max-tensor-size"),
        (b"", "empty"),
        (LFS_POINTER, "LFS"),
        (b"\xef\xbb\xbf\n<html></html>", "web page"),
        (b'{"error": "denied"}', "JSON"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (b"GGUF\x03\x00\x00\x00", "GGUF"),
        (b"\x1c\x00\x00\x00TFL3", "TensorFlow Lite"),
        (b"\x02\x00\x00\x00\x00\x00\x00\x00{}", "safetensors"),
        (numpy_helper.from_array(X), "no graph"),
        (product().SerializeToString()[:900], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_models(folder, model, words):
    folder.refuses(model, words)


COUNT_TO_TEN = """n = Constant<value = int64 {10}>()
    y = Loop(n, "", x)
    <body = b (int64 i, bool go, float v) => (bool more, float w) { more = Identity(go) w = Neg(v) }>"""


@pytest.mark.parametrize(
    ("model", "flag", "too_low", "enough"),
    [
        (doubling_functions(3), "--max-nodes", "22", "23"),
        (doubling_functions(3), "--max-nesting", "3", "4"),
        (model_of(COUNT_TO_TEN), "--max-loop-iterations", "9", "10"),
        (model_of("s = Constant<value_ints = [128, 2, 4]>() e = Expand(x, s) a = Constant<value_ints = [0]>()"
                  "y = ReduceMax<keepdims = 0>(e, a)"), "--max-tensor-size", "4095", "4KiB"),
    ],
)  # fmt: skip
def test_limits_follow_their_flags(folder, model, flag, too_low, enough):
    folder.refuses(model, flag, flag, too_low)
    folder.gives(model, X, flag, enough)


def test_gaps_are_all_listed(folder):
    inner = CHOICE.format("o = local.Inner(a)", "o = Neg(a)")
    nodes = folder.coverage(model_of(f"a = local.Outer(x) b = Relu(a) {TRUE} {inner}"))
    gaps = {name for name, node in nodes.items() if node["status"] == "unsupported"}
    assert gaps == {"Outer_0", "If_3/then_branch/Inner_0"}


def test_hostile_names_reach_neither_the_terminal_nor_a_path(folder):
    model = model_of("y = Neg(x)")
    model.graph.node[0].name = "\x1b[2J\nNAME"
    model.graph.node[0].output[0] = model.graph.output[0].name = "../\x1b]0;\x00NAME" + "n" * 300
    for op in ("Neg", "Not", "Un\x1bknown"):
        model.graph.node[0].op_type = op
        damaged = model.SerializeToString().replace(b"NAME", b"\x9b\xff\xc2\x9b")
        for flags in (["-vv"], ["--format", "json"]):
            for result in (folder.run(damaged, *flags), folder.ortx("coverage", damaged, *flags)):
                assert result.returncode in ({0} if op == "Neg" else {1, 2})
                assert b"internal error" not in result.stderr
                assert not set("\x1b\x00\x9b") & set((result.stdout + result.stderr).decode())
    assert {path.name for path in folder.path.iterdir()} == {"m", "out", "x.npy"}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", [">f4", "<c8", ">c16", ">i8", "<f2", "?", ">U3"])
def test_npy_layouts(folder, version, dtype):
    array = np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(dtype))
    model = model_of("y = Identity(x)")
    native = array.astype(array.dtype.newbyteorder("="))
    number = TensorProto.STRING if "U" in dtype else helper.np_dtype_to_tensor_dtype(native.dtype)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", number, None))
    with (folder.path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    folder.gives(model, native.astype("U2") if "U" in dtype else native)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(folder, save):
    stream = io.BytesIO()
    save(stream, x=X)
    whole = stream.getvalue()
    how = {"inputs": ("--data", "data.npz")}
    folder.write("data.npz", whole)
    folder.gives(product(), X @ W, **how)
    folder.write("data.npz", whole[:-30])
    folder.refuses(product(), "truncated", **how)
    last_data_byte = zipfile.ZipFile(stream).start_dir - 3
    folder.write("data.npz", whole[:last_data_byte] + b"\x55" + whole[last_data_byte + 1 :])
    folder.refuses(product(), "corrupt", **how)
