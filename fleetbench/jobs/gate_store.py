"""The gate's way to the fleet's store, which may be large, slow or away.

The gate judges in a scratch store, beside this machine's copy of what people have accepted. The
files of a failure wait in an outbox until the store has them. Both lie in the cache, and only a
child process touches the store itself, so that the gate can give up on it.
"""

import contextlib
import os
import time
from collections.abc import Collection, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from fleetbench.agent.inventory import node_name
from fleetbench.aggregator import decisions, references
from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.errors import ExistsError
from fleetbench.aggregator.store.files import DECISIONS, RESULTS, RUNS, Store
from fleetbench.plumbing import atomic
from fleetbench.plumbing.child import Child
from fleetbench.plumbing.errors import FleetbenchError, InputError, RunError, describe
from fleetbench.plumbing.folders import cache_folder
from fleetbench.schedulers.drainer import CLEAR
from fleetbench.schemas.arrow import DECISION_SCHEMA

# In the copy, beside the decisions that accept a finding:
_SEEN = "seen"  # a file, once the store has been there
_SKIPPED = "skipped"  # an empty file for each other decision, so that it is read only once
_CLEARED = "cleared"  # the decisions on this machine's events that a memory test has cleared


class _Request(NamedTuple):
    outbox: Mapping[str, bytes]
    known_decisions: Collection[str]
    was_seen: bool


class _Reply(NamedTuple):
    new_decisions: Mapping[str, bytes]
    references: bytes | None
    has_other_results: bool
    """If not, what we wrote to may be only the empty folder that the store is mounted on."""


