"""Writes cases that ONNX's node tests lack, with the results of its reference. Run by scripts/onnx_release/python."""

import importlib
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

RNG = np.random.default_rng(0)


def write(name, op, inputs, **attributes):
    fed = {f"x{i}": value for i, value in enumerate(inputs)}
    ports = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for n, v in fed.items()
    ]
    node = helper.make_node(op, list(fed), ["y"], **attributes)
    model = helper.make_model(helper.make_graph([node], name, ports, [helper.make_empty_tensor_value_info("y")]))
    (result,) = ReferenceEvaluator(model).run(None, fed)
    data = Path(sys.argv[1], name, "test_data_set_0")
    data.mkdir(parents=True)
    onnx.save(model, data.parent / "model.onnx")
    for i, value in enumerate(inputs):
        onnx.save_tensor(numpy_helper.from_array(value), data / f"input_{i}.pb")
    onnx.save_tensor(numpy_helper.from_array(result), data / "output_0.pb")


def packed_formats():
    """Random bytes, so scales are of every size, and now and then not finite."""
    reference = importlib.import_module("onnx.reference.ops.op_dequantize_packed")
    for name, kind in reference.GGUF_FORMATS.items():
        elements, size = reference.GGUF_BLOCK_SIZES[kind]
        blocks = RNG.integers(0, 256, 60 * size, np.uint8)
        write(name.replace(":", "_"), "DequantizePacked", [blocks], format=name, shape=[20, 3 * elements])


def six_bit_floats():
    values = np.append(np.arange(-30, 30, 1 / 32), [1e9, -np.inf, np.inf]).astype(np.float32)
    for dtype in (ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn):
        name, number = dtype.__name__, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        codes = (np.arange(67, dtype=np.uint8) % 64).view(dtype)
        write(f"{name}_cast_to", "Cast", [values], to=number)
        write(f"{name}_cast_from", "Cast", [codes], to=onnx.TensorProto.FLOAT)
        write(f"{name}_quantize", "QuantizeLinear", [values, np.array(0.5, np.float32)], output_dtype=number)
        write(f"{name}_dequantize", "DequantizeLinear", [codes, np.array(3, np.float32)])


def wide_groups():
    """Numbers of 62 bits, which lie across three words."""
    codes = RNG.integers(0, 3, (2, 100, 3), np.uint8)
    packing = {"radix": 3, "group_size": 39, "axis": 1}
    write("pack_wide", "Pack", [codes], output_type=onnx.TensorProto.UINT32, **packing)
    words = numpy_helper.to_array(onnx.load_tensor(Path(sys.argv[1], "pack_wide/test_data_set_0/output_0.pb")))
    write("unpack_wide", "Unpack", [words, np.array(100)], **packing)


np.seterr(all="ignore")
packed_formats()
six_bit_floats()
wide_groups()
