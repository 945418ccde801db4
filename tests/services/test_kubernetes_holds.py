"""Runs beside other people's pods, under a real API server and scheduler, with deploy/'s rights."""

import itertools
import json

import pytest

import fleetbench
from tests.services.kubelet import Kubelets
from tests.services.kubernetes import DEPLOY, Kubernetes
from tests.services.neighbours import (
    WORK,
    Neighbours,
    Submit,
    assert_token_is_on_no_command_line,
    processes_of_runs,
    repeating,
    statuses,
)
from tests.services.waiting import until

pytestmark = pytest.mark.slow

CARDS = {"n1": "L4,L4", "n2": "L4,L4"}
JOB_S = 11  # the scheduler tries a pod again only after 10 s, however high its priority
_numbers = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as server:
        server.start_scheduler()
        for name in ("rights", "holds"):
            server.kubectl("apply", "--filename", DEPLOY / "kubernetes" / f"{name}.yaml")
        server.kubectl("create", "serviceaccount", "default")  # as the controller manager would
        server.account = server.login("fleetbench", server.kubectl("create", "token", "fleetbench"))
        server.kubelets = Kubelets(server, CARDS)
        yield server


@pytest.fixture
def api(server, tmp_path):
    server.others, server.store = Neighbours(server.folder, CARDS), tmp_path / "store"
    for node, kind in itertools.product(CARDS, ("faults", "swaps", "moments")):
        write(server, node, kind, "")
    with server.kubelets.running():
        yield server
        server.kubectl("delete", "pods", "--all")


def write(api, node, kind, text):
    (api.folder / f"{node}.{kind}").write_text(text)


def via(api, priority, *arguments):
    variables = {"KUBECONFIG": api.account, "FLEETBENCH_PRIORITY_CLASS": priority}
    variables["FLEETBENCH_HEAD_IP"] = api.host.ip
    arguments = ("--via=kubernetes", f"--store={api.store}", *arguments)
    return Submit(api.host, api.folder, *arguments, **variables)


def job(api, seconds, gpus=2, node=None):
    container = {"name": "job", "image": "job", "command": [str(api.others.script), str(seconds)]}
    container["resources"] = {"limits": {"nvidia.com/gpu": gpus}}
    spec = {"restartPolicy": "Never", "containers": [container]}
    if node:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}
    name = f"job-{next(_numbers)}"
    api.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    return name


def pods(api, start, phase=None):
    named = (pod for pod in api.kubelets.pods if pod["metadata"]["name"].startswith(start))
    return [pod for pod in named if phase in (None, pod["status"]["phase"])]


def left_behind(api):
    return api.kubectl("get", "pods,secrets", "--selector=fleetbench/run", "--output=name")


def full_queue(api):
    def top_up():
        for _ in range(3 - len(pods(api, "job", "Pending"))):
            job(api, JOB_S)

    for _ in range(4):
        job(api, JOB_S)
    return repeating(top_up, 2)


def test_a_full_cluster_is_tested_and_a_sick_node_gets_no_pod_until_it_is_mended(api):
    write(api, "n1", "faults", "1:fp16=wrong")
    with full_queue(api):
        said = via(api, "fleetbench-next", "--label=rack=r1", *WORK, "--drain=kubernetes").ends(1)
        assert "Drained n1: replace GPU-n1-1" in said
        sound = dict.fromkeys(("GPU-n1-0", "GPU-n2-0", "GPU-n2-1"), "ok")
        assert statuses(api.store) == sound | {"GPU-n1-1": "ok wrong"}
        found_at = api.others.moments("n1")[0][0]

        write(api, "n1", "faults", "")
        write(api, "n1", "swaps", "1")
        said = via(api, "fleetbench-next", "--suspects", "--drain=kubernetes").ends(0)
        assert "Returned n1: every GPU has" in said
        passed_at = api.others.moments("n1")[-1][0]
        until(lambda: any(s > passed_at and node == "n1" for s, _, node, _ in api.others.jobs()))
    on_n1 = [start for start, _, node, _ in api.others.jobs() if node == "n1"]
    assert not [start for start in on_n1 if found_at < start < passed_at]
    stored = fleetbench.query("SELECT DISTINCT labels FROM results", api.store)
    assert [row["labels"] for row in stored] == [{"rack": "r1"}]
    assert not left_behind(api)
    api.others.assert_undisturbed()


def test_a_hold_yields_is_tried_again_and_does_not_outlive_its_run(api):
    others = api.others
    job(api, 600, node="n2")
    until(lambda: pods(api, "job", "Running"))
    write(api, "n1", "faults", "*:bf16=hold")
    run = via(api, "fleetbench-idle", "--all-nodes", *WORK, "--timeout=1h")
    others.reaches("n1", 1, "bf16")
    token = assert_token_is_on_no_command_line(api)
    assert token not in json.dumps(api.kubelets.pods)

    job(api, 2, node="n1")  # it preempts us
    until(others.jobs)
    others.reaches("n1", 1, "bf16", times=2)
    assert pods(api, "fleetbench-hold", "Pending")  # for n2

    run.kill()
    until(lambda: not left_behind(api) and not processes_of_runs(api), 60)
    job(api, 1, node="n1")
    until(lambda: len(others.jobs()) == 4)
    cut_off = dict.fromkeys(("GPU-n1-0", "GPU-n1-1"), "ok pending")
    assert statuses(api.store) == cut_off | dict.fromkeys(("n2/index:0", "n2/index:1"), "pending")
    assert not fleetbench.query("FROM findings WHERE severity = 'fail'", api.store)
    others.assert_undisturbed()