class GateStore(contextlib.AbstractContextManager["GateStore"]):
    def __init__(self, location: str, scratch: Path) -> None:
        """Starts a first exchange, which runs while the GPUs are measured."""
        self.location = location
        self.trouble: str | None = None
        """Why the last exchange failed, if it did."""
        # Even to resolve a path may hang, so the copy goes by the name as it was given.
        whole = location if "://" in location else os.path.abspath(location)  # noqa: PTH100
        folder = cache_folder() / "gate" / xxhash.xxh3_64_hexdigest(os.fsencode(whole))
        self.is_lasting = True
        """False if the cache cannot be written, so that nothing outlives this gate."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            atomic.check_writable(folder)
        except OSError:
            folder, self.is_lasting = scratch / "gate", False
        self._copy, self._outbox = Store(folder / "copy"), Store(folder / "outbox")
        self._child = Child(f"{__name__}:serve", location)
        self._sent: Collection[str] | None = None
        """The files of the request that has no reply yet."""
        self._ask({})

    def __exit__(self, *_: object) -> None:
        self._child.end()

    def fill(self, scratch: Store, patience_s: float) -> None:
        """Gives the scratch store the decisions and references, as they were last read."""
        self.wait(patience_s)
        for name, alias in ((DECISIONS, f"{DECISIONS}/fleet"), (references.FILE, references.FILE)):
            if self._copy.has(name):
                (link := Path(scratch.path(alias))).parent.mkdir(exist_ok=True)
                link.symlink_to(self._copy.path(name))
        # A reboot empties the kernel's log, so whatever that shows after one is new.
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        for name in self._copy.list(_CLEARED):
            rows = parquet.decode(self._copy.read(name), DECISION_SCHEMA)
            if rows["decided_at"][0].as_py().timestamp() > booted_at:
                decisions.record(scratch, "accept", [rows.drop_columns("action")], None, "gate")

    def send(self, scratch: Store, decision_id: str, patience_s: float) -> None:
        """The scratch store's run, and the decision that the gate failed."""
        names = [*scratch.list(RUNS), *scratch.list(RESULTS), f"{DECISIONS}/{decision_id}.parquet"]
        files = {name: scratch.read(name) for name in names}
        try:
            for name, data in files.items():
                self._outbox.create(name, data)
        except RunError:
            self.is_lasting = False
        self.wait(patience_s / 2)
        if self._sent is None:  # else the store has yet to answer our first request
            self._ask(files)
            self.wait(patience_s / 2)

    def wait(self, patience_s: float) -> None:
        """For the reply to the last request."""
        if self._sent is None:
            return
        try:
            reply: _Reply | str = self._child.receive(patience_s)
        except RunError as error:
            self.trouble = self.trouble or f"it {error}"
            return
        sent, self._sent = self._sent, None
        self.trouble = reply if isinstance(reply, str) else None
        if isinstance(reply, _Reply):
            self._take(reply, sent)

    def _ask(self, files: Mapping[str, bytes]) -> None:
        outbox = dict(files)
        # The decision goes last, as it names the run.
        for name in (n for folder in (RUNS, RESULTS, DECISIONS) for n in self._outbox.list(folder)):
            with contextlib.suppress(FileNotFoundError):  # another job's gate has just sent it
                outbox[name] = self._outbox.read(name)
        self._sent = list(outbox)
        known = {*self._copy.list(DECISIONS)}
        known |= {name.removeprefix(f"{_SKIPPED}/") for name in self._copy.list(_SKIPPED)}
        self._child.send(_Request(outbox, known, self._copy.has(_SEEN)))

    def _take(self, reply: _Reply, sent: Collection[str]) -> None:
        if reply.has_other_results:
            self._outbox.discard(*sent)
        with contextlib.suppress(RunError, OSError):  # the next gate reads them again
            for name, data in reply.new_decisions.items():
                self._keep_decision(name, data)
            own = Path(self._copy.path(references.FILE))
            if reply.references is None:
                own.unlink(missing_ok=True)
            else:
                own.parent.mkdir(exist_ok=True)
                atomic.write(own, reply.references)
            if reply.has_other_results and not self._copy.has(_SEEN):
                self._copy.create(_SEEN, b"")

    def _keep_decision(self, name: str, data: bytes) -> None:
        with contextlib.suppress(parquet.DamagedError, parquet.NewerFormatError, ExistsError):
            rows = parquet.decode(data, DECISION_SCHEMA).select(["action", "node"]).to_pylist()
            if any(row["action"] in ("accept", "undo") for row in rows):
                self._copy.create(name, data)
                return
            if {"action": CLEAR, "node": node_name()} in rows:
                self._copy.create(f"{_CLEARED}/{name}", data)
            self._copy.create(f"{_SKIPPED}/{name}", b"")


def serve(link: "Connection[Any, Any]", location: str) -> None:
    """Runs in the child. Answers each request with a reply, or with why the store failed."""
    with contextlib.suppress(EOFError):
        while request := link.recv():
            try:
                link.send(_exchange(Store(location), request))
            except (FleetbenchError, OSError) as error:
                link.send(describe(error))


def _exchange(store: Store, request: _Request) -> _Reply:
    _act_as_owner(store)
    has_results = store.has(RESULTS)
    if request.was_seen and not has_results:
        raise InputError("it has lost its results, and may not be mounted")
    for name, data in request.outbox.items():
        with contextlib.suppress(ExistsError):
            store.create(name, data)
    new = [name for name in store.list_parquet(DECISIONS) if name not in request.known_decisions]
    store.prefetch(new)
    if has_results and request.outbox:
        has_results = any(name not in request.outbox for name in store.list_parquet(RESULTS))
    rates = store.read(references.FILE) if store.has(references.FILE) else None
    return _Reply({name: store.read(name) for name in new}, rates, has_results)


def _act_as_owner(store: Store) -> None:
    """A prolog runs as root, and a folder that root made would lock the store's users out of it."""
    with contextlib.suppress(OSError):  # a bucket, or a store that is new
        root = Path(store.path("")).stat()
        os.umask(~root.st_mode & 0o777)
        if os.geteuid() == 0:
            os.setegid(root.st_gid)
            os.seteuid(root.st_uid)
