"""A link is held to what its own slot can give. The hosts are of the kinds that clouds rent out."""

import pytest

import fleetbench
from tests.aggregator.history import History
from tests.aggregator.rules.fleets import Fleets

FLEETS = Fleets()
gives = FLEETS.expect
SLOT = {"pci_bus_id": "0000:3b:00.0"}


def fail(cause_code, *devices, action="inspect"):
    return [(device, "fail", action, cause_code) for device in devices]


@gives([])
def hosts_and_a_lone_card_at_x8_among_others_at_x16(fleet):
    fleet.add(range(16), 0, pcie_width=16).add(range(16, 25), 0, pcie_width=8)


@gives([])
def slots_of_both_widths_in_one_host(fleet):
    fleet.add(range(11), 0, pcie_width=16).add([2, 3, 10], 0, pcie_width=8)


@gives([])
def hosts_of_an_older_generation(fleet):
    fleet.add(range(16), 0, pcie_gen=4, max_pcie_gen=4)
    fleet.add(range(16, 25), 0, pcie_gen=3, max_pcie_gen=3)


@gives([])
def a_link_that_slowed_in_one_case(fleet):
    fleet.add(range(4), 0, pcie_gen=5, max_pcie_gen=5).add(0, 0, pcie_gen=1, case_id="other")


@gives([])
def a_card_that_moves_to_a_narrower_slot(fleet):
    fleet.add(0, 0, pcie_width=16, **SLOT).add(0, 1, pcie_width=8, pci_bus_id="0000:5e:00.0")


@gives(fail("pcie_width", 0, 1, 8))
def cards_at_x4(fleet):
    fleet.add([0, 1, 8], 0, pcie_width=4)


@gives(fail("pcie_width", 3))
def one_of_four_differs(fleet):
    fleet.add(range(4), 0, pcie_width=16).add(3, 0, pcie_width=8)


@gives(fail("pcie_width", 2, 3))
def a_second_fault_does_not_hide_the_first(fleet):
    fleet.add(range(4), [0, 1], pcie_width=16).add(3, [0, 1], pcie_width=8).add(2, 1, pcie_width=8)


@gives(fail("pcie_width", 0))
def a_lone_card_loses_half_its_lanes(fleet):
    fleet.add(0, 0, pcie_width=16, **SLOT).add(0, 1, pcie_width=8, **SLOT).add(0, 2, **SLOT)
    fleet.add(range(8, 24), range(3), pcie_width=8)


@gives(fail("pcie_width", 1))
def a_spare_that_is_narrower_than_the_card_it_replaced(fleet):
    fleet.add(0, 0, pcie_width=16, **SLOT).add(1, 1, pcie_width=8, **SLOT)


@gives(fail("pcie_gen", 0, 1, action="configure"))
def a_whole_node_at_generation_1(fleet):
    fleet.add([0, 1], 0, pcie_gen=1, max_pcie_gen=4)


@gives(fail("pcie_gen", 1))
def one_of_two_under_its_links_generation(fleet):
    fleet.add(0, 0, pcie_gen=4, max_pcie_gen=4).add(1, 0, pcie_gen=3, max_pcie_gen=4)


@gives([])
def cards_with_no_bridge_beside_bridged_pairs(fleet):
    fleet.add([0, 1, 2, 3, 8, 9], 0, sku="A100-PCIe-80GB", nvlinks=12)
    fleet.add([4, 10], 0, sku="A100-PCIe-80GB", nvlinks=0)


@gives(fail("nvlinks", 0, 9))
def a_lone_card_with_some_of_its_nvlinks_and_one_with_none_beside_a_sound_one(fleet):
    for device, nvlinks in {0: 8, 8: 12, 9: 0, 16: 0}.items():
        fleet.add(device, 0, sku="A100-SXM4-80GB", nvlinks=nvlinks)


@gives([(device, "warn", "inspect", "nvlinks") for device in range(2)])
def a_node_that_never_had_an_nvlink(fleet):
    fleet.add(range(2), 0, sku="A100-SXM4-40GB", nvlinks=0)


@gives(fail("nvlinks", 0, 1))
def a_node_that_loses_all_its_nvlinks(fleet):
    fleet.add(range(2), 0, nvlinks=12).add(range(2), 1, nvlinks=0)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return FLEETS.judge(tmp_path_factory.mktemp("links"), noise=0)


@FLEETS.each()
def test_what_is_found_in(found, name, expected):
    names = ("device", "severity", "action", "cause_code")
    assert sorted(tuple(row[each] for each in names) for row in found[name]) == expected


def test_a_card_is_named_with_the_width_that_it_had(tmp_path):
    past = History(tmp_path).add(0, 0, pcie_width=16).add(0, 1, pcie_width=8)
    (row,) = fleetbench.findings(past.save()).rows
    assert row["cause"] == "a PCIe link of x8, and not x16 as before"
