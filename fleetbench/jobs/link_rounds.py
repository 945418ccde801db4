"""Further rounds of link cases, until the judge has what it needs to name a culprit.

The view `link_checks` says which tries were bad. Each round adds rows, and replaces none.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from fleetbench.agent.links import pairing
from fleetbench.agent.links.next_pairs import next_pairs
from fleetbench.agent.links.steps import NodeKey, node_key
from fleetbench.aggregator.database import Database
from fleetbench.plumbing.text import plural
from fleetbench.schemas import ops
from fleetbench.schemas.case import Scope
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Plan, Target

LAST_ROUND = 6  # a hang costs minutes in each, and what is left in doubt gets `retest`

_OWN_ROWS = "FROM results WHERE run_id = $run_id AND link_round IS NOT NULL"
_CASES = f"SELECT DISTINCT ON (case_id) * {_OWN_ROWS} AND partner_ids IS NOT NULL"
_TRIES = """
    SELECT case_id, device_ids, fault IS NOT NULL AS is_bad FROM link_checks
    WHERE run_id = $run_id AND (is_good OR fault IS NOT NULL)"""
# A node that has died, or was busy, or lacks NCCL, would only waste its next partner's round.
_DEVICES = f"""
    SELECT
        device_id, list(case_id) AS case_ids,
        bool_or(status = 'lost' OR reason_code IN ('in_use', 'no_library')) IS true AS is_away
    {_OWN_ROWS} AND partner_ids IS NOT NULL GROUP BY device_id"""
_UNVERIFIED = f"""
    SELECT DISTINCT op, reason {_OWN_ROWS} AND status = 'unsupported'
        AND (reason_code <> 'no_partner' OR partner_ids IS NULL)
    ORDER BY ALL"""


class _Try(NamedTuple):
    round: int
    targets: list[Target]
    is_bad: bool


def run_further_rounds(
    plan: Plan,
    run_id: str,
    measure: Callable[[Plan], bool],
    open_store: Callable[[], Database],
    say: Callable[[str], None],
) -> None:
    """`plan` has the run's devices. `measure` stores the rows of another plan before it returns,
    and says whether the run may go on."""
    if not any(isinstance(case, LinkCase) for target in plan for case in target.cases):
        return
    targets = {target.device_id: target for target in plan if not target.device.fault}
    for number in range(LAST_ROUND):
        with open_store() as database:
            if not number:
                for row in database.fetch(_UNVERIFIED, run_id=run_id):
                    say(f"No {row['op']} for some GPUs: {row['reason']}.")
            placed = list(_next_steps(targets, run_id, database))
        if not (again := pairing.extended({}, targets.values(), placed)):
            return
        nodes = plural(len({target.node.name for target in again}), "node")
        say(f"Trying again what is in doubt: {plural(len(placed), 'link case')} on {nodes}.")
        if not measure(again):
            return


def _next_steps(targets: Mapping[str, Target], run_id: str, database: Database) -> pairing.Placed:
    rows = {row["case_id"]: row for row in database.fetch(_CASES, run_id=run_id)}
    found = {name: ops.case_of(row) for name, row in rows.items()}
    cases = {name: case for name, case in found.items() if isinstance(case, LinkCase)}
    tries: defaultdict[LinkCase, list[_Try]] = defaultdict(list)
    for row in database.fetch(_TRIES, run_id=run_id):
        if row["case_id"] in cases and all(name in targets for name in row["device_ids"]):
            members = [targets[name] for name in row["device_ids"]]
            round = rows[row["case_id"]]["link_round"]
            tries[cases[row["case_id"]]].append(_Try(round, members, row["is_bad"]))
    devices = [
        row for row in database.fetch(_DEVICES, run_id=run_id) if row["device_id"] in targets
    ]
    away = {node_key(targets[row["device_id"]]) for row in devices if row["is_away"]}
    for case in dict.fromkeys(cases.values()):
        own = {name for name in cases if cases[name] == case}
        able = (targets[row["device_id"]] for row in devices if own.intersection(row["case_ids"]))
        round = 1 + max(rows[name]["link_round"] for name in own)
        if case.scope is Scope.PAIR and round <= LAST_ROUND:
            ready = pairing.by_node(target for target in able if node_key(target) not in away)
            yield from _with_other_partners(case, ready, tries[case], round)
        elif case.scope is Scope.NODE and round == 2:
            yield from _once_more(case, tries[case])


def _once_more(case: LinkCase, tries: Iterable[_Try]) -> pairing.Placed:
    for each in (each for each in tries if each.is_bad):
        (members,) = pairing.by_node(each.targets).values()
        for device_id, again in pairing.steps_among(case, [members], 2):
            if case.is_collective or device_id == each.targets[0].device_id:
                yield device_id, again


def _with_other_partners(
    case: LinkCase, ready: pairing.Nodes, tries: Iterable[_Try], round: int
) -> pairing.Placed:
    is_bad: defaultdict[tuple[int, NodeKey, NodeKey], bool] = defaultdict(bool)
    for each in tries:
        one, other = sorted({node_key(target) for target in each.targets})
        is_bad[each.round, one, other] |= each.is_bad
    for alike in pairing.like_nodes(ready):
        members = set(alike)
        pairs = [key for key in sorted(is_bad) if members.intersection(key[1:])]
        good, bad = ([key[1:] for key in pairs if is_bad[key] is fate] for fate in (False, True))
        for one, other in next_pairs(alike, good, bad):
            yield from pairing.steps_among(case, [ready[one], ready[other]], round)
