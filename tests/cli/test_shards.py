"""--shard, ortx merge and scripts/sweep."""

import json
import os
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from harness import ORTX, ROOT, floats, model

NEGATE = model("(float[2] x) => (float[2] y) { y = Neg(x) }")


def without_times(report):
    for case in report["cases"]:
        del case["time_ms"]
    return report


def run_shards(cli, count, *arguments):
    for index in range(1, count + 1):
        words = [ORTX, *arguments, "--shard", f"{index}/{count}", "--format", "json"]
        (cli.folder / f"{index}.json").write_bytes(subprocess.run(words, cwd=cli.folder, capture_output=True).stdout)
    return [f"{index}.json" for index in range(count, 0, -1)]


@pytest.fixture
def suite(cli):
    for number in range(12):
        cli.case(f"{'ab'[number % 2]}/case{number}", NEGATE, [floats(1, 2)], [floats(-1, -2 if number != 5 else 2)])
    return ("test", "a", "b", "--device", "cpu", "--skip", "case7")


def test_merged_shards_are_the_report_of_one_process(cli, suite):
    whole = without_times(cli.json(*suite, code=1))
    assert (whole["passed"], whole["failed"], whole["skipped"]) == (10, 1, 1)
    for count in (1, 3, 20):
        assert without_times(cli.json("merge", *run_shards(cli, count, *suite), code=1)) == whole
    parts = run_shards(cli, 3, *suite)
    assert cli("merge", *parts, code=1).stdout.endswith("10 passed, 1 failed, 1 skipped\n")
    assert (
        len(list(ElementTree.fromstring(cli("merge", *parts, "--format", "junit", code=1).stdout).iter("failure"))) == 1
    )
    for form in ("markdown", "html"):
        page = cli("merge", *parts, "--format", form, code=1).stdout
        assert "case5" in page and page == cli(*suite, "--format", form, code=1).stdout


def test_a_case_keeps_its_shard_whatever_else_there_is(cli, suite):
    def names(*folders):
        return {
            case["name"]
            for case in cli.json("test", *folders, "--device", "cpu", "--skip", "5", "--shard", "2/3")["cases"]
        }

    before = names("a", "b")
    assert 0 < len(before) < 12 and names("b", "a") == before == names("a") | names("b")
    shutil.move(cli.folder / "a", cli.folder / "elsewhere")
    assert names("b", "elsewhere") == before


def test_shards_that_do_not_make_a_whole_are_refused(cli, suite):
    run_shards(cli, 4, *suite)
    assert "missing 2 of 4 shards: 2, 4" in cli.error("merge", "1.json", "3.json")
    assert "missing 3 of 4" in cli("merge", "1.json", "--partial", code=1).stderr
    assert "both shard 1" in cli.error("merge", "1.json", "1.json")
    shutil.copy(cli.folder / "1.json", cli.folder / "old.json")
    run_shards(cli, 4, "test", "a", "--device", "cpu")
    assert "different sets of files" in cli.error("merge", "old.json", "2.json", "3.json", "4.json")
    run_shards(cli, 2, *suite)
    assert "different numbers" in cli.error("merge", "old.json", "2.json")
    for content, message in (
        ("", "not valid JSON"),
        ("[]", "not a report"),
        ('{"schema": 1, "cases": 3}', "is missing"),
    ):
        (cli.folder / "bad.json").write_text(content)
        assert message in cli.error("merge", "bad.json")
    for shard in ("0/2", "3/2", "2", "1/0", "a/b"):
        assert "--shard" in cli.error(*suite, "--shard", shard)


@pytest.mark.parametrize("form", ["text", "json", "markdown", "junit", "html"])
def test_merged_coverage_is_the_same_in_every_format(cli, form):
    shutil.copytree(ROOT / "models", cli.folder / "models", ignore=shutil.ignore_patterns("zoo"))
    (cli.folder / "models/broken.onnx").write_text("not a model")
    arguments = ("coverage", "models", "--against", "onnxruntime=1.22", "--against", "onnxruntime=1.30")
    (cli.folder / "baseline.json").write_text(
        cli("coverage", "models", "--against", "onnxruntime=1.30", "--format", "json", code=2).stdout
    )
    for flags in ((), ("--dim", "batch=2", "--baseline", "baseline.json")):
        merged = cli("merge", *run_shards(cli, 3, *arguments, *flags), "--format", form, code=2)
        whole = cli(*arguments, *flags, "--format", form, code=2)
        assert (merged.stdout, merged.stderr) == (whole.stdout, whole.stderr)


def test_a_sweep_survives_the_death_of_a_worker(cli, suite):
    # The first task to start kills the Ray worker that runs it.
    killer = cli.folder / "ortx"
    killer.write_text(
        f'#!/bin/sh\nmkdir killed 2>/dev/null && kill -{int(signal.SIGKILL)} $PPID && exit\nexec "{ORTX}" "$@"\n'
    )
    killer.chmod(0o755)
    words = [
        ROOT / "scripts/sweep",
        "--workers",
        "2",
        "--shards",
        "4",
        "--ortx",
        killer,
        "--format",
        "json",
        "--",
        *suite,
    ]
    result = subprocess.run(
        words, cwd=cli.folder, capture_output=True, text=True, env={**os.environ, "PYTHON": sys.executable}, timeout=300
    )
    assert result.returncode == 1 and result.stdout.startswith("{"), result.stdout + result.stderr
    assert (cli.folder / "killed").exists()
    assert without_times(json.loads(result.stdout)) == without_times(cli.json(*suite, code=1))
