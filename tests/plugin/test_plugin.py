"""The plugin inside ONNX Runtime. Unless $ORTX_PLUGIN names another, it is the one over the emulated device."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import ortx
import pytest
from harness import NO_GPU, ORTX, ROOT, model
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail, Fail, InvalidArgument
from plugin_conformance import run_case

REAL_PLUGIN = os.environ.get("ORTX_PLUGIN", str(ORTX.with_name("libortx_ep.so")))
os.environ.setdefault("ORTX_PLUGIN", str(ORTX.with_name("libortx_ep_emulated.so")))
REFUSALS = (EPFail, Fail, InvalidArgument, RuntimeError)
RELEASE = tuple(int(part) for part in onnxruntime.__version__.split(".")[:3])
NVIDIA = 0x10DE

WEIGHTS = np.linspace(-1, 1, 512 * 32, dtype=np.float32).reshape(32, 512)
DENSE = model("(float[n, 32] x) => (float[n, 512] y) { p = MatMul(x, w) y = Softmax(p) }", w=WEIGHTS)


def noise(*shape):
    return np.random.default_rng(len(shape) + sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def on_ortx(proto, **settings):
    return ortx.session(proto.SerializeToString(), **{"cpu_fallback": False, **settings})


def check(session, proto, **feed):
    expected = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, feed
    )
    for actual, wanted in zip(session.run(None, feed), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-6)


def placement(proto, folder, **feed):
    """What ran, in order: "ortx" for a fused node of ours, and else the operator. Copies are left out."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = on_ortx(proto, cpu_fallback=True, options=options)
    check(session, proto, **feed)
    events = json.loads((folder / session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return [
        "ortx" if node["provider"] == ortx.PROVIDER else node["op_name"]
        for node in nodes
        if not node["op_name"].startswith("Memcpy")
    ]


def test_with_no_gpu_it_declines_cleanly():
    program = f"""
import onnxruntime, ortx, numpy, warnings
assert ortx.devices() == []
with warnings.catch_warnings(record=True) as caught:
    session = ortx.session({str(ROOT / "models/classifier.onnx")!r})
assert session.get_providers() == ["CPUExecutionProvider"] and "no GPU" in str(caught[0].message)
try:
    ortx.session(b"", cpu_fallback=False)
except RuntimeError as error:
    print(error)
onnxruntime.unregister_execution_provider_library(ortx.PROVIDER)
"""
    env = {**NO_GPU, "ORTX_PLUGIN": REAL_PLUGIN, "PYTHONPATH": str(ROOT / "python")}
    result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "ortx offers no device" in result.stderr and "there is no GPU 0" in result.stdout


def test_it_exports_two_functions_and_needs_only_the_c_library():
    def words(*command):
        return [line.split() for line in subprocess.check_output([*command, REAL_PLUGIN], text=True).splitlines()]

    assert [line[-1] for line in words("nm", "-D", "--defined-only")] == ["CreateEpFactories", "ReleaseEpFactory"]
    needed = {line[-1].strip("[]").split(".so")[0] for line in words("readelf", "-d") if "(NEEDED)" in line}
    assert needed <= {"libc", "libm", "libdl", "libpthread", "librt", "ld-linux-x86-64"}


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "ArgMax", "ArgMin"])
@pytest.mark.parametrize("opset", [11, 13])
def test_each_node_is_taken_as_its_own_type_and_version(op, opset):
    proto = model(
        f"(float[2, 3, 4] x) => ({'int64' if 'Arg' in op else 'float'}[] y) {{ y = {op}<axis = 1>(x) }}", opset
    )
    check(on_ortx(proto), proto, x=noise(2, 3, 4))


def test_what_it_does_not_cover_is_left_to_onnxruntime(tmp_path):
    proto = model(
        """(float[4] x) => (float[4] y) { a = Ceil(x) side = Sin(x) text = Cast<to = 8>(a) back = Cast<to = 1>(text)
            b = Neg(back) y = Add(b, side) }"""
    )
    assert placement(proto, tmp_path, x=noise(4)) == ["ortx", "Cast", "Cast", "ortx"]
    with pytest.raises(REFUSALS, match="fallback"):
        on_ortx(proto)


def test_sequences_are_taken_unless_onnxruntime_must_see_them(tmp_path):
    body = "a = Sin(x) s = SequenceConstruct(a, x) y = ConcatFromSequence<axis = 0>(s)"
    assert placement(model(f"(float[4] x) => (float[8] y) {{ {body} }}"), tmp_path, x=noise(4)) == ["ortx"]
    shared = model(f"(float[4] x) => (float[8] y, seq(float[4]) s) {{ {body} }}")
    assert placement(shared, tmp_path, x=noise(4)) == ["ortx", "SequenceConstruct", "ConcatFromSequence"]


