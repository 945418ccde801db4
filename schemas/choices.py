"""Finds the nodes, labels, SKUs and GPUs that a user names, in a cluster or in the store."""

import difflib
import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fleetbench.plumbing import hostlist
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.names import Names, as_names
from fleetbench.plumbing.text import abridge, read_text

FLAGS = {
    "nodes": "--node",
    "labels": "--label",
    "skus": "--sku",
    "gpus": "--gpu",
    "exclude": "--exclude",
}
_NOUNS = {
    "nodes": "node",
    "labels": "label",
    "skus": "SKU",
    "gpus": "device",
    "exclude": "node or device",
}
_MOST_NAMES_SHOWN = 6
_SHORTEST_START = 4  # of an id; anything shorter is more likely a mistyped index


class Card(NamedTuple):
    """All that a device may be called by."""

    node: str | None
    device_id: str
    skus: Sequence[str | None]
    slot: int | None
    """Its index on the node."""
    pci_bus_id: str | None
    serial: str | None = None
    labels: Mapping[str, str] | None = None
    """Its node's."""
    is_unseen: bool = False
    """Only its node is known, so it may turn out to be any device."""

    @property
    def aliases(self) -> Iterator[str]:
        places = [] if self.slot is None else [str(self.slot)]
        if address := self.pci_bus_id:
            # As Linux, nvidia-smi and lspci print it.
            places += [address, f"0000{address}", address.removeprefix("0000:")]
        yield from places
        yield from (f"{self.node}/{place}" for place in places)
        if self.serial:
            yield self.serial


class Chosen(NamedTuple):
    device_ids: set[str]
    absent: list[str]
    """Members of a range, such as gpu7 of gpu[1-16], that name nothing."""


@dataclass(frozen=True)
class Choices:
    """A device is chosen if it passes every kind of choice that is given.

    A choice is a list of names, hostlists and globs, matched whole and in any letter case, or
    `@file` for a file of them. Files are read at once.
    """

    nodes: Sequence[str] = ()
    exclude: Sequence[str] = ()
    """Nodes or devices."""
    skus: Sequence[str] = ()
    """As the catalogue or the driver spells them."""
    gpus: Sequence[str] = ()
    labels: Sequence[str] = ()
    """As KEY=VALUE. Each key is a kind of choice of its own."""

    def __post_init__(self) -> None:
        for name, flag in FLAGS.items():
            object.__setattr__(self, name, tuple(_with_files_read(getattr(self, name), flag)))
        _by_key(self.labels)  # refuses a bad one before any cluster starts

    @property
    def flags(self) -> list[str]:
        return [flag for name, flag in FLAGS.items() if getattr(self, name)]

    def among(
        self, cards: Sequence[Card], other_nodes: Iterable[str] = (), is_whole: bool = True
    ) -> Chosen:
        """A node with no card may be named too.

        A choice that matches nothing is an InputError, if the cards are the whole fleet's.
        """
        chosen, absent = {card.device_id for card in cards}, []
        unseen = {card.device_id for card in cards if card.is_unseen}
        for kind, patterns in self._kinds():
            directory = _Directory(kind, cards, other_nodes)
            may_match = unseen if kind in ("skus", "gpus") else set()
            found = may_match | directory.find(patterns, must_match=is_whole and not may_match)
            chosen = chosen - found if kind == "exclude" else chosen & found
            absent += [] if kind == "exclude" else directory.absent
        if is_whole and self.flags and not chosen:
            raise InputError(f"no device is left after {' and '.join(self.flags)}")
        return Chosen(chosen, absent)

    def _kinds(self) -> Iterator[tuple[str, Sequence[str]]]:
        for kind in FLAGS:
            if kind == "labels":
                yield from ((kind, pairs) for pairs in _by_key(self.labels))
            elif patterns := getattr(self, kind):
                yield kind, patterns


def _by_key(labels: Sequence[str]) -> list[list[str]]:
    """In `rack=r1,r2`, a value with no key has the key before it."""
    pairs: defaultdict[str, list[str]] = defaultdict(list)
    for entry in labels:
        key = ""
        for item in hostlist.split(entry, ",") or [entry]:
            own_key, value = item.split("=", 1) if "=" in item else ("", item)
            if not (key := own_key.strip() or key):
                raise InputError(f"--label {entry!r} is not like KEY=VALUE")
            pairs[key.casefold()].append(f"{key}={value.strip()}")
    return list(pairs.values())


