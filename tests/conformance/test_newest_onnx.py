"""The release of ONNX that ortx follows: what its node tests leave out, and that nothing of it is missing."""

import subprocess

import numpy as np
from harness import ORTX, ROOT, floats
from node_check import run_on_devices
from onnx import TensorProto, helper

PYTHON = ROOT / "scripts/onnx_release/python"


def test_against_the_reference(check):
    subprocess.run(
        [PYTHON, ROOT / "tests/conformance/write_reference_cases.py", check.cli.folder / "cases"], check=True
    )
    exact = ["--rtol", 0, "--atol", 0]
    run_on_devices(check.cli, "cases", *exact)
    chosen = ["float6_e2m3fn_cast_to", "float6_e3m2fn_dequantize", "pack_wide", "unpack_wide", "gguf_iq1_m"]
    run_on_devices(check.cli, *(f"cases/{name}" for name in chosen), *exact, emulated=True)


def test_only_operators_on_maps_are_missing():
    listing = subprocess.run(
        [PYTHON, ROOT / "scripts/onnx_release/list_missing.py", ORTX], capture_output=True, text=True
    )
    assert listing.stdout.splitlines()[:-1] == ["operator ai.onnx.ml CastMap-1", "operator ai.onnx.ml DictVectorizer-1"]


def test_a_later_opset_is_a_gap(check):
    check.refuses("opset 30 of ai.onnx is newer than ortx", "Relu", [floats(1)], domain="", opset=30, code=1)


def test_six_bit_floats_as_numbers(check):
    model, _ = check.model("Cast", [np.int8(0)], domain="", opset=28, constants=[0], to=TensorProto.FLOAT)
    float6_e2m3 = 27
    model.graph.initializer[0].CopyFrom(TensorProto(name="x0", data_type=float6_e2m3, dims=[3], int32_data=[1, 31, 40]))
    check.cli.case("case", model, [], [floats(0.125, 7.5, -1)])
    run_on_devices(check.cli, "case")


def test_an_integer_mean_does_not_overflow(check):
    top = np.iinfo(np.int64).max
    inputs = [np.array([top, -top, 5]), np.array([0, 0, 1]), np.array([top, top - 1, -top + 1])]
    check(
        "ScatterElements",
        inputs,
        expected=[np.array([top - 1, -top, 5])],
        domain="",
        opset=29,
        reduction="mean",
        atol=0,
    )


def test_a_long_log_cum_sum_exp(check):
    x = 30 * check.real(2, 3000)
    x[0, :100] = -np.inf
    expected = np.logaddexp.accumulate(x.astype(np.float64), 1).astype(np.float32)
    check("LogCumSumExp", [x], expected=[expected], domain="", opset=29, axis=1, emulated=True)


def test_bad_operands(check):
    newest = {"domain": "", "opset": 29}
    check.refuses("either bits, or both", "Pack", [check.codes(4)], bits=2, radix=3, **newest)
    check.refuses("9 codes take 4 words", "Unpack", [check.codes(3), np.array(9)], bits=3, **newest)
    check.refuses("must have [18]", "DequantizePacked", [check.codes(17)], format="gguf:q4_0", shape=[32], **newest)
    experts = [check.real(1, 2), check.real(3, 2, 2), np.array([[3]])]
    check.refuses("out of range for 3 groups", "GroupedMatMul", experts, **newest)


def test_a_file_for_one_cpu(check):
    model, _ = check.model("ReorderInput", [check.real(1, 8, 2, 2)], domain="com.microsoft.nchwc")
    model.opset_import.append(helper.make_opsetid("com.microsoft.nchwc", 1))
    assert "use the original model" in check.cli("run", model, "--device", "cpu", code=1).stderr
