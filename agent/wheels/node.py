"""Runs on a node: unpacks a bundle of wheels once, into a cache, and adds it to `sys.path`.

Ray's runtime environments would call pip on each node, which may have neither pip nor a network.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.folders import cache_folder

DIGEST = "FLEETBENCH_WHEELS_DIGEST"
"""The variable that tells a job's workers which bundle to load."""

_SITE = Path("lib", "python{}.{}".format(*sys.version_info), "site-packages")
_CONTENTS = "contents.json"
_UNUSED_S = 30 * 86400

Chunk = TypeVar("Chunk")


def activate() -> None:
    """Loads the job's bundle for this process and its children. Imported modules are kept."""
    digest = os.environ.get(DIGEST)
    if not digest or not (prefix := _find(digest)):
        return
    sys.path.insert(0, str(prefix / _SITE))
    # NVIDIA's loader looks in the real site-packages, and then where the system's loader does.
    libraries = [*sorted((prefix / _SITE).glob("nvidia/*/lib")), os.environ.get("LD_LIBRARY_PATH")]
    if path := os.pathsep.join(str(folder) for folder in libraries if folder):
        os.environ["LD_LIBRARY_PATH"] = path


def is_installed(digest: str) -> bool:
    """Also discards a cached bundle if any of its files is missing or has the wrong size."""
    if not (prefix := _find(digest)):
        return False
    with contextlib.suppress(OSError, ValueError):
        sizes = json.loads((prefix / _CONTENTS).read_text())
        if all((prefix / name).stat().st_size == size for name, size in sizes.items()):
            with contextlib.suppress(OSError):
                os.utime(prefix)
            return True
    shutil.rmtree(prefix, ignore_errors=True)
    return False


def install(
    digest: str, wheels: Mapping[str, Iterable[Chunk]], fetch: Callable[[Chunk], bytes]
) -> None:
    """Unpacks to a temporary folder and renames it, so nodes may share a home folder."""
    folder = next(filter(_is_writable, _cache_folders()), _cache_folders()[0])
    try:
        _remove_unused(folder)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as staging:
            prefix = Path(staging, digest)
            for name, chunks in wheels.items():
                with Path(staging, name).open("wb") as file:
                    file.writelines(map(fetch, chunks))
                _unpack(Path(staging, name), prefix)
            _finish(prefix)
            try:
                prefix.rename(folder / digest)
            except OSError:
                if not is_installed(digest):
                    raise
    except OSError as error:
        raise RunError(f"cannot write to {folder}: {error.strerror}") from None


def _cache_folders() -> tuple[Path, Path]:
    """The user's cache and, in case that is read-only, the folder where Ray put fleetbench."""
    return cache_folder() / "wheels", Path(__file__).parents[3] / ".wheels"


def _find(digest: str) -> Path | None:
    places = (folder / digest for folder in _cache_folders())
    return next(filter(os.path.isdir, places), None)


def _is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _remove_unused(folder: Path) -> None:
    for prefix in folder.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - prefix.stat().st_mtime > _UNUSED_S:
                shutil.rmtree(prefix)


def _unpack(wheel: Path, prefix: Path) -> None:
    """Uses a virtual environment's layout, since libraries find each other by relative paths."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                top, _, rest = member.filename.partition("/")
                kind = "purelib"
                if top.endswith(".data"):
                    kind, _, member.filename = rest.partition("/")
                if member.filename and kind in ("purelib", "platlib", "data"):
                    archive.extract(member, prefix if kind == "data" else prefix / _SITE)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise RunError(f"{wheel.name} is damaged ({error})") from None
    wheel.unlink()


def _finish(prefix: Path) -> None:
    # Make `cuda` a regular package: an older cuda-python would shadow a namespace package.
    if (prefix / _SITE / "cuda").is_dir():
        (prefix / _SITE / "cuda" / "__init__.py").touch()
    files = (path for path in prefix.rglob("*") if path.is_file() and path.suffix != ".pyc")
    sizes = {str(path.relative_to(prefix)): path.stat().st_size for path in files}
    (prefix / _CONTENTS).write_text(json.dumps(sizes))
