import asyncio
from dataclasses import replace
from unittest import mock

import pytest
from ray.exceptions import OutOfMemoryError, WorkerCrashedError

from fleetbench.agent.cluster import inventory
from fleetbench.agent.cluster.bootstrap import may_have_gpu
from fleetbench.agent.cluster.inventory import name_of, node_from
from fleetbench.agent.cluster.worker import NodeDevices
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import Status
from tests.standin import card


def devices(found, backend=None, **resources):
    entry = {"NodeID": "ab", "NodeManagerHostname": "n1", "Resources": resources}
    node = node_from(entry, NodeDevices(found, "nvidia"), backend)
    return {d.id_on(node.name): d.fault and d.fault.status for d in node.devices}


def test_a_node_that_does_not_answer_has_an_entry_for_each_gpu_that_ray_counts():
    silent = Fault("no answer", "look", Status.TIMEOUT)
    assert devices(silent, GPU=2.0) == {"n1/index:0": "timeout", "n1/index:1": "timeout"}


def test_a_gpu_that_only_ray_remembers_is_lost():
    assert devices([card("L4")], GPU=2.0) == {"GPU-here-0": None, "n1/index:1": "lost"}


def test_a_hold_has_the_gpus_that_its_mask_shows_and_misses_those_it_was_given_and_lacks():
    entry = {"NodeID": "ab", "NodeManagerHostname": "n1", "Resources": {}}
    found = NodeDevices([replace(card("L4", 0), ordinal=None), card("L4", 1)], "nvidia")
    devices = node_from(entry, found, None, held_gpus=2).devices
    assert [(d.uuid, d.fault and d.fault.status) for d in devices] == [
        ("GPU-here-1", None),
        (None, Status.LOST),
    ]


@pytest.mark.parametrize("error", [OutOfMemoryError("the node is full"), WorkerCrashedError()])
def test_a_worker_that_is_killed_for_memory_is_no_fault_of_a_gpu(monkeypatch, error):
    monkeypatch.setattr(inventory, "_ask", mock.AsyncMock(side_effect=error))
    _, reply = asyncio.run(inventory._ask_with_timeout(None, {"NodeID": "ab"}, None))
    assert reply.found.status is Status.BUSY


def test_another_back_ends_gpus_are_not_missed():
    assert devices([], "cuda", GPU=2.0) == {}


def test_gpus_are_errors_where_ray_counted_none():
    assert devices([card("L4")]) == {"GPU-here-0": "error"}


def test_a_head_that_offers_no_cpus_is_not_measured():
    cpu = Device("cpu", 0, ordinal=0)
    assert devices([cpu], "cpu") == {}
    assert devices([cpu], "cpu", CPU=8.0, GPU=1.0) == {"n1/cpu": None}


def test_a_node_that_fails_its_inventory_has_an_entry_even_if_ray_counts_no_gpu():
    assert devices(Fault("it crashed", "look")) == {"n1/index:0": "error"}


def test_amd_gpus_that_ray_does_not_count_need_amdsmi():
    entry = {"NodeID": "ab", "NodeManagerHostname": "n1", "Resources": {}}
    (device,) = node_from(entry, NodeDevices([card("Navi4")], "nvidia"), None).devices
    assert "amdsmi" in device.fault.cure


def test_ray_counts_the_gpus_of_one_vendor_on_a_mixed_node():
    found = [card("L4"), replace(card("Navi4", 1), ordinal=0)]
    assert devices(found, GPU=1.0) == {"GPU-here-0": None, "GPU-here-1": "error"}
    assert devices([card("Navi4")], GPU=1.0) == {"GPU-here-0": None}  # counted by --num-gpus


def test_a_node_is_named_by_its_label_then_its_environment_then_its_host():
    pod = {"NodeManagerHostname": "pod-x7k2"}
    assert name_of(pod) == "pod-x7k2"
    assert name_of(pod, "gpu17") == "gpu17"
    assert name_of(pod | {"Labels": {"fleetbench/node": "gpu3"}}, "gpu17") == "gpu3"


def test_a_node_without_fleetbench_can_tell_whether_it_has_a_gpu(tmp_path):
    def plug(slot, vendor, kind):
        (tmp_path / slot).mkdir()
        (tmp_path / slot / "vendor").write_text(f"{vendor}\n")
        (tmp_path / slot / "class").write_text(f"{kind}\n")

    plug("console", "0x1a03", "0x030000")
    plug("audio", "0x10de", "0x040300")
    assert not may_have_gpu(tmp_path)
    plug("card", "0x10de", "0x030200")
    assert may_have_gpu(tmp_path)
    assert may_have_gpu(tmp_path / "no bus to read")


def test_a_short_deadline_gives_up_a_straggler_and_not_every_node(monkeypatch):
    async def ask(task, entry, backend):
        await asyncio.sleep(entry["takes_s"])
        return None, NodeDevices([])

    monkeypatch.setattr(inventory, "_ask", ask)
    entries = [{"NodeID": "", "takes_s": seconds} for seconds in (0.05, 3600)]
    (_, slow), (_, silent) = asyncio.run(inventory._ask_all(entries, None, straggler_s=0))
    assert (slow.found, silent.found.status) == ([], "timeout")


def test_only_a_nodes_newest_entry_says_whether_ray_let_it_go(monkeypatch):
    # By id: the node's name, when it joined, and why it left; 3 is on purpose, and 2 is not.
    joins = {"a": ("n1", 2, 2), "b": ("n1", 1, 3), "c": ("n2", 2, 3), "d": ("n2", 1, 2)}
    entries = [
        {"NodeID": key, "NodeManagerHostname": name, "DeathReason": why}
        for key, (name, _, why) in joins.items()
    ]
    monkeypatch.setattr(inventory, "_entries", lambda: entries)
    monkeypatch.setattr(inventory, "draining_nodes", set)
    monkeypatch.setattr(inventory, "start_times_ms", lambda: {k: v[1] for k, v in joins.items()})
    assert inventory.released_nodes() == {"n2"}
