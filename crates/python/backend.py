"""The build back end: maturin's, after two steps that it cannot take.

One builds shaderc as a static library, so that the wheel compiles GLSL on any machine. The other
builds the `vkrun` command, which is a program of its own because it restarts itself after a crash.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

HERE = Path(__file__).resolve().parent
DATA = HERE / "vkrun.data"


def build_shaderc(source: Path, folder: Path) -> Path:
    """Builds only the library. The `shaderc-sys` crate would take twice as long over all it has."""
    library = folder / "shaderc" / "libshaderc"
    if any(library.glob("*shaderc_combined.*")):
        return library
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
        "CMAKE_PROJECT_native-shaderc_INCLUDE": (HERE / "shaderc.cmake").as_posix(),
        "ENABLE_GLSLANG_BINARIES": "OFF",
        "ENABLE_SPVREMAPPER": "OFF",
        "SHADERC_ENABLE_SHARED_CRT": "ON",
        "SHADERC_SKIP_TESTS": "ON",
        "SPIRV_SKIP_EXECUTABLES": "ON",
        "SPIRV_WERROR": "OFF",
    }
    if sys.platform != "win32":
        options["CMAKE_CXX_FLAGS_RELEASE"] = "-O1 -DNDEBUG"
    defines = [f"-D{name}={value}" for name, value in options.items()]
    # pip gives each build its own copy of CMake and Ninja, so an earlier configuration is stale.
    configure = ["cmake", "--fresh", "-G", "Ninja", "-S", str(source), "-B", str(folder), *defines]
    subprocess.run(configure, check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "shaderc_combined"], check=True)
    return library


def prepare() -> None:
    query = ["cargo", "metadata", "--locked", "--format-version", "1"]
    workspace = json.loads(subprocess.run(query, check=True, stdout=subprocess.PIPE).stdout)
    target = Path(workspace["target_directory"])
    crate = next(it for it in workspace["packages"] if it["name"] == "shaderc-sys")
    source = Path(crate["manifest_path"]).parent / "build"
    library = build_shaderc(source, target / f"shaderc-{crate['version']}")
    os.environ["SHADERC_LIB_DIR"] = str(library)
    os.environ["CARGO_PROFILE_RELEASE_STRIP"] = "true"

    # With both packages named, the command and the module share one build of their dependencies.
    packages = ["-p", "vkrun", "-p", "vkrun-python"]
    subprocess.run(["cargo", "build", "--locked", "--release", *packages, "--bins"], check=True)
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    program = "vkrun.exe" if sys.platform == "win32" else "vkrun"
    shutil.copy(target / "release" / program, DATA / "scripts")


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    prepare()
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    DATA.mkdir(exist_ok=True)
    return str(maturin.build_sdist(sdist_directory, config_settings))


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    prepare()
    return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))
