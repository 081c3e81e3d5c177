"""Gives the libraries that libortx.so needs names of their own: PATCHELF NM PREFIX LIBRARY...

A program that loads it may hold any version of libstdc++, protobuf, Abseil or libonnx. The loader would then take that
one for ours by its file's name, or bind one's calls to the other's symbols. So both kinds of name change.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SHARED_WITH_THE_PROGRAM = {"libgcc_s.so.1"}  # A process must have only one unwinder.
LINKERS_OWN = {"_init", "_fini", "_end", "_edata", "__bss_start"}


def read_symbols(nm: str, binaries: list[Path]) -> list[tuple[str, str, str]]:
    """Each dynamic symbol's name, version and kind."""
    listing = subprocess.check_output([nm, "--dynamic", "--portability", *binaries], text=True)
    rows = [line.split()[:2] for line in listing.splitlines() if line and not line.endswith(":")]
    return [(name.partition("@")[0], name.rpartition("@")[2] if "@" in name else "", kind) for name, kind in rows]


def main() -> None:
    patchelf, nm, prefix, *names = sys.argv[1:]
    folder = Path(prefix) / "lib/ortx"
    renamed = {name: "libortx-" + name.removeprefix("lib") for name in set(names) - SHARED_WITH_THE_PROGRAM}
    private = [(folder / old).replace(folder / new) for old, new in renamed.items()]
    binaries = [*folder.glob("*.so*"), Path(prefix) / "lib/libortx.so", Path(prefix) / "bin/ortx"]

    defined = {name for name, _, kind in read_symbols(nm, private) if kind not in "AUvw"}
    of_system = {name for name, version, _ in read_symbols(nm, binaries) if version.startswith(("GLIBC_", "GCC_"))}
    needs = [word for pair in renamed.items() for word in ("--replace-needed", *pair)]
    with tempfile.NamedTemporaryFile("w") as symbols:
        for binary in binaries:
            own = {name for name, _, _ in read_symbols(nm, [binary])} & defined - of_system - LINKERS_OWN
            Path(symbols.name).write_text("".join(f"{name} ortx.{name}\n" for name in sorted(own)))
            soname = ["--set-soname", binary.name] if binary in private else []
            subprocess.run([patchelf, *soname, *needs, "--rename-dynamic-symbols", symbols.name, binary], check=True)


if __name__ == "__main__":
    main()
