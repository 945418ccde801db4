"""A card's faults in the kernel's log, which is the only record of those from before a run."""

import contextlib
import functools
import os
import re
import time
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path

from fleetbench.schemas.result import Telemetry

LOG = Path("/dev/kmsg")

# What each driver writes, and the event that it stands for in aggregator/sql/data/xid_table.sql.
# SLOT is the card's PCI address without its function.
_EVENTS = {
    "nvidia": {
        r"NVRM: Xid \((?:PCI:)?SLOT[^)]*\): ([0-9]{1,9})": r"xid_\1",  # MIG adds " GPU-I:05"
        r"NVRM: (?:The NVIDIA )?GPU (?:at )?SLOT\..*fallen off the bus": "xid_79",
        # The address is an NVSwitch's, and every card of the node has links to every switch.
        r"SXid \(PCI:[^)]*\): [0-9]+, Fatal": "sxid",
    },
    "amd": {
        r"amdgpu SLOT\..* GPU reset begin": "gpu_reset",
        r"amdgpu SLOT\..* ring \S+ timeout, signaled": "ring_timeout",
        r"amdgpu SLOT\..* MES\S* (?:failed to respon|might be in unrecoverable)": "mes_failure",
    },
}
_MICROSECONDS = re.compile(r"[0-9]+,[0-9]+,([0-9]{1,16}),")  # after a record's level and number
_RECORD_BYTES = 8192  # a shorter buffer makes the read fail
_MOST_REPEATS = 50  # a faulty program can log thousands


class KernelLog:
    def __init__(self, vendor: str, pci_bus_id: str) -> None:
        slot = re.escape(pci_bus_id.partition(".")[0])
        self._events = {
            re.compile(line.replace("SLOT", slot)): event for line, event in _EVENTS[vendor].items()
        }
        self._has_xids = vendor == "nvidia"
        self._booted_at = time.time() - time.monotonic()
        self._times: defaultdict[str, deque[int]] = defaultdict(
            functools.partial(deque, maxlen=_MOST_REPEATS)
        )
        self._descriptor = None
        with contextlib.suppress(OSError):  # most containers, and users other than root
            self._descriptor = os.open(LOG, os.O_RDONLY | os.O_NONBLOCK)

    def added_to(self, reading: Telemetry) -> Telemetry:
        """The reading with all that the log has held, if the log can be read."""
        if self._descriptor is None:
            return reading
        for line in new_lines(self._descriptor):
            for pattern, event in self._events.items():
                if found := pattern.search(line):
                    self._times[found.expand(event)].append(self._time_of(line))
        logged = sorted((at, event) for event, times in self._times.items() for at in times)
        events = tuple(event for _, event in logged)
        xids = sorted(int(each.removeprefix("xid_")) for each in events if each.startswith("xid_"))
        return replace(
            reading,
            logged_events=events,
            logged_times=tuple(at for at, _ in logged),
            logged_xids=tuple(xids) if self._has_xids else None,
        )

    def _time_of(self, line: str) -> int:
        stamp = _MICROSECONDS.match(line)
        return round(self._booted_at + (int(stamp[1]) / 1e6 if stamp else 0))


def new_lines(descriptor: int) -> list[str]:
    records = []
    # The read ends with EAGAIN, or with EPIPE if records were overwritten. The next goes on.
    with contextlib.suppress(OSError):
        while record := os.read(descriptor, _RECORD_BYTES):
            records.append(record)
    return b"".join(records).decode(errors="replace").splitlines()
