from fleetbench.agent.cluster.census import node_from
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import Status
from tests.standin import card


def devices(found, backend=None, **resources):
    entry = {"NodeID": "ab", "NodeManagerHostname": "n1", "Resources": resources}
    node = node_from(entry, found, None, backend)
    return {d.id_on(node.name): d.fault and d.fault.status for d in node.devices}


def test_a_node_that_does_not_answer_has_an_entry_for_each_gpu_that_ray_counts():
    silent = Fault("no answer", "look", Status.TIMEOUT)
    assert devices(silent, GPU=2.0) == {"n1/index:0": "timeout", "n1/index:1": "timeout"}


def test_a_gpu_that_only_ray_remembers_is_lost():
    assert devices([card("L4")], GPU=2.0) == {"GPU-here-0": None, "n1/index:1": "lost"}


def test_another_back_ends_gpus_are_not_missed():
    assert devices([], "cuda", GPU=2.0) == {}


def test_gpus_are_errors_where_ray_counted_none():
    assert devices([card("L4")]) == {"GPU-here-0": "error"}


def test_a_head_that_offers_no_cpus_is_not_measured():
    cpu = Device("cpu", 0, ordinal=0)
    assert devices([cpu], "cpu") == {}
    assert devices([cpu], "cpu", CPU=8.0, GPU=1.0) == {"n1/cpu": None}
