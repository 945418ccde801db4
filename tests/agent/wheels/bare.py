"""A Python that holds only Ray, and wheels for it. Both are made from this one, with no index."""

import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def python_with_only_ray(folder):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for name in _with_dependencies("ray"):
        installed = metadata.distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(installed.locate_file(top))
    return folder / "bin" / "python"


def repack(names, folder):
    folder.mkdir()
    for name in names:
        installed = metadata.distribution(name)
        tag = installed.read_text("WHEEL").partition("Tag: ")[2].split()[0]
        path = folder / f"{name.replace('-', '_')}-{installed.version}-{tag}.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for file in installed.files:
                if file.parts[0] != ".." and file.suffix != ".pyc":
                    wheel.write(installed.locate_file(file), file)
    return folder


def _with_dependencies(name):
    requirements = map(Requirement, metadata.requires(name) or ())
    needed = (r.name for r in requirements if not r.marker or r.marker.evaluate({"extra": ""}))
    return {name}.union(*map(_with_dependencies, needed))
