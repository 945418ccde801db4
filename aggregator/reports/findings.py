"""The verdict: what `findings` holds, and what could not be measured. All reports share it."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

from fleetbench.aggregator.database import Database, Rows
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import unknown
from fleetbench.plumbing.text import plural

POWER_LIMIT = "power_limit"
FAIL = "fail"
VERDICTS = (FAIL, "incomplete", "pass")


@dataclass(frozen=True)
class Judgement:
    rows: Rows = field(hash=False)
    """Of the report's own view: `findings`, `regressions` or `nodes`."""
    ok: bool
    devices: int
    """How many have a verified result to judge."""
    notes: tuple[str, ...] = ()
    """What is no finding and should be known, such as too little data."""
    findings: Rows = field(default_factory=Rows, hash=False)
    gaps: Rows = field(default_factory=Rows, hash=False)
    """A row for each device that was due and was not measured, with its `status` and `reason`."""

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.rows.damaged


def has_failure(findings: Rows) -> bool:
    return any(row["severity"] == FAIL for row in findings)


def findings_report(database: Database, run_id: str | None = None) -> Judgement:
    """Of all devices, or of those in one run."""
    counts = _count(database, run_id)
    found = database.fetch(
        f"FROM findings WHERE {_in_run(run_id, 'device_id')} ORDER BY rowid", **_parameters(run_id)
    )
    gaps = database.fetch(
        f"""SELECT DISTINCT ON (device_id) node, device_id, status, reason FROM gaps
            WHERE {_in_run(run_id, "device_id")} ORDER BY status, reason, node, device_id""",
        **_parameters(run_id),
    )
    is_well = bool(counts["devices"]) and not (has_failure(found) or gaps or found.damaged)
    said = (*database.scope_notes, *_notes(counts))
    return Judgement(found, is_well, counts["devices"], said, found, gaps)


def regression_report(database: Database, run_id: str | None = None) -> Judgement:
    judged = findings_report(database, run_id)
    rows = database.fetch(
        f"""FROM regressions
            WHERE {_in_run(run_id, "device_id")} OR kind = 'fleet' AND {_in_run(run_id, "sku")}
            ORDER BY rowid""",
        **_parameters(run_id),
    )
    return replace(judged, rows=rows)


def node_report(database: Database, verdicts: Sequence[str] = VERDICTS) -> Judgement:
    """`ok` covers the nodes of the other verdicts too."""
    judged = findings_report(database)
    rows = database.fetch(
        """FROM nodes WHERE verdict IN $verdicts
           ORDER BY list_position(['fail', 'incomplete'], verdict), failing DESC, node""",
        verdicts=list(verdicts),
    )
    return replace(judged, rows=rows)


def notes(database: Database) -> tuple[str, ...]:
    return (*database.scope_notes, *_notes(_count(database, None)))


def _in_run(run_id: str | None, column: str, of_result: str | None = None) -> str:
    in_run = f"SELECT {of_result or column} FROM results WHERE run_id = $run_id"
    return "true" if run_id is None else f"{column} IN ({in_run})"


def _parameters(run_id: str | None) -> dict[str, str]:
    """Those that `_in_run` uses."""
    return {} if run_id is None else {"run_id": run_id}


def _count(database: Database, run_id: str | None) -> dict[str, int]:
    """Of the devices with a verified result, and of those among them with too little data."""
    check_peer_by(database.peer_by, database)
    (counts,) = database.fetch(
        f"""WITH each_device AS (
                SELECT count(is_slow) > 0 AS has_past,
                    count(is_slow_for_its_peers) > 0 AS has_peers,
                    bool_or(is_judged) AS any_judged, bool_and(is_judged) AS all_judged
                FROM series_status WHERE {_in_run(run_id, "device", "hash(device_id)")}
                GROUP BY device
            )
            SELECT count(*) AS devices,
                count(*) FILTER (NOT any_judged) AS unjudged,
                count(*) FILTER (any_judged AND NOT all_judged) AS partly,
                count(*) FILTER (any_judged AND NOT has_past AND NOT has_peers) AS neither,
                count(*) FILTER (NOT has_past AND has_peers) AS no_past,
                count(*) FILTER (has_past AND NOT has_peers) AS no_peers
            FROM each_device""",
        **_parameters(run_id),
    )
    return counts


def _notes(counts: dict[str, int]) -> Iterator[str]:
    needs = "which takes earlier results, 3 like devices or a reference rate"
    wordings = {
        "unjudged": f"Too little data to judge the speed of {{}}, {needs}.",
        "partly": f"Too little data to judge some cases of {{}}, {needs}.",
        "neither": "Only reference rates could judge {}, with few earlier results and no peers.",
        "no_past": "The history check did not run on {}, with too few earlier results.",
        "no_peers": "The peer check did not run on {}, with under 3 like devices.",
    }
    for name, wording in wordings.items():
        if counts[name]:
            yield wording.format(plural(counts[name], "device"))


def check_peer_by(
    keys: Sequence[str], past: Database | None, labels: Set[str] = frozenset()
) -> None:
    """Refuses a key that is neither among `labels` nor on any stored device."""
    known = {POWER_LIMIT, *labels}
    if past is not None and set(keys) - known:
        rows = past.fetch("SELECT DISTINCT unnest(map_keys(labels)) AS name FROM labelled")
        known |= {row["name"] for row in rows}
    if wrong := set(keys) - known:
        raise unknown("label for --peer-by", min(wrong), sorted(known))
