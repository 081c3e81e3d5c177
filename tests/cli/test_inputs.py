"""Inputs that are given, and inputs that are generated."""

import ctypes
import struct
import subprocess
import sys
import wave
import zlib
from pathlib import Path

import numpy as np
import pytest
from harness import floats, model
from numpy.testing import assert_allclose, assert_array_equal


def takes(*inputs):
    return model(f"({', '.join(inputs)}) => (float one) {{ one = Constant<value_float = 1.0>() }}")


@pytest.mark.parametrize("text", ["2x3", "2X3", "2,3", "[2, 3]", "(2,3,)"])
def test_spellings_of_a_shape(cli, text):
    assert cli.inputs(takes("float[?,?] x"), "--shape", f"x={text}")["x"].shape == (2, 3)


def test_a_named_size_carries_over(cli):
    pair = takes("float[batch,n] a", "float[batch,n] b")
    assert cli.inputs(pair, "--shape", "a=3x5")["b"].shape == (3, 5)
    assert cli.inputs(pair, "--dim", "batch=0", "--dim", "n=2")["b"].shape == (0, 2)
    np.save(cli.folder / "a.npy", np.zeros((7, 2), np.float32))
    assert cli.inputs(pair, "--input", "a=a.npy")["b"].shape == (7, 2)


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("int64", "16000", 16000),
        ("int64", "1e3", 1000),
        ("int64[1]", "-9007199254740993", [-9007199254740993]),
        ("uint64", "18446744073709551615", 2**64 - 1),
        ("bool[2]", "True,false", [True, False]),
        ("float[2,2]", "0.5", [[0.5, 0.5], [0.5, 0.5]]),
        ("float[3]", "[1, -inf, +2]", [1, -np.inf, 2]),
        ("int32[batch,tokens]", "101,7,102", [[101, 7, 102]]),
        ("int32[batch,tokens]", "[[1,2,3],[4,5,6]]", [[1, 2, 3], [4, 5, 6]]),
        ("int32[batch,tokens]", "[5]", [[5]]),
    ],
)
def test_literals(cli, declared, text, expected):
    assert cli.inputs(takes(f"{declared} x"), "--input", f"x={text}")["x"].tolist() == expected


def test_a_string_literal(cli):
    echo = model("(string[1] x) => (string[1] y) { y = Identity(x) }")
    assert '["a=b, c"]' in cli("run", echo, "--input", "x=a=b, c").stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input", "x=256"], '"256" is not a value of type uint8'),
        (["--input", "x=-1"], '"-1" is not a value of type uint8'),
        (["--input", "x=1.5"], '"1.5" is not a value of type uint8'),
        (["--input", "x=1,2,3"], "3 values were given"),
        (["--input", "x=missing"], "neither a file nor a value"),
        (["--input", "x=missing.npy"], "missing.npy"),
        (["--input", "z=1"], 'no input "z"; it has "x"'),
        (["--shape", "x=1x3"], "has the shape [n,2], but was given [1,3]"),
        (["--shape", "x=-1x2"], "not a shape"),
        (["--shape", "x=9223372036854775807x2"], "overflows"),
        (["--dim", "m=1"], 'no named dimension "m"; it has "n"'),
        (["--shape", "x=1x2", "--dim", "n=2"], "already given the size 1"),
        (["--range", "x=5:1"], "the lower first"),
        (["--range", "x=0:300"], "not a value of type uint8"),
        (["--range", "x=0:1", "--input", "x=1"], "is given"),
    ],
)
def test_bad_inputs(cli, flags, words):
    assert words in cli.error("run", takes("uint8[n,2] x"), "--device", "cpu", *flags)


def test_seeds(cli):
    pair = takes("float[4000] a", "float[4000] b")
    first, again, other = (cli.inputs(pair, "--seed", seed) for seed in (1, 1, 2))
    assert_array_equal(first["a"], again["a"])
    assert (first["a"] != other["a"]).all()
    assert (first["a"] != first["b"]).all()
    assert_allclose([first["a"].mean(), first["a"].std()], [0, 1], atol=0.06)


def test_ranges(cli):
    values = cli.inputs(takes("float[999] a", "int32[999] b"), "--range", "a=-3:-2", "--range", "b=-1:2")
    assert_allclose([values["a"].min(), values["a"].max()], [-3, -2], atol=0.02)
    assert set(values["b"]) == {-1, 0, 1, 2}


