"""A node's labels: the cluster's, and over them those of an --expect file.

A run that cannot see one of the two keeps those that the node had. Otherwise a retest would take a
sick node out of its rack, and so out of every report that `--label` narrows to that rack.
"""

from collections.abc import Callable
from dataclasses import replace

from fleetbench.aggregator.database import Database
from fleetbench.jobs import settings
from fleetbench.jobs.expected_inventory import Expectation
from fleetbench.schemas.device import Node


class Labels:
    """Those of each node's latest run."""

    def __init__(
        self,
        expectation: Expectation,
        past: Database | None,
        settings_of: Callable[[str], settings.Settings],
    ) -> None:
        self._expectation, self._settings_of = expectation, settings_of
        latest = """SELECT DISTINCT ON (node) node, labels, labels_run_id
                    FROM device_status JOIN device_labels USING (device_id)
                    WHERE source = 'fleetbench' ORDER BY labels_place DESC"""
        rows = past.fetch(latest) if past else []
        self._latest = {row["node"]: row for row in rows if row["labels"]}

    def from_cluster(self, name: str) -> dict[str, str]:
        return self._had(name)[0]

    def apply(self, node: Node, sees_cluster: bool) -> Node:
        """If the run `sees_cluster`, a label that the node comes without has been removed."""
        from_cluster, from_file = self._had(node.name)
        if line := self._expectation.get(node.name.casefold()):
            from_file = line.labels
        labels = ({} if sees_cluster else from_cluster) | node.labels | from_file
        return replace(node, labels=labels, file_labels=tuple(from_file))

    def _had(self, name: str) -> tuple[dict[str, str], dict[str, str]]:
        """The cluster's, and the file's."""
        if not (row := self._latest.get(name)):
            return {}, {}
        keys = settings.file_labels(self._settings_of(row["labels_run_id"]), name) or ()
        from_cluster = dict(row["labels"])
        return from_cluster, {key: from_cluster.pop(key) for key in keys if key in from_cluster}
