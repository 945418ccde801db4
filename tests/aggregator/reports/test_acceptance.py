import csv
import io
import shlex

import pytest

import fleetbench
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History

SOUND = {
    "tag": "delivery", "vbios": "96.00.A1", "driver_version": "580.65", "pcie_gen": 5,
    "pcie_width": 16, "default_power_limit_w": 700.0, "ecc_enabled": True,
}  # fmt: skip
ORDER = "node,sku,gpus,VBIOS,Driver,Power limit,Link,ECC\n" + "".join(
    f"n{number},H100,4,96.00.a1,580,700 W,Gen5 x16,on\n" for number in range(4)
)
FAULTS = {2: {"power_limit_w": 500.0}, 7: {"pcie_width": 8}, 9: {"vbios": "<b>95"}}


def delivery(folder, changes=()):
    past = History(folder / "store")
    for gpu in range(16):
        own = {"serial": f"S{gpu}", "pci_bus_id": f"0000:{gpu % 4 + 1}8:00.0"}
        past.add(gpu, 79, **SOUND | own | dict(changes).get(gpu, {}))
    (folder / "order.csv").write_text(ORDER)
    return past.save(), folder / "order.csv"


def troubles(sheet):
    return {
        g["serial"] or g["node"]: (g["verdict"], g["reason"]) for g in sheet.gpus if g["reason"]
    }


def test_a_capped_card_a_narrow_link_and_a_wrong_vbios_fail_exactly_those(tmp_path, capfd):
    store, order = delivery(tmp_path, FAULTS)
    found = troubles(fleetbench.acceptance("delivery", store, expect=order))
    assert {serial: (verdict, why.split(";")[0]) for serial, (verdict, why) in found.items()} == {
        "S2": ("fail", "power limit 500, and not 700"),
        "S7": ("fail", "PCIe width 8, and not 16"),
        "S9": ("fail", "VBIOS <b>95, and not 96.00.a1"),
    }

    def printed(format):
        line = f"report acceptance --run latest --store {store} --expect {order} --format {format}"
        assert main(shlex.split(line)) == 1
        return capfd.readouterr().out

    rows = list(csv.DictReader(io.StringIO(printed("csv"))))
    assert [row["serial"] for row in rows if row["verdict"] != "pass"] == ["S2", "S7", "S9"]
    assert {(row["limit_from"], round(float(row["limit"]))) for row in rows} == {("peers", 96)}
    for format in ("table", "markdown", "html"):
        assert (text := printed(format)).count("FAIL: ") == 3
        assert "16 GPUs: 13 pass, 3 fail." in text
        assert ("<b>" in text) == (format == "table")


def test_a_sound_delivery_is_accepted(tmp_path):
    store, order = delivery(tmp_path)
    assert fleetbench.acceptance("latest", store, expect=order).ok


def test_what_was_not_tested_is_no_pass(tmp_path):
    changes = {0: {"status": "busy"}, 1: {"vbios": None}, 2: {"sku": "H100-lone"}}
    store, order = delivery(tmp_path, changes)
    order.write_text(ORDER + "n9,H100,1,,,,,\n")
    assert troubles(fleetbench.acceptance("latest", store, expect=order)) == {
        "S0": ("incomplete", "not tested: busy; no case was verified"),
        "S1": ("incomplete", "its VBIOS cannot be read"),
        "S2": ("incomplete", "no rate has a limit, which takes 3 like GPUs or a reference rate"),
        "n9": ("fail", "expected 1 x H100, and the run has 0"),
    }


def test_the_file_that_the_run_had_counts(stand_in, tmp_path, monkeypatch):
    stand_in("L4,L4,L4")
    monkeypatch.setenv("FLEETBENCH_NODE", "n1")
    (tmp_path / "order.csv").write_text("node,gpus,driver\nn1,3,2.0")
    fleetbench.run(dtype="bf16", shape="64x64x64", expect=tmp_path / "order.csv")
    assert {gpu["reason"] for gpu in fleetbench.acceptance("latest").gpus} == {
        "driver 1.0, and not 2.0"
    }


def test_a_demand_that_makes_no_sense_is_refused(tmp_path):
    store, order = delivery(tmp_path)
    order.write_text(ORDER.replace("700 W", "full"))
    with pytest.raises(InputError, match="'full' is no power limit, on the expected line of n0"):
        fleetbench.acceptance("latest", store, expect=order)


def test_further_columns_are_checked_or_named(tmp_path, capfd):
    changes = {gpu: {"memory_bytes": 80 * 2**30, "nvlinks": 18} for gpu in range(16)}
    changes[1]["memory_bytes"], changes[2]["nvlinks"] = 40 * 2**30, 12
    store, order = delivery(tmp_path, changes)
    order.write_text(
        "node,gpus,TDP,PCIe,memory,nvlinks,serials,Rack\nn0,4,700,5.0,80GB,18,S0 S1 S2,r"
    )
    found = troubles(fleetbench.acceptance("latest", store, expect=order))
    assert {serial: why.split(";")[0] for serial, (_, why) in found.items()} == {
        "S1": "memory size 40 GiB, and not 80 GiB",
        "S2": "NVLink count 12, and not 18",
        "S3": "serial S3, which the order does not list",
    }
    main(shlex.split(f"report acceptance --run latest --store {store} --expect {order}"))
    assert "Not checked: the order's rack." in " ".join(capfd.readouterr().out.split())