def test_indices_stay_within_the_smallest_table(cli):
    graph = """(int32[500] i, bool go) => (float[] a, float[] b) {
        wide = Cast<to = 7>(i)
        a = Gather(large, wide)
        b = If(go) <then_branch = t () => (float[] r) { r = Gather<axis = 1>(small, wide) },
                    else_branch = e () => (float[] s) { s = Identity(small) }> }"""
    lookup = model(graph, large=np.zeros(50, np.float32), small=np.zeros((9, 7), np.float32))
    assert set(cli.inputs(lookup)["i"]) == set(range(7))


def test_precision_changes_neither_the_inputs_nor_the_count_of_nodes(cli):
    graph = """(int64[50] i, float16[1,width] x, float16[3] d) => (float16[] a, float16[] b, float16[] c) {
        a = Gather(table, i) b = MatMul(x, weight) c = Div(table_row, d) }"""
    halves = model(
        graph, table=np.ones(9, np.float16), weight=np.ones((5, 2), np.float16), table_row=np.ones(3, np.float16)
    )
    for command in ("run", "bench"):
        own, widened = (cli(command, halves, "--device", "cpu", "--precision", p).stdout for p in ("model", "fp32"))
        for line in ("(3 nodes", "indices, 0 to 8", "float16[1,5]", "positive, 1 to 2"):
            assert line in own
            assert line in widened


def test_a_decoder_gets_inputs_that_agree(cli):
    decoder = takes(
        "int64[batch,seq_len] position_ids",
        "int64[batch,total_seq_len] attentionMask",
        "float[batch,2,past_seq_len,8] past_key",
        "int64[batch] lengths",
    )
    values = cli.inputs(decoder, "--dim", "past_seq_len=5")
    assert values["position_ids"].tolist() == [list(range(16))]
    assert values["attentionMask"].tolist() == [[1] * 21]
    assert values["past_key"].shape == (1, 2, 5, 8)
    assert values["lengths"].tolist() == [21]


def test_audio(cli):
    values = cli.inputs(takes("float[?,?] input", "float[2,?,128] state", "int64 sr"))
    assert (values["input"].shape, values["state"].shape, values["sr"]) == ((1, 16000), (2, 1, 128), 16000)


def test_weights_size_the_axes_that_they_meet(cli):
    graph = (
        "(float[?,?,?,?] image, float[n,k] rows) => (float[] a, float[] b) { a = Conv(image, w) b = MatMul(rows, m) }"
    )
    values = cli.inputs(model(graph, w=np.ones((1, 2, 1, 1), np.float32), m=np.ones((5, 3), np.float32)))
    assert (values["image"].shape, values["rows"].shape) == ((1, 2, 224, 224), (1, 5))


def test_operands_stay_in_their_domain(cli):
    graph = "(float[99] x, int32[999] d) => (float[99] y, int32[999] q) { y = Log(x) q = Div(d, d) }"
    values = cli.outputs(model(graph))
    assert np.isfinite(values["y"]).all()
    assert (values["q"] == 1).all()


def test_another_size_is_tried_and_a_failure_names_the_flag(cli):
    def blocks(size):
        return model(f"(float[1,1,h,w] x) => (float[] y) {{ y = SpaceToDepth<blocksize = {size}>(x) }}")

    assert cli.outputs(blocks(64))["y"].shape == (1, 4096, 4, 4)
    error = cli.error("run", blocks(9), "--device", "cpu")
    assert "SpaceToDepth" in error
    assert "--dim h=... (guessed 224), --dim w=... (guessed 224), --input x=..." in error
    unnamed = model("(float[1,1,?,?] x) => (float[] y) { y = SpaceToDepth<blocksize = 9>(x) }")
    assert "--shape x=... (guessed [1,1,224,224])" in cli.error("run", unnamed, "--device", "cpu")


def test_a_hint_names_each_dimension_once(cli):
    ports = ", ".join(f"float[batch,width] x{i}" for i in range(60))
    error = cli.error("run", model(f"({ports}) => (float[] y) {{ y = Reshape(x0, s) }}", s=[-1, 9]), "--device", "cpu")
    assert error.endswith(
        "set --dim batch=... (guessed 1), --dim width=... (guessed 224), --input NAME=... or --range NAME=LO:HI"
    )


@pytest.mark.parametrize(
    "table",
    ["table = Transpose(w)", "s = Constant<value_ints = [50, -1]>() table = Reshape(w, s)", "table = Mul(t, t)"],
)
def test_a_table_that_is_made_from_weights_has_a_size(cli, table):
    graph = f"(int64[2000] ids) => (float[] y) {{ {table} y = Gather(table, ids) }}"
    tied = model(graph, w=np.ones((8, 50), np.float32), t=np.ones((50, 8), np.float32))
    assert set(cli.inputs(tied)["ids"]) == set(range(50))


