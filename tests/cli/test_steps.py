"""run --steps and bench --steps: decoders in each spelling of their cache, and streaming models."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import floats, model

VOCABULARY, WIDTH, HEAD = 23, 16, 8
PROMPT = [3, 14, 15, 9]
TOKENS = "int64[batch, sequence] input_ids"
LOGITS = f"float[batch, sequence, {VOCABULARY}] logits"
# Every spelling is one layer of two heads, with the same weights.
PROJECT = "q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)"
SPLIT = " ".join(f"{n}4 = Reshape({n}, heads) {n}h = Transpose<perm = [0, 2, 1, 3]>({n}4)" for n in "qkv")
WITH_POSITIONS = "e = Gather(table, input_ids) p = Gather(places, position_ids) x = Add(e, p)"
SCORE = "r = Add(x, y) logits = MatMul(r, wo)"
MERGE = "yt = Transpose<perm = [0, 2, 1, 3]>(yh) y = Reshape(yt, merged)"


def weights():
    random = np.random.default_rng(0)
    shapes = dict(table=(VOCABULARY, WIDTH), places=(64, WIDTH), wo=(WIDTH, VOCABULARY))
    shapes |= dict.fromkeys(("wq", "wk", "wv"), (WIDTH, WIDTH))
    drawn = {name: random.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    return drawn | dict(heads=[0, 0, 2, HEAD], merged=[0, 0, WIDTH], one=[1], first=np.int64(1))


def caches(length, *names):
    return ", ".join(f"float[batch, 2, {length}, {HEAD}] {name}" for name in names)


PAST = caches("past", '"past_key_values.0.key"', '"past_key_values.0.value"')
PRESENT = caches("total", '"present.0.key"', '"present.0.value"')


def decoder(inputs, outputs, body):
    proto = model(f"({TOKENS}, {inputs}) => ({LOGITS}, {outputs}) {{ {body} }}", opset=24, **weights())
    proto.opset_import.add(domain="com.microsoft", version=1)
    return proto


def grouped():
    return decoder(
        f"int64[batch, total] attention_mask, int64[batch, sequence] position_ids, {PAST}",
        PRESENT,
        f"""{WITH_POSITIONS} {PROJECT}
        sums = ReduceSum(attention_mask, one) last = Sub(sums, one) last32 = Cast<to = 6>(last)
        shape = Shape(attention_mask) total = Gather(shape, first) total32 = Cast<to = 6>(total)
        y, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
            q, k, v, "past_key_values.0.key", "past_key_values.0.value", last32, total32)
        {SCORE}""",
    )


def growing():
    return decoder(
        f"int64[batch, sequence] position_ids, {PAST}",
        PRESENT,
        f"""{WITH_POSITIONS} {PROJECT} {SPLIT}
        yh, "present.0.key", "present.0.value" = Attention<is_causal = 1>(
            qh, kh, vh, , "past_key_values.0.key", "past_key_values.0.value")
        {MERGE} {SCORE}""",
    )


def scattered():
    return decoder(
        "int64[batch, sequence] position_ids, int64[batch] at, int64[batch] used, "
        + caches("room", "past_k", "past_v"),
        caches("room", "present_k", "present_v"),
        f"""{WITH_POSITIONS} {PROJECT} {SPLIT}
        present_k = TensorScatter(past_k, kh, at) present_v = TensorScatter(past_v, vh, at)
        yh = Attention<is_causal = 1>(qh, present_k, present_v, , , , used)
        {MERGE} {SCORE}""",
    )


def greedy(prompt, count):
    """In NumPy, with no cache."""
    w, tokens = weights(), list(prompt)
    for _ in range(count):
        x = w["table"][tokens] + w["places"][: len(tokens)]
        q, k, v = ((x @ w[name]).reshape(-1, 2, HEAD).swapaxes(0, 1) for name in ("wq", "wk", "wv"))
        shares = np.exp(q[:, -1:] @ k.swapaxes(1, 2) / np.sqrt(HEAD))
        y = (shares / shares.sum(-1, keepdims=True) @ v).reshape(WIDTH)
        tokens.append(int(((x[-1] + y) @ w["wo"]).argmax()))
    return tokens[len(prompt) :]


def prompt_flag(*rows):
    return f"--input=input_ids={json.dumps(rows)}"


@pytest.mark.parametrize(
    ("spelling", "device"), [(grouped, "emulated"), (grouped, "cpu"), (growing, "faulty"), (scattered, "faulty")]
)
def test_a_decoder_is_fed_its_greedy_tokens(cli, spelling, device):
    report = cli.json("run", spelling(), "--steps", 7, prompt_flag(PROMPT), "--device", device)
    assert report["tokens"] == greedy(PROMPT, 7)
    assert len(set(report["tokens"])) > 2
    assert report["steps"] == 7 and report["step_ms"] > 0
    assert report.get("ok") == (None if device == "cpu" else True)
    assert report["outputs"][1]["shape"] == [1, 2, 11 if spelling is scattered else 10, HEAD]


def test_prompts_of_unequal_lengths_outgrow_their_capacity(cli):
    flags = [prompt_flag(PROMPT, [7, 2, 0, 0]), "--input=attention_mask=[[1,1,1,1],[1,1,0,0]]", "--capacity=5"]
    report = cli.json("run", grouped(), "--steps", 5, *flags, "--device", "faulty")
    assert report["tokens"] == [greedy(PROMPT, 5), greedy([7, 2], 5)]
    assert report["ok"] and report["capacity"] == 8


def test_lengths_in_place_of_a_mask(cli):
    proto = grouped()
    del proto.graph.input[1]
    for name, shape in dict(last32=["batch"], total32=[]).items():
        proto.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT32, shape))
    for node in [node for node in proto.graph.node if node.name.startswith(("sums", "last", "shape", "total"))]:
        proto.graph.node.remove(node)
    flags = [prompt_flag(PROMPT, [7, 2, 0, 0]), "--input=last32=3,1", "--device", "faulty"]
    report = cli.json("run", proto, "--steps", 4, *flags)
    assert report["tokens"] == [greedy(PROMPT, 4), greedy([7, 2], 4)] and report["ok"]


def test_left_padding_takes_no_position(cli):
    proto = growing()
    proto.graph.input.append(onnx.helper.make_tensor_value_info("mask", onnx.TensorProto.INT64, ["batch", "total"]))
    proto.graph.output.extend([proto.graph.input[1], proto.graph.input[-1]])
    cli("run", proto, "--steps=3", prompt_flag([1, 2, 3], [0, 0, 4]), "--input=mask=[[1,1,1],[0,0,1]]", "--save=out")
    assert np.load(cli.folder / "out/position_ids.npy").tolist() == [[4], [2]]
    assert np.load(cli.folder / "out/mask.npy").tolist() == [[1, 1, 1, 1, 1], [0, 0, 1, 1, 1]]


def test_a_fixed_cache_that_is_full(cli):
    assert "step 4" in cli.error("run", scattered(), "--steps", 7, prompt_flag(PROMPT), "--capacity=6", "--device=cpu")


def test_a_merged_decoder_keeps_the_cache_of_its_encoder(cli):
    cache = "float[batch, 1, {}, 2]"
    proto = model(
        f"""({TOKENS}, float[batch, 1, encoder_length, 2] encoder_hidden_states, {cache.format("past")} past_decoder,
             {cache.format("encoder_length")} past_encoder, bool[1] use_cache_branch)
         => (float[batch, sequence, 2] logits, float[?,?,?,?] present_decoder, float[?,?,?,?] present_encoder) {{
            x = Gather(table, input_ids)
            new = Unsqueeze(x, one)
            present_decoder = Concat<axis = 2>(past_decoder, new)
            keys, present_encoder = If(use_cache_branch) <
              then_branch = g1 () => (float[?,?,?,?] old, float[?,?,?,?] none) {{
                old = Identity(past_encoder) none = Identity(empty) }},
              else_branch = g2 () => (float[?,?,?,?] made, float[?,?,?,?] kept) {{
                made = Neg(encoder_hidden_states) kept = Identity(made) }}>
            both = Concat<axis = 2>(present_decoder, keys)
            sum = ReduceSum<keepdims = 0>(both, two)
            logits = Sub(x, sum)
        }}""",
        table=floats([1, 0], [0, 1.5]),
        empty=np.zeros((0, 1, 1, 2), np.float32),
        one=[1],
        two=[2],
    )
    flags = [
        "--steps",
        5,
        "--input=input_ids=0",
        "--input=encoder_hidden_states=[[[[0,1],[0,0.7]]]]",
        "--device",
        "faulty",
    ]
    report = cli.json("run", proto, *flags)
    feed = dict(past_decoder=np.zeros((1, 1, 0, 2), np.float32), past_encoder=np.zeros((1, 1, 0, 2), np.float32))
    feed |= dict(input_ids=[[0]], encoder_hidden_states=floats([[[0, 1], [0, 0.7]]]))
    session, tokens = onnxruntime.InferenceSession(proto.SerializeToString()), []
    for step in range(5):
        logits, feed["past_decoder"], made = session.run(None, feed | dict(use_cache_branch=[step > 0]))
        tokens.append(int(logits.argmax()))
        feed |= dict(input_ids=[tokens[-1:]], past_encoder=feed["past_encoder"] if step else made)
    assert report["tokens"] == tokens and set(tokens) == {0, 1}
    assert report["ok"] and report["unchecked"] == []


def accumulator(name="next"):
    return model(f"""(float[1, n] x, float[1, 1] sum) => (float[1, 1] y, float[1, 1] {name}) {{
        part = ReduceSum(x) y = Add(part, sum) {name} = Relu(y) }}""")


def test_a_stream_is_cut_into_frames(cli):
    flags = ["--carry", "next=sum", "--input=x=1,2,3,4,5,6,7", "--frame=x=2", "--device", "faulty"]
    report = cli.json("run", accumulator(), "--steps", 3, *flags)
    assert report["outputs"][0]["by_step"] == [[3], [10], [21]]
    assert report["ok"] and "tokens" not in report and report["inputs"][1]["carried_from"] == "next"
    assert "by step: 103 110 121" in cli("run", accumulator(), "--steps", 3, *flags, "--input=sum=100").stdout
    assert "only 3 steps of 2" in cli.error("run", accumulator(), "--steps", 4, *flags)


def test_generated_inputs_are_drawn_anew(cli):
    result = cli("run", accumulator(), "--steps", 3, "--device=cpu", "--format=json")
    assert len({value for (value,) in json.loads(result.stdout)["outputs"][0]["by_step"]}) == 3
    assert "nothing is carried" in result.stderr


def test_the_first_wrong_step_is_named(cli):
    """The device is 1% off, which shows only once the sum is above 0."""
    flags = ["--steps", 4, "--carry=drift=sum", "--input=x=-1,-1,5,1", "--frame=x=1", "--device", "faulty"]
    report = cli.json("run", accumulator("drift"), *flags, "--per-node", code=1)
    assert [(output["ok"], output["step"]) for output in report["outputs"]] == [(True, 1), (False, 3)]
    assert report["per_node"]["cause"] == "kernel"
    assert "DIFFERS from the reference at step 3" in cli("run", accumulator("drift"), *flags, code=1).stdout


def test_bench(cli):
    report = cli.json(
        "bench", grouped(), "--steps=5", prompt_flag(PROMPT), "--runs=2", "--profile", "--device", "faulty"
    )
    assert report["tokens"] == greedy(PROMPT, 5)
    assert report["steps"] == 5 and report["runs"] == 8 and report["step_ms"] == report["median_ms"]
    assert report["tokens_per_second"] > 0 and report["first_step_ms"] > 0 and report["profile"]


@pytest.mark.parametrize("command", [("run", "--steps=2"), ("run",), ("bench", "--runs=1"), ("run", "--format=html")])
def test_reports_fold_the_caches(cli, command):
    text = cli(command[0], growing(), *command[1:], "--device", "faulty").stdout
    assert text.count("(2 cache tensors)") == (2 if command[0] == "run" and "<html" not in text else 1)
    assert "past_key_values.0.value" not in text and text.count("present.0.key") + text.count("present.0.value") <= 1


def test_compare_folds_the_caches(cli):
    text = cli("compare", growing(), "model.onnx", "--device=cpu").stdout
    assert text.count("present.0.") == 1 and "(2 cache tensors)" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--steps=0"], "1 or more"),
        (["--carry=next=sum"], "--carry needs --steps"),
        (["--steps=2", "--carry=nothing=sum"], "nothing"),
        (["--steps=2", "--carry=next=nothing"], 'no input named "nothing"'),
        (["--steps=2", "--carry=next=sum", "--carry=y=sum"], "more than one output"),
        (["--steps=2", "--carry=next=sum", "--frame=sum=1"], "not part of the state"),
        (["--steps=2", "--vary=n=1:2"], "cannot be combined"),
    ],
)
def test_bad_flags(cli, flags, message):
    assert message in cli.error("bench", accumulator(), *flags, "--device=cpu")


def test_a_folder_stands_for_its_model(cli):
    def chosen():
        return cli.json("run", "m", "--device=cpu")["model"]

    (cli.folder / "m").mkdir()
    assert "no .onnx file" in cli.error("run", "m")
    cli.save(accumulator(), "m/onnx/a.onnx")
    assert chosen() == "m/onnx/a.onnx"
    cli.save(accumulator(), "m/b.onnx")
    cli.save(onnx.ModelProto(), "m/c.onnx")
    assert "name one of b.onnx, c.onnx" in cli.error("explain", "m")
    (cli.folder / "m/genai_config.json").write_text('{"model": {"decoder": {"filename": "b.onnx"}}}')
    assert chosen() == "m/b.onnx"
    assert cli.json("compare", "m", "m/onnx", "--device=cpu")["ok"]