def test_a_loop_is_taken_whole(tmp_path):
    proto = model(
        """(float[4] x, int64 turns) => (float[4] y) { a = Sin(x)
            y = Loop(turns, , x) <body = b (int64 i, bool go, float[4] s) => (bool again, float[4] next) {
                again = Identity(go) scaled = Mul(s, w) next = Add(scaled, a) }> }""",
        w=noise(4),
    )
    assert placement(proto, tmp_path, x=noise(4), turns=np.array(3)) == ["ortx"]


@pytest.mark.parametrize(
    "name",
    [
        "cast_INT2_to_FLOAT",
        "cast_FLOAT_to_UINT2",
        "cast_e8m0_FLOAT8E8M0_to_FLOAT",
        "cast_FLOAT_to_INT4",
        "if",
        "scan9_sum",
        "sequence_map_add_2_sequences",
    ],
)
def test_cases_of_onnx(name):
    if "e8m0" in name and RELEASE < (1, 27):
        pytest.skip("this ONNX Runtime lacks the type")
    folder = Path(
        os.environ.get("ONNX_TEST_DATA", Path(onnx.__file__).parent / "backend/test/data"), "node", f"test_{name}"
    )
    assert run_case(folder) == ("passes, partly on the CPU" if "sequence" in name else "passes", "")


def branching(more="b = Neg(p)"):
    return model(
        f"""(bool c, float[n, 32] x) => (float[n, 512] y) {{
        y = If(c) <then_branch = t () => (float[n, 512] a) {{ a = MatMul(x, w) }},
                   else_branch = e () => (float[n, 512] b) {{ p = MatMul(x, w) {more} }}> }}""",
        w=WEIGHTS,
    )


@pytest.mark.parametrize("more", ["b = Neg(p)", "r = Ceil(p) text = Cast<to = 8>(r) b = Cast<to = 1>(text)"])
def test_a_branch_reads_a_graph_input_and_outer_weights_from_external_data(tmp_path, more):
    proto = branching(more)
    onnx.save(onnx.load_from_string(proto.SerializeToString()), tmp_path / "model.onnx", save_as_external_data=True)
    session = ortx.session(str(tmp_path / "model.onnx"), cpu_fallback="text" in more or RELEASE < (1, 27))
    for taken in (True, False):
        check(session, proto, c=np.array(taken), x=noise(3, 32))


def test_a_large_branch_runs_on_ortx_even_where_its_if_cannot(tmp_path):
    chain = " ".join(f"p{i + 1} = Sin(p{i or ''})" for i in range(20)) + " b = Neg(p20)"
    ran = placement(branching(chain), tmp_path, c=np.array(False), x=noise(3, 32))
    if RELEASE >= (1, 24, 4):
        assert ran == (["ortx"] if RELEASE >= (1, 27) else ["ortx", "If"])


@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_terminate_stops_a_loop(mode):
    proto = model(
        """(float[4] x, int64 turns) => (float[4] y) {
            y = Loop(turns, , x) <body = b (int64 i, bool go, float[4] s) => (bool again, float[4] next) {
                again = Identity(go) next = Sin(s) }> }"""
    )
    options, run_options = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
    options.execution_mode = getattr(onnxruntime.ExecutionMode, mode)
    session = on_ortx(proto, options=options)
    check(session, proto, x=noise(4), turns=np.array(3))
    threading.Timer(0.1, lambda: setattr(run_options, "terminate", True)).start()
    with pytest.raises(Fail, match=r'node "y".*terminate flag'):
        session.run(None, {"x": noise(4), "turns": np.array(9_000_000)}, run_options)
    check(session, proto, x=noise(4), turns=np.array(3))


@pytest.mark.parametrize("way", ["add_initializer", "add_external_initializers"])
def test_replaced_weights_take_effect(tmp_path, capfd, way):
    onnx.save(onnx.load_from_string(DENSE.SerializeToString()), tmp_path / "model.onnx", save_as_external_data=True)
    options, other = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(noise(32, 512))
    getattr(options, way)(*(("w", other) if way == "add_initializer" else (["w"], [other])))
    session = ortx.session(tmp_path / "model.onnx", options=options, cpu_fallback=way == "add_initializer")
    assert ('leaves the nodes that read "w"' in capfd.readouterr().err) == (way == "add_initializer")
    replaced = model("(float[n, 32] x) => (float[n, 512] y) { p = MatMul(x, w) y = Softmax(p) }", w=noise(32, 512))
    check(session, replaced, x=noise(3, 32))


