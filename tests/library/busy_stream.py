"""The real library behind a producer's stream. test_stream_order.py runs this over the stand-in driver."""

import ctypes
from ctypes import byref, c_int, c_int64, c_long, c_size_t, c_void_p

import numpy as np
import ortx
import pytest
from foreign import Foreign
from harness import model

cuda = ctypes.CDLL("libcuda.so.1")
event_waits = c_long.in_dll(cuda, "stand_in_event_waits")
captured_stream = c_void_p.in_dll(cuda, "stand_in_captured_stream")


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


def main():
    # Kernels do nothing here, but the shape of y shows what ortx has read.
    proto = model("(int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }")
    fill = ortx.load(proto.SerializeToString(), device="cuda")
    stream, address = c_void_p(), c_void_p()
    call("cuCtxSetCurrent", c_void_p(1))
    call("cuStreamCreate", byref(stream), 1)
    call("cuMemAlloc_v2", byref(address), c_size_t(8))
    on_gpu = Foreign(np.ctypeslib.as_array((c_int64 * 1).from_address(address.value)), on_gpu=True)

    # The first runs allocate. That must neither break the program's capture nor change the thread's mode.
    captured_stream.value = stream.value
    with pytest.raises(ValueError, match="being captured"):
        fill.run({"size": on_gpu}, stream=stream.value)
    assert fill.run({"size": np.array([2])})["y"].shape == (2,)
    captured_stream.value, mode = None, c_int()
    call("cuThreadExchangeStreamCaptureMode", byref(mode))
    assert mode.value == 0

    for size, is_busy in ((3, True), (5, False), (7, True)):
        source, before = c_int64(size), event_waits.value
        if is_busy:
            call("cuLaunchHostFunc", stream)
        call("cuMemcpyAsync", address, byref(source), c_size_t(8), stream)
        assert (on_gpu.array[0] != size) == is_busy
        assert fill.run({"size": on_gpu}, stream=stream.value)["y"].shape == (size,)
        assert event_waits.value - before == is_busy


if __name__ == "__main__":
    main()
