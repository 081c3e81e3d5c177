"""A loop's memory does not grow with its iterations."""

import os
import subprocess
import sys

import numpy as np
import pytest
from harness import EMULATED, model

# A child's peak starts from its parent's, so the parent is a bare interpreter instead of pytest.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
# AddressSanitizer, which the emulated build has, would otherwise hold on to freed memory.
NO_QUARANTINE = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=1"}
SUMMING = """(int64 trips, double[512] x) => (double[512] y) {
  y = Loop(trips, , x) <body = step (int64 i, bool go, double[512] sum) => (bool on, double[512] next) {
    on = Identity(go)
    term = Cast<to = 11>(i)
    next = Add(sum, term)
  }>
}"""


@pytest.mark.parametrize("device", ["cpu", "emulated"])
def test_a_hundred_thousand_iterations_take_no_more_memory_than_a_thousand(cli, device):
    def peak_kib(trips):
        cli.case("loop", model(SUMMING), [np.array(trips), np.zeros(512)], [np.full(512, trips * (trips - 1) / 2)])
        command = [EMULATED, "test", "loop", "--device", device, "--no-cpu-fallback", "--rtol", "0"]
        return int(
            subprocess.check_output(
                [sys.executable, "-S", "-c", PRINT_PEAK_KIB, *command], cwd=cli.folder, env=NO_QUARANTINE
            )
        )

    peak_kib(1)  # Fills the kernel cache, or the compiler's peak would hide ortx's.
    assert peak_kib(100_000) < peak_kib(1_000) + 4096  # Keeping each iteration's tensor would take 400 MB.
