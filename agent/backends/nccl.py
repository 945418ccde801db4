"""NCCL, and RCCL, which has the same calls. Names and numbers follow nccl.h.

Its calls may block for ever when a partner fails, and so may its abort. So nothing here has a
deadline or cleans up after an error: the process is killed instead.
"""

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

from fleetbench.plumbing.errors import RunError, UnsupportedError
from fleetbench.schemas.result import Code

_UINT32, _FLOAT32, _SUM = 3, 7, 0
_STREAM = c_void_p(None)  # the default one, where the session's other work goes too
_MOST_DETAIL = 200

Communicator = c_void_p


class NoLibraryError(UnsupportedError):
    """The library is not installed."""


class LinkError(RunError):
    """The library gave up."""


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


class Nccl:
    def __init__(self, name: str, library: Any) -> None:
        self._name, self._library = name, library
        version = c_int()
        self._call("GetVersion", byref(version))
        release = f"{version.value // 10000}.{version.value // 100 % 100}.{version.value % 100}"
        self.code = Code(kernel_id=name, native=True, library_version=f"{name} {release}")

    def new_id(self) -> bytes:
        """What the ranks of one communicator meet by. This process must outlive their joining."""
        made = UniqueId()
        self._call("GetUniqueId", byref(made))
        return bytes(made)

    @contextlib.contextmanager
    def group(self) -> Iterator[None]:
        """The calls within take effect together at its end, as one thread's several ranks need."""
        self._call("GroupStart")
        yield
        self._call("GroupEnd")

    def join(self, unique_id: bytes, ranks: int, rank: int) -> Communicator:
        """For the current GPU. The communicator is ready once the group has ended."""
        made, meeting = Communicator(), UniqueId.from_buffer_copy(unique_id)
        self._call("CommInitRank", byref(made), ranks, meeting, rank)
        return made

    def all_reduce(
        self, communicator: Communicator, source: int, target: int, nbytes: int, is_float: bool
    ) -> None:
        buffers = c_void_p(source), c_void_p(target), c_size_t(nbytes // 4)
        kind = _FLOAT32 if is_float else _UINT32
        self._call("AllReduce", *buffers, kind, _SUM, communicator, _STREAM)

    def exchange(
        self, communicator: Communicator, peer: int, source: int, target: int, nbytes: int
    ) -> None:
        rest = c_size_t(nbytes // 4), _UINT32, peer, communicator, _STREAM
        self._call("Send", c_void_p(source), *rest)
        self._call("Recv", c_void_p(target), *rest)

    def check(self, communicator: Communicator) -> None:
        """Raises LinkError if work under way has failed. The GPU itself would only wait."""
        status = c_int()
        self._call("CommGetAsyncError", communicator, byref(status))
        self._check("a collective", status.value)

    def leave(self, communicator: Communicator) -> None:
        self._call("CommDestroy", communicator)

    def _call(self, function: str, *arguments: Any) -> None:
        self._check(f"nccl{function}", getattr(self._library, f"nccl{function}")(*arguments))

    def _check(self, what: str, status: int) -> None:
        if status:
            words = self._text("ncclGetErrorString", status).partition(" (")[0]
            detail = self._text("ncclGetLastError", None)[:_MOST_DETAIL]
            raise LinkError(f"{what} failed in {self._name.upper()}: {words}: {detail}".strip(": "))

    def _text(self, function: str, argument: int | None) -> str:
        call = getattr(self._library, function)
        call.restype = ctypes.c_char_p
        return str((call(argument) or b"").decode(errors="replace").strip())
