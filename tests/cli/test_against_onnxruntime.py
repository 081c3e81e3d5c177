"""The reference agrees with ONNX Runtime's CPU results: on the contrib operators, which have no other definition,
and on the standard ones whose specification leaves most to the reader."""

import itertools
import zlib

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"
LOWEST = float(np.finfo(np.float32).min)


def declared(name, element):
    return helper.make_tensor_value_info(name, element, None) if element else helper.make_empty_tensor_value_info(name)


class Checker:
    def __init__(self, cli, seed):
        self.cli = cli
        self.rng = np.random.default_rng(seed)

    def real(self, *shape, low=-1.0, high=1.0):
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def codes(self, *shape, dtype=np.uint8, low=0, high=256):
        return self.rng.integers(low, high, shape).astype(dtype)

    def __call__(
        self,
        op,
        inputs,
        outputs=(1,),
        domain=CONTRIB,
        opset=22,
        constants=(),
        atol=1e-5,
        output_type=None,
        **attributes,
    ):
        """An input of None is omitted, and so is an output whose entry in `outputs` is 0."""
        names = [f"x{i}" if value is not None else "" for i, value in enumerate(inputs)]
        results = [f"y{i}" if wanted else "" for i, wanted in enumerate(outputs)]
        fed = {
            names[i]: np.asarray(value) for i, value in enumerate(inputs) if value is not None and i not in constants
        }
        graph = helper.make_graph(
            [helper.make_node(op, names, results, domain=domain, **attributes)],
            "case",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
                for n, v in fed.items()
            ],
            [declared(name, output_type) for name in results if name],
            [numpy_helper.from_array(inputs[i], names[i]) for i in constants if names[i]],
        )
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, fed)

        self.cli.case("case", model, fed.values(), expected)
        report = self.cli("test", "case", "--device", "cpu", "--rtol", 1e-4, "--atol", atol).stdout
        assert report.endswith("1 passed, 0 failed, 0 skipped\n")


@pytest.fixture
def check(cli, request):
    return Checker(cli, zlib.crc32(request.node.name.encode()))


def int32(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    ("op", "biased"), [("Gelu", 0), ("FastGelu", 0), ("FastGelu", 1), ("BiasGelu", 1), ("QuickGelu", 0)]
)
def test_activations(check, op, biased):
    check(op, [4 * check.real(2, 3, 8), *[check.real(8)] * biased])


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul(check, flags):
    names = ("transA", "transB", "transBatchA", "transBatchB")
    check(
        "FusedMatMul",
        [check.real(3, 3, 3, 3), check.real(3, 3, 3, 3)],
        alpha=0.5,
        **dict(zip(names, flags, strict=True)),
    )


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(("op", "vectors"), [("Skip", 1), ("Skip", 3), ("SkipSimplified", 1), ("SkipSimplified", 2)])
def test_skip_normalization(check, op, vectors, skip):
    inputs = [check.real(2, 3, 8), check.real(*skip), *(check.real(8) for _ in range(vectors))]
    check(f"{op}LayerNormalization", inputs, (1, 1, 1, 1))


@pytest.mark.parametrize("positions", [None, (1, 5), (2, 5)])
@pytest.mark.parametrize("extras", [False, True])
def test_embed_layer_normalization(check, extras, positions):
    def ids(high, shape=(2, 5)):
        return check.codes(*shape, dtype=np.int32, high=high)

    segments, table, mask = (ids(2), check.real(2, 8), int32([1, 1, 1, 0, 0], [1] * 5)) if extras else [None] * 3
    inputs = [ids(9), segments, check.real(9, 8), check.real(7, 8), table, check.real(8), check.real(8), mask]
    check("EmbedLayerNormalization", [*inputs, ids(7, positions) if positions else None], (1, 1, 1))


