"""Which cluster to join, if any."""

import os
import socket
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

from fleetbench.plumbing.errors import InputError, RunError

_CLIENT_PORT = 10001
_CONNECT_S = 5.0


def check(given: str | None) -> str:
    """The given address, or else RAY_ADDRESS. Checks its syntax, and opens no connection."""
    address = (given or "").strip()
    if given is not None and not address:
        # Most likely a script's variable is unset. Do not measure this machine instead.
        raise InputError("the address is empty; give HOST:PORT, auto or local")
    if address.lower() in ("", "auto"):
        address = os.environ.get("RAY_ADDRESS", "").strip() or address
    if address.lower() not in ("", "auto", "local"):
        _endpoint(address)
    return address


def resolve(given: str | None) -> str | None:
    """The address of a cluster that answers, or None if a private Ray should be started."""
    address = check(given)
    if address.lower() == "local":
        return None
    if address.lower() in ("", "auto"):
        running = _local_cluster()
        if address and not running:
            raise RunError("the address is auto, and no Ray cluster is running on this machine")
        return running
    if failure := _connect_error(address):
        raise RunError(f"no Ray cluster answers at {address}: {failure}")
    return address


def is_loopback_only(address: str) -> bool:
    """Ray records a loopback address only if it was told to listen on no other."""
    return address == _recorded_address() and address.startswith(("127.", "[::1]"))


class HeadMonitor:
    """Connects to the head every few seconds. Ray takes minutes to notice a dead head."""

    def __init__(self, address: str) -> None:
        self._failing_since: float | None = None
        self._stop = threading.Event()
        threading.Thread(target=self._watch, args=(address,), daemon=True).start()

    @property
    def unreachable_s(self) -> float:
        since = self._failing_since
        return 0.0 if since is None else time.monotonic() - since

    def close(self) -> None:
        self._stop.set()

    def _watch(self, address: str) -> None:
        while not self._stop.wait(_CONNECT_S):
            began = time.monotonic()
            self._failing_since = (
                (self._failing_since or began) if _connect_error(address) else None
            )


def _local_cluster() -> str | None:
    """The address that `ray start` recorded, if it answers. A crash leaves the file behind."""
    address = _recorded_address()
    try:
        return address if address and not _connect_error(address) else None
    except InputError:
        return None


def _recorded_address() -> str | None:
    folder = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    try:
        return Path(folder, "ray", "ray_current_cluster").read_text().strip()
    except (OSError, UnicodeDecodeError):
        return None


def _connect_error(address: str) -> str | None:
    """Why a TCP connection fails, or None if it succeeds. Ray itself would retry for minutes."""
    endpoint = _endpoint(address)
    try:
        socket.create_connection(endpoint, _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None


def _endpoint(address: str) -> tuple[str, int]:
    if "@" in address or "?" in address:  # not shown, as it may hold a secret
        raise InputError("the address must not hold credentials; put a token in RAY_AUTH_TOKEN")
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        port = url.port or (_CLIENT_PORT if url.scheme else None)
        if url.scheme in ("", "ray") and url.hostname and port and not url.path:
            return url.hostname, port
    except ValueError:
        pass
    hint = "give the head's HOST:PORT (its port is usually 6379), ray://HOST:PORT, auto or local"
    if address.lower().startswith("http"):
        raise InputError(f"the address {address!r} is a dashboard's; {hint}")
    raise InputError(f"{address!r} is not the address of a Ray cluster; {hint}")
