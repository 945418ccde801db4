"""Reads nvbandwidth's text and JSON: its one-way copies by the copy engine."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fleetbench.aggregator.importers.base import Measurement, Options, require
from fleetbench.aggregator.importers.links.printouts import Card, Part, Printout, address_in, parts
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.ops.host_copy import Direction, HostCopy
from fleetbench.schemas.ops.links import PeerCopy
from fleetbench.schemas.result import LinkKind, ReasonCode, Status

SOURCE = "nvbandwidth"
# Copies by kernel spread by a third on sound cards, and those in both directions share their links.
_READ, _WRITE = "device_to_device_memcpy_read_ce", "device_to_device_memcpy_write_ce"
_HOST_COPIES = {
    "host_to_device_memcpy_ce": Direction.TO_DEVICE,
    "device_to_host_memcpy_ce": Direction.TO_HOST,
}
_HEADINGS = tuple(map(re.compile, ("nvbandwidth Version", r"^\s*Device 0: ")))
_JSON_START = re.compile(r'\{\s*"nvbandwidth"\s*:')
_DEVICE = re.compile(r"([0-9]{1,3}): +(.+?)(?: \(([0-9a-fA-F:.]{10,})\))?(?:: \((\S+)\))?")
_CELL = r"(?:[0-9]{1,9}\.[0-9]+|N/A)"
_MISMATCH = "Invalid value when checking the pattern"
_FAILURE = re.compile(r"^\W*(?:ERROR|Error)\b.*|.*\[(?:CUDA|NVML)_ERROR.*|ASSERT in .*", re.M)
# What 16 lanes carry at most, in GB/s, by the first architecture to have each generation of PCIe.
_PCIE_RATES = ((90, 64), (80, 32), (0, 16))


class _Test(NamedTuple):
    name: str
    matrix: Sequence[Sequence[str]]
    is_waived: bool
    error: str | None


class _Log(NamedTuple):
    line: int
    node: str | None
    devices: Sequence[str]
    driver: str | None
    tests: Sequence[_Test]
    text: str


def matches(text: str) -> bool:
    if "_memcpy_" in text and re.search(r"Running \w+_memcpy_", text):
        return True
    return "nvbandwidth Version" in text or (SOURCE in text and bool(_JSON_START.search(text)))


def read(text: str, path: str, options: Options) -> Iterator[Printout]:
    logs = [*_json_logs(text, path), *map(_text_log, parts(text, *_HEADINGS))]
    if not logs:
        raise InputError(f"{path}: its output of nvbandwidth lacks the lines `Device 0: ...`")
    return (_printout(log, path, options) for log in logs)


def _text_log(part: Part) -> _Log:
    head, *sections = re.split(r"\b(Running|Waiving(?: testcase)?) (\w+_\w+)\.", part.text)
    tests = []
    for verb, name, body in zip(*[iter(sections)] * 3, strict=True):
        rows = re.findall(rf"^\s*[0-9]+((?:[ \t]+{_CELL})+)", body, re.M)
        is_waived = verb != "Running" or (not rows and "Waived" in body)
        error = _FAILURE.search(body)
        tests.append(_Test(name, [row.split() for row in rows], is_waived, error and error[0]))
    host = re.search(r"^\s*([\w.-]+)[ \t]*\n\s*Device 0: ", head, re.M)
    driver = re.search(r"^\s*Driver Version: *(\S+)", head, re.M)
    devices = re.findall(r"^\s*Device ([0-9]+: .*\S)", head, re.M)
    node = host[1] if host else None if (part.label or "").isdigit() else part.label
    return _Log(part.line, node, devices, driver and driver[1], tests, part.text)


def _json_logs(text: str, path: str) -> Iterator[_Log]:
    """A failed check is printed before its JSON."""
    end = 0
    for start in _JSON_START.finditer(text):
        line, before = text.count("\n", 0, start.start()) + 1, end
        try:
            whole, end = json.JSONDecoder().raw_decode(text, start.start())
            log = whole[SOURCE]
            tests = [_json_test(each, log.get("error")) for each in log.get("testcases") or ()]
            devices = list(map(str, log.get("GPU Device list") or ()))
            node, driver = (
                log.get(key) and str(log[key]) for key in ("Hostname", "Driver Version")
            )
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: broken JSON: {error.msg}") from None
        except (AttributeError, KeyError, TypeError, RecursionError):
            raise InputError(f"{path}, line {line}: not the JSON that nvbandwidth prints") from None
        yield _Log(line, node, devices, driver, tests, text[before:end])


def _json_test(test: Mapping[str, Any], last_error: object) -> _Test:
    matrix = [list(map(str, row)) for row in test.get("bandwidth_matrix") or ()]
    status = str(test.get("status"))
    error = test.get("error") or last_error or (status.lower() == "error" and "nvbandwidth failed")
    return _Test(str(test["name"]), matrix, status == "Waived", str(error) if error else None)


def _printout(log: _Log, path: str, options: Options) -> Printout:
    cards = _cards(log, path, options)
    if not cards:
        if _MISMATCH in log.text:  # leaving it out would clear its GPUs
            raise InputError(f"{path}, line {log.line}: a copy was wrong, but no GPUs are listed")
        return Printout(notes=[f"left out the output at line {log.line}, as it lists no GPUs"])
    shared = {"source": SOURCE, "driver_version": log.driver}
    # The log gives no size, but says when it is too small for the full rate.
    of_links = {"op": str(PeerCopy.op), "link_round": 1}
    of_links["link_bytes"] = 0 if "smaller than the default" in log.text else None
    measurements: list[Measurement] = []
    tests, others = {test.name: test for test in log.tests}, []
    if _MISMATCH in log.text:  # which ends the program
        name = tests.popitem()[0] if tests else "a test"
        measurements += _mismatch(log.line, name, cards, shared, of_links)
    for name, test in tests.items():
        if name in (_READ, _WRITE):
            measurements += _peer_copies(log.line, test, cards, shared | of_links)
        elif direction := _HOST_COPIES.get(name):
            case_id = HostCopy(direction=direction).id
            for at, card in enumerate(cards):
                rate, outcome = _cell(test, 0, at)
                columns = shared | outcome | {"case_id": case_id, "impl": SOURCE}
                measurements.append(card.measurement(log.line, rate, **columns))
        elif not test.is_waived:
            others.append(name)
    notes = [f"left out {plural(len(others), 'other test')}: {abridge(others, 2)}"] * bool(others)
    if any(test.is_waived for name, test in tests.items() if name in (_READ, _WRITE)):
        notes.append(f"{cards[0].node} has no peer access, so its peer copies were waived")
    return Printout(measurements, notes)


def _cards(log: _Log, path: str, options: Options) -> list[Card]:
    cards: list[Card] = []
    for text in log.devices:
        device = _DEVICE.fullmatch(text.strip())
        if not device or int(device[1]) != len(cards):
            raise InputError(f"{path}, line {log.line}: {text!r} is not GPU {len(cards)} of a list")
        if not (node := device[4] or log.node):
            require(options, path, "the log names no node", "node")
        address, sku = address_in(device[3] or ""), options.catalogue.identify(device[2])
        cards.append(Card(str(node or options.node), len(cards), address, sku))
    return cards


def _cell(test: _Test, row: int, column: int) -> tuple[float | None, dict[str, Any]]:
    cell = next(iter(test.matrix[row][column:]), None) if row < len(test.matrix) else None
    if cell and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", cell) and float(cell):
        return float(cell), {"status": Status.OK}
    if cell or test.is_waived:  # older versions print 0.00 for N/A
        return None, {"status": Status.UNSUPPORTED, "reason": "no peer access"}
    if test.error:
        outcome = {"reason": test.error.strip(), "reason_code": ReasonCode.LINK_ERROR}
        return None, outcome | {"status": Status.ERROR}
    return None, {"status": Status.PENDING, "reason": f"the log ends in {test.name}"}


def _peer_copies(
    line: int, test: _Test, cards: Sequence[Card], shared: Mapping[str, Any]
) -> Iterator[Measurement]:
    """A row's GPU does the work. So in the read test data goes to it, against the printed arrow."""
    is_read = test.name == _READ
    for source, target in itertools.permutations(cards, 2):
        row, column = (target, source) if is_read else (source, target)
        rate, outcome = _cell(test, row.number, column.number)
        yield source.measurement(
            line,
            rate,
            case_id=f"{PeerCopy.op}-shift{(target.number - source.number) % len(cards)}",
            impl=f"{SOURCE}-{'read' if is_read else 'write'}",
            gpu_index=source.number,
            partner_ids=[target.id],
            link_kind=rate and _kind(source, rate),
            **outcome,
            **shared,
        )


def _kind(card: Card, rate: float) -> LinkKind:
    """The log does not say, but only a bridge carries more than the card's PCIe link."""
    number = re.fullmatch(r"sm_([0-9]+)", card.sku.arch or "")
    most = next(most for first, most in _PCIE_RATES if not number or int(number[1]) >= first)
    return card.board_links or (LinkKind.NVLINK if rate > most else LinkKind.PCIE)


def _mismatch(
    line: int, name: str, cards: Sequence[Card], shared: dict[str, Any], of_links: dict[str, Any]
) -> Iterator[Measurement]:
    """The log does not say between which GPUs, so all of them are the members of one try."""
    columns = shared | {"impl": SOURCE, "status": Status.WRONG}
    columns["reason"] = f"a copy in {name} did not match its source"
    for card in cards:
        if others := [other.id for other in cards if other != card]:
            own = of_links | {"case_id": str(PeerCopy.op), "partner_ids": others}
        else:
            own = {"case_id": HostCopy().id}
        yield card.measurement(line, None, **columns | own)