def _with_files_read(given: Names, flag: str) -> Iterator[str]:
    for entry in as_names(given):
        if not entry.startswith("@"):
            yield entry.strip()
            continue
        text = read_text(Path(entry[1:]).expanduser(), f"{flag} file")
        listed = [name for line in text.splitlines() if (name := line.partition("#")[0].strip())]
        if not listed and flag != "--exclude":
            raise InputError(f"{flag} file {entry[1:]} lists nothing")
        yield from listed


class _Directory:
    """The names that one kind of choice takes, each with the ids of its devices."""

    def __init__(self, kind: str, cards: Sequence[Card], other_nodes: Iterable[str]) -> None:
        self._kind = kind
        self.absent: list[str] = []
        self._ids: defaultdict[str, set[str]] = defaultdict(set)
        self._spellings: dict[str, str] = {}
        """Of the names that globs and hints cover, which aliases are not among."""
        self._devices: list[str] = []
        for name in other_nodes if kind in ("nodes", "exclude") else ():
            self._add(name)
        for card in cards:
            if kind in ("nodes", "exclude"):
                self._add(card.node, card.device_id)
            if kind == "labels":
                for key, value in (card.labels or {}).items():
                    self._add(f"{key}={value}", card.device_id)
            if kind == "skus":
                for sku in card.skus:
                    self._add(sku, card.device_id)
            if kind in ("gpus", "exclude"):
                self._add(card.device_id, card.device_id)
                self._devices.append(card.device_id)
                for alias in card.aliases:
                    self._ids[alias.casefold()].add(card.device_id)

    def _add(self, name: str | None, *device_ids: str) -> None:
        if name:
            self._ids[name.casefold()].update(device_ids)
            self._spellings.setdefault(name.casefold(), name)

    def find(self, patterns: Iterable[str], must_match: bool) -> set[str]:
        separators = "," if self._kind in ("skus", "labels") else r",\s"  # those may hold spaces
        found: set[str] = set()
        for pattern in patterns:
            is_name = pattern.casefold() in self._ids
            for item in [pattern] if is_name else hostlist.split(pattern, separators) or [pattern]:
                names = self._names_for(item.casefold())
                if must_match and not names:
                    raise InputError(
                        f"{FLAGS[self._kind]} {item!r} matches no {_NOUNS[self._kind]}"
                        + self._hint(item.casefold())
                    )
                found.update(*(self._ids[name] for name in names))
        return found

    def _names_for(self, item: str) -> list[str]:
        if item in self._ids:
            return [item]
        if self._devices and re.fullmatch(r"[0-9]{1,3}-[0-9]{1,3}", item):
            item = f"[{item}]"
        if (members := hostlist.expand(item)) == [item]:
            return self._glob(item) or self._by_start(item)
        hits = {member: self._glob(member) for member in members}
        if not any(hits.values()):
            # Slurm never prints gpu[12], which as a glob is gpu1 and gpu2.
            return self._glob(item) if len(members) == 1 else []
        self.absent += (m for m, names in hits.items() if not names and not _is_glob(m))
        return [name for names in hits.values() for name in names]

    def _glob(self, item: str) -> list[str]:
        if item in self._ids:
            return [item]
        return fnmatch.filter(self._spellings, item) if _is_glob(item) else []

    def _by_start(self, start: str) -> list[str]:
        starts = (start, f"gpu-{start}")
        ids = [each for each in self._devices if each.casefold().startswith(starts)]
        if len(start) < _SHORTEST_START or not ids:
            return []
        if len(ids) > 1:
            shown = abridge(ids, _MOST_NAMES_SHOWN)
            raise InputError(f"{FLAGS[self._kind]} {start!r} fits {len(ids):,} devices: {shown}")
        return [ids[0].casefold()]

    def _hint(self, item: str) -> str:
        if not self._spellings:
            return ": there is none"
        near = [name for name in self._spellings if item and name.startswith(item)]
        if near := near or difflib.get_close_matches(item, self._spellings, n=1):
            return f"; did you mean {self._spellings[near[0]]!r}?"
        return f"; known: {abridge(list(self._spellings.values()), _MOST_NAMES_SHOWN)}"


def _is_glob(item: str) -> bool:
    return bool(re.search(r"[*?\[]", item))
