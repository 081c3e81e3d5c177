"""ortx.load."""

import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import ortx
import pytest
from foreign import Foreign
from harness import NO_GPU, ORTX, ROOT, model
from library_device import ON_GPU
from numpy.testing import assert_array_equal

TABLE = np.arange(12, dtype=np.float32).reshape(3, 4)
LOOKUP = model("(int64[n] ids, float[n, 4] x) => (float[n, 4] y) { t = Gather(table, ids) y = Add(t, x) }", table=TABLE)
DOUBLE = model("(float[n] x) => (float[n] y) { y = Add(x, x) }")
IDS = np.array([2, 0])
X = np.linspace(0, 1, 8, dtype=np.float32).reshape(2, 4)


def load(proto, **options):
    return ortx.load(proto.SerializeToString(), **{"device": "cuda", **options})


def test_it_describes_the_model_and_runs_changing_shapes():
    lookup = load(LOOKUP)
    assert lookup.device == "cuda:0"
    assert lookup.inputs == (ortx.Port("ids", "int64", ("n",)), ortx.Port("x", "float32", ("n", 4)))
    assert [port.name for port in lookup.outputs] == ["y"]
    for ids, x in ((IDS, X), (IDS[:0], X[:0]), (IDS[::-1], np.asfortranarray(X)), ([1, 1], X.tolist())):
        assert_array_equal(lookup.run({"x": x, "ids": ids})["y"], TABLE[ids] + np.float32(x))


def test_a_path_finds_external_data_and_bytes_say_that_they_cannot(tmp_path):
    path = tmp_path / "mod\u00e8le.onnx"
    onnx.save(onnx.load_from_string(LOOKUP.SerializeToString()), path, save_as_external_data=True, size_threshold=0)
    assert_array_equal(ortx.load(path, device="cpu").run({"ids": IDS, "x": X})["y"], TABLE[IDS] + X)
    with pytest.raises(ValueError, match="load the model from its path"):
        ortx.load(path.read_bytes())


def test_with_no_gpu_and_no_onnxruntime_it_warns_and_runs_the_reference_in_silence():
    program = f"""
import sys, warnings
sys.modules["onnxruntime"] = None
import numpy, ortx
with warnings.catch_warnings(record=True) as caught:
    model = ortx.load({str(ROOT / "models/classifier.onnx")!r})
assert model.device == "cpu" and "no GPU" in str(caught[0].message) and caught[0].filename == "<string>"
assert model.run({{"image": numpy.ones([2, 3, 32, 32], "float32")}})["label"].shape == (2,)
for options in ({{"device": "cuda"}}, {{"cpu_fallback": False}}):
    try:
        ortx.load({DOUBLE.SerializeToString()!r}, **options)
        sys.exit("it ran without a GPU")
    except RuntimeError:
        pass
"""
    env = {**NO_GPU, "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("inputs", "kind", "words"),
    [
        ({"ids": IDS}, ValueError, '"x" takes float32, but was given nothing'),
        ({"ids": IDS, "x": X, "z": X}, ValueError, "no input 'z'; it has 'ids', 'x'"),
        ({"ids": IDS, "x": X.astype(np.float64)}, ValueError, "takes float32, but was given float64"),
        ({"ids": IDS, "x": X.astype(">f4")}, TypeError, 'input "x": ortx takes no arrays of >f4'),
        ({"ids": [0.5, 1], "x": X}, TypeError, 'input "ids"'),
        ({"ids": IDS, "x": X[:, :3]}, ValueError, r"has the shape \[n,4\], but was given \[2,3\]"),
        ({"ids": [0, 1, 2], "x": X}, ValueError, "Add"),
        ({"ids": [0, 3], "x": X}, ValueError, "out of range"),
        ({"ids": IDS, "x": Foreign(np.asfortranarray(X))}, ValueError, "contiguous"),
    ],
)
def test_bad_inputs_raise_and_the_model_goes_on(inputs, kind, words):
    lookup = load(LOOKUP)
    with pytest.raises(kind, match=words):
        lookup.run(inputs)
    assert_array_equal(lookup.run({"ids": IDS, "x": X})["y"], TABLE[IDS] + X)


def test_bad_models_and_options_raise(tmp_path):
    for source, options, kind, words in (
        (tmp_path / "absent.onnx", {}, ValueError, "cannot read"),
        ("a\0b", {}, ValueError, "null character"),
        (b"not a model", {}, ValueError, "ONNX|corrupt|truncated"),
        (DOUBLE.SerializeToString(), {"precision": "fp7"}, ValueError, "fp7"),
        (DOUBLE.SerializeToString(), {"kernels": tmp_path / "absent"}, ValueError, "absent"),
        (model("(string x) => (string y) { y = Identity(x) }").SerializeToString(), {}, NotImplementedError, "string"),
    ):
        with pytest.raises(kind, match=words):
            ortx.load(source, **options)
    with pytest.raises(MemoryError, match="the limit is"):
        load(DOUBLE, gpu_mem_limit="1KiB").run({"x": np.ones(4096, np.float32)})
    (tmp_path / "damaged").write_bytes(b"?")
    with pytest.warns(RuntimeWarning, match="it is damaged"):
        load(DOUBLE, kernels=tmp_path / "damaged")


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize(("name", "dtype"), [("bfloat16", ml_dtypes.bfloat16), ("bool", bool), ("int8", np.int8)])
def test_an_output_is_never_the_input_itself(device, name, dtype):
    x = np.ones((), dtype)
    y = load(model(f"({name} x) => ({name} y) {{ y = Identity(x) }}"), device=device).run({"x": x})["y"]
    assert (y.dtype, y.shape, y.item()) == (x.dtype, (), 1)
    assert y.flags.writeable and not np.shares_memory(x, y)


