import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.aggregator.reports.requirements import REQUIREMENTS, differences, unchecked_columns
from fleetbench.plumbing.errors import InputError

L40S = {
    "node": "n1", "device_id": "GPU-ab12", "serial": "0323", "vbios": "95.02.66", "nvlinks": None,
    "driver_version": "580.65", "pcie_gen": 4, "pcie_width": 16, "power_limit_w": 350.0,
    "ecc_enabled": True, "memory_bytes": 46068 * 2**20,
}  # fmt: skip


@pytest.mark.parametrize(
    ("column", "met", "unmet"),
    [
        ("driver_version", "R580", "58"),
        ("tdp_w", "350", "300 W"),
        ("pcie", "PCIe 4.0 x16", "Gen4 x8"),
        ("pcie", "Gen 4", "5"),
        ("pcie", "x16", "x4"),
        ("pcie", "16", "8"),
        ("pcie_gen", "4,0", "gen3"),
        ("pcie_lanes", "16", "4"),
        ("ecc_enabled", "TRUE", "0"),
        ("gpu_memory_gb", "48", "40"),
        ("memory", "8 x 48GB GDDR6", "96 GB"),
        ("memory_total_mib", "46,068", "23034"),
        ("serials", "77; 323", "77, 3230"),
        ("gpu_uuid", "AB12", "GPU-ab13"),
    ],
)
def test_a_requirement_as_people_write_it(column, met, unmet):
    assert not list(differences(L40S, {column: met}))
    assert [each.is_certain for each in differences(L40S, {column: unmet})] == [True]


@pytest.mark.parametrize(
    ("found", "wanted", "certain"),
    [
        (None, "0", []),
        (None, "12", [False]),
        (12, "yes", []),
        (0, "yes", [True]),
        (12, "1", [True]),
    ],
)
def test_nvlinks_are_counted(found, wanted, certain):
    gpu = L40S | {"nvlinks": found}
    assert [each.is_certain for each in differences(gpu, {"nvlinks": wanted})] == certain


def test_a_serial_that_a_spreadsheet_rounded_is_refused():
    with pytest.raises(InputError, match="is no serial"):
        list(differences(L40S, {"serials": "1.65212E+12"}))


def test_other_columns_are_named_as_unchecked():
    line = {"host_memory": "2 TB", "tdp": "n/a", "rack": "r1"}
    assert not list(differences(L40S, line))
    assert unchecked_columns([line]) == ("host_memory", "rack")


@given(st.sampled_from(REQUIREMENTS), st.text("0123456789 ,.xgenbwi-", max_size=8))
def test_any_cell_is_understood_or_refused(requirement, cell):
    with contextlib.suppress(InputError):
        assert all(each.text for each in differences(L40S, {requirement.headings[0]: cell}))
