"""Cordons and uncordons nodes with kubectl. A cordon holds no reason, so an annotation does."""

import json
from typing import Any

from fleetbench.schedulers.base import NodeState, Scheduler, output_of

ANNOTATION = "fleetbench/drained"
_MANAGER = "fleetbench"


class Kubernetes(Scheduler):
    name = "kubernetes"
    programs = ("kubectl",)

    def nodes(self) -> dict[str, NodeState]:
        listed = output_of("kubectl", "get", "nodes", "--output=json", "--show-managed-fields")
        nodes = {node["metadata"]["name"]: node for node in json.loads(listed)["items"]}
        self._versions = {name: node["metadata"]["resourceVersion"] for name, node in nodes.items()}
        return {name: _state(node) for name, node in nodes.items()}

    def drain(self, node: str, reason: str) -> None:
        self._patch(node, reason)

    def resume(self, node: str) -> None:
        self._patch(node, None)

    def _patch(self, node: str, reason: str | None) -> None:
        # With its version, the server refuses the change if someone else has made one since.
        metadata = {"resourceVersion": self._versions[node], "annotations": {ANNOTATION: reason}}
        patch = {"metadata": metadata, "spec": {"unschedulable": True if reason else None}}
        options = ("--type=merge", f"--field-manager={_MANAGER}", f"--patch={json.dumps(patch)}")
        output_of("kubectl", "patch", "node", node, *options)


def _state(node: dict[str, Any]) -> NodeState:
    """The annotation outlives an uncordon, so it counts only if the cordon is still our own."""
    metadata = node["metadata"]
    managers = [
        entry.get("manager", "")
        for entry in metadata.get("managedFields", ())
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    ]
    reason = f"cordoned by {', '.join(managers)}" if managers else "cordoned"
    if set(managers) <= {_MANAGER}:
        reason = metadata.get("annotations", {}).get(ANNOTATION, reason)
    return NodeState(bool(node.get("spec", {}).get("unschedulable")), reason)
