"""ortx.load: a model that runs without ONNX Runtime."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from ortx import _native
from ortx._tensors import HOST, TYPE_NAMES, Borrower, GpuTensor, onnx_type, to_framework, to_numpy

__all__ = ["GpuTensor", "Model", "Port", "State", "load"]


@dataclass(frozen=True)
class Port:
    """An input or an output. An open axis is its name or None, and the shape is None if even the rank is open."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None


class _Ports:
    def __init__(self, kind: str, ports: Iterable[tuple[str, int, tuple[int | str | None, ...] | None]]) -> None:
        self.kind = kind
        self.all = tuple(Port(name, TYPE_NAMES[number], shape) for name, number, shape in ports)
        self.positions = {port.name: position for position, port in enumerate(self.all)}

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise ValueError(f"the model has no {self.kind} {name!r}; it has {', '.join(map(repr, self.positions))}")
        return self.positions[name]

    def borrow(self, values: Mapping[str, Any], borrower: Borrower) -> list[_native.Tensor | None]:
        tensors: list[_native.Tensor | None] = [None] * len(self.all)
        for name, value in values.items():
            position = self.position(name)
            if value is None:
                continue
            try:
                tensors[position] = borrower.borrow(value, self.all[position].dtype, writable=self.kind == "output")
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f'{self.kind} "{name}": {error}') from None
        return tensors


def _encode(options: Iterable[tuple[str, object]]) -> list[bytes]:
    return [os.fsencode(f"{name}={value}") for name, value in options if value is not None]


class Model:
    """What `load` gives. Any number of threads may run it at once."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self._inputs = _Ports("input", native.inputs)
        self._outputs = _Ports("output", native.outputs)
        self._idle: list[_native.Context] = []

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._inputs.all

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._outputs.all

    @property
    def device(self) -> str:
        """Such as "cuda:0", or "cpu" for the reference."""
        return "cpu" if self._native.device == HOST else f"cuda:{self._native.device}"

    def run(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None, stream: int | None = None
    ) -> dict[str, Any]:
        """Gives the outputs by name, once they are ready. Other threads run meanwhile.

        An input is a NumPy array or any DLPack tensor. If one is on the GPU, the outputs are too, as tensors of its
        framework, and the run follows the work on that framework's current stream, or on the CUDA stream with the
        handle `stream`. Otherwise they are NumPy arrays. Those named in `out` are written into the tensors there.
        """
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context([])
        try:
            return self._run(context, inputs, out, stream)
        finally:
            self._idle.append(context)

    def state(self, carry: Mapping[str, str] | None = None, *, capacity: int | None = None) -> State:
        """A conversation, or a stream of sound, whose state stays on the GPU from one run to the next.

        Each `present*` output is carried into its `past*` input, and `carry` maps further outputs to inputs. A KV cache
        starts with room for `capacity` tokens.
        """
        pairs = [("carry", f"{output}={to}") for output, to in (carry or {}).items()]
        return State(self, self._new_context([("state", 1), ("capacity", capacity), *pairs]))

    def pinned(self, shape: Sequence[int], dtype: npt.DTypeLike) -> npt.NDArray[Any]:
        """An array of zeros that the GPU reads directly. Making one is slow, so fill the same one for each run."""
        return to_numpy(self._native.allocate(onnx_type(np.dtype(dtype)), shape))

    def _new_context(self, options: Iterable[tuple[str, object]]) -> _native.Context:
        return _native.Context(self._native, _encode(options))

    def _run(
        self, context: _native.Context, inputs: Mapping[str, Any], out: Mapping[str, Any] | None, stream: int | None
    ) -> dict[str, Any]:
        borrower = Borrower(stream)
        sources = self._inputs.borrow(inputs, borrower)
        like = borrower.first_on_gpu
        made = context.run(sources, self._outputs.borrow(out or {}, borrower), borrower.stream or 0)
        self._warn(stacklevel=4)

        results = {}
        for port, tensor in zip(self._outputs.all, made, strict=True):
            if tensor is not None:
                results[port.name] = to_numpy(tensor) if like is None else to_framework(tensor, like)
            elif out and port.name in out:
                results[port.name] = out[port.name]
        return results

    def _warn(self, stacklevel: int) -> None:
        while (warning := self._native.next_warning()) is not None:
            warnings.warn(warning, RuntimeWarning, stacklevel=stacklevel)


class State:
    """What `Model.state` gives. It serves one thread at a time."""

    def __init__(self, model: Model, context: _native.Context) -> None:
        self._model = model
        self._context = context

    def run(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None, stream: int | None = None
    ) -> dict[str, Any]:
        """One step, as `Model.run`, without the outputs that are carried.

        A carried input that is left out is the last step's output, and at first zeros or an empty cache. A decoder's
        mask and positions may be left out too.
        """
        return self._model._run(self._context, inputs, out, stream)

    def read(self, output: str) -> npt.NDArray[Any]:
        """A copy of the state that this output carries."""
        return to_numpy(self._context.read_state(self._model._outputs.position(output)))

    def reset(self) -> None:
        """Starts again, and keeps the memory."""
        self._context.reset()


def load(
    model: str | bytes | os.PathLike[str],
    *,
    device: str = "auto",
    precision: Literal["model", "tf32", "fp16", "bf16", "fp32"] = "model",
    keep_fp32: Iterable[str] = (),
    kernels: str | os.PathLike[str] | None = None,
    tune: bool = False,
    cpu_fallback: bool = True,
    enable_cudnn: bool = True,
    gpu_mem_limit: int | str | None = None,
    pinned_mem_limit: int | str | None = None,
) -> Model:
    """Loads a model from a path, or from the bytes of an .onnx file.

    `device` is "cuda", "cuda:N", "cpu" for the reference, or "auto", which warns and takes the reference if there is no
    GPU. With `cpu_fallback=False` that is an error, and so is any node that would run on the CPU. `kernels` is a file
    from `ortx compile`.
    """
    options = {
        "device": device,
        "precision": precision,
        "keep_fp32": keep_fp32 if isinstance(keep_fp32, str) else ",".join(keep_fp32),
        "kernels": None if kernels is None else os.fspath(kernels),
        "tune": int(tune),
        "cpu_fallback": int(cpu_fallback),
        "enable_cudnn": int(enable_cudnn),
        "gpu_mem_limit": gpu_mem_limit,
        "pinned_mem_limit": pinned_mem_limit,
    }
    loaded = Model(_native.Model(os.fsencode(model), not isinstance(model, bytes), _encode(options.items())))
    loaded._warn(stacklevel=3)
    return loaded