def test_of_several_devices_it_takes_the_first():
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(ortx.devices() if RELEASE >= (1, 27) else ortx.devices()[:1], {})
    check(onnxruntime.InferenceSession(DENSE.SerializeToString(), options, enable_fallback=0), DENSE, x=noise(3, 32))


def test_an_input_from_the_host_is_copied_as_it_is_bound_and_may_stay_bound():
    for outputs in ("float[n] y", "float[n] y, float[n] x"):
        session, x = on_ortx(model(f"(float[n] x) => ({outputs}) {{ y = Neg(x) }}")), noise(5)
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        x[:] = 0
        for port in session.get_outputs():
            binding.bind_output(port.name)
        for _ in range(3):
            session.run_with_iobinding(binding)
            for actual, sign in zip(binding.copy_outputs_to_cpu(), (-1, 1), strict=False):
                np.testing.assert_array_equal(actual, sign * noise(5))


def test_an_output_may_share_memory_with_an_input_that_a_later_segment_reads():
    proto = model(
        """(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) i = NonZero(x) f = Cast<to = 1>(i)
            s = ReduceSum<keepdims = 0>(f) z = Add(x, s) }"""
    )
    session = on_ortx(proto)
    binding, x = session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy(noise(4), "gpu", 0, NVIDIA)
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", x)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(binding.copy_outputs_to_cpu(), [-noise(4), noise(4) + 6], rtol=1e-6)


def test_threads_run_one_session_with_changing_shapes():
    session = on_ortx(DENSE)
    inputs = [noise(rows, 32) for rows in (1, 0, 5, 2, 9)]
    for x in inputs:
        check(session, DENSE, x=x)
    expected = [session.run(None, {"x": x})[0] for x in inputs]
    with ThreadPoolExecutor(8) as threads:
        same = threads.map(
            lambda i: np.array_equal(session.run(None, {"x": inputs[i % 5]})[0], expected[i % 5]), range(200)
        )
        assert all(same)


def test_io_binding_keeps_tensors_on_the_device():
    session = on_ortx(DENSE)
    x = onnxruntime.OrtValue.ortvalue_from_numpy(noise(3, 32), "gpu", 0, NVIDIA)
    y = onnxruntime.OrtValue.ortvalue_from_shape_and_type([3, 512], np.float32, "gpu", 0, NVIDIA)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for scale in (1, 2):
        onnxruntime.copy_tensors([onnxruntime.OrtValue.ortvalue_from_numpy(noise(3, 32) * scale)], [x])
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].data_ptr() == y.data_ptr() and y.device_name() != "cpu"
        np.testing.assert_array_equal(y.numpy(), session.run(None, {"x": noise(3, 32) * scale})[0])


def test_options_take_effect():
    deep = model(
        "(float[4, 32] x) => (float[4, 32] y) { p = MatMul(x, w) y = MatMul(p, v) }", w=WEIGHTS, v=WEIGHTS.T.copy()
    )

    def result(**settings):
        return on_ortx(deep, **settings).run(None, {"x": noise(4, 32)})[0]

    assert 1e-7 < np.abs(result(precision="fp16") - result()).max() / np.abs(result()).max() < 2e-3
    np.testing.assert_array_equal(result(precision="fp16", keep_fp32=["MatMul"]), result())
    np.testing.assert_array_equal(
        result(device_id=len(ortx.devices()) - 1, enable_cudnn=False, gpu_mem_limit="1GiB"), result()
    )
    with pytest.raises(REFUSALS, match="the model needs"):
        result(gpu_mem_limit=10_000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"precision": "fp8"}, "is not one of"),
        ({"device_id": "7"}, "was given the device"),
        ({"enable_cudnn": "maybe"}, "enable_cudnn"),
        ({"colour": "red"}, "no such option"),
    ],
)
def test_bad_options_are_named(settings, message):
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(ortx.devices()[:1], settings)
    with pytest.raises(REFUSALS, match=message):
        onnxruntime.InferenceSession(DENSE.SerializeToString(), options, enable_fallback=0)


def test_an_error_is_a_status_and_the_session_lives_on():
    proto = model("(float[4] x, int64[n] i) => (float[n] y) { y = Gather(x, i) }")
    session = on_ortx(proto)
    with pytest.raises(REFUSALS, match=r'node "y".*range'):
        session.run(None, {"x": noise(4), "i": np.array([1, 9])})
    check(session, proto, x=noise(4), i=np.array([1, -1]))
