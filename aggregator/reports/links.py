"""The links within each node and between nodes, as last tried."""

from dataclasses import dataclass, field

from fleetbench.aggregator.reports.findings import check_peer_by, has_failure
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Shown
from fleetbench.aggregator.store.snapshot import Damage

_CELLS = """
    SELECT * EXCLUDE (test_id, device_ids) FROM shown_link_cells
    ORDER BY list_position(['path', 'node', 'pair', 'group'], scope), rail NULLS FIRST,
        naturally(test), naturally(node), naturally(partner_node), nodes, gpu, partner_gpu"""
_FINDINGS = "SELECT * EXCLUDE (rank) FROM shown_findings WHERE kind = 'link' ORDER BY rank"
_GAPS = """
    SELECT DISTINCT ON (device_id) node, device_id, status, reason FROM gaps
    SEMI JOIN (FROM shown_latest WHERE is_link(op)) USING (device_id, case_id, impl)
    ORDER BY status, reason, node, device_id"""


@dataclass(frozen=True)
class Links:
    rows: Rows = field(hash=False)
    """One for each path, node or pair of nodes in each test. A bad one has a `fault`."""
    findings: Rows = field(hash=False)
    """Those of kind `link`."""
    gaps: Rows = field(hash=False)
    """A row for each device whose links were due and were not measured."""
    notes: tuple[str, ...] = ()

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.rows.damaged

    @property
    def ok(self) -> bool:
        return bool(self.rows) and not (has_failure(self.findings) or self.gaps or self.damaged)


def link_report(shown: Shown) -> Links:
    check_peer_by(shown.database.peer_by, shown.database)
    cells, findings, gaps = map(shown.database.fetch, (_CELLS, _FINDINGS, _GAPS))
    return Links(cells, findings, gaps, shown.notes)
