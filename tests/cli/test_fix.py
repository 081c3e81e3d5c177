"""ortx fix. ONNX's checker and ONNX Runtime are the judges of what it writes."""

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import ROOT, floats, model
from onnx import parser
from skeletons import save_hollow

OLD = ("--against", "onnxruntime=1.22")
CLASSIFIER = ROOT / "models/classifier.onnx"


def ints(*values):
    return np.array(values, np.int64)


def inputs_for(proto, sizes):
    random = np.random.default_rng(0)
    constants = {tensor.name for tensor in proto.graph.initializer}
    feed = {}
    for port in (port for port in proto.graph.input if port.name not in constants):
        shape = [axis.dim_value or sizes[axis.dim_param] for axis in port.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        values = random.standard_normal(shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        feed[port.name] = values.astype(dtype)
    return feed


def assert_same_in_onnxruntime(before, after, **sizes):
    """With sizes other than those that ortx verified, so that no open axis can have been fixed."""
    onnx.checker.check_model(after, full_check=True)
    feed = inputs_for(onnx.load(before), {"n": 3, "s": 5, "batch": 3} | sizes)
    expected, actual = (onnxruntime.InferenceSession(path).run(None, feed) for path in (before, after))
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


def test_the_classifier(cli):
    original = CLASSIFIER.read_bytes()
    report = cli.json("fix", CLASSIFIER, *OLD, "-o", "new/out.onnx")
    assert (report["gaps_before"], report["gaps_after"], report["verified"], report["opset_after"]) == (5, 0, True, 20)
    assert report["rewritten"] == report["opened"] == report["folded"] == {}
    cli("coverage", "new/out.onnx", *OLD)
    assert_same_in_onnxruntime(CLASSIFIER, cli.folder / "new/out.onnx")
    assert CLASSIFIER.read_bytes() == original
    assert [path.name for path in cli.folder.rglob("*")] == ["new", "out.onnx"]


X = "float[n,4,6] x"
IMAGE = "float[n,2,4,6] x"
QKV = "float[n,4,s,8] q, float[n,2,s,8] k, float[n,2,s,8] v"
TABLES = "float[n,s,4] c, float[n,s,4] d"
# The opset, another one, the inputs, the rank of y, the nodes and the weights.
CONVERSIONS = [
    (9, 21, X, 3, "a = Slice<starts=[1], ends=[3], axes=[1]>(x)  y = Clip<max=0.5>(a)", {}),
    (9, 21, X, 3, "a = Pad<pads=[0,1,0,0,0,2], value=3.0>(x)  y, i = TopK<k=2>(a)", {}),
    (7, 21, IMAGE, 4, "a = Upsample<scales=[1.0,1.0,1.5,2.0]>(x)  y = Dropout<ratio=0.3>(a)", {}),
    (10, 19, IMAGE, 4, "y = Resize(x, w)", {"w": floats(1, 1, 0.6, 0.6)}),
    (10, 19, IMAGE, 4, 'y = Resize<mode="linear">(x, w)', {"w": floats(1, 1, 2, 0.5)}),
    (9, 18, "float[2,2] x", 2, "y = Scatter(x, w, x)", {"w": ints([1, 0], [0, 1])}),
    (11, 21, X, 3, "a = Softmax(x)  b = LogSoftmax<axis=2>(a)  y = Hardmax<axis=0>(b)", {}),
    (13, 11, X, 3, "a = Softmax<axis=1>(x)  y = LogSoftmax(a)", {}),
    (11, 21, X, 2, "a = ReduceSum<axes=[1]>(x)  b = Squeeze<axes=[1]>(a)  y = ReduceMax<axes=[0]>(b)", {}),
    (21, 11, X, 4, "a = ReduceMean(x, w)  b = ReduceSum(a, w)  y = Unsqueeze(b, w)", {"w": ints(-1)}),
    (11, 18, X, 3, "a, b = Split<axis=1>(x)  y, c = Split<axis=2, split=[1,5]>(b)", {}),
    (18, 13, "float[s,4] x", 2, "a, y = Split<num_outputs=2>(x)", {}),
    (18, 11, X, 3, "a, b, y = Split<axis=2, num_outputs=3>(x)", {}),
    (21, 13, X, 3, "a = Shape<start=1>(x)  b = Expand(x, a)  y = Reshape<allowzero=1>(b, w)", {"w": ints(-1, 3, 2)}),
    (19, 11, X, 3, 'y = Pad(x, p, "", a)', {"p": ints(1, 2), "a": ints(-2)}),
    (19, 11, IMAGE, 4, 'y = Resize<axes=[3,2], mode="linear">(x, "", "", w)', {"w": ints(9, 5)}),
    (19, 13, IMAGE, 4, 'y = Resize<axes=[3]>(x, "", w)', {"w": floats(2)}),
    (16, 20, f"{IMAGE}, float[n,3,3,2] g", 4, 'y = GridSample<mode="bicubic">(x, g)', {}),
    (22, 16, f"{IMAGE}, float[n,3,3,2] g", 4, "y = GridSample(x, g)", {}),
    (17, 20, "float[n,4,6,1] x", 4, "y = DFT(x)", {}),
    (20, 17, "float[n,4,6,1] x", 4, "y = DFT(x)", {}),
    (10, 16, IMAGE, 4, "y = RoiAlign(x, r, i)", {"r": floats([0, 0, 3, 2]), "i": ints(0)}),
    (21, 13, X, 3, "q = QuantizeLinear<output_dtype=3>(x, w)  y = DequantizeLinear(q, w)", {"w": np.float32(0.1)}),
    (20, 11, X, 3, 'a = Gelu(x)  b = Gelu<approximate="tanh">(a)  c = Mish(b)  y = HardSwish(c)', {}),
    (24, 11, X, 3, "a = Swish<alpha=2.0>(x)  y = Celu<alpha=0.5>(a)", {}),
    (19, 11, X, 3, "k = Constant<value_float=0.5>()  a = GreaterOrEqual(x, k)  y = CastLike(a, x)", {}),
    (17, 13, f"{X}, float[4,6] w", 3, "a, m, r = LayerNormalization<axis=1>(x, w, w)  y = Sum(a, m, r)", {}),
    (23, 17, f"{X}, float[6] w", 3, "y = RMSNormalization<epsilon=0.1>(x, w)", {}),
    (21, 17, f"{X}, float[4] w, float[4] b", 3, "y = GroupNormalization<num_groups=2>(x, w, b)", {}),
    (23, 20, QKV, 4, "y = Attention<is_causal=1, softcap=2.0>(q, k, v)", {}),
    (23, 13, f"{QKV}, float[s,s] m", 4, "y = Attention<scale=0.3>(q, k, v, m)", {}),
    (23, 20, f"{QKV}, float[n,2,3,8] p", 4, 'a, y, c = Attention(q, k, v, "", p, p)', {}),
    (23, 20, f"{QKV}, float[n,2,3,8] p", 4, 'y, b, c = Attention<is_causal=1>(q, k, v, "", p, p)', {}),
    (23, 20, "float[n,s,8] q, float[n,s,4] k", 3, "y = Attention<q_num_heads=4, kv_num_heads=2>(q, k, k)", {}),
    (24, 20, QKV, 4, 'y = Attention(q, k, v, "", "", "", w)', {"w": ints(2, 5, 1)}),
    (23, 20, f"float[n,2,s,8] x, {TABLES}", 4, "y = RotaryEmbedding(x, c, d)", {}),
    (23, 13, f"float[n,s,24] x, {TABLES}", 3,
     "y = RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=8>(x, c, d)", {}),
    (23, 20, "float[n,2,s,8] x, float[9,4] c, int64[n,s] p", 4, "y = RotaryEmbedding(x, c, c, p)", {}),
    (18, 13, f"{X}, bool c", 3,
     "y = If(c) <then_branch = t () => (float[n,1,6] a) { a = ReduceMin(x, w) }, "
     "else_branch = e () => (float[n,1,6] b) { b = ReduceMax(x, w) }>", {"w": ints(1)}),
]  # fmt: skip


@pytest.mark.parametrize(("opset", "target", "inputs", "rank", "nodes", "weights"), CONVERSIONS)
def test_conversions(cli, opset, target, inputs, rank, nodes, weights):
    proto = model(f"({inputs}) => (float[{','.join('?' * rank)}] y) {{ {nodes} }}", opset, **weights)
    sizes = [
        f"--dim={name}={size}" for name, size in (("n", 3 if opset == 24 else 2), ("s", 7)) if f"{name}," in inputs
    ]
    report = cli.json("fix", proto, "--opset", target, "-o", "out.onnx", *sizes)
    assert report["verified"] and onnx.load(cli.folder / "out.onnx").opset_import[0].version == target
    assert_same_in_onnxruntime(cli.folder / "model.onnx", cli.folder / "out.onnx")


def test_a_query_with_no_key_left_gives_zeros(cli):
    graph = "(float[1,1,2,4] q, bool[2,2] m) => (float[1,1,2,4] y) { y = Attention(q, q, q, m) }"
    mask = ("--input", "m=true,false,false,false")
    cli("fix", model(graph, 23), *OLD, "-o", "out.onnx", *mask)
    y = cli.outputs("out.onnx", *mask)["y"]
    assert y[0, 0, 0].all() and not y[0, 0, 1].any()


def test_a_zoo_graph_with_attention(cli):
    save_hollow(ROOT / "models/zoo/llama_135m.dynamo23.skeleton", cli.folder)
    report = cli.json("fix", "model.onnx", *OLD, "-o", "out.onnx", "--dim", "sequence=2")
    assert (report["loads_before"], report["loads_after"], report["gaps_after"]) == (False, True, 0)
    advice = cli.json("coverage", "model.onnx", *OLD, code=1)["models"][0]["fixes"]
    assert (str(report["opset_after"]), 0) in [(fix["to"], fix["gaps_left"]) for fix in advice]
    assert report["opened"] == {"Attention": 30, "RMSNormalization": 61, "RotaryEmbedding": 60}
    onnx.checker.check_model(cli.folder / "out.onnx", full_check=True)
    (cli.folder / "out.onnx.data").unlink()  # Unlike the original's, it takes disk.


def test_external_data_metadata_and_open_axes_are_kept(cli):
    weights = {name: np.arange(600, dtype=np.float32) + i for i, name in enumerate(("inside", "outside"))}
    graph = "(float[batch,600] x) => (float[batch,600] y) { a = Add(x, inside)  b = Mul(a, outside)  y = Flatten(b) }"
    proto = model(graph, **weights)
    proto.doc_string = "a note"
    proto.metadata_props.add(key="licence", value="none")
    proto.graph.node[2].metadata_props.add(key="source", value="line 3")
    onnx.external_data_helper.set_external_data(proto.graph.initializer[1], "weights.bin")
    onnx.save(proto, cli.folder / "model.onnx")

    report = cli.json("fix", "model.onnx", *OLD, "-o", "moved/out.onnx")
    assert report["written"] == ["moved/out.onnx", "moved/out.onnx.data"]
    assert_same_in_onnxruntime(cli.folder / "model.onnx", cli.folder / "moved/out.onnx")
    result = onnx.load(cli.folder / "moved/out.onnx", load_external_data=False)
    assert [tensor.data_location for tensor in result.graph.initializer] == [0, 1]
    assert (result.doc_string, result.metadata_props) == (proto.doc_string, proto.metadata_props)
    assert (result.graph.input, result.graph.node) == (proto.graph.input, proto.graph.node)

    (cli.folder / "link.onnx").symlink_to("model.onnx")
    for output in ("model.onnx", "./link.onnx", "weights.bin"):
        assert "never changed" in cli.error("fix", "model.onnx", *OLD, "-o", output)


def test_the_models_own_functions(cli):
    text = """<ir_version: 10, opset_import: ["": 22, "local": 1]>
      g (float[n,4] x) => (float[n,4] y) { a = local.Block<slope=0.5>(x)  y = local.Block(a) }
      <domain: "local", opset_import: ["": 22]>
      Block <slope> (x) => (y) { a = Flatten(x)  y = Elu<alpha: float = @slope>(a) }"""
    assert cli.json("fix", parser.parse_model(text), *OLD, "-o", "out.onnx")["gaps_after"] == 0
    assert_same_in_onnxruntime(cli.folder / "model.onnx", cli.folder / "out.onnx")


def test_a_constant_bias_is_folded(cli):
    graph = "(float[n,2] x) => (float[n,2] y) { b = DequantizeLinear(codes, scale)  y = Add(x, b) }"
    proto = model(graph, 19, codes=np.array([3, -70000], np.int32), scale=np.float32(0.5))
    (advice,) = (
        fix for fix in cli.json("coverage", proto, *OLD, code=1)["models"][0]["fixes"] if fix["kind"] == "fold"
    )
    assert (advice["nodes"], advice["gaps_left"]) == (["b"], 0)
    assert cli.json("fix", proto, *OLD, "-o", "out.onnx")["folded"] == {"DequantizeLinear": 1}
    assert not onnx.load(cli.folder / "out.onnx").graph.initializer
    assert_same_in_onnxruntime(cli.folder / "model.onnx", cli.folder / "out.onnx")


def test_advice_is_possible(cli):
    quantised = "(float[4] x) => (uint8[4] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }"
    assert "in int32" not in cli("coverage", model(quantised, 17), *OLD, code=1).stdout
    dilated = "(float[1,1,9] x) => (float[1,1,?] y) { y = AveragePool<kernel_shape=[2], dilations=[2]>(x) }"
    assert "at opset 18" not in cli("coverage", model(dilated, 19), *OLD, code=1).stdout
    report = cli.json("fix", "model.onnx", *OLD, "-o", "out.onnx", code=1)
    assert report["gaps_after"] == 1 and "dilations" in report["obstacles"][0]


def test_a_type_that_is_newer_than_the_opset(cli):
    proto = model("(float[2] x) => (int4[2] y) { y = Cast<to=22>(x) }")
    assert "Cast-19 does not have the type int4" in cli.error("fix", proto, "--opset", "20", "-o", "out.onnx", code=1)


def test_random_nodes_draw_the_same_in_both(cli):
    graph = "(float[2,3] x) => (float[2,3] y) { r = RandomUniformLike(x)  a = Add(x, r)  y = Flatten(a) }"
    assert cli.json("fix", model(graph), *OLD, "-o", "out.onnx")["verified"]


def test_nothing_is_written_unless_the_two_agree(cli):
    (cli.folder / "out.onnx").write_text("older")
    gelu = model("(float[999] x) => (float[999] y) { y = Gelu(x) }")
    report = cli.json("fix", gelu, "--opset", "17", "--rtol", "0", "--atol", "0", "-o", "out.onnx", code=1)
    assert (report["verified"], report["written"]) == (False, [])
    assert (cli.folder / "out.onnx").read_text() == "older"
    assert sorted(path.name for path in cli.folder.iterdir()) == ["model.onnx", "out.onnx"]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ([], 2, "-o FILE"),
        (["-o", "."], 2, "not a regular file"),
        (["-o", "out.onnx", "--opset", "3"], 2, "from 11"),
        (["-o", "out.onnx", "--opset", "13"], 1, "opset 13 has no Trilu"),
    ],
)
def test_refusals(cli, flags, code, words):
    assert words in cli.error("fix", model("(float[2,2] x) => (float[2,2] y) { y = Trilu(x) }"), *flags, code=code)
