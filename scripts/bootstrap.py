"""Sets up a virtual environment for this machine, at the pinned versions.

It needs only the standard library, and does nothing if the environment is up to date.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # nothing is installed yet

from fleetbench.agent.wheels import pycuda  # noqa: E402
from fleetbench.plumbing.errors import RunError  # noqa: E402

CUDA_EXTRAS = tuple(pycuda.HEADERS)
NO_GPU, ROCM = "none", "rocm"
PCI_DEVICES = Path("/sys/bus/pci/devices")
AMD_VENDOR, GPU_CLASSES = "0x1002", ("0x03", "0x12")  # display controllers and accelerators
# Each level of set-up includes those before it, and their extras.
LEVELS = {"run": [], "dev": ["dev"], "tools": ["dev", ROCM, "sycl", "tools"]}
CUDA13_DRIVER, CUDA13_CAPABILITY = 580, (7, 5)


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
        raise RunError("nvidia-smi hangs; choose with GPU=cuda13, cuda12 or none") from None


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
    nvrtc = ["nvrtc"] if level != "run" and gpu not in CUDA_EXTRAS else []
    return sorted({*own, *nvrtc, *LEVELS[level]})


class Environment:
    def __init__(self, path: Path, gpu: str) -> None:
        self._path, self._gpu = path.absolute(), gpu
        self._python = self._path / "bin" / "python"
        self._pins = [ROOT / "pins" / "common.txt"]
        self._pins += [ROOT / "pins" / f"{gpu if gpu in CUDA_EXTRAS else 'cuda13'}.txt"]

    def set_up(self, level: str) -> None:
        self._install_project(level)
        if self._gpu == ROCM:
            self._install_amdsmi()

    def _install_project(self, level: str) -> None:
        inputs = [path.read_text() for path in (ROOT / "pyproject.toml", *self._pins)]
        state = hashlib.sha256(repr((inputs, self._gpu, ROOT)).encode()).hexdigest()
        if self._stamp(level) == state:
            return
        pycuda_state = f"{self._pin_of('pycuda')} for {self._gpu}"
        needs_pycuda = self._gpu in CUDA_EXTRAS and self._stamp("pycuda") != pycuda_state
        if needs_pycuda:
            pycuda.compiler(sys.executable)  # which stops us before any download, if there is none
        extras = extras_for(self._gpu, level)
        project = f"[{','.join(extras)}]" if extras else ""
        _say(f"Installing fleetbench{project} in {self._path}")
        self._create()
        self._pip("install", "setuptools", "numpy")  # builds use these, so they are pinned too
        if needs_pycuda:
            self._install_pycuda()
            self._write_stamp("pycuda", pycuda_state)
        # Compiling every module is most of pip's time. Only a service may find them read-only.
        lazily = [] if level == "run" else ["--no-compile"]
        self._pip("install", *lazily, "--no-build-isolation", "--editable", f"{ROOT}{project}")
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
            raise RunError("this Python has no venv module; install it (Debian: python3-venv)")
        pycuda.run("creating the environment", sys.executable, "-m", "venv", self._path)

    def _pin_of(self, name: str) -> str:
        pins = "".join(path.read_text() for path in self._pins).splitlines()
        return next(pin for pin in pins if pin.startswith(f"{name}=="))

    def _install_pycuda(self) -> None:
        _say("Building PyCUDA, which takes a few minutes, once")
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            archive = pycuda.download(self._python, self._pin_of("pycuda"), work)
            pycuda.build(self._python, archive, self._gpu, work)
            self._pip("install", "--force-reinstall", *work.glob("pycuda-*.whl"))

    def _pip(self, command: str, *arguments: str | Path) -> None:
        pins = [f"--constraint={path}" for path in self._pins]
        pycuda.pip(self._python, command, *pins, *arguments)

    def _stamp(self, name: str) -> str | None:
        path = self._path / f"{name}.stamp"
        return path.read_text() if path.exists() and self._python.exists() else None

    def _write_stamp(self, name: str, state: str) -> None:
        (self._path / f"{name}.stamp").write_text(state)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv")
    parser.add_argument("--gpu", choices=["auto", *CUDA_EXTRAS, ROCM, NO_GPU], default="auto")
    parser.add_argument("--level", choices=LEVELS, default="run", help="how much to install")
    options = parser.parse_args()
    try:
        gpu = detect_extra() if options.gpu == "auto" else options.gpu
        Environment(options.venv, gpu).set_up(options.level)
    except (RunError, OSError) as error:
        sys.exit(f"Set-up stopped: {error}")


if __name__ == "__main__":
    main()
