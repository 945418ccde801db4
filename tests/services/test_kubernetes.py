"""`drain` and the manifests, against a real API server."""

import json
import shlex

import pytest

import fleetbench
from fleetbench.schedulers import scheduler_named
from tests.deploy.kuberay import definition_of
from tests.scripted import Listener
from tests.services.kubernetes import DEPLOY, Kubernetes
from tests.services.waiting import until
from tests.services.walk import NODES, SMALL, reach, walk

pytestmark = pytest.mark.slow

KEY = "fleetbench/drained"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as server:
        server.kubectl("apply", "--filename", DEPLOY / "kubernetes" / "rights.yaml")
        server.account = server.login("fleetbench", server.kubectl("create", "token", "fleetbench"))
        yield server


@pytest.fixture
def api(server, tmp_path, monkeypatch):
    """With four new nodes, on which fleetbench has only the rights that deploy/ grants."""
    server.kubectl("delete", "nodes", "--all")
    named = ({"name": name, "labels": {"kubernetes.io/hostname": name}} for name in NODES)
    nodes = [{"apiVersion": "v1", "kind": "Node", "metadata": metadata} for metadata in named]
    server.create({"apiVersion": "v1", "kind": "List", "items": nodes})
    reach(server.host, ["kubectl"], tmp_path / "bin", monkeypatch, KUBECONFIG=server.account)
    return server


def marks(api):
    """Of each node that has any."""
    found = {}
    for node in json.loads(api.kubectl("get", "nodes", "--output=json"))["items"]:
        own = {taint["key"] for taint in node["spec"].get("taints", ())} & {KEY}
        if own := own | ({"cordon"} if node["spec"].get("unschedulable") else set()):
            found[node["metadata"]["name"]] = own
    return found


def test_four_faults_go_from_finding_to_return(api, fleet, tmp_path):
    def fail_gate():
        fleet.faults["GPU-n4-1"] = ("wrong", "fp16:fp32")
        assert not fleet.gate("n4").ok

    walk(fleet, "kubernetes", tmp_path, lambda: list(marks(api)), fail_gate)
    assert KEY not in api.kubectl("get", "nodes", "--output=yaml")


def test_a_cordon_stays_unless_an_earlier_release_made_it(api, fleet):
    fleet.has(*NODES[:3]).faults |= {f"GPU-{name}-0": ("timeout", "") for name in NODES}
    api.kubectl("cordon", "n1")
    fleet.submit(drain="kubernetes", max_drained=3, **SMALL)
    api.kubectl("cordon", "n2")
    as_released = json.dumps({"spec": {"unschedulable": True, "taints": []}})
    api.kubectl(
        "patch", "node", "n3", "--type=merge", "--field-manager=fleetbench", "-p", as_released
    )
    assert marks(api) == {"n1": {"cordon"}, "n2": {KEY, "cordon"}, "n3": {"cordon"}}
    fleet.faults.clear()
    fleet.submit(suspects=True, drain="kubernetes", progress=(heard := Listener()))
    assert marks(api) == {"n1": {"cordon"}, "n2": {"cordon"}}
    assert heard.messages[-2].endswith("though someone else's cordon still keeps it out.")


def test_a_node_that_changes_before_our_patch_is_read_again(api, tmp_path):
    ours, once = tmp_path / "bin" / "kubectl", tmp_path / "once"
    meddle = f'[ $1 = patch ] && mkdir {once} 2>/dev/null && "$0" taint node n1 theirs:NoSchedule\n'
    ours.write_text(ours.read_text().replace("exec ", f"{meddle}exec "))
    scheduler_named("kubernetes").drain("n1", "why")
    taints = api.kubectl("get", "node", "n1", "--output=jsonpath={.spec.taints[*].key}").split()
    assert {"theirs", KEY} <= set(taints)


def test_the_pods_that_still_reach_a_wrong_gpu_are_named(api, fleet):
    def pod(name, node, gpus, **labels):
        container = {"name": "c", "image": "c", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
        spec = {"nodeName": node, "serviceAccountName": "fleetbench", "containers": [container]}
        metadata = {"name": name, "labels": labels}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    pods = [pod("job", "n1", 1), pod("no-gpu", "n1", 0), pod("elsewhere", "n2", 1)]
    pods.append(pod("worker", "n1", 1, **{"ray.io/cluster": "fleetbench"}))
    api.create({"apiVersion": "v1", "kind": "List", "items": pods})
    fleet.has("n1").faults["GPU-n1-1"] = ("wrong", "")
    fleet.submit(drain="kubernetes", progress=(heard := Listener()), **SMALL)
    in_doubt, ray = heard.messages[-2:]
    assert ray.startswith("Ray's other jobs still get the GPUs of n1")
    _, *evict = shlex.split(in_doubt.partition("To evict them: ")[2])
    api.kubectl(*evict, "--force")  # no kubelet would end them
    left = api.kubectl("get", "pods", "--output=name").split()
    api.kubectl("delete", "pods", "--all", "--force")
    assert left == ["pod/elsewhere", "pod/no-gpu"]


def test_a_refusal_is_explained_and_loses_no_result(api, fleet, tmp_path, monkeypatch):
    api.kubectl("create", "serviceaccount", "powerless")
    login = api.login("powerless", api.kubectl("create", "token", "powerless"))
    reach(api.host, ["kubectl"], tmp_path / "other", monkeypatch, KUBECONFIG=login)
    report = fleet.has("n1").submit(drain="kubernetes", progress=Listener(), **SMALL)
    assert report.drain_error.startswith("kubectl failed: Error from server (Forbidden)")
    assert [run["finished"] for run in fleetbench.runs()] == [True]


def test_the_rights_reach_no_further_than_draining_and_holds_need(server):
    def may(*what):
        command = ["kubectl", "auth", "can-i", *what]
        return server.host.run(command, {"KUBECONFIG": server.account}).stdout.strip()

    assert may("patch", "nodes") == may("delete", "pods") == "yes"
    asked = [("delete", "nodes"), ("get", "secrets"), ("delete", "pods", "--namespace=theirs")]
    assert [may(*what) for what in asked] == ["no", "no", "no"]


def test_our_own_manifests_are_accepted(api):
    said = api.kubectl("apply", "--validate=strict", "--filename", DEPLOY / "kubernetes")
    assert {"job.batch/gated created", "cronjob.batch/fleetbench created"} < {*said.splitlines()}


def test_kuberays_manifests_are_accepted(api):
    for kind in ("RayCluster", "RayCronJob"):
        api.create(definition_of(kind))
    until(lambda: not api.host.run(["kubectl", "get", "rayclusters,raycronjobs"]).returncode)
    said = api.kubectl("apply", "--validate=strict", "--filename", DEPLOY / "kuberay")
    assert said.count(" created") == 2
