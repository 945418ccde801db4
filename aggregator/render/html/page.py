"""Joins the page's files and its data into one document."""

import base64
import hashlib
import html
from dataclasses import dataclass
from datetime import UTC, datetime
from string import Template

from fleetbench.aggregator.render.html import content, details
from fleetbench.aggregator.render.html.files import read
from fleetbench.aggregator.render.html.packing import dump, tidy
from fleetbench.aggregator.render.html.verdict import SILENCE, Verdict, minute_of, reach
from fleetbench.aggregator.render.text import printable
from fleetbench.aggregator.scope import Shown
from fleetbench.aggregator.store.snapshot import Damage

_SCRIPTS = (
    *("elements", "charts", "data", "view", "search"),
    *("summary", "lists", "lookup", "links", "overview", "trends", "page"),
)


@dataclass(frozen=True)
class Page:
    text: str
    verdict: Verdict
    damaged: tuple[Damage, ...]


def page(shown: Shown) -> Page:
    database, now = shown.database, datetime.now(UTC)
    content.prepare(shown)
    verdict = reach(shown)
    data = content.gather(shown) | {
        "evidence": verdict.evidence,
        "notes": tidy(verdict.notes),
        "damaged": tidy([f"{damage.path}: {damage.cause}" for damage in database.damaged]),
        "is_today": not shown.runs,
        "made_minute": minute_of(now),
        "silence_minutes": SILENCE.total_seconds() / 60,
        "block_devices": details.BLOCK_DEVICES,
        "widest_spread_pct": content.WIDEST_SPREAD_PCT,
    }
    style = read("page.css")
    script = "\n".join(['"use strict";', *(read(f"js/{name}.js") for name in _SCRIPTS)])
    text = Template(read("page.html")).substitute(
        # The browser itself then refuses any request, and any script but ours.
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src {_hash(script)}",
        style=style,
        script=script,
        data=dump(data),
        details="\n".join(details.blocks(database, verdict.evidence["devices"])),
        level=verdict.level,
        headline=html.escape(verdict.headline),
        scope=html.escape(printable(verdict.scope)),
        footer=f"Made by fleetbench at {now:%Y-%m-%d %H:%M}. All times are UTC.",
    )
    return Page(text, verdict, database.damaged)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
