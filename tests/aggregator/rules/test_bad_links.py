"""Each scene is a fleet whose faults must be named, and nothing else."""

import itertools
from collections import defaultdict

import pytest

import fleetbench
from tests.aggregator.link_fleet import (
    GONE,
    HANG,
    PARTNER_FAILED,
    SOCKETS,
    WRONG,
    LinkFleet,
    bad_gpu,
    bad_nodes,
    save,
    slow,
    split,
)

SCENES = {}
PCIE = {"link_kind": "pcie", "transport": None}
HOST = {"link_kind": "host", "share": 0.1}


def scene(expected, nodes=4, gpus=4, sku=None):
    """`expected` gives what each finding is, and the nodes or (node, GPU) pairs that have it."""

    def register(build):
        SCENES[build.__name__] = build, expected, (nodes, gpus, sku)

    return register


def on_node(node, columns=None):
    return lambda own, *_: (columns or slow()) if own == node else {}


@scene({}, nodes=8, gpus=8)
def sound_fleet(fleet):
    fleet.copies().reduces().pairs()


@scene({"fail inspect gpu": [(2, 5)]}, nodes=8, gpus=8)
def gpu_with_slow_nvlinks(fleet):
    fleet.copies(bad_gpu(2, 5)).reduces(on_node(2), rounds=(1, 2)).pairs(bad_nodes(2, rail=None))


@scene({"fail inspect gpu": [(1, 0), (1, 3)]})
def two_slow_gpus_of_four(fleet):
    fleet.copies(lambda node, a, b, _: slow(0.8) if node == 1 and {a, b} & {0, 3} else {})


@scene({"fail inspect gpu": [(1, 2)]})
def gpu_that_only_sends_slowly(fleet):
    fleet.copies(lambda *path: slow(0.8) if path[:2] == (1, 2) else {})


@scene({"fail inspect link": [(3, 1), (3, 6)]}, nodes=8, gpus=8)
def path_that_flips_a_bit(fleet):
    fleet.copies(lambda *path: WRONG if path[:3] == (3, 1, 6) else {}, rounds=(1, 2))
    fleet.reduces().pairs()


@scene({"fail retest link": [(3, 1), (3, 2)]})
def path_that_was_wrong_once(fleet):
    fleet.on(78).copies(lambda *path: WRONG if path == (3, 1, 2, 1) else {}, rounds=(1, 2))
    fleet.on(79).copies()


@scene({})
def path_that_was_slow_once(fleet):
    fleet.copies(lambda *path: slow() if path == (3, 1, 2, 1) else {}, rounds=(1, 2))


@scene({"warn retest link": [(3, 1), (3, 2)]})
def slow_path_with_no_second_try(fleet):
    fleet.copies(lambda *path: slow() if path == (3, 1, 2, 1) else {})


@scene({"fail retest gpu": [(0, 2)]}, nodes=1)
def slow_gpu_with_no_like_node(fleet):
    fleet.copies(bad_gpu(0, 2))


@scene({"fail inspect node": [1]})
def node_whose_links_are_all_slow(fleet):
    fleet.copies(on_node(1)).reduces(on_node(1))


@scene({"fail inspect node": [1]})
def slow_all_reduce_in_a_run_for_each_node(fleet):
    for node in range(4):
        fleet.on(76 + node).reduces(on_node(1, slow(0.76)), [node], rounds=(1, 2))


@scene({"fail configure setting": [0, 1, 2]})
def most_nodes_lose_writes(fleet):
    fleet.copies(lambda node, *_: WRONG if node < 3 else {}, rounds=(1, 2))


@scene({"fail retest node": [0]}, nodes=1, gpus=8, sku="H200-SXM")
def lone_node_under_the_reference(fleet):
    fleet.copies().reduces(on_node(0))


@scene({"fail retest node": [0]}, nodes=1)
def lone_node_slower_than_before(fleet):
    fleet.on(78).copies().on(79).copies(on_node(0, slow(0.8)))


@scene({"fail inspect node": [1]})
def node_that_lost_peer_access(fleet):
    fleet.on(78).copies().on(79).copies(on_node(1, HOST))


