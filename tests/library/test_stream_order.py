"""Stream order with no GPU. test_pytorch.py has the same on a real one."""

import os
import subprocess
import sys

from harness import ORTX, ROOT
from stand_in_driver import with_stand_in_driver


def test_a_run_minds_whether_the_callers_stream_is_captured_busy_or_idle(tmp_path):
    env = with_stand_in_driver(tmp_path, client=ORTX.with_name("libortx.so"))
    env |= {"PYTHONPATH": os.pathsep.join(sys.path), "ORTX_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-B", ROOT / "tests/library/busy_stream.py"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
