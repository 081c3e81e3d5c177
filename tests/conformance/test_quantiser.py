"""What ONNX Runtime's quantiser writes, against its CPU results. The scales keep values away from ties."""

import numpy as np
import pytest
from node_check import int32

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def quantised(check, dtype, scale, *shape):
    return [check.codes(*shape, dtype=dtype), *target(dtype, scale)]


def target(dtype, scale, zero=None):
    return [np.float32(scale), dtype((120 if dtype == np.uint8 else -5) if zero is None else zero)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_quantize_and_dequantize(check, dtype):
    parameters = [check.real(3, low=0.01, high=0.02), np.array([1, 2, 100], dtype)]
    check("QuantizeLinear", [check.real(2, 3, 5), *parameters], axis=1)
    check("DequantizeLinear", [check.codes(2, 3, 5, dtype=dtype), *parameters], axis=1)


@BYTES
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.3}),
        ("QLinearGlobalAveragePool", {}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "pads": [1] * 4, "channels_last": 1, "count_include_pad": 1}),
    ],
)
def test_one_input(check, dtype, op, attributes):
    check(op, [*quantised(check, dtype, 0.03, 2, 3, 6, 5), *target(dtype, 0.011371)], **attributes)


@BYTES
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax(check, dtype, opset):
    inputs = [*quantised(check, dtype, 0.03, 2, 3, 4), *target(dtype, 1 / 256, np.iinfo(dtype).min)]
    check("QLinearSoftmax", inputs, axis=1, attributes={"opset": opset})


@BYTES
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_two_inputs(check, dtype, op):
    inputs = [*quantised(check, dtype, 0.03, 2, 3, 9), *quantised(check, dtype, 0.02, 3, 1), *target(dtype, 0.041173)]
    check(op, inputs)
    zeros, omitted = (
        [value if i not in (2, 5, 7) else zero for i, value in enumerate(inputs)] for zero in (dtype(0), None)
    )
    check(op, omitted, expected=check.onnxruntime(op, zeros))


def test_the_sum_in_a_gelu_breaks_its_ties_alike(check):
    erf = [np.arange(256, dtype=np.uint8), *target(np.uint8, 2 / 255, 128)]
    check("QLinearAdd", [*erf, np.array([255], np.uint8), *target(np.uint8, 1 / 255, 0), *target(np.uint8, 2 / 255, 0)])


@BYTES
def test_where_and_concat(check, dtype):
    a, b = quantised(check, dtype, 0.03, 4, 9), quantised(check, dtype, 0.02, 4, 9)
    check("QLinearWhere", [check.real(4, 9) > 0, *a, *b, *target(dtype, 0.027)])
    check("QLinearConcat", [*target(dtype, 0.027), *a, *b], axis=-1)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_conv(check, channels_last):
    weights = [check.codes(6, 2, 3, 3, dtype=np.int8) // 2, check.real(6, low=0.001, high=0.002), np.zeros(6, np.int8)]
    inputs = [
        *quantised(check, np.uint8, 0.03, 2, 4, 4, 4),
        *weights,
        *target(np.uint8, 0.02),
        int32(*range(-900, 900, 300)),
    ]
    check("QLinearConv", inputs, channels_last=channels_last, group=2, pads=[1] * 4)


@BYTES
def test_max_pool_with_channels_last(check, dtype):
    check("NhwcMaxPool", [check.codes(2, 7, 6, 3, dtype=dtype)], kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 1])


@pytest.mark.parametrize("requantises", [False, True])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm(check, transposed, requantises):
    def flipped(*shape):
        return shape[::-1] if transposed else shape

    b = [check.codes(*flipped(8, 3)), check.real(3, low=0.01, high=0.02), np.array([100, 128, 140], np.uint8)]
    inputs = [*quantised(check, np.uint8, 0.03, *flipped(5, 8)), *b, int32(-5000, 0, 7000)]
    inputs += target(np.uint8, 0.1) if requantises else []
    check("QGemm", inputs, alpha=0.7, transA=transposed, transB=transposed)


@pytest.mark.parametrize("decodes", [False, True])
def test_attention(check, decodes):
    inputs = [
        check.codes(2, 3, 8),
        check.codes(8, 24),
        check.real(24),
        np.float32(0.01),
        check.real(24, low=0.002, high=0.004),
    ]
    inputs += [None if decodes else int32(3, 2), np.uint8(120), check.codes(24)]
    inputs += [check.real(2, 2, 2, 4, 4)] * decodes
    check("QAttention", inputs, 1 + decodes, num_heads=2, unidirectional=int(decodes))


def test_embedding(check):
    ids = [check.rng.integers(0, high, (2, 5), np.int32) for high in (9, 2)]
    tables = [check.codes(*shape) for shape in ((9, 8), (7, 8), (2, 8), (8,), (8,))]
    mask = np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32)
    scales, zeros = list(check.real(5, low=0.01, high=0.02)), list(check.codes(5))
    check("QEmbedLayerNormalization", [*ids, *tables, mask, *scales, *zeros], 2, epsilon=1e-5)


def test_bad_operands(check):
    x = quantised(check, np.uint8, 0.1, 4)
    check.refuses("must be one value", "QLinearSigmoid", [*x, check.real(4)])
    check.refuses("3 for each part", "QLinearConcat", [*x[1:], *x, x[0]], axis=0)
    check.refuses("must be uint8", "QLinearAdd", [*x, *quantised(check, np.int8, 0.1, 4), *x[1:]])
