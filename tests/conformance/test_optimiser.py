"""What ONNX Runtime's optimiser writes, and what old models have. An operator with no CPU kernel there is compared
with the formula in its documentation."""

import math

import numpy as np
import pytest
from node_check import int32


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [0.0, 0.5]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(check, activation, parameters):
    inputs = [check.real(2, 4, 5, 5), check.real(6, 2, 3, 3), check.real(6), check.real(2, 6, 5, 5)]
    extra = {"activation_params": parameters} if parameters else {}
    check("FusedConv", inputs[: 3 + len(parameters) % 2], activation=activation, group=2, pads=[1] * 4, **extra)


@pytest.mark.parametrize("activation", ["Relu", "HardSigmoid", "ScaledTanh"])
def test_fused_gemm(check, activation):
    extra = {} if activation == "Relu" else {"activation_alpha": 0.3, "activation_beta": 0.4}
    check(
        "FusedGemm",
        [check.real(3, 4), check.real(5, 4), check.real(5)],
        transB=1,
        beta=2.0,
        activation=activation,
        **extra,
    )


def test_transpose_matmul(check):
    check("TransposeMatMul", [check.real(2, 4, 3), check.real(4, 5)], transA=1, alpha=0.5)


@pytest.mark.parametrize("op", ["MemcpyToHost", "MemcpyFromHost"])
def test_copies(check, op):
    x = check.real(3)
    check(op, [x], expected=[x], domain="")


def test_fast_gelu_with_a_matrix_bias(check):
    x, bias = check.real(2, 3), check.real(2, 3)
    check("FastGelu", [x, bias], expected=check.onnxruntime("FastGelu", [x + bias]))


def test_a_stash_type_of_zero(check):
    inputs = [check.real(2, 5), check.real(5)]
    check(
        "LayerNormalization",
        inputs,
        expected=check.onnxruntime("LayerNormalization", inputs, domain=""),
        domain="",
        stash_type=0,
    )


@pytest.mark.parametrize(("inner", "shape"), [(1, (2, 1, 1, 4)), (0, (1, 3, 5, 4))])
def test_bias_softmax(check, inner, shape):
    x, bias = check.real(2, 3, 5, 4), check.real(*shape)
    check("BiasSoftmax", [x, bias], expected=[softmax(x + bias)], axis=3, is_inner_broadcast=inner)


def test_nhwc_conv(check):
    x, weights, bias = check.real(2, 3, 6, 5), check.real(4, 3, 3, 2), check.real(4)
    (y,) = check.onnxruntime("Conv", [x, weights, bias], domain="", strides=[2, 1])
    x, weights, y = (np.moveaxis(array, 1, -1) for array in (x, weights, y))
    check("NhwcConv", [x, weights, bias], expected=[y], strides=[2, 1])


def group_norm(x, gamma, beta):
    """Channels-last, in two groups."""
    groups = x.reshape(len(x), -1, 2, x.shape[-1] // 2)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    return normal.reshape(x.shape) * gamma + beta


def test_group_norm(check):
    x, gamma, beta = check.real(2, 3, 4, 6), check.real(6), check.real(6)
    y = group_norm(x, gamma, beta)
    check("GroupNorm", [x, gamma, beta], expected=[y * sigmoid(y)], groups=2, activation=1)
    x, y = np.moveaxis(x, -1, 1), np.moveaxis(y, -1, 1)
    check("GroupNorm", [x, gamma, beta], expected=[y], groups=2, activation=0, channels_last=0)


@pytest.mark.parametrize("shape", [(2, 3, 4, 6), (2, 1, 1, 6), (2, 6)])
def test_skip_group_norm(check, shape):
    x, skip, (gamma, beta, bias) = check.real(2, 3, 4, 6), check.real(*shape), check.real(3, 6)
    total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
    check(
        "SkipGroupNorm",
        [x, gamma, beta, skip, bias],
        expected=[group_norm(total, gamma, beta), total],
        groups=2,
        activation=0,
    )


def test_biased_rows(check):
    x, bias, skip = check.real(2, 3, 8), check.real(8), check.real(2, 3, 8)
    check("BiasAdd", [x, bias, skip], expected=[x + bias + skip])
    left, right = np.split(x + bias, 2, -1)
    gelu = right / 2 * (1 + np.vectorize(math.erf, "f")(right / math.sqrt(2)))
    check("BiasSplitGelu", [x, bias], expected=[left * gelu])


@pytest.mark.parametrize("bidirectional", [0, 1])
def test_relative_position_bias(check, bidirectional):
    heads, length = 3, 30
    table = check.real(heads, 16)
    ahead = np.arange(length) - np.arange(length)[:, None]
    buckets = 8 if bidirectional else 16
    distance = abs(ahead) if bidirectional else np.maximum(-ahead, 0)
    exact = buckets // 2
    far = exact + (np.log(np.maximum(distance, 1) / exact) / np.log(21 / exact) * exact).astype(int)
    index = np.where(distance < exact, distance, np.minimum(far, buckets - 1)) + bidirectional * buckets * (ahead > 0)
    inputs = [table.reshape(16, heads), np.array(length), np.array(length)]
    check(
        "RelativePositionBias",
        inputs,
        expected=[table[None, :, index]],
        max_distance=21,
        is_bidirectional=bidirectional,
    )


# The example in ONNX Runtime's documentation: three sequences, padded to four tokens.
LENGTHS = int32(1, 2, 4)
OFFSETS = int32(0, 4, 5, 8, 9, 10, 11, 1, 2, 3, 6, 7).reshape(3, 4)
BOUNDS = int32(0, 1, 3, 7)
IS_TOKEN = np.arange(4) < LENGTHS[:, None]


def test_padding(check):
    x = check.real(3, 4, 5)
    check("RemovePadding", [x, LENGTHS], expected=[x[IS_TOKEN], OFFSETS, BOUNDS, int32(4)])
    check("RestorePadding", [x[IS_TOKEN], OFFSETS], expected=[x * IS_TOKEN[..., None]])


def test_packed_attention(check):
    x, weights, bias, scores = check.real(3, 4, 6), check.real(6, 20), check.real(20), check.real(3, 2, 4, 4)
    attributes = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 4]}
    (y,) = check.onnxruntime("Attention", [x, weights, bias, LENGTHS, None, scores], **attributes)
    check(
        "PackedAttention", [x[IS_TOKEN], weights, bias, OFFSETS, BOUNDS, scores], expected=[y[IS_TOKEN]], **attributes
    )


