"""Joins the page's files and its data into one document."""

import base64
import hashlib
import html
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from string import Template

from fleetbench.aggregator.render.html.content import gather
from fleetbench.aggregator.render.html.packing import dump
from fleetbench.aggregator.render.html.verdict import Verdict
from fleetbench.aggregator.scope import Shown
from fleetbench.aggregator.store.snapshot import Damage

_SCRIPTS = ("elements", "charts", "data", "view", "lists", "lookup", "overview", "page")


@dataclass(frozen=True)
class Page:
    text: str
    verdict: Verdict
    damaged: tuple[Damage, ...]


def page(shown: Shown) -> Page:
    verdict, data = gather(shown)
    style = _read("page.css")
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    text = Template(_read("page.html")).substitute(
        # The browser itself then refuses any request, and any script but ours.
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src {_hash(script)}",
        style=style,
        script=script,
        data=dump(data),
        level=verdict.level,
        headline=html.escape(verdict.headline),
        detail=html.escape(verdict.detail),
        footer=f"Made by fleetbench at {datetime.now(UTC):%Y-%m-%d %H:%M}. All times are UTC.",
    )
    return Page(text, verdict, shown.database.damaged)


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