@pytest.mark.parametrize("limit", ["1GiB", "600KiB", 0])
def test_outputs_outlive_later_runs_and_the_model(limit):
    double = load(DOUBLE, pinned_mem_limit=limit)
    x = double.pinned([1 << 16], np.float32)
    results = []
    for value in range(5):
        x[:] = value
        results.append(double.run({"x": x})["y"][::2])
    del double
    gc.collect()
    for value, y in enumerate(results):
        assert_array_equal(y, 2 * value)


def test_out_is_written_in_place():
    lookup = load(LOOKUP)
    y = np.empty_like(X)
    assert lookup.run({"ids": IDS, "x": X}, out={"y": y})["y"] is y
    assert_array_equal(y, TABLE[IDS] + X)
    for wrong, words in ((y[:1], r"but was given float32\[1,4\]"), (y.T, "contiguous")):
        with pytest.raises(ValueError, match=words):
            lookup.run({"ids": IDS, "x": X}, out={"y": wrong})


@pytest.mark.parametrize("old", [False, True])
def test_a_dlpack_tensor_is_borrowed_and_given_back(old):
    x = X.copy()
    alive = weakref.ref(x)
    assert_array_equal(load(LOOKUP).run({"ids": IDS, "x": Foreign(x, old=old)})["y"], TABLE[IDS] + X)
    del x
    assert alive() is None


@pytest.mark.skipif(ON_GPU, reason="it passes the host's memory for the GPU's")
def test_gpu_inputs_give_gpu_outputs_and_the_producer_is_told_the_stream():
    double = load(DOUBLE)
    x = Foreign(np.arange(5, dtype=np.float32), on_gpu=True)
    y = double.run({"x": x})["y"]
    assert (type(y), y.shape, y.dtype, y.__dlpack_device__()) == (ortx.GpuTensor, (5,), "float32", (2, 0))
    on_host = np.empty(5, np.float32)
    double.run({"x": double.run({"x": x}, stream=1234)["y"]}, out={"y": on_host})
    assert_array_equal(on_host, 4 * x.array)
    assert x.streams == [1, 1234]
    assert_array_equal(np.from_dlpack(Foreign(y, old=True)), 2 * x.array)
    with pytest.raises(ValueError, match="runs on the CPU"):
        load(DOUBLE, device="cpu").run({"x": x})


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_state_is_carried_read_and_reset(device):
    graph = """(float[1, t, 2] x, float[1, 1, p, 2] past_key) => (float[1, 1, 1, 2] y, float[1, 1, q, 2] present_key) {
        k = Unsqueeze(x, one) present_key = Concat<axis = 2>(past_key, k) y = ReduceSum(present_key, two) }"""
    decoder = load(model(graph, one=[1], two=[2]), device=device)
    first, second = decoder.state(), decoder.state()
    x = np.float32([[[1, 2]]])
    assert [first.run({"x": x})["y"].sum() for _ in range(3)] == [3, 6, 9]
    assert list(second.run({"x": x, "past_key": first.read("present_key")})) == ["y"]
    assert second.read("present_key").shape == (1, 1, 4, 2)
    first.reset()
    assert first.run({"x": x})["y"].sum() == 3

    doubling = load(DOUBLE, device=device).state({"y": "x"})
    assert doubling.run({"x": [1.0]}) == doubling.run({}) == {}
    assert doubling.read("y") == [4]


def test_threads_run_at_once():
    double = load(DOUBLE)
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda n: double.run({"x": np.full(n, n, np.float32)})["y"], range(2, 40))
    for n, y in enumerate(results, 2):
        assert_array_equal(y, np.full(n, 2 * n))


def test_a_run_releases_the_gil():
    spin = """(int64 n) => (float y) { y = Loop(n, , zero) <body = b (int64 i, bool c, float a) => (bool d, float s) {
        d = Identity(c) s = Neg(a) }> }"""
    looping = load(model(spin, zero=np.float32(0)), device="cpu")
    inputs = {"n": np.array(20_000)}
    looping.run({"n": np.array(1)})
    ended = []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So this thread goes on only if the other lets go.
    try:
        thread = threading.Thread(target=lambda: ended.append(looping.run(inputs)))
        thread.start()
        assert not ended
        thread.join()
    finally:
        sys.setswitchinterval(interval)


def test_the_library_exports_only_what_its_header_declares():
    nm = ROOT / ".env/bin/x86_64-conda-linux-gnu-nm"
    exported = subprocess.check_output([nm, "-Dj", "--defined-only", ORTX.with_name("libortx.so")], text=True).split()
    declared = {word.partition("(")[0] for word in (ROOT / "include/ortx.h").read_text().split() if "(" in word}
    assert set(exported) == {name for name in declared if name.startswith("ortx_")}