@scene({}, gpus=8)
def pcie_hosts_with_two_sockets_and_unlike_generations(fleet):
    fleet.copies(
        lambda node, a, b, _: PCIE | slow((1 if a // 4 == b // 4 else 0.7) / (1 + (node == 0)))
    )


@scene({"fail inspect node": [1]})
def slow_pcie_host_among_those_wired_alike(fleet):
    fleet.same |= {"pcie_gen": 4, "pcie_width": 16}
    fleet.on(76).compute().on(79).copies(lambda node, *_: PCIE | slow(0.55 if node == 1 else 1))


@scene({"fail inspect link": [(1, 2), (1, 3)]})
def slow_bridge_among_paths_through_the_host(fleet):
    fleet.copies(
        lambda node, a, b, _: (
            HOST if a // 2 != b // 2 else slow() if (node, a // 2) == (1, 1) else {}
        )
    )


@scene({})
def no_peer_access(fleet):
    fleet.copies(lambda *_: HOST).reduces(lambda _: HOST).pairs()


@scene({"fail inspect gpu": [(1, 0)]}, sku="V100-SXM2-16GB")
def single_and_double_nvlinks(fleet):
    def fault(node, a, b, _):
        rate = (48.4 if (a + b) % 2 else 24.2) * (0.8 if node == 1 and 0 in (a, b) else 1)
        return {"transport": None, "share": rate / 370}

    fleet.copies(fault)


@scene({"fail inspect nic": [(4, 3)]}, nodes=8, gpus=8)
def slow_nic(fleet):
    fleet.copies().reduces().pairs(bad_nodes(4, rail=3))


@scene({"fail inspect nic": [(1, 0)]})
def dead_nic(fleet):
    fleet.pairs(bad_nodes(1, columns=HANG, rail=0))


@scene({"fail inspect node": [6]}, nodes=8, gpus=8)
def node_on_sockets(fleet):
    fleet.pairs(lambda *pair: bad_nodes(6)(*pair) | (SOCKETS if pair[0] == 6 else {}))


@scene({"fail inspect node": [2]})
def node_without_gpudirect_at_full_speed(fleet):
    fleet.pairs(on_node(2, {"gpu_direct": False}))


@scene({})
def fleet_with_only_ethernet(fleet):
    fleet.pairs(lambda *_: SOCKETS)


@scene({"fail configure setting": [0, 1, 2, 3]})
def fleet_on_sockets_beside_active_ports(fleet):
    fleet.pairs(lambda *_: SOCKETS | {"port_gbps": [400.0]})


@scene({})
def fleet_that_was_told_to_use_sockets(fleet):
    fleet.pairs(lambda *_: SOCKETS | {"port_gbps": [400.0], "link_settings": "NCCL_IB_DISABLE=1"})


@scene({"fail inspect node": [2, 3]}, nodes=8, gpus=8)
def two_bad_nodes_paired_with_each_other(fleet):
    fleet.pairs(bad_nodes(2, 3))


@scene({"fail inspect node": [5]}, nodes=8, gpus=8)
def node_that_hangs(fleet):
    fleet.pairs(bad_nodes(5, columns=HANG))


@scene({"fail retest node": [5]}, nodes=8, gpus=8)
def node_that_dies_after_one_good_pair(fleet):
    fleet.pairs(lambda *pair: {(5, 6): GONE, (6, 5): PARTNER_FAILED}.get(pair[:2], {}))


@scene({"fail retest node": [1]})
def node_that_dies_at_once(fleet):
    fleet.pairs(
        lambda node, partner, _: GONE if node == 1 else PARTNER_FAILED if partner == 1 else {}
    )


@scene({"fail configure network": [0, 3, 4, 7]}, nodes=8, gpus=8)
def fleet_split_in_two(fleet):
    fleet.pairs(split(0, 1, 2, 3))


@scene({"fail retest unknown": [0]}, nodes=6)
def node_that_met_only_one_of_two_groups(fleet):
    fleet.pairs(split(0, 4, 5), [(0, 1), (0, 2), (1, 2), (2, 3), (4, 5)], ring=False)


@scene({"warn retest route": [1, 2]})
def bad_route(fleet):
    fleet.pairs(lambda *pair: slow() if {*pair[:2]} == {1, 2} else {})


@scene({"fail retest unknown": [0, 1]}, nodes=2)
def only_pair_hangs(fleet):
    fleet.pairs(lambda *_: HANG)


@scene({"fail configure setting": [0, 1, 2, 3]})
def whole_network_slows(fleet):
    fleet.on(78).pairs().on(79).pairs(lambda *_: slow())


@scene({"fail inspect node": [2]}, nodes=5)
def odd_count_of_nodes(fleet):
    fleet.pairs(bad_nodes(2), more=[(0, 4)])


@scene({"fail inspect nic": [1]}, gpus=1)
def one_gpu_a_node(fleet):
    fleet.pairs(bad_nodes(1))


@scene({"fail inspect node": [1]})
def earlier_passes_do_not_clear_a_node(fleet):
    fleet.on(78).pairs(more=[(1, 3)]).on(79).pairs(bad_nodes(1))


@scene({"fail inspect node": [1]})
def retest_with_one_partner_blames_no_other(fleet):
    fleet.on(77).pairs(bad_nodes(1)).on(78).pairs(bad_nodes(1), [(1, 3)], ring=False)
    fleet.on(79).pairs(lambda *_: {"status": "busy"})


@scene({})
def repaired_node_passes_with_a_new_partner(fleet):
    fleet.on(78).pairs(bad_nodes(1)).on(79).pairs(more=[(1, 3)], ring=False)


@scene({"fail inspect node": [1]})
def node_that_gave_wrong_data_passes_later(fleet):
    fleet.on(78).pairs(lambda _, partner, __: WRONG if partner == 1 else {}).on(79).pairs()


@scene({}, nodes=6)
def split_is_mended(fleet):
    fleet.on(78).pairs(split(0, 1, 2)).on(79).pairs(more=[(1, 4)], ring=False)


@scene({"fail configure network": [0, 2, 3, 5]}, nodes=6)
def passes_within_the_groups_mend_no_split(fleet):
    fleet.on(78).pairs(split(0, 1, 2)).on(79).pairs(more=[(0, 2), (3, 5)], ring=False)


@scene({})
def slow_gpu_is_mended(fleet):
    fleet.on(78).copies(bad_gpu(1, 2)).reduces(on_node(1)).on(79).copies(nodes=[1]).reduces()


@scene({})
def rounds_that_a_later_run_lacks_leave_no_gap(fleet):
    fleet.on(78).reduces(lambda _: {"status": "pending"}, rounds=(2,)).on(79).reduces()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    fleets = []
    for name, (build, _, size) in SCENES.items():
        fleets.append(LinkFleet(name, *size).on(75).compute().on(79))
        build(fleets[-1])
    return save(tmp_path_factory.mktemp("links"), *fleets)


@pytest.fixture(scope="module")
def devices(store):
    """By scene, each GPU with its verdict and each of its findings."""
    rows = fleetbench.query(
        """SELECT device_id, verdict, findings.* EXCLUDE (device_id)
           FROM devices LEFT JOIN findings USING (device_id)""",
        store,
    )
    scenes = defaultdict(list)
    for row in rows:
        name, _, place = row["device_id"].rpartition("-")
        scenes[name].append(row | {"gpu": tuple(map(int, place.split("/")))})
    return scenes


@pytest.mark.parametrize("name", SCENES)
def test_each_fault_is_named_and_nothing_else(devices, name):
    _, expected, (_, gpus, _) = SCENES[name]

    def gpus_of(each):
        return [each] if isinstance(each, tuple) else itertools.product([each], range(gpus))

    wanted = [(gpu, what) for what, some in expected.items() for at in some for gpu in gpus_of(at)]
    found = [
        (row["gpu"], f"{row['severity']} {row['action']} {row['cause_code']}")
        for row in devices[name]
        if row["kind"]
    ]
    assert sorted(found) == sorted(wanted)
    assert {row["kind"] for row in devices[name]} <= {"link", None}
    failing = {gpu for gpu, what in wanted if what.startswith("fail")}
    assert {row["gpu"] for row in devices[name] if row["verdict"] != "pass"} == failing


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gpu_with_slow_nvlinks", "peer-copy is slow on this GPU's links to 7 others"),
        ("path_that_flips_a_bit", "wrong data on its link to 0000:07:00.0; 1 word differs"),
        ("slow_nic", "all-to-all is slow through this GPU's NIC, with every partner: slow_nic-3, "),
        ("node_on_sockets", "all-to-all falls back to sockets on its node"),
        ("node_without_gpudirect_at_full_speed", "falls back to RDMA without GPUDirect"),
        ("slow_gpu_with_no_like_node", "no like node has passed"),
        ("lone_node_under_the_reference", "under the reference: stas00"),
        ("fleet_split_in_two", "groups of fleet_split_in_two-0 and fleet_split_in_two-4"),
    ],
)
def test_the_cause_says_what_failed_and_where(devices, name, words):
    first = min((row for row in devices[name] if row["kind"]), key=lambda row: row["gpu"])
    assert words in first["cause"]
