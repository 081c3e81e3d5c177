"""ortx.load beside PyTorch, CuPy and JAX, on a real GPU."""

import numpy as np
import ortx
import pytest
from harness import model
from library_device import ON_GPU

if not ON_GPU:
    pytest.skip("it needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch")

BUSY_CYCLES = 20_000_000  # About 10 ms.
SIZE = 1 << 16


def load_double():
    return ortx.load(model("(float[n] x) => (float[n] y) { y = Add(x, x) }").SerializeToString(), device="cuda")


@pytest.fixture(scope="module")
def double():
    return load_double()


class Plain:
    """A tensor with nothing but __dlpack__, as JAX's are."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class Older(torch.Tensor):
    """As before PyTorch had DLPack's table of C functions."""

    __dlpack_c_exchange_api__ = None


KINDS = {"exchange": lambda x: x, "older": lambda x: x.as_subclass(Older), "plain": Plain}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_run_waits_for_a_busy_producer(double, kind, own_stream):
    x = torch.zeros(SIZE, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for value in range(1, 6):
            torch.cuda._sleep(BUSY_CYCLES)
            x.fill_(value)
            y = double.run({"x": KINDS[kind](x)})["y"]
            assert isinstance(y, ortx.GpuTensor if kind == "plain" else torch.Tensor)
            assert torch.from_dlpack(y).eq(2 * value).all()


def test_a_named_stream_waits_for_the_producer_too(double):
    x = torch.zeros(SIZE, device="cuda")
    for value in range(1, 4):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(value)
        assert double.run({"x": x}, stream=torch.cuda.Stream().cuda_stream)["y"].eq(2 * value).all()


@pytest.mark.parametrize("same_stream", [False, True])
def test_an_output_that_is_dropped_is_not_reused_while_it_is_read(double, same_stream):
    ones, twos, copy = (torch.full([SIZE], value, device="cuda") for value in (1.0, 2.0, 0.0))
    reader = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(reader):
        y = double.run({"x": ones})["y"]
        torch.cuda._sleep(BUSY_CYCLES)
        copy.copy_(y)
        del y
    with torch.cuda.stream(reader if same_stream else None):
        double.run({"x": twos})
    torch.cuda.synchronize()
    assert copy.eq(2).all()


def test_views_host_tensors_and_buffers(double):
    x = torch.arange(2.0 * SIZE, device="cuda", requires_grad=True)
    for view in (x[1:], x[::2], x[:0]):
        assert torch.equal(double.run({"x": view})["y"], 2 * view)
    for on_host in (x.detach().cpu(), x.detach().cpu().pin_memory()[3:]):
        np.testing.assert_array_equal(double.run({"x": on_host})["y"], 2 * on_host.numpy())
    y = torch.empty_like(x)
    assert double.run({"x": x.detach().cpu().numpy()}, out={"y": y})["y"] is y
    assert torch.equal(y, 2 * x)


def test_a_stream_that_is_being_captured_is_refused_and_the_capture_goes_on():
    fresh = load_double()  # Its first runs allocate.
    x, graph = torch.ones(SIZE, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.add_(1)
        with pytest.raises(ValueError, match="being captured"):
            fresh.run({"x": x})
        assert fresh.run({"x": np.ones(SIZE, np.float32)})["y"][-1] == 2
    graph.replay()
    assert x.eq(2).all()


def test_cupy_arrays_follow_their_current_stream(double):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(SIZE, cupy.float32)
        for value in range(1, 4):
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(BUSY_CYCLES)
            x.fill(value)
            y = double.run({"x": x})["y"]
            assert isinstance(y, cupy.ndarray)
            assert (y.get() == 2 * value).all()


def test_jax_arrays_give_jax_arrays(double, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    y = double.run({"x": jax.numpy.arange(SIZE, dtype="float32")})["y"]
    assert isinstance(y, jax.Array)
    np.testing.assert_array_equal(y, 2 * np.arange(SIZE))
