"""NumPy arrays and DLPack tensors as the library's tensors, and back, without copies."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

import numpy as np
import numpy.typing as npt

from ortx._native import Tensor

HOST = -1
_DLPACK_CUDA = 2
_DLPACK_HOST_KINDS = (1, 3)  # Ordinary and pinned.
_DEFAULT_STREAM = 1  # DLPack does not allow 0 for it.

# In the order of ONNX's numbers, as NumPy and ml_dtypes name them.
TYPE_NAMES = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16"),
    *("float64", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"),
    *("float8_e5m2", "float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
    *("float6_e2m3fn", "float6_e3m2fn"),
)
# ONNX packs these several to a byte, and NumPy does not.
_PACKED = {"uint4", "int4", "float4_e2m1fn", "uint2", "int2", "float6_e2m3fn", "float6_e3m2fn"}


@functools.cache
def onnx_type(dtype: np.dtype[Any]) -> int:
    if dtype.name not in TYPE_NAMES or dtype.name in _PACKED or not dtype.isnative:
        raise TypeError(f"ortx takes no arrays of {dtype}")
    return TYPE_NAMES.index(dtype.name)


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name in _PACKED:
        raise TypeError(f"ortx.load passes no tensors of {name}")
    if name.startswith(("bfloat", "float8")):
        importlib.import_module("ml_dtypes")  # It teaches NumPy these names.
    return np.dtype(name)


class _HostMemory:
    """Lends a tensor's bytes to NumPy, whose arrays then keep it alive."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "shape": (tensor.bytes,),
            "typestr": "|u1",
            "data": (tensor.address, False),
        }


def to_numpy(tensor: Tensor) -> npt.NDArray[Any]:
    return np.asarray(_HostMemory(tensor)).view(numpy_type(TYPE_NAMES[tensor.type])).reshape(tensor.shape)


class GpuTensor:
    """An output on the GPU, where the inputs' framework is not known. Any `from_dlpack` takes it, and so does `run`."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.shape = tuple(tensor.shape)
        self.dtype = TYPE_NAMES[tensor.type]

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._tensor.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,  # The run has ended, so there is nothing for it to wait for.
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("ortx only lends an output where it lies")
        return self._tensor.to_capsule(max_version is not None and max_version[0] >= 1)


def _framework(value: object) -> str:
    roots = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((root for root in roots if root in ("torch", "cupy")), "")


def to_framework(tensor: Tensor, like: Any) -> Any:
    """A tensor on the GPU, as one of the same kind as `like`."""
    if (result := tensor.to_exchange(like)) is not None:
        return result
    if framework := _framework(like):
        return sys.modules[framework].from_dlpack(GpuTensor(tensor))
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(GpuTensor(tensor))
    return GpuTensor(tensor)


def _current_stream(value: Any, device: int) -> int:
    framework = _framework(value)
    if framework == "torch":
        return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)
    if framework == "cupy":
        with value.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)
    return 0


class Borrower:
    """Borrows the tensors of one run. The first that is on a GPU sets its stream, and the kind of its outputs."""

    __slots__ = ("first_on_gpu", "stream")

    def __init__(self, stream: int | None) -> None:
        self.stream = stream
        self.first_on_gpu: Any = None

    def borrow(self, value: Any, type_name: str, *, writable: bool = False) -> Tensor:
        if isinstance(value, np.ndarray):
            return self._borrow_array(value, writable)
        tensor = Tensor.from_exchange(value)
        if tensor is not None and tensor.device == HOST:
            return tensor
        if tensor is not None and self.stream in (None, tensor.stream):
            self.stream = tensor.stream
        elif hasattr(value, "__dlpack__"):
            tensor = self._borrow_dlpack(value, writable)
        elif writable:
            raise TypeError("it is neither a NumPy array nor a DLPack tensor")
        else:
            return self._borrow_array(np.asarray(value).astype(numpy_type(type_name), casting="same_kind"), False)
        if self.first_on_gpu is None and tensor.device != HOST:
            self.first_on_gpu = value
        return tensor

    @staticmethod
    def _borrow_array(array: npt.NDArray[Any], writable: bool) -> Tensor:
        if writable and not (array.flags.c_contiguous and array.flags.writeable):
            raise ValueError("it must be contiguous and writable")
        array = np.asarray(array, order="C")
        return Tensor.wrap(array.ctypes.data, array.nbytes, HOST, onnx_type(array.dtype), array.shape, array)

    def _borrow_dlpack(self, value: Any, writable: bool) -> Tensor:
        framework = _framework(value)
        if framework == "torch":
            value = value.detach()
        kind, device = value.__dlpack_device__()
        order = {}
        if kind not in _DLPACK_HOST_KINDS:
            if self.stream is None:
                self.stream = _current_stream(value, device)
            order["stream"] = self.stream or _DEFAULT_STREAM  # The producer makes it wait for the tensor.
        try:
            capsule = value.__dlpack__(**order, max_version=(1, 0))
        except TypeError:  # From before DLPack 1.0.
            capsule = value.__dlpack__(**order)
        if (tensor := Tensor.from_capsule(capsule)) is not None:
            return tensor
        if writable or not framework:
            raise ValueError("it must be contiguous, in row-major order")
        return self._borrow_dlpack(value.contiguous() if framework == "torch" else value.copy(order="C"), False)
