"""Stands in for the kubelets of some nodes: it runs their pods' commands on hosts of their own."""

import base64
import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import psutil

from tests import standin
from tests.agent.harness import FOR_SUBMITTERS
from tests.services.neighbours import repeating


class Kubelets:
    def __init__(self, api, cards):
        """`cards` has each node's stand-in cards, such as "L4,L4"."""
        self._api, self._running, self._seen = api, {}, set()
        self._hosts, self._free, nodes = {}, {}, []
        for name, models in cards.items():
            files = {kind: api.folder / f"{name}.{kind}" for kind in ("faults", "swaps", "moments")}
            for path in files.values():
                path.write_text("")
            variables = standin.environment(models, name, f"@{files['faults']}") | {
                "STANDIN_SWAPS": str(files["swaps"]),
                "STANDIN_LOG": str(files["moments"]),
                "STANDIN_LOCKS": f"{api.folder}/{name}.card",
                "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            }
            self._hosts[name] = api.bare(name, variables=variables)
            self._hosts[name].hide(*FOR_SUBMITTERS)
            self._free[name] = set(range(len(models.split(","))))
            gpus = {"amd.com/gpu" if "Navi4" in models else "nvidia.com/gpu": len(self._free[name])}
            room = {"cpu": "16", "memory": "64Gi", "pods": "110", **gpus}
            metadata = {"name": name, "labels": {"rack": "r1", "feature.node.kubernetes.io/x": "y"}}
            status = {"capacity": room, "allocatable": room}
            nodes.append(
                {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
            )
        api.create({"apiVersion": "v1", "kind": "List", "items": nodes})
        api.kubectl("taint", "nodes", "--all", "node.kubernetes.io/not-ready-")
        self.pods = []
        """As last listed."""

    def running(self):
        return repeating(self._sync, 0.7)

    def _sync(self):
        self.pods = json.loads(self._api.kubectl("get", "pods", "--output=json"))["items"]
        bound = {p["metadata"]["name"]: p for p in self.pods if "nodeName" in p["spec"]}
        for name, (process, node, gpus) in list(self._running.items()):
            if (code := process.poll()) is not None:
                self._free[node] |= gpus
                del self._running[name]
                self._set_phase(name, "Failed" if code else "Succeeded")
            elif "deletionTimestamp" in bound[name]["metadata"]:
                with contextlib.suppress(psutil.Error, ValueError):
                    (first,) = psutil.Process(process.pid).children()
                    first.send_signal(signal.SIGTERM)
        for name, pod in bound.items():
            if "deletionTimestamp" in pod["metadata"] and name not in self._running:
                self._api.kubectl("delete", "pod", name, "--force", "--ignore-not-found")
            elif name not in self._seen:
                self._start(name, pod["spec"])

    def _start(self, name, spec):
        node, (container,) = spec["nodeName"], spec["containers"]
        (count,) = (int(n) for key, n in container["resources"]["limits"].items() if "/gpu" in key)
        assert count <= len(self._free[node]), f"{name} was bound to GPUs that are in use"
        gpus = set(sorted(self._free[node])[:count])
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, sorted(gpus)))}
        variables |= {each["name"]: each.get("value", node) for each in container.get("env", ())}
        for source in container.get("envFrom", ()):
            get = ("get", "secret", source["secretRef"]["name"], "--ignore-not-found", "-o=json")
            if not (secret := self._api.kubectl(*get)):
                return
            variables |= {
                k: base64.b64decode(v).decode() for k, v in json.loads(secret)["data"].items()
            }
        self._free[node] -= gpus
        self._seen.add(name)
        self._running[name] = self._hosts[node].start(container["command"], variables), node, gpus
        self._set_phase(name, "Running")

    def _set_phase(self, name, phase):
        patch = ("--subresource=status", "--patch", json.dumps({"status": {"phase": phase}}))
        self._api.host.run(["kubectl", "patch", "pod", name, *patch])