@pytest.mark.parametrize(("operands", "width"), [("p, , ", 96), ("p, k, k", 48)])
def test_the_size_of_a_head_follows_from_the_projection(cli, operands, width):
    cache = "float[batch,1,past_sequence_length,kv_cache_dim]"
    graph = f"""(float[batch,sequence,8] x, int32[batch] last, int32 total, {cache} past_key, {cache} past_value)
        => (float[] y) {{ p = MatMul(x, w) k = MatMul(x, narrow)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            {operands}, past_key, past_value, last, total) }}"""
    decoder = model(graph, w=np.ones((8, width), np.float32), narrow=np.ones((8, 24), np.float32))
    decoder.opset_import.add(domain="com.microsoft", version=1)
    assert cli.inputs(decoder)["past_key"].shape == (1, 1, 4, 24)


def test_an_initializer_listed_as_an_input_is_left_alone(cli):
    listed = model("(float[2] w) => (float[2] y) { y = Neg(w) }", w=floats(1, 2))
    assert cli.outputs(listed)["y"].tolist() == [-1, -2]


PIXELS = np.arange(4 * 6 * 3, dtype=np.uint8).reshape(4, 6, 3) * 3


def write_png(path, pixels, gamma=None):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8 * pixels.itemsize, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + (chunk(b"gAMA", struct.pack(">I", gamma)) if gamma else b"")
    path.write_bytes(start + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


@pytest.mark.parametrize(
    ("declared", "flags", "expected"),
    [
        ("float[n,3,h,w]", [], PIXELS.transpose(2, 0, 1)[None] / 255),
        ("float[n,c,h,w]", ["--dim", "n=2"], np.stack([PIXELS.transpose(2, 0, 1) / 255] * 2)),
        ("uint8[1,h,w,3]", ["--bgr"], PIXELS[None, ..., ::-1]),
        ("float[4,6,3]", ["--mean", "1,2,3", "--scale", "1/2"], (PIXELS - floats(1, 2, 3)) / 2),
        ("float[1,1,4,6]", ["--scale", "1"], (PIXELS @ [0.299, 0.587, 0.114])[None, None]),
        ("float[1,3,1,1]", ["--scale", "1"], PIXELS.mean(axis=(0, 1)).reshape(1, 3, 1, 1)),
        ("float[4,6,3]", ["--mean", "127.5", "--std", "2,4,8"], (PIXELS - 127.5) / [2, 4, 8]),
        ("float[4,6,3]", ["--mean", "0.5", "--std", "0.25"], (PIXELS / 255 - 0.5) / 0.25),
        ("uint8[4,4,3]", ["--crop", "1"], PIXELS[:, 1:5]),
        ("uint8[2,2,3]", ["--crop", "1/2"], PIXELS[1:3, 2:4]),
        ("uint8[h,w,3]", ["--crop", "1/2"], PIXELS[1:3, 2:5]),
    ],
)
def test_png(cli, declared, flags, expected):
    write_png(cli.folder / "a.png", PIXELS)
    found = cli.inputs(takes(f"{declared} x"), "--input", "x=a.png", *flags)["x"]
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("bgr", [False, True])
def test_the_imagenet_preset(cli, bgr):
    pixels = np.random.default_rng(0).integers(256, size=(256, 300, 3), dtype=np.uint8)
    write_png(cli.folder / "a.png", pixels)
    found = cli.inputs(takes("float[h,w,3] x"), "--input", "a.png", "--preset", "imagenet", *["--bgr"] * bgr)["x"]
    expected = (pixels[16:240, 38:262] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert_allclose(found, expected[..., ::-1] if bgr else expected, atol=1e-6)


def test_gamma_does_not_move_pixels(cli):
    write_png(cli.folder / "a.png", PIXELS, gamma=100000)
    assert_array_equal(cli.inputs(takes("uint8[h,w,3] x"), "--input", "a.png")["x"], PIXELS)


def test_cmyk_jpeg(cli):
    turbo = ctypes.CDLL(Path(sys.prefix) / "lib/libturbojpeg.so")
    turbo.tjInitCompress.restype = ctypes.c_void_p
    encoder, data, size = ctypes.c_void_p(turbo.tjInitCompress()), ctypes.c_void_p(), ctypes.c_ulong()
    inverted_inks = np.concatenate([PIXELS, np.full((4, 6, 1), 170, np.uint8)], axis=2).tobytes()
    cmyk, full_chroma, quality = 11, 0, 100
    result = (ctypes.byref(data), ctypes.byref(size))
    assert turbo.tjCompress2(encoder, inverted_inks, 6, 0, 4, cmyk, *result, full_chroma, quality, 0) == 0
    (cli.folder / "a.jpg").write_bytes(ctypes.string_at(data, size.value))
    assert_allclose(cli.inputs(takes("uint8[h,w,3] x"), "--input", "a.jpg")["x"], PIXELS / 1.5, atol=3)


def test_sixteen_bit_png(cli):
    write_png(cli.folder / "a.png", (PIXELS.astype(np.uint16) * 257).astype(">u2"))
    assert_array_equal(cli.inputs(takes("uint8[h,w,3] x"), "--input", "a.png")["x"], PIXELS)


def test_jpeg(cli):
    encoder = [Path(sys.prefix) / "bin/cjpeg", "-quality", "100", "-sample", "1x1", "-outfile", cli.folder / "a.JPG"]
    subprocess.run(encoder, input=b"P6 6 4 255\n" + PIXELS.tobytes(), check=True)
    image = takes("float[h,w,3] x")
    assert_allclose(cli.inputs(image, "--input", "x=a.JPG", "--scale", "1")["x"], PIXELS, atol=3)
    (cli.folder / "cut.jpg").write_bytes((cli.folder / "a.JPG").read_bytes()[:-20])
    assert "cannot decode the JPEG" in cli.error("run", image, "--device", "cpu", "--input", "x=cut.jpg")


@pytest.mark.parametrize(
    ("declared", "flags", "words"),
    [
        ("float[5]", ["x=a.png"], "2 or more axes"),
        ("float[1,7,8,8]", ["x=a.png"], "1, 3 or 4 channels"),
        ("float[1,3,8,8]", ["x=a.png", "--mean", "1,2"], "--mean has 2 numbers"),
        ("float[1,3,8,8]", ["x=a.png", "--std", "0"], "not a number above 0"),
        ("float[1,3,8,8]", ["x=a.png", "--std", "2", "--scale", "2"], "give only one"),
        ("float[1,3,8,8]", ["x=a.png", "--mean", "124", "--std", "0.2"], "--std is for pixels from 0 to 1"),
        ("float[1,3,8,8]", ["x=a.png", "--crop", "224"], "not a share of the image"),
        ("float[1,1,8,8]", ["x=a.png", "--preset", "imagenet"], "is for 3 channels"),
        ("int8[4,6,3]", ["x=a.png"], "do not fit in int8"),
        ("float[1,3,8,8]", ["x=cut.png"], "cannot decode the PNG"),
        ("float[1,3,8,8]", ["x=text.png"], "neither a PNG nor a JPEG"),
    ],
)
def test_bad_images(cli, declared, flags, words):
    write_png(cli.folder / "a.png", PIXELS)
    (cli.folder / "cut.png").write_bytes((cli.folder / "a.png").read_bytes()[:60])
    (cli.folder / "text.png").write_text("hello")
    assert words in cli.error("run", takes(f"{declared} x"), "--device", "cpu", "--input", *flags)


SOUND = np.int16([[0, 100], [-32768, 32767], [1000, 3000], [-8, -4], [7, 7]])


def write_wav(path, rate=16000):
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, rate, 0, "NONE", ""))
        file.writeframes(SOUND.tobytes())


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[n]", SOUND.mean(axis=1) / 32768),
        ("float[batch,n]", SOUND.mean(axis=1)[None] / 32768),
        ("float[batch,2,n]", SOUND.T[None] / 32768),
        ("int16[n,2]", SOUND),
        ("float[1,3]", SOUND.mean(axis=1)[None, :3] / 32768),
        ("float[1,1,7]", np.pad(SOUND.mean(axis=1), (0, 2))[None, None] / 32768),
    ],
)
def test_wav(cli, declared, expected):
    write_wav(cli.folder / "a.wav")
    assert_array_equal(cli.inputs(takes(f"{declared} x"), "--input", "a.wav")["x"], expected)


def test_a_sound_gives_its_rate_or_a_warning(cli):
    write_wav(cli.folder / "a.wav", 8000)
    assert cli.inputs(takes("float[1,n] x", "int64 sr"), "--input", "x=a.wav")["sr"] == 8000
    warnings = cli("run", takes("float[1,3] x"), "--device", "cpu", "--input", "a.wav").stderr
    assert "has 8000 Hz" in warnings and "so it is cut" in warnings


def test_bad_sounds(cli):
    write_wav(cli.folder / "a.wav")
    (cli.folder / "text.wav").write_text("hello, this is no sound")
    assert "spectrogram" in cli.error("run", takes("float[1,80,3000] x"), "--device", "cpu", "--input", "a.wav")
    assert "cannot decode the WAV" in cli.error("run", takes("float[n] x"), "--device", "cpu", "--input", "text.wav")
