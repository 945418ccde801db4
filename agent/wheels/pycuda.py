"""PyCUDA ships as source. This builds its wheel with no CUDA toolkit, from NVIDIA's wheels."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fleetbench.plumbing.errors import RunError

# These packages hold cuda.h and cudaProfiler.h. With the x.0 headers, PyCUDA calls nothing that
# the oldest driver of that CUDA version lacks.
HEADERS = {
    "cuda12": ("nvidia-cuda-runtime-cu12==12.0.*", "nvidia-cuda-profiler-api-cu12==12.0.*"),
    "cuda13": ("nvidia-cuda-runtime==13.0.*", "nvidia-cuda-profiler-api==13.0.*"),
}
_PRINT_BUILD_CONFIG = (
    "import sysconfig as s; print(s.get_config_var('CXX') or 'c++'); print(s.get_path('include'))"
)


def compiler(python: str | Path) -> list[str]:
    """The C++ compiler that setuptools will use. Raises RunError if it or Python.h is missing."""
    answer = subprocess.run(
        [python, "-c", _PRINT_BUILD_CONFIG], capture_output=True, text=True, check=True
    )
    default, include = answer.stdout.splitlines()
    command = shlex.split(os.environ.get("CXX") or default)
    if not shutil.which(command[0]):
        missing = f"a C++ compiler, and {command[0]} is not on PATH"
    elif not Path(include, "Python.h").exists():
        missing = "Python's headers, and Python.h is missing"
    else:
        return command
    raise RunError(
        f"PyCUDA is built from source, which needs {missing}; "
        "install g++ and python3-dev (Debian), or gcc-c++ and python3-devel (Red Hat)"
    )


def download(python: Path, requirement: str, folder: Path) -> Path:
    """Downloads PyCUDA's source. Here and in `build`, `python` needs pip, setuptools and NumPy."""
    pip(python, "download", "--no-deps", "--no-build-isolation", "--dest", folder, requirement)
    return next(folder.glob("pycuda-*.tar.gz"))


def build(python: Path, archive: Path, extra: str, out: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="fleetbench-") as name:
        work = Path(name)
        pip(python, "install", "--no-deps", "--target", work / "headers", *HEADERS[extra])
        shutil.unpack_archive(archive, work / "source")
        (source,) = (work / "source").iterdir()
        # Drivers often lack the libcuda.so symlink. Link against an empty library with the real
        # one's soname, so that the real one is loaded at run time.
        empty = ["-shared", "-x", "c++", os.devnull, "-Wl,-soname,libcuda.so.1"]
        run("the C++ compiler", *compiler(python), *empty, "-o", work / "libcuda.so")
        settings = {
            "CUDA_INC_DIR": sorted({str(h.parent) for h in work.glob("headers/**/cuda*.h")}),
            "CUDADRV_LIB_DIR": [str(work)],
            "CUDA_ENABLE_CURAND": False,
            "CXXFLAGS": ["-g0", "-O1", "-w"],
            "LDFLAGS": [f"-L{work}", "-Wl,--no-as-needed", "-lcuda"],
        }
        lines = (f"{key} = {value!r}\n" for key, value in settings.items())
        (source / "siteconf.py").write_text("".join(lines))
        pip(python, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", out, source)


def pip(python: Path, command: str, *arguments: str | Path) -> None:
    quiet = ["--quiet", "--disable-pip-version-check"]
    run(f"pip {command}", python, "-m", "pip", command, *quiet, *arguments)


def run(what: str, *command: str | Path) -> None:
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__).returncode:
        raise RunError(f"{what} failed; its own message is above")
