"""Files that ortx writes, and reads back."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ORTX, floats, model

ABS = model("(float[1] x) => (float[1] y) { y = Abs(x) }")
TEST = ("test", "one", "--device", "cpu")
PATCHELF = Path(sys.prefix) / "bin/patchelf"


@pytest.fixture
def cli(cli):
    cli.case("one", ABS, [floats(-1)], [floats(1)])
    return cli


@pytest.mark.parametrize("exists", [True, False])
def test_a_report_follows_links(cli, exists):
    (cli.folder / "sub").mkdir()
    (cli.folder / "link.xml").symlink_to("sub/next.xml")
    (cli.folder / "sub/next.xml").symlink_to("real.xml")
    if exists:
        (cli.folder / "sub/real.xml").touch(mode=0o600)
    cli(*TEST, "--junit", "link.xml")
    assert (cli.folder / "link.xml").is_symlink() and (cli.folder / "sub/next.xml").is_symlink()
    assert "testsuite" in (cli.folder / "sub/real.xml").read_text()
    assert not exists or stat.S_IMODE((cli.folder / "sub/real.xml").stat().st_mode) == 0o600


def test_a_loop_of_links_is_an_error(cli):
    (cli.folder / "loop").symlink_to("loop")
    assert "symbolic links" in cli(*TEST, "--junit", "loop", code=2).stderr


def test_a_pipe_is_written_in_place(cli):
    os.mkfifo(cli.folder / "pipe")
    with os.fdopen(os.open(cli.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        cli(*TEST, "--junit", "pipe")
        assert (cli.folder / "pipe").is_fifo() and b"testsuite" in reader.read()


def test_a_report_into_the_file_of_stdout_loses_nothing(cli):
    with (cli.folder / "log").open("w") as log:
        subprocess.run([ORTX, *TEST, "--junit", "log"], cwd=cli.folder, stdout=log, check=True)
    text = (cli.folder / "log").read_text()
    assert "</testsuite>" in text and text.endswith("1 passed, 0 failed, 0 skipped\n")


def test_save_follows_a_link(cli):
    (cli.folder / "out").mkdir()
    (cli.folder / "out/y.npy").symlink_to("../kept.npy")
    cli("run", ABS, "--device", "cpu", "--input", "x=-2", "--save", "out")
    assert (cli.folder / "out/y.npy").is_symlink() and np.load(cli.folder / "kept.npy") == 2


def test_data_reads_what_save_wrote(cli):
    graph = """(float[n] x) => (float[] "a/b", bfloat16[] half, int4[] nibbles, seq(float[]) items) {
        "a/b" = Neg(x) half = Cast<to = 16>(x) nibbles = Cast<to = 22>(x) items = SplitToSequence(x) }"""
    run = ("run", model(graph), "--device", "cpu")
    cli(*run, "--input", "x=1,2,3", "--save", "saved")
    cli(*run, "--input", "x=1,2", "--save", "saved")
    for values, code in (("1,2", 0), ("1,4", 1)):
        outputs = cli.json(*run, "--input", f"x={values}", "--data", "saved", code=code)["outputs"]
        assert [output["ok"] for output in outputs] == [code == 0] * 4

    np.save(cli.folder / "saved/x.npy", floats(1, 2))
    np.save(cli.folder / "saved/other.npy", floats(1))
    assert "other.npy is left out" in cli(*run, "--data", "saved").stderr


def test_bad_json_names_its_place(cli):
    report = cli.json(*TEST)
    report["cases"][0]["name"] = 7
    (cli.folder / "bad.json").write_text(json.dumps(report))
    assert '"cases[0].name" must be a string, but is a JSON number' in cli.error("merge", "bad.json")

    (cli.folder / "deep.json").write_text('{"cases": ' + "[" * 200_000 + "]" * 200_000 + ', "schema": 1}')
    assert "nested more than 100 deep" in cli.error("merge", "deep.json")

    report["cases"][0]["name"] = '\\"' + "[" * 200
    (cli.folder / "brackets.json").write_text(json.dumps(report))
    cli("merge", "brackets.json")


def test_flags_that_do_nothing_get_a_warning(cli):
    assert "warning: --skip two: no case has such a name" in cli(*TEST, "--skip", "two").stderr
    assert "warning" not in cli(*TEST, "--skip", "one").stderr
    twice = cli("run", ABS, "--device", "cpu", "--input", "x=1", "--input", "x=-2")
    assert 'gives input "x" more than once' in twice.stderr and "[2]" in twice.stdout


@pytest.mark.parametrize("binary", ["ortx", "libortx_ep.so"])
def test_no_library_comes_from_the_working_folder(binary):
    listing = subprocess.run(
        [PATCHELF, "--print-rpath", ORTX.with_name(binary)], capture_output=True, text=True, check=True
    )
    assert all(entry.startswith(("/", "$ORIGIN")) for entry in listing.stdout.strip().split(":"))
