"""Reads text files, TOML and durations, and formats sizes, counts and times."""

import re
import tomllib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from fleetbench.plumbing.errors import InputError

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def read_text(path: Path, what: str, max_bytes: int | None = None) -> str:
    """Reads UTF-8, or UTF-16 with a byte-order mark. `what` names the file in errors."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes and max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {what} {path}: {error.strerror}") from None
    if max_bytes and len(data) > max_bytes:
        raise InputError(f"{what} {path} is over the limit of {format_bytes(max_bytes)}")
    return decode_text(data, f"{what} {path}")


def decode_text(data: bytes, source: str) -> str:
    import webencodings  # nodes load this module, but read no user's file and lack the library

    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{source}, line {line}: not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def without_colours(text: str) -> str:
    """What a program printed, less a terminal's colour codes and padding with NUL."""
    return re.sub(r"\x1b\[[0-9;]*m|\x00", "", text)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # a huge integer, or very deep nesting
        raise InputError(f"{source} is not valid TOML: {error}") from None


def parse_duration(value: object, what: str) -> float:
    """Seconds, from a bare number of them or from text such as `90s`, `10m`, `2h` or `7d`."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([smhd]?)", str(value).strip().lower())
    if not match:
        raise InputError(f"{what} {value!r} is not a duration, such as 90s, 10m, 2h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


def format_bytes(count: int) -> str:
    for unit, size in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:,} bytes"


def abridge(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_minute(utc: datetime) -> str:
    return f"{utc:%Y-%m-%d %H:%M}Z"


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
