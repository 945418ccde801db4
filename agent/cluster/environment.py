"""The environment of the driver's process. Ray reads most of its settings as it is imported."""

import os
import re
import site
import tempfile
from pathlib import Path

from fleetbench.agent.cluster.address import is_loopback_only
from fleetbench.agent.cluster.protocol import OwnHead
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.plumbing.folders import cache_folder

# Some Ray versions hide all GPUs from a task that requests none, as the inventory does.
FOR_WORKERS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
WHEELS = "FLEETBENCH_WHEELS"  # the folder, which the driver sends to nodes
DELIVERY_S = 900.0
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder and rebuild the environment on each node.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on Linux too, despite its name
# It would kill our workers whenever other people's jobs fill the machine.
_NO_MEMORY_MONITOR = {"RAY_memory_monitor_refresh_ms": "0"}
# A socket's path has at most 107 bytes. Our folder adds 11 to its parent's, and Ray up to 70.
_MAX_PARENT_BYTES = 24
_OLDEST_PRIVATE = (2, 61)  # the oldest Ray known to listen on loopback only


def find_wheels(given: str | os.PathLike[str] | None) -> Path | None:
    """The given folder, or else FLEETBENCH_WHEELS. Raises InputError if its wheels are unusable."""
    if given is None and not (given := os.environ.get(WHEELS)):
        return None
    if not os.fspath(given).strip():
        raise InputError("the name of the wheels' folder is empty")
    from fleetbench.agent.wheels.bundle import Bundle  # needs `packaging`, which nodes may lack

    return Bundle.of(Path(given)).wheels[0].parent


def for_joining(address: str, wheels: Path | None = None) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if k not in ("RAY_ADDRESS", WHEELS)}
    if wheels:
        inherited[WHEELS] = str(wheels)
    if token := inherited.get("RAY_AUTH_TOKEN_PATH"):
        inherited["RAY_AUTH_TOKEN_PATH"] = str(Path(token).absolute())
    return inherited | _ALWAYS | (_LOOPBACK_ONLY if is_loopback_only(address) else {})


def check_can_be_private(ray_version: str) -> None:
    """An older Ray opens ports on every interface whatever it is told, and asks for no token."""
    if tuple(map(int, re.findall(r"\d+", ray_version)[:2])) < _OLDEST_PRIVATE:
        raise RunError(
            f"Ray {ray_version} may listen beyond loopback; upgrade it to "
            f"{'.'.join(map(str, _OLDEST_PRIVATE))}, give --address, or use `fleetbench run`"
        )


def private_folder() -> Path:
    """A new folder that is the private Ray's home, and holds its sockets, token and logs."""
    usual = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    parent = usual if len(bytes(usual)) <= _MAX_PARENT_BYTES and usual.is_dir() else Path("/tmp")
    try:
        folder = Path(tempfile.mkdtemp(prefix="fb", dir=parent))
        # With this file at home, Ray does not ask metadata addresses which cloud it is on.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    except OSError as error:
        raise RunError(
            f"a private Ray needs a folder in {parent}: {error.strerror}; set RAY_TMPDIR"
        ) from None
    return folder


def for_private(folder: Path) -> dict[str, str]:
    variables = _at_home_in(folder, _without_ray()) | _LOOPBACK_ONLY
    variables.pop(WHEELS, None)  # this machine has the dependencies installed
    return variables


def for_own_head(head: OwnHead, wheels: Path | None) -> dict[str, str]:
    inherited = {name: value for name, value in _without_ray().items() if name != WHEELS}
    sent = {WHEELS: str(wheels)} if wheels else {}
    return _at_home_in(head.folder, inherited) | sent | admission(head.token)


def for_hold(folder: Path) -> dict[str, str]:
    return _at_home_in(folder, dict(os.environ))


def admission(token: str | None) -> dict[str, str]:
    """What a process needs to join a cluster that has this token, or none."""
    if token is None:
        return {"RAY_AUTH_MODE": "disabled"}
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}


def _without_ray() -> dict[str, str]:
    """The user's own RAY_ settings are for another cluster, and may name other machines."""
    return {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}


def _at_home_in(folder: Path, inherited: dict[str, str]) -> dict[str, str]:
    # HOME changes, so resolve the folders that depend on it now.
    user_folders = {
        "FLEETBENCH_CACHE": str(cache_folder()),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    own = {"HOME": str(folder), "RAY_TMPDIR": str(folder)}
    return inherited | user_folders | own | _ALWAYS | FOR_WORKERS | _NO_MEMORY_MONITOR
