"""Fills a folder with the wheels that a node needs beside Ray."""

import contextlib
import hashlib
import platform
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fleetbench.agent.wheels import pycuda
from fleetbench.agent.wheels.pycuda import pip, run
from fleetbench.plumbing import atomic
from fleetbench.plumbing.errors import InputError, RunError, unknown
from fleetbench.plumbing.folders import cache_folder

EXTRAS = ("cuda13", "cuda12", "nccl13", "nccl12", "rocm", "sycl", "cpu")
# Of fleetbench's own dependencies, those that measuring imports.
_ON_NODES = {"ml-dtypes", "numpy", "xxhash"}
_PRINT_ABI = "import sys, sysconfig; assert sys.version_info >= (3, 11); print(sysconfig.get_config_var('SOABI'))"  # noqa: E501


def build(out: Path, extras: Sequence[str], python: str, say: Callable[[str], None]) -> list[Path]:
    """Writes all the wheels to `out`, or none if a step fails."""
    wanted = requirements(extras)
    cuda = next((extra for extra in extras if extra in pycuda.HEADERS), None)
    abi = _abi(python)
    if cuda:
        pycuda.compiler(python)  # fail before any download if there is none
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.glob("*.whl")):
            raise InputError(f"{out} holds wheels already; empty it, or name another folder")
        aside = tempfile.TemporaryDirectory(prefix=".", dir=out)
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    with aside as staging, tempfile.TemporaryDirectory(prefix="fleetbench-") as name:
        work, builder = Path(name), Path(name, "venv", "bin", "python")
        run("creating an environment", python, "-m", "venv", work / "venv")
        if cuda:
            pip(builder, "install", "--upgrade", "setuptools", "numpy")
            source = pycuda.download(builder, wanted["pycuda"], work)
            wanted["pycuda"] = str(_pycuda(builder, source, cuda, abi, say))
        say("Fetching wheels.")
        pip(builder, "wheel", "--prefer-binary", "--wheel-dir", staging, *wanted.values())
        return [path.rename(out / path.name) for path in sorted(Path(staging).glob("*.whl"))]


def requirements(extras: Sequence[str]) -> dict[str, str]:
    """The nodes' requirements by package name, from fleetbench's installed metadata."""
    if not extras:
        raise InputError(f"say what the nodes have, with --extra: {', '.join(EXTRAS)}")
    for extra in extras:
        if extra not in EXTRAS:
            raise unknown("extra", extra, EXTRAS)
    if set(pycuda.HEADERS) <= set(extras):
        raise InputError(
            "cuda12 and cuda13 cannot share a folder; cuda12 runs on newer drivers too"
        )
    installed = metadata.distribution("fleetbench")
    # An editable install's metadata goes stale when pyproject.toml changes.
    if lacking := set(extras) - {"cpu", *installed.metadata.get_all("Provides-Extra", ())}:
        raise RunError(
            f"this install does not know the extra {min(lacking)}; run pip install again"
        )
    wanted: dict[str, str] = {}
    for requirement in map(Requirement, installed.requires or ()):
        name, marker = canonicalize_name(requirement.name), requirement.marker
        if any(marker.evaluate({"extra": e}) for e in extras) if marker else name in _ON_NODES:
            requirement.marker = None
            wanted[name] = str(requirement)
    return wanted


def _abi(python: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.run(
            [python, "-c", _PRINT_ABI], capture_output=True, text=True, check=True
        )
        return answer.stdout.strip()
    raise InputError(f"{python} is not a Python of 3.11 or later on this machine")


def _pycuda(builder: Path, source: Path, extra: str, abi: str, say: Callable[[str], None]) -> Path:
    """PyCUDA's wheel, which is cached because it takes minutes to build."""
    recipe = Path(pycuda.__file__).read_text()
    key = repr((source.name, extra, abi, platform.libc_ver(), recipe))
    kept = cache_folder() / f"pycuda-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    if found := next(kept.glob("*.whl"), None):
        return found
    say("Building PyCUDA, which takes a few minutes, once.")
    pycuda.build(builder, source, extra, source.parent)
    (wheel,) = source.parent.glob("*.whl")
    with contextlib.suppress(OSError):  # the cache only saves time
        kept.mkdir(parents=True, exist_ok=True)
        atomic.write(kept / wheel.name, wheel.read_bytes())
    return wheel
