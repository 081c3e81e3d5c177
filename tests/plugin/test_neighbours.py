"""The checks of neighbours.py, over the stand-in driver and over a GPU if there is one."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from harness import ORTX, ROOT
from stand_in_driver import with_stand_in_driver

PLUGIN = ORTX.with_name("libortx_ep.so")


def run_check(name, env):
    folders = [str(ROOT / "python"), str(ROOT / "tests/cli"), *filter(None, [env.get("PYTHONPATH")])]
    env = {**env, "ORTX_PLUGIN": str(PLUGIN), "PYTHONPATH": os.pathsep.join(folders)}
    command = [sys.executable, ROOT / "tests/plugin/neighbours.py", name]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return with_stand_in_driver(tmp_path_factory.mktemp("driver"), [90, 90], client=PLUGIN)


@pytest.fixture(scope="module")
def gpu():
    if '"gpu_usable": true' not in subprocess.check_output([ORTX, "doctor", "--format", "json"], text=True):
        pytest.skip("it needs a GPU")
    return dict(os.environ)


@pytest.mark.parametrize("machine", ["stand_in", "gpu"])
@pytest.mark.parametrize(
    "name",
    [
        "the_callers_context_stays_current",
        "memory_goes_back_with_the_last_session",
        "another_thread_may_synchronise_while_graphs_are_made",
        "synchronize_inputs_waits_for_the_programs_stream",
        "it_waits_for_another_providers_stream",
    ],
)
def test_the_plugin_is_a_good_neighbour(request, machine, name):
    if name.startswith("synchronize") and version("onnxruntime").startswith("1.24."):
        pytest.skip("ONNX Runtime passes it on from 1.25")
    run_check(name, request.getfixturevalue(machine))


def test_a_run_copies_no_output_and_waits_once(stand_in):
    run_check("a_run_copies_no_output_and_waits_once", stand_in)


def test_only_usable_gpus_are_offered(tmp_path):
    run_check("only_usable_gpus_are_offered", with_stand_in_driver(tmp_path, [75, 90], client=PLUGIN))
