"""Runs the files in sql/. Each makes one step: a view, table or macro that has the file's name.

A step is made when a query first needs it. DuckDB says which one that is, by failing to find it.
"""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from typing import TypeVar

import duckdb

from fleetbench.aggregator.connection import keep_ctrl_c
from fleetbench.aggregator.sources import constant
from fleetbench.schemas import ops
from fleetbench.schemas.case import GB_PER_S
from fleetbench.schemas.dtypes import DType

Answer = TypeVar("Answer")

_FOLDER = resources.files(__package__) / "sql"
RULES = _FOLDER / "rules"
# The public views. Their columns are a promise to users.
VIEWS = (
    *("results", "decisions", "runs", "run_coverage", "latest_results", "coverage"),
    *("devices", "standings", "findings", "regressions", "nodes", "pairs", "incidents"),
)
# Dozens of steps read these two views, and DuckDB plans a view anew each time that it is named.
_LOADED = ("results", "counted")
# These rules take long to plan, and find nothing in a store that has none of these rows.
_NEEDS = {
    "bad_links": "results WHERE link_round > 0",
    "growing_counters": "counting_devices",
    "weak_ports": "device_facts WHERE ports IS NOT NULL",
}
# What a rule may give. The first eight it must.
_RULE_COLUMNS = {
    **dict.fromkeys(("device_id", "kind", "severity", "action", "cause_code", "cause"), "TEXT"),
    **{"run_id": "TEXT", "measured_at": "TIMESTAMPTZ", "since": "TIMESTAMPTZ"},
    **{"comparison_key": "UBIGINT", "unit": "TEXT", "samples": "BIGINT"},
    **dict.fromkeys(("observed", "expected", "threshold"), "DOUBLE"),
    **{"is_state": "BOOLEAN", "clean_at": "TIMESTAMPTZ"},
}
# Parsing takes a tenth of a small store's time, so all tries and all databases share it.
_parsed: dict[str, duckdb.Statement] = {}


class Steps:
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        sources: Mapping[str, str],
        loads_results: bool = False,
        makes_every_rule: bool = False,
    ) -> None:
        self._connection, self._loads_results = connection, loads_results
        self._makes_every_rule = makes_every_rule
        self.made: list[str] = []
        """The names of the steps so far, each after those that it reads."""
        connection.execute(preamble(sources))

    def run(self, query: Callable[[], Answer]) -> Answer:
        """Tries the query until every step that it reads has been made."""
        while True:
            try:
                with keep_ctrl_c():
                    return query()
            except duckdb.CatalogException as error:
                name = (missing_name(error) or "").lower()
                if name not in definitions() or name in self.made:
                    raise
            self._make(name)

    def make_public_views(self) -> None:
        for name in VIEWS:
            source = "pairs('', '')" if name == "pairs" else name
            self.run(functools.partial(self._connection.execute, f"FROM {source} LIMIT 0"))

    def _make(self, name: str) -> None:
        sql = definitions()[name]
        if name in _LOADED and self._loads_results:
            sql = sql.replace("CREATE VIEW", "CREATE TABLE")
        if name == "rule_rows":
            sql = _union_of(self._make_rules())
        if sql not in _parsed:
            (_parsed[sql],) = self._connection.extract_statements(sql)
        self.run(lambda: self._connection.execute(_parsed[sql]))
        self.made.append(name)

    def _make_rules(self) -> list[str]:
        """Ahead of their union, which would plan all the earlier ones again for each it lacks."""
        rules = [rule for rule in _rules() if self._makes_every_rule or self._may_find(rule)]
        for rule in rules:
            if rule not in self.made:
                self._make(rule)
        return rules

    def _may_find(self, rule: str) -> bool:
        if rule not in _NEEDS:
            return True
        sql = f"SELECT 1 FROM {_NEEDS[rule]} LIMIT 1"
        return bool(self.run(lambda: self._connection.execute(sql).fetchall()))


def missing_name(error: Exception) -> str | None:
    """The table or table macro that DuckDB could not find, if that is the error."""
    found = re.match(
        r'Catalog Error: Table (?:Function )?with name "?(.+?)"? does not exist', str(error)
    )
    return found[1] if found else None


@functools.cache
def definitions() -> dict[str, str]:
    """The SQL of each step, by its name."""
    folders = (each for each in _FOLDER.iterdir() if each.is_dir() and each.name != "macros")
    steps = {
        file.name.removesuffix(".sql"): file.read_text(encoding="utf-8")
        for folder in (*folders, RULES)
        for file in folder.iterdir()
        if file.name.endswith(".sql")
    }
    return steps | {"rule_rows": _union_of(_rules())}


def preamble(sources: Mapping[str, str]) -> str:
    """What the steps build on: a view of each source, and the macros."""
    views = (f"CREATE VIEW {name} AS {sql};" for name, sql in sources.items())
    files = (_FOLDER / "macros" / name for name in ("thresholds.sql", "common.sql"))
    macros = (_passive_macro(), *(file.read_text("utf-8") for file in files), *_unit_macro())
    return "\n".join([*views, "", *macros])


def _rules() -> list[str]:
    return sorted(file.name[:-4] for file in RULES.iterdir() if file.name.endswith(".sql"))


def _union_of(rules: list[str]) -> str:
    nulls = ", ".join(f"NULL::{type} AS {name}" for name, type in _RULE_COLUMNS.items())
    typed = ", ".join(f"{name}::{type} AS {name}" for name, type in _RULE_COLUMNS.items())
    rest = "".join(f"\n    UNION ALL BY NAME FROM {name}" for name in rules)
    return (
        f"CREATE VIEW rule_rows AS SELECT {typed} FROM (\n    SELECT {nulls} WHERE false{rest}\n);"
    )


def _passive_macro() -> str:
    """`is_passive` says whether a row's operation only reads sensors."""
    passive = ", ".join(constant(op) for op, kind in ops.operations().items() if kind.is_passive)
    return f"CREATE MACRO is_passive(op) AS op IS NOT NULL AND op IN ({passive});"


def _unit_macro() -> Iterator[str]:
    """The lines of `unit_of`, which names the unit of a row's rate."""
    yield "CREATE MACRO unit_of(op, dtype) AS CASE"
    for op, kind in ops.operations().items():
        is_op = f"op = {constant(op)}"
        usual = kind.unit_for(None)
        for dtype in DType:
            if (unit := kind.unit_for(dtype)) and unit != usual:
                yield f"    WHEN {is_op} AND dtype = '{dtype}' THEN {constant(unit.name)}"
        if usual:
            yield f"    WHEN {is_op} THEN {constant(usual.name)}"
    yield f"    WHEN is_link(op) THEN {constant(GB_PER_S.name)}"  # also those of imports
    yield "END;"