def test_packed_multi_head_attention(check):
    qkv, bias = check.real(3, 3, 4, 8), check.real(24)
    (y,) = check.onnxruntime("MultiHeadAttention", [*qkv, bias, IS_TOKEN.astype(np.int32)], num_heads=2)
    tokens = qkv[:, IS_TOKEN]
    for operands in (list(tokens), [tokens.reshape(3, 7, 2, 4).transpose(1, 2, 0, 3), None, None]):
        check("PackedMultiHeadAttention", [*operands, bias, OFFSETS, BOUNDS], expected=[y[IS_TOKEN]], num_heads=2)


def test_gated_relative_position_bias(check):
    query = check.real(3, 4, 10) * IS_TOKEN[..., None]
    others = [np.zeros(10, np.float32), check.real(1, 2, 4, 4), check.real(5, 6), check.real(6), check.real(1, 2, 1, 1)]

    def expected(query_bias, positions, weights, bias, factors):
        heads = (query + query_bias).reshape(3, 4, 2, 5).transpose(0, 2, 1, 3)
        update, reset = np.split(sigmoid((heads @ weights + bias).reshape(3, 2, 4, 2, 3).sum(-1)), 2, -1)
        return [(update * (reset * factors - 1) + 2) * positions]

    check("GatedRelativePositionBias", [query[IS_TOKEN], *others, OFFSETS], expected=expected(*others), num_heads=2)
    others[0] = check.real(10)
    check("GatedRelativePositionBias", [query, *others], expected=expected(*others), num_heads=2)


def test_decoder_masked_attention(check):
    past = check.real(2, 2, 2, 6, 4)
    past[:, :, :, 3:] = 0
    mask = np.array([[1, 0, 1, 1], [1] * 4], np.int32)
    inputs = [*check.real(3, 2, 1, 8), mask, check.real(1, 2, 1, 4), *past, int32(3), None, None, check.real(24)]
    y = check.onnxruntime(
        "MultiHeadAttention", [*inputs[:3], inputs[10], mask, inputs[4], *past[:, :, :, :3]], 3, num_heads=2
    )
    padded = [np.pad(present, [(0, 0), (0, 0), (0, 2), (0, 0)]) for present in y[1:]]
    check("DecoderMaskedMultiHeadAttention", inputs, expected=[y[0], *padded], num_heads=2, past_present_share_buffer=1)
    check("DecoderMaskedMultiHeadAttention", [check.real(2, 1, 8), *check.real(2, 2, 2, 5, 4)], num_heads=2)


@pytest.mark.parametrize("rotated", [0, 4])
def test_attention_with_rotation(check, rotated):
    x, weights, bias, past = check.real(2, 3, 6), check.real(6, 48), check.real(48), check.real(2, 2, 2, 5, 8)
    width = rotated or 8
    angles = np.outer(np.arange(8), 10000.0 ** -(np.arange(0, width, 2) / width)).astype(np.float32)
    query, key, value = np.split(x @ weights + bias, 3, -1)
    tables = [np.array([5]), np.cos(angles), np.sin(angles)]
    turned = [
        check.onnxruntime("RotaryEmbedding", [part, *tables], num_heads=2, rotary_embedding_dim=width)[0]
        for part in (query, key)
    ]
    y, *present = check.onnxruntime("MultiHeadAttention", [*turned, value, None, None, None, *past], 3, num_heads=2)
    check(
        "Attention",
        [x, weights, bias, None, past],
        expected=[y, np.stack(present)],
        num_heads=2,
        do_rotary=1,
        rotary_embedding_dim=rotated,
    )


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 3]}),
    ],
)
def test_experimental(check, op, attributes):
    check(op, [check.real(2, 3, 6, 5)], domain="", opset=8, **attributes)


def test_dynamic_slice(check):
    check("DynamicSlice", [check.real(4, 5), np.array([1]), np.array([-1]), np.array([1])], domain="", opset=9)
