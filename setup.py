"""Compile the engine. Everything else about the package is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("src/monocf/_core")
# For testing: check every index, and stop at any access outside an allocation.
CHECKED = os.environ.get("MONOCF_CHECKED") == "1"

# Proofs rest on the order and rounding of float operations, so a multiply and an add must never be fused.
FLAGS = ["/O2", "/fp:precise"] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g1"] if CHECKED else []


def extension(name: str, source: Path) -> Extension:
    return Extension(
        f"monocf._core.{name}",
        [str(source)],
        include_dirs=[str(CORE)],
        depends=[str(header) for header in CORE.glob("*.h")],
        extra_compile_args=FLAGS + SANITIZERS,
        extra_link_args=SANITIZERS,
        # Python's stable ABI: one wheel serves 3.11 and every later version.
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


build = Path("build/checked" if CHECKED else "build/cython")
build.mkdir(parents=True, exist_ok=True)
modules = [extension(source.stem, source) for source in sorted(CORE.glob("*.pyx"))]
setup(
    ext_modules=cythonize(
        # Cython's support code for memoryviews is large, so it is compiled once and shared.
        [*modules, extension("_cyutility", build / "_cyutility.c")],
        shared_utility_qualified_name="monocf._core._cyutility",
        build_dir=str(build),
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={
        # Each kind of build has its own folder, or one would take the other's files as up to date.
        "build": {"build_base": str(build)},
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": "cp311"},
    },
)
