"""The real plugin in a program that uses CUDA itself. test_neighbours.py runs the checks that it names in a process of
their own, over a GPU's driver or the stand-in, on which kernels do nothing."""

import ctypes
import gc
import sys
import threading
from ctypes import byref, c_long, c_size_t, c_void_p

import numpy as np
import onnxruntime
import ortx
from harness import ORTX, model

NVIDIA = 0x10DE
cuda = ctypes.CDLL("libcuda.so.1")
IS_STAND_IN = hasattr(cuda, "stand_in_waits")
# Two launches, so that they become a CUDA graph.
CHAIN = model("(float[n] x) => (float[n] y) { s = CumSum(x, axis) y = CumSum(s, axis) }", axis=0)
# The shape of y shows what ortx has read, even where kernels do nothing.
FILL = "y = ConstantOfShape(slow)"


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


def count(what):
    return c_long.in_dll(cuda, f"stand_in_{what}").value


def current_context():
    context = c_void_p()
    cuda.cuCtxGetCurrent(byref(context))
    return context.value


def use_first_gpu():
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)


def on_ortx(proto, **settings):
    return ortx.session(proto.SerializeToString(), cpu_fallback=False, **settings)


def on_gpu(shape, kind=np.float32):
    return onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, kind, "gpu", 0, NVIDIA)


def run_on_gpu(session, **feed):
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("y", on_gpu(feed["x"].shape))
    session.run_with_iobinding(binding)
    return binding


def the_callers_context_stays_current():
    def check_each_step(expected):
        session = on_ortx(CHAIN, device_id=len(ortx.devices()) - 1)
        assert current_context() == expected
        for _ in range(3):
            session.run(None, {"x": np.ones(1 << 16, np.float32)})
            assert current_context() == expected
        session.io_binding().synchronize_inputs()
        assert current_context() == expected
        del session
        assert current_context() == expected

    check_each_step(None)
    own = c_void_p()
    call("cuCtxCreate_v2", byref(own), 0, 0)
    check_each_step(own.value)


def memory_goes_back_with_the_last_session():
    def is_allocated(address):
        return cuda.cuMemGetAddressRange_v2(byref(c_void_p()), byref(c_size_t()), c_void_p(address)) == 0

    use_first_gpu()
    first, second = on_ortx(CHAIN), on_ortx(CHAIN)
    address = run_on_gpu(first, x=np.ones(1 << 22, np.float32)).get_outputs()[0].data_ptr()
    del first
    gc.collect()
    assert is_allocated(address)
    del second
    gc.collect()
    assert not is_allocated(address)


def another_thread_may_synchronise_while_graphs_are_made():
    done, errors = threading.Event(), []

    def synchronise():
        use_first_gpu()
        while not done.is_set():
            errors.append(cuda.cuCtxSynchronize())

    session, thread = on_ortx(CHAIN), threading.Thread(target=synchronise)
    if not IS_STAND_IN:
        thread.start()
    try:
        for size in range(2, 40):
            for _ in range(4):
                (y,) = session.run(None, {"x": np.ones(size, np.float32)})
                assert IS_STAND_IN or y[-1] == size * (size + 1) / 2
    finally:
        done.set()
    assert not any(errors)
    assert not IS_STAND_IN or (count("graph_launches") > 0 and count("captures") == 0)


def synchronize_inputs_waits_for_the_programs_stream():
    session = on_ortx(model(f"(int64[1] slow) => (float[n] y) {{ {FILL} }}"))
    use_first_gpu()
    stream, source, target = c_void_p(), c_void_p(), on_gpu([1], np.int64)
    call("cuStreamCreate", byref(stream), 1)
    call("cuMemHostAlloc", byref(source), c_size_t(8), 0)
    for size in (3, 5, 7):
        ctypes.c_int64.from_address(source.value).value = size
        call("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, c_void_p(30_000))
        call("cuMemcpyAsync", c_void_p(target.data_ptr()), source, c_size_t(8), stream)
        binding = session.io_binding()
        binding.bind_ortvalue_input("slow", target)
        binding.bind_output("y")
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].shape() == [size]


def it_waits_for_another_providers_stream():
    onnxruntime.register_execution_provider_library("stand-in", str(ORTX.with_name("libstand-in-provider.so")))
    theirs = [device for device in onnxruntime.get_ep_devices() if device.ep_name == "StandInExecutionProvider"]
    one = onnxruntime.OrtValue.ortvalue_from_numpy(np.ones(1, np.int64))
    # The first provider allocates for both. Where that is ortx, it leaves "slow" since its weight is replaced.
    for order in ([theirs, ortx.devices()[:1]], [ortx.devices()[:1], theirs]):
        for outputs in ("float[n] y", "int64[1] slow"):
            body = f"slow = Max(size, one) {FILL if 'y' in outputs else ''}"
            options = onnxruntime.SessionOptions()
            options.add_initializer("one", one)
            for devices in order:
                options.add_provider_for_devices(devices, {})
            proto = model(f"(int64[1] size) => ({outputs}) {{ {body} }}", one=np.ones(1, np.int64))
            session = onnxruntime.InferenceSession(proto.SerializeToString(), options, enable_fallback=0)
            for size in (3, 5, 7):
                (result,) = session.run(None, {"size": np.array([size])})
                assert (len(result) if "y" in outputs else result[0]) == size


def a_run_copies_no_output_and_waits_once():
    """Only the stand-in counts. The input is copied once. NonZero ends a segment, and its count is read back."""
    graphs = {
        "(float[n] x) => (float[n] y) { y = Neg(x) }": (1, 1),
        "(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) i = NonZero(x) f = Cast<to = 1>(i) "
        "s = ReduceSum<keepdims = 0>(f) z = Add(y, s) }": (2, 2),
    }
    for graph, expected in graphs.items():
        session = on_ortx(model(graph))
        for _ in range(2):
            before = count("copies"), count("waits")
            binding = session.io_binding()
            binding.bind_cpu_input("x", np.zeros(8, np.float32))
            for port in session.get_outputs():
                binding.bind_ortvalue_output(port.name, on_gpu([8]))
            session.run_with_iobinding(binding)
        assert (count("copies") - before[0], count("waits") - before[1]) == expected, graph


def only_usable_gpus_are_offered():
    """Over GPUs of sm_75 and sm_90."""
    assert [device.ep_metadata["device_id"] for device in ortx.devices()] == ["1"]
    assert on_ortx(CHAIN).get_providers()[0] == ortx.PROVIDER


if __name__ == "__main__":
    globals()[sys.argv[1]]()
