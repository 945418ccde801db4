"""Sets up a virtual environment for this machine, at the pinned versions.

It needs only the standard library, and does nothing if the environment is up to date.
"""

import argparse
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NO_GPU, ROCM = "none", "rocm"
PCI_DEVICES = Path("/sys/bus/pci/devices")
AMD_VENDOR, GPU_CLASSES = "0x1002", ("0x03", "0x12")  # display controllers and accelerators
# Each level of set-up includes those before it, and their extras.
LEVELS = {"run": [], "dev": ["dev"], "tools": ["dev", ROCM, "sycl", "tools"]}
CUDA13_DRIVER, CUDA13_CAPABILITY = 580, (7, 5)
# The wheels that hold cuda.h and cudaProfiler.h.
HEADERS = {
    "cuda12": ("nvidia-cuda-runtime-cu12", "nvidia-cuda-profiler-api-cu12"),
    "cuda13": ("nvidia-cuda-runtime", "nvidia-cuda-profiler-api"),
}


class SetupError(Exception):
    """Its message says what to do."""


def extra_for(listing: str) -> str:
    """The extra for the cards that nvidia-smi lists, each as "580.95.05, 9.0"."""
    cards = re.findall(r"^(\d+)\.[\d.]+, *(?:(\d+)\.(\d+))?", listing, re.MULTILINE)
    if not cards:
        return NO_GPU
    for driver, major, minor in cards:  # a card in trouble reports no capability
        if int(driver) < CUDA13_DRIVER or (major and (int(major), int(minor)) < CUDA13_CAPABILITY):
            return "cuda12"
    return "cuda13"


def list_cards() -> str:
    """The exit status is ignored, since one lost card makes it a failure."""
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True, timeout=60).stdout
    except OSError:
        return ""
    except subprocess.TimeoutExpired:
        raise SetupError("nvidia-smi hangs; choose with GPU=cuda13, cuda12 or none") from None


def has_amd_card(devices: Path = PCI_DEVICES) -> bool:
    """It asks the bus, since a card with no driver yet still needs its extra."""
    return any(
        vendor.read_text().strip() == AMD_VENDOR
        and vendor.with_name("class").read_text().startswith(GPU_CLASSES)
        for vendor in devices.glob("*/vendor")
    )


def detect_extra() -> str:
    """NVIDIA's cards come first, since many of their hosts have AMD graphics in the CPU."""
    extra = extra_for(list_cards())
    return ROCM if extra == NO_GPU and has_amd_card() else extra


def extras_for(gpu: str, level: str) -> list[str]:
    """The tests compile CUDA kernels on every machine, so without a CUDA extra they get NVRTC."""
    own = [] if gpu == NO_GPU else [gpu]
    nvrtc = ["nvrtc"] if level != "run" and gpu not in HEADERS else []
    return sorted({*own, *nvrtc, *LEVELS[level]})


