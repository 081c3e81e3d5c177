import os
import subprocess
import sys
from pathlib import Path

SETTINGS = Path(__file__).resolve().parents[2] / "cmake/compiler_cache.cmake"
TOOLS = Path(sys.executable).parent


def build_checkout(folder, cache):
    """Builds a source that includes a header which is also precompiled, and returns what ccache did with each."""
    (folder / "include").mkdir(parents=True, exist_ok=True)
    (folder / "include/value.h").write_text("#pragma once\nstruct Value {};\n")
    (folder / "use.cpp").write_text('#include "value.h"\nValue value;\n')
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.28)
        set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
        project(checkout CXX)
        include([[{SETTINGS}]])
        add_library(use OBJECT use.cpp)
        target_compile_options(use PRIVATE -Xclang -fno-pch-timestamp)
        target_include_directories(use PRIVATE include)
        target_precompile_headers(use PRIVATE <value.h>)""")
    for name in ("include/value.h", "use.cpp"):
        os.utime(folder / name, (0, 1e9))  # ccache leaves out files that were written a moment ago.
    log = folder / "results"
    log.unlink(missing_ok=True)
    environment = os.environ | {
        "PATH": f"{TOOLS}:{os.environ['PATH']}",
        "CXX": "clang++-22",
        "CCACHE_BASEDIR": str(folder),
        "CCACHE_DIR": str(cache),
        "CCACHE_STATSLOG": str(log),
    }
    for command in (["-B", "build", "-G", "Ninja"], ["--build", "build", "--clean-first"]):
        subprocess.run(["cmake", *command], cwd=folder, env=environment, check=True)
    return ["hit" if "cache_hit" in entry else "miss" for entry in log.read_text().split("# ")[1:]]


def test_a_precompiled_header_is_cached_for_its_own_checkout_alone(tmp_path):
    cache = tmp_path / "cache"
    assert build_checkout(tmp_path / "first", cache) == ["miss", "miss"]
    assert build_checkout(tmp_path / "first", cache) == ["hit", "hit"]
    assert build_checkout(tmp_path / "second", cache) == ["miss", "miss"]
