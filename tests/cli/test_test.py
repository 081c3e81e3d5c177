"""ortx test."""

from xml.etree import ElementTree

import numpy as np
import pytest
from harness import NO_GPU, floats, model
from onnx import OptionalProto, numpy_helper

X = floats(1, 2)


def negation(node="y"):
    return model(f"(float[2] x) => (float[2] {node}) {{ {node} = Neg(x) }}")


def statuses(report):
    return {case["name"]: case["status"] for case in report["cases"]}


@pytest.fixture
def suite(cli):
    cli.case("suite/good", negation(), [X], [-X])
    cli.case("suite/deep/<bad>", negation(), [X], [X])
    cli.case("suite/unwanted", negation(), [X], [X])
    (cli.folder / "suite/deep/cycle").symlink_to("..")
    return ["test", "suite", "--device", "cpu"]


def test_the_report(cli, suite):
    lines = cli(*suite, "--skip", "^unw", code=1).stdout.splitlines()
    assert lines[0].startswith('failed  deep/<bad>: output "y": 2 of 2 elements differ')
    assert lines[-1] == "1 passed, 1 failed, 1 skipped"
    report = cli.json(*suite, "--skip", "^unw", code=1)
    assert (report["passed"], report["failed"], report["skipped"]) == (1, 1, 1)
    assert statuses(report) == {"deep/<bad>": "failed", "good": "passed", "unwanted": "skipped"}


def test_choosing_cases(cli, suite):
    for newline in ("\n", "\r\n", "\r"):
        (cli.folder / "skips").write_text("# Known.\n\n^<bad>$  # wrong sign\nunwanted\n", newline=newline)
        assert cli.json(*suite, "--skip-file", "skips")["cases"][0]["reason"] == "wrong sign"
    assert statuses(cli.json(*suite, "--only", "good")) == {"good": "passed"}
    assert statuses(cli.json("test", "suite/good/")) == {"good": "passed"}
    assert cli.json(*suite, "--skip", ".")["skipped"] == 3


def test_junit(cli, suite):
    cli(*suite, "--skip", "unwanted", "--junit", "report/junit.xml", code=1)
    (root,) = ElementTree.parse(cli.folder / "report/junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert {case.get("name"): [child.tag for child in case] for case in root} == {
        "deep/<bad>": ["failure"],
        "good": [],
        "unwanted": ["skipped"],
    }


def test_bad_usage(cli, suite):
    cli.save(negation(), "bare/model.onnx")
    assert "test_data_set_0" in cli.error("test", "bare")
    assert "no such folder" in cli.error("test", "suite", "missing")
    assert "not a regular expression" in cli.error(*suite, "--skip", "(")
    assert "no case" in cli.error(*suite, "--only", "nothing")
    cli.error("test", "suite", "--device", "cuda", code=3, env=NO_GPU)


def test_tolerance_comes_from_onnx_then_the_file_then_the_flags(cli):
    cli.case("c", negation(), [X], [-X * 1.01])
    cli("test", "c", code=1)
    (cli.folder / "c/data.json").write_text('{"rtol": 0.02}')
    cli("test", "c")
    cli("test", "c", "--rtol", "0.005", code=1)
    (cli.folder / "c/data.json").write_text('{"rtol": "loose"}')
    assert '"rtol" must be a number' in cli("test", "c", code=1).stdout


def test_only_a_lowered_precision_widens_the_tolerance(cli):
    cli.case("c", negation("drift"), [X], [-X])
    cli("test", "c", "--device", "faulty", code=1)
    cli("test", "c", "--device", "faulty", "--precision", "fp16")
    cli.case("c", negation(), [X], [-X * 1.01])
    cli("test", "c", "--device", "cpu", "--precision", "fp16", code=1)


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        ([X], [], "no output_0.pb"),
        ([], [-X], "no input_0.pb"),
        ([X], [-X, X], "only 1 output"),
        ([X.astype(np.float64)], [-X], "takes float32, but was given float64"),
        ([X], [-X[None]], "found float32[2], expected float32[1,2]"),
    ],
)
def test_a_case_that_cannot_be_checked_fails(cli, inputs, outputs, words):
    cli.case("c", negation(), inputs, outputs)
    assert words in cli("test", "c", code=1).stdout


def test_every_data_set_counts(cli):
    cli.case("c", negation(), [X], [-X])
    cli.case("c", negation(), [X], [X], data_set=10)
    assert "test_data_set_10: " in cli("test", "c", code=1).stdout


def test_sequences_optionals_and_strings(cli):
    empty = numpy_helper.from_optional(None, dtype=OptionalProto.TENSOR)
    full = numpy_helper.from_optional(X, dtype=OptionalProto.TENSOR)
    words = np.array(["a", "b"], object)
    for name, kind, value, other in [
        ("item", "seq(float[2])", [X, X], [X, -X]),
        ("length", "seq(float[2])", [X, X], [X]),
        ("optional", "optional(float[2])", empty, full),
        ("string", "string[2]", words, words[::-1]),
    ]:
        echo = model(f"({kind} x) => ({kind} y) {{ y = Identity(x) }}")
        cli.case(f"same/{name}", echo, [value], [value])
        cli.case(f"other/{name}", echo, [value], [other])
    assert cli.json("test", "same", "--device", "cpu")["passed"] == 4
    reasons = [case["reason"] for case in cli.json("test", "other", "--device", "cpu", code=1)["cases"]]
    expected = ["item 1: ", "found sequence of 2, expected sequence of 1", "found nothing", 'found "a", expected "b"']
    assert all(part in reason for part, reason in zip(expected, reasons, strict=True)), reasons


def test_kernels_and_fallbacks_are_reported(cli):
    cli.case("s/a", negation(), [X], [-X])
    cli.case("s/b", negation("uncovered"), [X], [-X])
    on_device, fallen = cli.json("test", "s", "--device", "faulty")["cases"]
    assert (on_device["kernels"], fallen["kernels"]) == (1, 0)
    assert 'ran on the CPU: node "uncovered"' in fallen["reason"]
    assert cli.json("test", "s", "--device", "faulty", "--no-cpu-fallback", code=1)["failed"] == 1


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_crash_or_a_poisoned_device_costs_only_its_case(cli, jobs):
    faults = {3: "poison", 4: "crash", 11: "poison"}
    for i in range(12):
        cli.case(f"s/{i:02}", negation(faults.get(i, "y")), [X], [-X])
    report = cli.json("test", "s", "--device", "faulty", "--jobs", jobs, code=1)
    assert report["passed"] == 9
    assert {case["name"]: case["reason"] for case in report["cases"] if case["status"] == "failed"} == {
        "03": "the device is poisoned",
        "04": "the process died: Killed",
        "11": "the device is poisoned",
    }
