"""Kubernetes, through kubectl.

We mark a node with a taint, and an annotation holds the reason. A cordon would not do: it has no
owner, so one that an administrator made after ours could not be told from ours.
"""

import json
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.programs import output_of
from fleetbench.schedulers.base import Job, NodeState, Scheduler

KEY = "fleetbench/drained"
"""Of the taint, and of the annotation."""
HOLD_LABEL = "fleetbench/hold"
_MANAGER = "fleetbench"
_ATTEMPTS = 5
_GPU_VENDORS = ("nvidia.com/", "amd.com/", "gpu.intel.com/")

Object = dict[str, Any]


class Kubernetes(Scheduler):
    name = "kubernetes"
    programs = ("kubectl",)
    job_noun = "pod"

    def nodes(self) -> dict[str, NodeState]:
        return {node["metadata"]["name"]: state_of(node) for node in get("nodes")}

    def drain(self, node: str, reason: str) -> None:
        self._mark(node, reason)

    def resume(self, node: str) -> None:
        self._mark(node, None)

    def jobs(self, node: str, gpus: int) -> list[Job]:
        running = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
        pods = get(
            "pods", "--all-namespaces", f"--field-selector={running}", f"--selector=!{HOLD_LABEL}"
        )
        return [
            Job(
                "{namespace}/{name}".format_map(pod["metadata"]),
                is_ray_worker="ray.io/cluster" in pod["metadata"].get("labels", {}),
            )
            for pod in pods
            if _has_gpu(pod)
        ]

    def resume_command(self, node: str) -> str:
        return shlex.join(["kubectl", "taint", "node", node, f"{KEY}-"])

    def evict_command(self, jobs: Sequence[Job]) -> str:
        pods: defaultdict[str, list[str]] = defaultdict(list)
        for job in jobs:
            namespace, _, name = job.name.partition("/")
            pods[namespace].append(name)
        return "; ".join(
            shlex.join(["kubectl", "delete", "pod", "--namespace", namespace, *names])
            for namespace, names in pods.items()
        )

    def _mark(self, name: str, reason: str | None) -> None:
        """A kubelet rewrites its Node often, and the server refuses a patch of an older version."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            nodes = get("nodes", f"--field-selector=metadata.name={name}")
            if not nodes:
                raise RunError("the node has been deleted")
            patch = json.dumps(_patch(nodes[0], reason))
            options = ("--type=merge", f"--field-manager={_MANAGER}", f"--patch={patch}")
            try:
                output_of("kubectl", "patch", "node", name, *options)
                return
            except RunError as error:
                if not (attempts_left and "(Conflict)" in str(error)):
                    raise


def get(*what: str) -> list[Object]:
    command = ("kubectl", "get", *what, "--output=json", "--show-managed-fields")
    said = output_of(*command)
    try:
        return list(json.loads(said)["items"])
    except (ValueError, KeyError, TypeError):
        words = " ".join(said.split())[:200] or "nothing"
        raise RunError(f"`{shlex.join(command)}` gave no list in JSON, but: {words}") from None


def _patch(node: Object, reason: str | None) -> Object:
    taints = [taint for taint in _taints(node) if taint["key"] != KEY]
    spec: Object = {"taints": [*taints, {"key": KEY, "effect": "NoSchedule"}] if reason else taints}
    if _has_our_cordon(node):
        spec["unschedulable"] = None
    version = node["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "annotations": {KEY: reason}}, "spec": spec}


def state_of(node: Object) -> NodeState:
    """The annotation outlives a taint that someone removes, so it counts only beside our mark."""
    is_cordoned = _is_cordoned(node) and not _has_our_cordon(node)
    if _has_our_cordon(node) or any(taint["key"] == KEY for taint in _taints(node)):
        reason = node["metadata"].get("annotations", {}).get(KEY, f"tainted with {KEY}")
        return NodeState(True, reason, is_cordoned=is_cordoned)
    managers = ", ".join(_cordon_managers(node))
    return NodeState(is_cordoned, f"cordoned by {managers}" if managers else "cordoned")


def _taints(node: Object) -> list[Object]:
    return list(node.get("spec", {}).get("taints", ()))


def _is_cordoned(node: Object) -> bool:
    return bool(node.get("spec", {}).get("unschedulable"))


def _has_our_cordon(node: Object) -> bool:
    """Release 0.1.0 cordoned the nodes that it took out."""
    return _is_cordoned(node) and _cordon_managers(node) == [_MANAGER]


def _cordon_managers(node: Object) -> list[str]:
    return [
        entry.get("manager", "")
        for entry in node["metadata"].get("managedFields", ())
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    ]


def _has_gpu(pod: Object) -> bool:
    """A claim may be on any kind of device, and so counts."""
    limits = (each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"])
    return "resourceClaims" in pod["spec"] or any(
        name.startswith(_GPU_VENDORS) and amount != "0"
        for limit in limits
        for name, amount in limit.items()
    )
