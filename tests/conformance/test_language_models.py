"""The contrib operators of current language models, against ONNX Runtime's CPU results or else their documentation."""

import numpy as np
import pytest
from node_check import int32

TOKENS, HIDDEN, INNER, EXPERTS = 5, 32, 64, 4
SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.7,
    "activation_beta": 1.0,
    "swiglu_limit": 0.8,
}


def swish(x, alpha=1.0):
    return x / (1 + np.exp(-alpha * x))


def layer(check, outputs, inputs):
    return [check.real(EXPERTS, outputs, inputs) / 4, check.real(EXPERTS, outputs)]


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity", "swiglu"])
def test_moe(check, activation, normalize):
    fused = activation == "swiglu"
    inputs = [check.real(1, TOKENS, HIDDEN), check.real(TOKENS, EXPERTS)]
    inputs += [*layer(check, INNER << fused, HIDDEN), *layer(check, HIDDEN, INNER)]
    attributes = SWIGLU if fused else {"activation_type": activation}
    check("MoE", inputs, k=2, normalize_routing_weights=normalize, **attributes)


def test_moe_with_a_separate_or_halved_gate(check):
    tokens = [check.real(TOKENS, HIDDEN), check.real(TOKENS, EXPERTS)]
    both, down = layer(check, 2 * INNER, HIDDEN), layer(check, HIDDEN, INNER)
    plain = {"activation_type": "swiglu", "k": 2}
    expected = check.onnxruntime("MoE", [*tokens, *both, *down], swiglu_fusion=1, **plain)
    gate, up = ([array[:, first::2] for array in both] for first in (0, 1))
    halves = [np.concatenate(pair, 1) for pair in zip(gate, up, strict=True)]
    check("MoE", [*tokens, *halves, *down], expected=expected, swiglu_fusion=2, **plain)
    check("MoE", [*tokens, *gate, *down, *up], expected=expected, activation_type="silu", k=2, emulated=True)


@pytest.mark.parametrize(("bits", "block", "zero_points"), [(4, 0, 0), (8, 0, 0), (4, 16, 0), (4, 16, 1), (2, 16, 0)])
def test_quantised_moe(check, bits, block, zero_points):
    layers, zeros = [], []
    for outputs, inputs in ((2 * INNER, HIDDEN), (HIDDEN, INNER)):
        blocks = [inputs // block] if block else []
        scales = check.real(EXPERTS, outputs, *blocks, low=0.2, high=0.5) / 2**bits
        layers += [check.codes(EXPERTS, outputs, inputs * bits // 8), scales, check.real(EXPERTS, outputs)]
        zeros += [check.codes(EXPERTS, outputs, blocks[0] * bits // 8)] if zero_points else []
    inputs = [check.real(TOKENS, HIDDEN), check.real(TOKENS, EXPERTS), *layers, *[None] * 3 * zero_points, *zeros]
    blocked = {"block_size": block} if block else {}
    check("QMoE", inputs, k=2, normalize_routing_weights=1, expert_weight_bits=bits, **blocked, **SWIGLU)


def test_swiglu(check):
    gate, up = 3 * check.real(2, 4, 6)
    y = swish(np.minimum(gate, 2), 1.5) * (np.clip(up, -2, 2) + 1)
    check(
        "SwiGLU", [np.concatenate([gate, up], -1)], expected=[y], limit=2.0, activation_alpha=1.5, activation_beta=1.0
    )
    check("SwiGLU", [gate, up], expected=[swish(gate) * up])


@pytest.mark.parametrize("kind", [0, 1])
def test_bnb4(check, kind):
    inputs = [check.real(2, 3, 21), check.codes(53), check.real(7, low=0.5)]
    check("MatMulBnb4", inputs, K=21, N=5, block_size=16, quant_type=kind, constants=[1, 2])


@pytest.mark.parametrize("activation", ["silu", "sigmoid"])
def test_gated_rms_norm(check, activation):
    check("GatedRMSNorm", [check.real(2, 3, 12), check.real(4), check.real(2, 3, 12)], activation=activation)


@pytest.mark.parametrize(("layout", "interleaved", "scale"), [(0, 0, 1.0), (1, 0, 0.5), (1, 1, 1.0)])
@pytest.mark.parametrize("shape", [(2, 3, 40), (2, 2, 3, 20)])
def test_multimodal_rotation(check, shape, layout, interleaved, scale):
    inputs = [check.real(*shape), check.rng.integers(0, 9, (3, 2, 3)), check.real(9, 8), check.real(9, 8)]
    attributes = {"mrope_layout": layout, "interleaved": interleaved, "scale": scale}
    check("MRotaryEmbedding", inputs, mrope_section=[4, 2, 2], num_heads=2, rotary_embedding_dim=16, **attributes)


def test_gemma_rotation(check):
    angles, (q, q_rot, k, k_rot) = 3 * check.real(2, 3, 4), check.real(4, 2, 5, 3, 4).astype(np.float16)
    cos, sin = (f(angles)[:, None].astype(np.float16) for f in (np.cos, np.sin))
    check(
        "GemmaRotaryEmbedding",
        [angles, q, q_rot, k, k_rot],
        expected=[q * cos + q_rot * sin, k * cos + k_rot * sin],
        atol=2e-3,
    )


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("queries", "keys", "heads"), [(4, 2, 2), (2, 2, 4)])
def test_linear_attention(check, rule, queries, keys, heads):
    inputs = [
        check.real(2, 5, queries * 3),
        check.real(2, 5, keys * 3),
        check.real(2, 5, heads * 4),
        check.real(2, heads, 3, 4),
    ]
    inputs += [check.real(2, 5, heads, high=0) if "gated" in rule else None]
    inputs += [check.real(2, 5, heads, low=0) if "delta" in rule else None]
    check("LinearAttention", inputs, 2, q_num_heads=queries, kv_num_heads=heads, update_rule=rule)


@pytest.mark.parametrize(("gate", "per_row"), [("none", False), ("softplus", False), ("sigmoid", True)])
@pytest.mark.parametrize("form", ["uniform", "batched", "ragged", "packed"])
def test_gated_delta_net(check, form, gate, per_row):
    tokens = (3, 2) if form == "batched" else (6,)
    qkv = [check.real(*tokens, 2, 8), check.real(*tokens, 2, 8), check.real(*tokens, 4, 16)]
    if form == "packed":
        qkv = [np.concatenate([part.reshape(6, -1) for part in qkv], 1), None, None]
    gates = [check.real(*tokens, 4, *[8] * per_row, high=0), check.real(*tokens, 4)]
    inputs = [*qkv, int32(0, 1, 2, 6) if form == "ragged" else None, *gates, check.real(3, 4, 16, 8)]
    inputs += [check.real(4), check.real(4)] * (gate != "none")
    check("GatedDeltaNet", inputs, 2, gate_activation=gate, beta_activation="sigmoid", qk_l2_norm=1)


def test_causal_conv(check):
    weights = [check.real(6, 1, 3), check.real(6)]
    check("CausalConvWithState", [check.real(2, 6, 5), *weights], 2, activation="silu")
    check(
        "CausalConvWithState",
        [check.real(2, 5, 2, 3), *weights, check.real(2, 4, 2, 3)],
        2,
        channels_last=1,
        dilation=2,
    )