@pytest.mark.parametrize("depth", [64, 40])
@pytest.mark.parametrize(("bits", "zeros"), [*itertools.product([2, 4, 8], ["none", "packed"]), (4, "real")])
def test_matmul_nbits(check, bits, zeros, depth):
    blocks = -(-depth // 16)
    zero = {"none": None, "packed": check.codes(6, -(-blocks * bits // 8)), "real": 8 + check.real(6, blocks)}[zeros]
    inputs = [check.real(2, 3, depth), check.codes(6, blocks, 2 * bits), check.real(6, blocks) / 2**bits, zero]
    check("MatMulNBits", [*inputs, None, check.real(6)], K=depth, N=6, bits=bits, block_size=16)


# Without zero points: given g_idx, ONNX Runtime 1.32 ignores packed ones.
def test_matmul_nbits_with_reordered_blocks(check):
    inputs = [check.real(3, 32), check.codes(6, 2, 8), check.real(12), None, int32(*[1, 0] * 16)]
    check("MatMulNBits", inputs, K=32, N=6, bits=4, block_size=16)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_block_quantized_bytes(check, bits, zeros):
    zero = check.codes(5, 2, -(-3 * bits // 8)) if zeros else None
    inputs = [check.codes(5, 2, 6 * bits), int32([4, -5], [0, 2]), check.real(5, 2, 3), zero]
    check("GatherBlockQuantized", inputs, bits=bits, block_size=16, quantize_axis=2)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("gather_axis", "dtype"), [(0, ml_dtypes.int4), (1, ml_dtypes.uint4), (2, ml_dtypes.int4)])
def test_gather_block_quantized_nibbles(check, gather_axis, dtype, zeros):
    zero = check.codes(4, 3, 5, dtype=dtype, high=8) if zeros else None
    indices = np.array([3, -1, 0, 33, -99])
    inputs = [check.codes(4, 35, 5, dtype=dtype, high=16), indices, check.real(4, 3, 5), zero]
    check("GatherBlockQuantized", inputs, constants=(0, 3), block_size=16, gather_axis=gather_axis)


# Weights stay within 7 bits, because ONNX Runtime's sums of two products saturate on processors without VNNI.
@pytest.mark.parametrize("columns", [(), (6,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("op", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
def test_integer_products(check, op, dtype, columns):
    b, zero = (check.codes(*shape, dtype=dtype, high=64) for shape in ((9, 6), columns))
    scale, bias = check.real(*columns) / 50, check.real(6)
    if op == "DynamicQuantizeMatMul":
        check(op, [check.real(2, 3, 9), b, scale, zero, bias])
    else:
        check(op, [check.codes(2, 3, 9), b, check.real() / 99, scale, check.codes(), zero, bias])


# The first step sees a hidden state of zeros, which 8 bits hold exactly. Later ones differ by that rounding.
@pytest.mark.parametrize(("steps", "atol"), [(1, 1e-5), (6, 5e-3)])
@pytest.mark.parametrize("gates", [(), (20,)])
def test_dynamic_quantize_lstm(check, gates, steps, atol):
    w, r = (check.codes(2, rows, 20, dtype=np.int8, low=-60, high=60) for rows in (7, 5))
    zero = np.zeros((2, *gates), np.int8)
    inputs = [check.real(steps, 3, 7), w, r, check.real(2, 40), *[None] * 4]
    inputs += [check.real(2, *gates, low=0.5) / 60, zero, check.real(2, *gates, low=0.5) / 60, zero]
    check("DynamicQuantizeLSTM", inputs, (1, 1, 1), atol=atol, hidden_size=5, direction="bidirectional")


def masks(keys):
    padded = (np.arange(keys) >= int32([0], [2])).astype(np.int32)
    return {
        "none": None,
        "ends": int32(keys, 2),
        "ends and starts": int32(keys, 3, 1, 0),
        "keys": padded,
        "pairs": np.stack([padded, padded[::-1], np.ones_like(padded)], axis=1),
    }


@pytest.mark.parametrize("mask", masks(1))
@pytest.mark.parametrize(("causal", "past", "masked"), [(0, 0, -10000.0), (1, 0, LOWEST), (1, 0, -3.0), (1, 4, LOWEST)])
def test_attention(check, causal, past, masked, mask):
    inputs = [check.real(2, 3, 6), check.real(6, 24), check.real(24), masks(3 + past)[mask]]
    inputs += [check.real(2, 2, 2, past, 4)] if past else [None, check.real(1, 2, 3, 3)]
    check("Attention", inputs, (1, past), num_heads=2, unidirectional=causal, mask_filter_value=masked)


def test_attention_with_a_narrow_value(check):
    inputs = [check.real(2, 3, 6), check.real(6, 20), check.real(20)]
    check("Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.3)


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
@pytest.mark.parametrize(("causal", "keys", "past"), [(0, 5, 0), (1, 3, 0), (1, 3, 4), (0, 3, 4)])
def test_multi_head_attention(check, causal, keys, past, mask):
    inputs = [
        check.real(2, 3, 8),
        check.real(2, keys, 8),
        check.real(2, keys, 8),
        check.real(24),
        masks(keys + past)[mask],
    ]
    inputs += [check.real(2, 1, 3, keys + past), *(check.real(2, 2, past, 4) if past else None for _ in "kv")]
    check("MultiHeadAttention", inputs, (1, 1, 1), num_heads=2, unidirectional=causal, mask_filter_value=-9.0)


def test_multi_head_attention_on_given_heads(check):
    inputs = [check.real(2, 3, 8), check.real(2, 2, 5, 4), check.real(2, 2, 5, 4), check.real(24)]
    check("MultiHeadAttention", inputs, (1, 0, 0, 1), output_type=onnx.TensorProto.FLOAT, num_heads=2, scale=0.7)


def test_multi_head_attention_in_a_shared_buffer(check):
    inputs = [*(check.real(2, 1, 8) for _ in "qkv"), None, None, None]
    past = [np.pad(check.real(2, 2, 3, 4), [(0, 0), (0, 0), (0, 4), (0, 0)]) for _ in "kv"]
    check("MultiHeadAttention", [*inputs, *past, int32(3)], (1, 1, 1), num_heads=2)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize(
    ("shape", "pairs", "attributes"),
    [((2, 3, 16), 4, {}), ((2, 2, 3, 8), 4, {}), ((2, 3, 16), 2, {"num_heads": 2, "rotary_embedding_dim": 4})],
)
def test_rotary_embedding(check, shape, pairs, attributes, offset, interleaved):
    positions = np.array([2]) if offset else check.codes(2, 3, dtype=np.int64, high=9)
    inputs = [check.real(*shape), positions, check.real(9, pairs), check.real(9, pairs)]
    check("RotaryEmbedding", inputs, interleaved=interleaved, **attributes)


# The new tokens, each sequence's length with them, and the length of the past state.
STEPS = {
    "prompt": (4, [4, 4], None),
    "prompt into a buffer": (4, [4, 4], 8),
    "growing cache": (1, [6, 6], 5),
    "uneven batch in a buffer": (1, [6, 2], 8),
    "second prompt": (3, [7], 4),
}
FEATURES = ["plain", "packed", "window", "softcap", "rotary", "interleaved", "positions", "bias", "smooth", "sinks"]


@pytest.mark.parametrize("feature", [*FEATURES, "bidirectional", "scores", "weights"])
@pytest.mark.parametrize("step", STEPS)
def test_group_query_attention(check, step, feature):
    tokens, lengths, past = STEPS[step]
    batch, total = len(lengths), max(lengths)
    inputs = [check.real(batch, tokens, width) for width in (128, 64, 64)]
    if feature == "packed":
        inputs = [np.concatenate(inputs, axis=2), None, None]
    inputs += [check.real(batch, 2, past, 32) if past else None for _ in "kv"]
    inputs += [int32(*lengths) - 1, int32(total), *[None] * 5]
    rotates = feature in ("rotary", "interleaved", "positions")
    if rotates:
        inputs[7:9] = (check.real(12, 8 if feature == "rotary" else 16) for _ in "cs")
    extras = {
        "positions": (9, check.codes(batch, tokens, dtype=np.int64, high=8)),
        "bias": (10, check.real(batch, 1, tokens, total)),
        "sinks": (11, check.real(4)),
    }
    if feature in extras:
        inputs[extras[feature][0]] = extras[feature][1]
    attributes = {
        "window": {"local_window_size": 2},
        "softcap": {"softcap": 0.5, "scale": 0.4},
        "interleaved": {"rotary_interleaved": 1},
        "smooth": {"smooth_softmax": 1},
        "bidirectional": {"causal": 0},
        "scores": {"qk_output": 1},
        "weights": {"qk_output": 2},
    }.get(feature, {})
    outputs = [1] * (4 if "qk_output" in attributes else 3)
    check("GroupQueryAttention", inputs, outputs, num_heads=4, kv_num_heads=2, do_rotary=int(rotates), **attributes)


@pytest.mark.parametrize(("tokens", "lengths", "past"), [(1, (6, 4), 8), (3, (6,), 6), (6, (6, 4), 6)])
def test_group_query_attention_on_another_layers_cache(check, tokens, lengths, past):
    batch = len(lengths)
    inputs = [check.real(batch, tokens, 64), *(check.real(batch, 0, 32) for _ in "kv")]
    inputs += [check.real(batch, 2, past, 16) for _ in "kv"]
    inputs += [int32(*lengths) - 1, int32(max(lengths)), check.real(9, 8), check.real(9, 8)]
    check("GroupQueryAttention", inputs, [1, 1, 1], num_heads=4, kv_num_heads=2, do_rotary=1)


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(check, mode, padding, align):
    inputs = [check.real(2, 2, 5, 4), 3 * check.real(2, 9, 8, 2)]
    check("GridSample", inputs, domain="", mode=mode, padding_mode=padding, align_corners=align)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(check, opset, ratio, mode):
    regions = np.sort(check.real(20, 2, 2, low=-4, high=22), axis=1).reshape(20, 4)
    inputs = [check.real(2, 2, 9, 8), regions, check.codes(20, dtype=np.int64, high=2)]
    sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    check("RoiAlign", inputs, domain="", opset=opset, mode=mode, sampling_ratio=ratio, **sizes)


def test_max_roi_pool(check):
    regions = np.hstack([check.codes(30, 1, dtype=np.float32, high=2), check.real(30, 4, low=-4, high=22)])
    check("MaxRoiPool", [check.real(2, 2, 9, 8), regions], domain="", opset=21, pooled_shape=[2, 4], spatial_scale=0.5)


def test_deform_conv(check):
    inputs = [
        check.real(2, 6, 9, 8),
        check.real(4, 3, 3, 2),
        3 * check.real(2, 36, 5, 8),
        check.real(4),
        check.real(2, 18, 5, 8),
    ]
    check("DeformConv", inputs, domain="", group=2, offset_group=3, pads=[1, 0, 1, 2], strides=[2, 1], dilations=[1, 2])


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(check, centred):
    inputs = [
        check.real(2, 200, 4, low=0),
        check.real(2, 3, 200),
        np.array([30]),
        np.float32([0.3]),
        np.float32([-0.5]),
    ]
    check("NonMaxSuppression", inputs, domain="", center_point_box=centred)


@pytest.mark.parametrize("length", [10, 11])
def test_real_inverse_dft(check, length):
    check("DFT", [check.real(2, 6, 2), np.array(length)], domain="", inverse=1, onesided=1)


@pytest.mark.parametrize("equation", ["ab,bc,cd,da", "abb,cb->ca", "...ab,b...->a...", "abc,abc,c->b", "ab,cd->db"])
def test_einsum(check, equation):
    shapes = [[3] * len(term.replace("...", "xy")) for term in equation.split("->")[0].split(",")]
    check("Einsum", [check.real(*shape) for shape in shapes], domain="", equation=equation)
