"""onnxruntime-genai on the plugin, over two emulated GPUs. scripts/test supplies the package."""

import json
import os

import numpy as np
import onnx
import onnxruntime_genai
import ortx
import ortx.genai
import pytest
from harness import ORTX, model

os.environ.setdefault("ORTX_PLUGIN", str(ORTX.with_name("libortx_ep_emulated.so")))

CACHE = "float[batch, 1, {}, 16]"
DECODER = f"""(int64[batch, new] input_ids, int64[batch, all] attention_mask, {CACHE.format("old")} past_key_0,
    {CACHE.format("old")} past_value_0) => (float[batch, new, 50] logits, {CACHE.format("all")} key_0,
    {CACHE.format("all")} value_0) {{
    mask = Cast<to = 6>(attention_mask) lengths = ReduceSum<keepdims = 0>(mask, axes) last = Sub(lengths, one)
    total = ReduceMax<keepdims = 0>(lengths)
    x = Gather(embedding, input_ids) k = MatMul(x, wk) v = MatMul(x, wv)
    mixed, key_0, value_0 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        x, k, v, past_key_0, past_value_0, last, total)
    h = Add(x, mixed) logits = MatMul(h, head) }}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("decoder"), np.random.default_rng(0)
    shapes = {"embedding": (50, 32), "wk": (32, 16), "wv": (32, 16), "head": (32, 50)}
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    proto = model(DECODER, axes=np.array([1]), one=np.int32(1), **weights)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(proto, folder / "model.onnx")
    decoder = {
        "filename": "model.onnx",
        "head_size": 16,
        "hidden_size": 32,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_hidden_layers": 1,
        "inputs": {"past_key_names": "past_key_%d", "past_value_names": "past_value_%d"},
        "outputs": {"present_key_names": "key_%d", "present_value_names": "value_%d"},
    }
    tokens = {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0, "vocab_size": 50, "context_length": 24}
    config = {"model": {"type": "llama", "decoder": decoder, **tokens}, "search": {"past_present_share_buffer": True}}
    (folder / "genai_config.json").write_text(json.dumps(config))
    return folder


def generate(config):
    decoder = onnxruntime_genai.Model(config)
    generator = onnxruntime_genai.Generator(decoder, onnxruntime_genai.GeneratorParams(decoder))
    generator.append_tokens(np.array([1, 7, 22, 9], np.int32))
    while not generator.is_done():
        generator.generate_next_token()
    return generator.get_sequence(0).tolist()


def wholly_on_ortx(config):
    entries = {"session.disable_cpu_ep_fallback": "1"}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": entries}}}))
    return config


@pytest.fixture(scope="module")
def expected(folder):
    tokens = generate(onnxruntime_genai.Config(str(folder)))
    assert len(tokens) == 24 and len(set(tokens)) > 6
    return tokens


@pytest.mark.parametrize("device_id", [None, 1])
def test_it_gives_the_tokens_of_the_cpu_provider(folder, expected, device_id):
    assert generate(wholly_on_ortx(ortx.genai.config(folder, device_id=device_id))) == expected


def test_with_only_the_providers_name_it_takes_the_first_gpu(folder, expected):
    ortx.genai.config(folder)  # It registers the plugin.
    config = onnxruntime_genai.Config(str(folder))
    config.append_provider(ortx.PROVIDER)
    assert generate(wholly_on_ortx(config)) == expected


def test_options_reach_the_plugin(folder):
    with pytest.raises(RuntimeError, match="the model needs"):
        generate(ortx.genai.config(folder, gpu_mem_limit=1000))


def test_a_program_may_use_onnxruntime_too(folder, expected):
    config = ortx.genai.config(folder)
    session = ortx.session(model("(float[2] x) => (float[2] y) { y = Neg(x) }").SerializeToString(), cpu_fallback=False)
    assert generate(config) == expected
    assert session.run(None, {"x": np.ones(2, np.float32)})[0].tolist() == [-1, -1]