class Environment:
    def __init__(self, path: Path, gpu: str) -> None:
        self._path, self._gpu = path.absolute(), gpu
        self._python = self._path / "bin" / "python"
        self._pins = [ROOT / "pins" / "common.txt"]
        self._pins += [ROOT / "pins" / f"{gpu if gpu in HEADERS else 'cuda13'}.txt"]

    def set_up(self, level: str) -> None:
        self._install_project(level)
        if self._gpu == ROCM:
            self._install_amdsmi()

    def _install_project(self, level: str) -> None:
        inputs = [path.read_text() for path in (ROOT / "pyproject.toml", *self._pins)]
        state = hashlib.sha256(repr((inputs, self._gpu, ROOT)).encode()).hexdigest()
        if self._stamp(level) == state:
            return
        pycuda = self._pycuda_pins()
        needs_pycuda = self._gpu in HEADERS and self._stamp("pycuda") != pycuda
        compiler = _compiler() if needs_pycuda else None  # before any download
        extras = extras_for(self._gpu, level)
        project = f"[{','.join(extras)}]" if extras else ""
        _say(f"Installing fleetbench{project} in {self._path}")
        self._create()
        self._pip("install", "setuptools", "numpy")  # builds use these, so they are pinned too
        if compiler:
            self._install_pycuda(compiler)
            self._write_stamp("pycuda", pycuda)
        self._pip("install", "--no-build-isolation", "--editable", f"{ROOT}{project}")
        for name in LEVELS:
            if set(LEVELS[name]) <= set(extras):
                self._write_stamp(name, state)

    def _install_amdsmi(self) -> None:
        """Ray counts AMD cards only with this package, which must match the machine's ROCm.

        It raises on import where ROCm is absent, so no extra names it: ROCm's own copy is taken.
        """
        source = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "share", "amd_smi").resolve()
        if not source.is_dir():
            _say(f"Ray will count no AMD GPU without {source}; install ROCm with amd-smi-lib")
        elif self._stamp("amdsmi") != str(source):  # the real path holds ROCm's version
            with tempfile.TemporaryDirectory() as work:  # pip builds in place, and /opt is root's
                self._pip("install", shutil.copytree(source, Path(work, "amd_smi")))
            self._write_stamp("amdsmi", str(source))

    def _create(self) -> None:
        if self._python.exists() and (self._path / "bin" / "pip").exists():
            return
        if not find_spec("ensurepip"):
            raise SetupError("this Python has no venv module; install it (Debian: python3-venv)")
        _run("creating the environment", sys.executable, "-m", "venv", self._path)

    def _pycuda_pins(self) -> str:
        """PyCUDA is built again only when these change."""
        pins = "".join(path.read_text() for path in self._pins).splitlines()
        wanted = ("pycuda", *HEADERS.get(self._gpu, ()))
        return " ".join(pin for pin in pins if pin.partition("==")[0] in wanted)

    def _install_pycuda(self, compiler: list[str]) -> None:
        """PyCUDA ships as source. This builds it with no CUDA toolkit, from NVIDIA's wheels."""
        _say("Building PyCUDA, which takes a few minutes, once")
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            self._pip("install", "--no-deps", "--target", work / "headers", *HEADERS[self._gpu])
            self._pip("download", "--no-deps", "--no-build-isolation", "--dest", work, "pycuda")
            shutil.unpack_archive(next(work.glob("pycuda-*.tar.gz")), work / "source")
            (source,) = (work / "source").iterdir()
            # Drivers often come without the link libcuda.so. An empty library under the real one's
            # name serves the linker, and the real one is loaded at run time.
            empty = ["-shared", "-x", "c++", os.devnull, "-Wl,-soname,libcuda.so.1"]
            _run("the C++ compiler", *compiler, *empty, "-o", work / "libcuda.so")
            settings = {
                "CUDA_INC_DIR": sorted({str(h.parent) for h in work.glob("headers/**/cuda*.h")}),
                "CUDADRV_LIB_DIR": [str(work)],
                "CUDA_ENABLE_CURAND": False,
                "CXXFLAGS": ["-g0", "-O1", "-w"],
                "LDFLAGS": [f"-L{work}", "-Wl,--no-as-needed", "-lcuda"],
            }
            lines = (f"{key} = {value!r}\n" for key, value in settings.items())
            (source / "siteconf.py").write_text("".join(lines))
            self._pip("install", "--no-build-isolation", "--force-reinstall", source)

    def _pip(self, command: str, *arguments: str | Path) -> None:
        pins = [f"--constraint={path}" for path in self._pins]
        quiet = ["--quiet", "--disable-pip-version-check"]
        _run(f"pip {command}", self._python, "-m", "pip", command, *quiet, *pins, *arguments)

    def _stamp(self, name: str) -> str | None:
        path = self._path / f"{name}.stamp"
        return path.read_text() if path.exists() and self._python.exists() else None

    def _write_stamp(self, name: str, state: str) -> None:
        (self._path / f"{name}.stamp").write_text(state)


def _compiler() -> list[str]:
    """The C++ compiler that setuptools will call."""
    command = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++")
    if not shutil.which(command[0]):
        lacking = f"a C++ compiler, and {command[0]} is not on PATH"
    elif not Path(sysconfig.get_path("include"), "Python.h").exists():
        lacking = "Python's headers, and Python.h is missing"
    else:
        return command
    raise SetupError(
        f"PyCUDA is built from source, which needs {lacking}; "
        "install g++ and python3-dev (Debian), or gcc-c++ and python3-devel (Red Hat)"
    )


def _run(what: str, *command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise SetupError(f"{what} failed; its own message is above")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv")
    parser.add_argument("--gpu", choices=["auto", *HEADERS, ROCM, NO_GPU], default="auto")
    parser.add_argument("--level", choices=LEVELS, default="run", help="how much to install")
    options = parser.parse_args()
    try:
        gpu = detect_extra() if options.gpu == "auto" else options.gpu
        Environment(options.venv, gpu).set_up(options.level)
    except (SetupError, OSError) as error:
        sys.exit(f"Set-up stopped: {error}")


if __name__ == "__main__":
    main()
