"""The `ortx` command of the wheel. It is no part of the package, so that it starts quickly."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "ortx" / "bin" / "ortx", ["ortx", *sys.argv[1:]])
