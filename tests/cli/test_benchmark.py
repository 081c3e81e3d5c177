"""The parts of scripts/benchmark that need no GPU."""

import importlib
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/benchmarking")
    return importlib.import_module


def test_every_export_belongs_to_a_case(load):
    cases = load("cases")
    assert len(cases.SKELETONS) == 29
    assert {export for case in cases.CASES for export in case.exports} == set(cases.SKELETONS)


def test_a_channels_last_row_is_wrapped_in_transposes(load):
    graph = load("ortx_runs").operator_model("DepthToSpace CRD 2 nhwc", [1, 8, 3, 5]).graph
    assert [node.op_type for node in graph.node] == ["Transpose", "DepthToSpace", "Transpose"]
    assert [size.dim_value for size in graph.input[0].type.tensor_type.shape.dim] == [1, 3, 5, 8]
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in graph.node[1].attribute}
    assert attributes == {"blocksize": 2, "mode": b"CRD"}


def test_the_summary_gives_the_geometric_mean_and_the_least(load):
    ones = {str(case): 1.0 for case in load("cases").CASES}
    tuned = ones | {"resnet50:fp32:1": 1 / 128, "bert_base:fp32:1": 2.0}
    summary = load("report").summary({"machine": "a GPU", "pytorch": ones, "default": ones, "tuned": tuned})
    assert "| fp32 and tf32 | 1.00 (1.00) | 2.00 (0.50) |" in summary


def test_each_traffic_stage_rewrites_its_own_table(load, monkeypatch, tmp_path, capsys):
    page = tmp_path / "performance.md"
    page.write_text((ROOT / "docs/performance.md").read_text())
    monkeypatch.setattr(load("report"), "PAGE", page)
    runs, tables = load("traffic_runs"), load("traffic_report")
    assert set(runs.TRAFFIC_STAGES) == {*tables.TABLES, "pytorch_decoding"}
    assert all(f"<!-- {name} -->" in page.read_text() for name in tables.TABLES)

    results = {"prefill": {runs.LLAMA_FP16: 4.0, runs.LLAMA_INT4: 5.0}}
    tables.write_traffic_table("prefill", results)
    tables.write_traffic_table("pytorch_decoding", results | {"pytorch_decoding": {"llama_1b:1:512": 4.5}})
    rows = "| llama_1b.genai_fp16 | 4.00 | 1.00 | 4.50 |\n| llama_1b.genai_int4 | 5.00 | 1.25 |  |\n"
    assert rows in capsys.readouterr().out and f"{rows}<!-- end -->" in page.read_text()
