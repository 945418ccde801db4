import dataclasses
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.agent.links.next_pairs import next_pairs
from fleetbench.agent.links.pairing import ring, with_partners
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.case import DRAWN_SEEDS
from fleetbench.schemas.device import Fault, Node
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests.scripted import node


def placed(nodes, is_named=False, **work):
    """By device id, the ids of its cases with their partners."""
    planned = plan(nodes, cases(**(work or {"suite": "links"})), Catalogue(), Selection())
    return {
        target.device_id.removeprefix("GPU-"): target.cases
        for target in with_partners(planned, planned, is_named)
    }


def partners(own):
    return {case.id: [name.removeprefix("GPU-") for name in case.partner_ids] for case in own}


def test_a_gpu_writes_to_each_other_and_meets_its_like_on_each_neighbour():
    found = placed([node(name, "H100,H100,H100") for name in ("n10", "n2", "n1", "n3")])
    assert partners(found["n1-1"]) == {
        "peer-copy-1MiB-shift1": ["n1-2"],
        "peer-copy-1MiB-shift2": ["n1-0"],
        "all-reduce-1MiB-gpus3": ["n1-0", "n1-2"],
        "all-to-all-1MiB-gpus2": ["n2-1"],
        "all-to-all-1MiB-gpus6": ["n1-0", "n1-2", "n2-0", "n2-1", "n2-2"],
        "all-to-all-1MiB-gpus2-round2": ["n10-1"],
        "all-to-all-1MiB-gpus6-round2": ["n10-0", "n10-1", "n10-2", "n1-0", "n1-2"],
    }


def test_a_faulty_gpu_is_nobodys_partner_and_shifts_no_other_path():
    sound = node("a", "H100,H100,H100")
    broken = dataclasses.replace(sound.devices[1], fault=Fault("it is gone", "look"))
    found = placed(
        [Node("a", (sound.devices[0], broken, sound.devices[2])), node("b", "H100," * 3)]
    )
    assert partners(found["a-0"]) == {
        "peer-copy-1MiB-shift2": ["a-2"],
        "all-reduce-1MiB-gpus2": ["a-2"],
        "all-to-all-1MiB-gpus2": ["b-0"],
        "all-to-all-1MiB-gpus4": ["a-2", "b-0", "b-2"],
    }
    assert [case.partner_ids for case in found["a-1"]] == [()] * 3
    assert found["b-1"][-1].place.refusal


def test_unlike_nodes_are_never_paired_and_unlike_gpus_of_one_node_are():
    found = placed([node("a", "A100"), node("b", "L4,A100"), node("c", "A100")])
    assert partners(found["a-0"])["all-to-all-1MiB-gpus2"] == ["c-0"]
    assert list(partners(found["b-0"]).values()) == [["b-1"], ["b-1"], []]


def test_amd_cards_take_part_only_when_the_operation_is_named():
    nodes = [node("a", "Navi4,Navi4")]
    assert all("--op" in case.place.refusal for case in placed(nodes)["a-0"])
    assert placed(nodes, True, op="peer-copy")["a-0"][0].partner_ids == ("GPU-a-1",)


def test_one_case_on_two_seeds_runs_once():
    one, other = plan([node("a", "H100,H100")], cases(op="peer-copy"), Catalogue(), Selection())
    mixed = [
        dataclasses.replace(target, cases=(dataclasses.replace(target.cases[0], seed=seed),))
        for target, seed in zip((one, other), DRAWN_SEEDS, strict=False)
    ]
    assert [len(target.cases) for target in with_partners(mixed, mixed, True)] == [1, 1]


def test_link_cases_come_after_a_devices_own():
    found = placed([node("a", "H100,H100")], op=["peer-copy", "alu"])
    assert [case.op for case in found["a-0"]] == ["alu", "peer-copy"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"message_size": "1"}, "64KiB to 16GiB"),
        ({"message_size": "1.5G"}, "64KiB to 16GiB"),
        ({"duration": "1m"}, "give iterations"),
        ({"impl": "vendor"}, "one implementation"),
    ],
)
def test_what_a_link_case_cannot_take_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        cases(op="all-reduce", **given)


def test_rates_are_bus_bandwidth_as_nccl_tests_defines_it():
    found = placed([node(name, "H100," * 4) for name in "ab"], suite="links", message_size="1M")
    work = {case.id: case.work * 1e9 / 2**20 for case in found["a-0"]}
    assert work["all-reduce-1MiB-gpus4"] == pytest.approx(2 * 3 / 4)
    assert work["all-to-all-1MiB-gpus8"] == pytest.approx(7 / 8)


def played(count, is_bad, rounds=4):
    """The good and the bad pairs once the ring and the further rounds have run."""
    pairs, good, bad = [pair[1:] for pair in ring(range(count))], [], []
    for _ in range(rounds + 1):
        for pair in pairs:
            (bad if is_bad(*pair) else good).append(pair)
        pairs = next_pairs(range(count), good, bad)
        assert len({*itertools.chain(*pairs)}) == 2 * len(pairs)
    return good, bad


def groups_of(good):
    groups = []
    for pair in map(set, good):
        joined = pair.union(*(group for group in groups if group & pair))
        groups = [group for group in groups if not group & pair] + [joined]
    return sorted(map(sorted, groups))


@given(st.integers(2, 40))
def test_a_sound_ring_joins_all_nodes_in_two_rounds(count):
    pairs = list(ring(range(count)))
    for round in (1, 2):
        members = [member for pair in pairs if pair[0] == round for member in pair[1:]]
        assert len(set(members)) == len(members)
    good = [pair[1:] for pair in pairs]
    assert groups_of(good) == [list(range(count))]
    assert next_pairs(range(count), good, []) == []


@given(st.integers(8, 40), st.data())
def test_bad_nodes_end_alone_with_two_sound_partners_each(count, data):
    sick = data.draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=count // 4))
    good, bad = played(count, lambda *pair: bool(sick & {*pair}))
    assert groups_of(good) == [sorted({*range(count)} - sick)]
    for one in sick:
        assert len({other for pair in bad if one in pair for other in pair} - sick) >= 2


@given(st.integers(4, 40), st.data())
def test_every_node_of_a_split_fleet_finds_its_own_side(count, data):
    far = data.draw(st.sets(st.integers(0, count - 1), min_size=2, max_size=count - 2))
    good, _ = played(count, lambda one, other: (one in far) != (other in far))
    assert groups_of(good) == sorted([sorted(far), sorted({*range(count)} - far)])


@pytest.mark.parametrize("count", [2, 6])
def test_a_bad_route_is_tried_twice_and_no_more(count):
    _, bad = played(count, lambda *pair: {*pair} == {0, 1})
    assert bad == [(0, 1)] * 2
