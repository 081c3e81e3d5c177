"""Chooses the C library under ortx.load: the one over the emulated device, unless $ORTX_TEST_DEVICE is cuda."""

import ctypes
import os

from harness import ORTX

ON_GPU = os.environ.get("ORTX_TEST_DEVICE") == "cuda"
if not ON_GPU:
    ctypes.CDLL(ORTX.parent / "emulated/libortx.so")  # The binding then finds a library of that name loaded.
