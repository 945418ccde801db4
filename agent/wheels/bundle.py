"""A folder of wheels on the submitter, checked before it is sent to the nodes."""

import hashlib
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from fleetbench.plumbing.errors import InputError

# Wheels are sent in chunks, so that no object exceeds Ray's limits or fills an object store.
CHUNK_BYTES = 2**24
_CURE = "fill an empty folder with `fleetbench wheels`"


@dataclass(frozen=True)
class Bundle:
    wheels: tuple[Path, ...]

    @classmethod
    def of(cls, folder: Path) -> "Bundle":
        """Checks the wheels against this Python, which Ray requires to match the nodes'."""
        wheels = tuple(sorted(folder.absolute().glob("[!.]*.whl")))
        if not wheels:
            raise InputError(f"there are no wheels in {folder}; {_CURE}")
        pythons = {(tag.interpreter, tag.abi) for tag in tags.sys_tags()}
        seen: dict[str, Path] = {}
        for wheel in wheels:
            try:
                name, _, _, wheel_tags = parse_wheel_filename(wheel.name)
                zipfile.ZipFile(wheel).close()
            except (InvalidWheelFilename, zipfile.BadZipFile):
                raise InputError(f"{wheel} is not a valid wheel; {_CURE}") from None
            except OSError as error:
                raise InputError(f"cannot read {wheel}: {error.strerror}") from None
            if not any((tag.interpreter, tag.abi) in pythons for tag in wheel_tags):
                ours = "{}.{}".format(*sys.version_info)
                raise InputError(f"{wheel} is not for Python {ours}, which runs here; {_CURE}")
            if name == "ray":
                raise InputError(f"{wheel} would hide the cluster's own Ray; remove it")
            if (other := seen.setdefault(name, wheel)) != wheel:
                raise InputError(f"{folder} holds both {other.name} and {wheel.name}; remove one")
        return cls(wheels)

    def digest(self) -> str:
        """Names the bundle in the cache of each node."""
        digest = hashlib.sha256()
        for wheel in self.wheels:
            for chunk in chunks(wheel):
                digest.update(chunk)
        return digest.hexdigest()[:32]


def chunks(wheel: Path) -> Iterator[bytes]:
    with wheel.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
