"""Holds as pods, made from the site's PodTemplates in kubectl's namespace."""

import copy
import json
import math
import os
from collections import defaultdict
from collections.abc import Collection, Sequence

from fleetbench.agent.cluster import hold
from fleetbench.agent.cluster.executor import Door
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.programs import output_of
from fleetbench.schedulers.holds import Ask, Capacity, Holder, HoldState, Phase
from fleetbench.schedulers.kubernetes import HOLD_LABEL, KEY, Object, get, state_of

_TEMPLATES = {"nvidia.com/gpu": "fleetbench-hold-nvidia", "amd.com/gpu": "fleetbench-hold-amd"}
_RUN_LABEL = "fleetbench/run"
_CORDON = "node.kubernetes.io/unschedulable"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# A cluster's pods are many and large, so kubectl gives only this of each.
_GPUS_OF_PODS = (
    "{range .items[*]}{.spec.nodeName} {.metadata.uid} "
    + " ".join(
        "{.spec.containers[*].resources.limits." + name.replace(".", r"\.") + "}"
        for name in _TEMPLATES
    )
    + '{"\\n"}{end}'
)
_PULL_S = 600  # a pod's time limit covers the pull of its image


class KubernetesHolds(Holder):
    has_gangs = False

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self._run_id = run_id
        found = {each["metadata"]["name"]: each["template"] for each in get("podtemplates")}
        self._templates = {gpu: found[name] for gpu, name in _TEMPLATES.items() if name in found}
        if not self._templates:
            raise InputError(
                f"--via kubernetes needs the PodTemplate {' or '.join(_TEMPLATES.values())} "
                "in kubectl's namespace; deploy/kubernetes/holds.yaml has both"
            )

    def capacities(self) -> dict[str, Capacity]:
        others = (f"--selector=!{HOLD_LABEL}", f"--field-selector={_UNFINISHED}")
        listing = ("get", "pods", "--all-namespaces", f"--output=jsonpath={_GPUS_OF_PODS}")
        pods: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for line in output_of("kubectl", *listing, *others).splitlines():
            machine, uid, *limits = line.split(" ")
            if gpus := sum(int(limit) for limit in limits if limit.isdecimal()):
                pods[machine][uid] = gpus
        capacities = {}
        for node in get("nodes"):
            name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
            offered = node.get("status", {}).get("allocatable", {})
            if resource := next((gpu for gpu in _TEMPLATES if offered.get(gpu, "0") != "0"), None):
                gpus, own = int(offered[resource]), pods[name]
                free, obstacle = max(0, gpus - sum(own.values())), self._obstacle(node, resource)
                capacities[name] = Capacity(
                    gpus, free, len(own), resource, frozenset(own), obstacle, labels
                )
        return capacities

    def open(self, door: Door, limit_s: float, deadline_at: float | None) -> None:
        self._door, self._limit_s = door, limit_s
        secret = {"kind": "Secret", "metadata": self._metadata(self.prefix)}
        _create([secret | {"stringData": door.variables}])

    def submit(self, name: str, ask: Ask) -> None:
        choices = [(node,) for node in ask.nodes] if ask.is_gang else [ask.nodes]
        _create([self._pod(name, at, ask, nodes) for at, nodes in enumerate(choices)])

    def states(self) -> dict[str, HoldState]:
        pods: defaultdict[str, list[Object]] = defaultdict(list)
        for pod in get("pods", f"--selector={_RUN_LABEL}={self._run_id}"):
            pods[pod["metadata"]["labels"][HOLD_LABEL]].append(pod)
        return {name: _state_together(list(map(_state, own))) for name, own in pods.items()}

    def release(self, names: Collection[str]) -> None:
        _delete("pods", f"--selector={HOLD_LABEL} in ({','.join(names)})")

    def close(self) -> None:
        _delete("pods", f"--selector={_RUN_LABEL}={self._run_id}")
        _delete("secret", self.prefix)

    def _obstacle(self, node: Object, resource: str) -> str | None:
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        if resource not in self._templates:
            return f"there is no PodTemplate {_TEMPLATES[resource]}"
        if labels.get("nvidia.com/gpu.replicas", "1") != "1":
            return "pods share its GPUs, so no hold can have one to itself"
        if (state := state_of(node)).is_cordoned or (state.is_out and name not in self.retests):
            return (
                f"the node is out of service: {'cordoned' if state.is_cordoned else state.reason}"
            )
        spec = self._spec(resource, [name])
        if not spec.get("nodeSelector", {}).items() <= labels.items():
            return f"the nodeSelector of {_TEMPLATES[resource]} leaves the node out"
        for taint in node.get("spec", {}).get("taints", ()):
            is_tolerated = any(_tolerates(each, taint) for each in spec["tolerations"])
            if taint["effect"] != "PreferNoSchedule" and not is_tolerated:
                return f"{_TEMPLATES[resource]} does not tolerate the node's taint {taint['key']}"
        return None

    def _spec(self, resource: str, nodes: Sequence[str]) -> Object:
        spec: Object = dict(self._templates[resource]["spec"])
        is_retest = any(node in self.retests for node in nodes)
        ours = [{"key": key, "operator": "Exists"} for key in (KEY, _CORDON) if is_retest]
        return spec | {"tolerations": [*spec.get("tolerations", ()), *ours]}

    def _pod(self, name: str, number: int, ask: Ask, nodes: Sequence[str]) -> Object:
        spec = copy.deepcopy(self._spec(ask.pool, nodes))
        worker = spec["containers"][0]
        worker.pop("args", None)
        worker["command"] = hold.command("python", self._door.address, name)
        worker["terminationMessagePolicy"] = "FallbackToLogsOnError"
        worker.setdefault("resources", {}).setdefault("limits", {})[ask.pool] = str(ask.gpus)
        machine = {"fieldRef": {"fieldPath": "spec.nodeName"}}
        worker.setdefault("env", []).append({"name": "FLEETBENCH_NODE", "valueFrom": machine})
        worker.setdefault("envFrom", []).append({"secretRef": {"name": self.prefix}})
        # By name, which takes one value in a term. Autoscalers add no node for such a pod.
        terms = [
            {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            for node in nodes
        ]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec.setdefault("affinity", {})["nodeAffinity"] = required
        spec |= {"restartPolicy": "Never"}
        spec |= {"activeDeadlineSeconds": math.ceil(self._limit_s) + _PULL_S}
        if priority := os.environ.get("FLEETBENCH_PRIORITY_CLASS"):
            spec["priorityClassName"] = priority
        given = self._templates[ask.pool].get("metadata", {})
        metadata = self._metadata(f"{name}-{number}")
        metadata["labels"] = given.get("labels", {}) | metadata["labels"] | {HOLD_LABEL: name}
        metadata["annotations"] = given.get("annotations", {})
        return {"kind": "Pod", "metadata": metadata, "spec": spec}

    def _metadata(self, name: str) -> Object:
        """A run in a pod dies with all of its processes, so Kubernetes must clean up after it."""
        metadata: Object = {"name": name, "labels": {_RUN_LABEL: self._run_id}}
        pod, uid = (os.environ.get(f"FLEETBENCH_POD_{part}") for part in ("NAME", "UID"))
        if pod and uid:
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": uid}
            metadata["ownerReferences"] = [owner]
        return metadata


def _create(objects: Sequence[Object]) -> None:
    items = [{"apiVersion": "v1", **each} for each in objects]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    output_of("kubectl", "create", "--validate=false", "--filename=-", given=manifest)


def _delete(*what: str) -> None:
    output_of("kubectl", "delete", *what, "--wait=false", "--ignore-not-found")


def _tolerates(toleration: Object, taint: Object) -> bool:
    is_any_value = toleration.get("operator") == "Exists"
    return (
        toleration.get("key", taint["key"]) == taint["key"]
        and toleration.get("effect", taint["effect"]) == taint["effect"]
        and (is_any_value or toleration.get("value") == taint.get("value"))
    )


def _state(pod: Object) -> HoldState:
    status, node = pod.get("status", {}), pod["spec"].get("nodeName")
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    is_preempted = conditions.get("DisruptionTarget", {}).get("status") == "True"
    if "deletionTimestamp" in pod["metadata"] or is_preempted or status.get("phase") == "Succeeded":
        return HoldState(Phase.TAKEN_BACK, node)
    if not node:
        return HoldState(Phase.PENDING, note=conditions.get("PodScheduled", {}).get("reason", ""))
    container = (status.get("containerStatuses") or [{}])[0].get("state", {})
    details = container.get("terminated") or container.get("waiting") or status
    last_line = details.get("message", "").strip().rpartition("\n")[2][-300:]
    said = ": ".join(filter(None, (details.get("reason"), last_line)))
    if status.get("phase") == "Failed" or details.get("reason") == "ImagePullBackOff":
        return HoldState(Phase.FAILED, node, f"the hold's pod failed: {said or 'no reason given'}")
    return HoldState(Phase.STARTED, node, said)


def _state_together(states: Sequence[HoldState]) -> HoldState:
    """Pods start one by one. If one finds no room, the others must not keep their GPUs for it."""
    by_phase = {state.phase: state for state in states}
    if Phase.STARTED in by_phase and any(s.phase is Phase.PENDING and s.note for s in states):
        return HoldState(Phase.TAKEN_BACK)
    order = (Phase.TAKEN_BACK, Phase.PENDING, Phase.STARTED, Phase.FAILED)
    return next(by_phase[phase] for phase in order if phase in by_phase)
