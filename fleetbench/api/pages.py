"""Reports that others read from a file: the HTML page, and metrics for Prometheus."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from fleetbench.aggregator.render.html.page import Page, page
from fleetbench.aggregator.render.prometheus import REPORTS, metrics
from fleetbench.api import defaults
from fleetbench.api.names import Names
from fleetbench.api.reading import Location, open_database
from fleetbench.schemas.errors import InputError, RunError


def html_report(
    store: Location | None = None,
    *,
    max_age: str | float = defaults.MAX_AGE,
    peer_by: Names = None,
) -> str:
    """The state of the fleet as one web page, which needs no network."""
    return html_page(store, max_age, peer_by).text


def html_page(store: Location | None, max_age: str | float, peer_by: Names) -> Page:
    with open_database(store, max_age, peer_by) as database:
        return page(database)


def prometheus(
    store: Location | None = None,
    what: str | Collection[str] = REPORTS,
    *,
    max_age: str | float = defaults.MAX_AGE,
    peer_by: Names = None,
) -> str:
    """The reports "coverage", "regressions" or both, in Prometheus's text format."""
    with open_database(store, max_age, peer_by) as database:
        return metrics(database, [what] if isinstance(what, str) else what)


def check_target(path: Location) -> None:
    """Refuses a file that cannot be written, before the work that would fill it."""
    target = _resolve(path)
    try:
        if target.is_dir():
            raise InputError(f"cannot write {path}: it is a folder; name a file")
        if not _is_stream(path):
            with _aside(target) as aside:
                aside.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_whole(path: Location, text: str) -> None:
    """A web server or a collector sees the old file or the new one, never a part."""
    target = _resolve(path)
    try:
        if _is_stream(path):
            Path(path).write_text(text, encoding="utf-8")
            return
        with _aside(target) as aside:
            aside.write_text(text, encoding="utf-8")
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, aside)
            aside.replace(target)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def _resolve(path: Location) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (never raises)


def _is_stream(path: Location) -> bool:
    """Such as /dev/stdout, which a rename would replace."""
    return Path(path).is_char_device() or Path(path).is_fifo()


@contextlib.contextmanager
def _aside(target: Path) -> Iterator[Path]:
    aside = target.with_name(f".fleetbench-{secrets.token_hex(4)}.tmp")
    try:
        yield aside
    finally:
        with contextlib.suppress(OSError):
            aside.unlink()
