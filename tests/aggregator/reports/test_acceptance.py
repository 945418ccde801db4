import csv
import io
import shlex

import pytest

import fleetbench
from fleetbench.aggregator.render import acceptance as render
from fleetbench.aggregator.render.acceptance_content import facts, sections
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError
from tests.aggregator import link_fleet
from tests.aggregator.history import History

pytestmark = pytest.mark.slow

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
    found = troubles(sheet := fleetbench.acceptance("delivery", store, expect=order))
    assert {serial: (verdict, why.split(";")[0]) for serial, (verdict, why) in found.items()} == {
        "S2": ("fail", "power limit 500, and not 700"),
        "S7": ("fail", "PCIe width 8, and not 16"),
        "S9": ("fail", "VBIOS <b>95, and not 96.00.a1"),
    }
    line = f"report acceptance --run latest --store {store} --expect {order} --format csv"
    assert main(shlex.split(line)) == 1
    rows = list(csv.DictReader(io.StringIO(capfd.readouterr().out)))
    assert [row["serial"] for row in rows if row["verdict"] != "pass"] == ["S2", "S7", "S9"]
    assert {(row["limit_from"], round(float(row["limit"]))) for row in rows} == {("peers", 96)}
    table, markdown = (
        "\n".join(line.text for line in each(sheet)) for each in (render.text, render.markdown)
    )
    for printed in (table, markdown, render.page(sheet)):
        assert printed.count("FAIL: ") == 3
        assert "16 GPUs: 13 pass, 3 fail." in printed
        assert ("<b>95" in printed) == (printed is table)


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
    (order := tmp_path / "order.csv").write_text("node,sku,gpus,driver\nn1,L4,2,2.0\nn1,L40S,2,2.0")
    fleetbench.run(dtype="bf16", shape="64x64x64", expect=order)
    order.unlink()
    sheet = fleetbench.acceptance("latest")
    assert sheet.order == ("order.csv", {"L4": 2, "L40S": 2}, 1)
    # The third L4 stands for one of the two L40Ss that the run found missing.
    assert sorted((gpu["sku"] or "", gpu["reason"].split("; ")[0]) for gpu in sheet.gpus) == [
        ("", "expected 2 x L40S, and the node has 3 x L4"),
        ("L4", "SKU L4, and not L40S"),
        *[("L4", "driver 1.0, and not 2.0")] * 2,
    ]


def test_a_card_of_another_sku_fails_and_no_card_is_made_up_for_the_order(tmp_path):
    store, order = delivery(tmp_path, {gpu: {"sku": "H200"} for gpu in range(1, 16)})
    order.write_text("node,sku,gpus\nn0,H200,4\nn1,H200,3\nn2,H200,5")
    sheet = fleetbench.acceptance("latest", store, expect=order)
    assert troubles(sheet) == {
        "S0": ("fail", "SKU H100, and not H200"),
        "n2": ("fail", "expected 5 x H200, and the run has 4"),
    }
    surplus = [gpu["serial"] for gpu in sheet.gpus if gpu["warnings"] == "not in the order"]
    assert (surplus, len(sheet.gpus)) == (["S7", "S12", "S13", "S14", "S15"], 17)


def test_it_says_what_was_run_with_the_heat_and_errors_of_every_run(tmp_path):
    burn = {"case_id": "burn", "burn_s": 600.0, "ecc_corrected": 3, "temperature_c": 79.0}
    past = History(tmp_path).add(range(44), [77, 78], **SOUND).add(range(40), 77, **SOUND | burn)
    store = past.add(8, 77, **SOUND, temperature_c=83.0, ecc_corrected=2).save()
    sheet = fleetbench.acceptance("delivery", store, node="n2,n10")
    found = [(gpu["node"], gpu["peak_temperature_c"], gpu["ecc_corrected"]) for gpu in sheet.gpus]
    assert found == [("n2", 83, 5), *[("n2", 79, 3)] * 3, *[("n10", 60, 0)] * 4]
    said = facts(sheet)
    assert said["Tests run"] == "burn (at least 10 min, on 4 of 8 GPUs); gemm"
    assert "memory" in said["Not run"].split(", ")
    assert said["Narrowed by"].startswith("--node n2,n10.")
    assert said["Order"].startswith("None was given")


def test_a_bad_link_fails_its_own_gpu_and_shows_on_the_line_of_each_partner(tmp_path):
    fleet = link_fleet.LinkFleet("n", nodes=4, gpus=4).compute()
    fleet.copies(link_fleet.bad_gpu(1, 2), rounds=(1, 2)).pairs()
    sheet = fleetbench.acceptance("latest", link_fleet.save(tmp_path, fleet))
    assert facts(sheet)["Tests run"] == "gemm; peer-copy; all-to-all"
    assert "all-reduce" in facts(sheet)["Not run"]
    rates, failing, passing = (section.table for section in sections(sheet))
    assert [row["verified"] for row in rates if "peer-copy" in row["case"]] == ["96/96"]
    assert [(row["GPU"], row["link tests"]) for row in failing] == [("n-1/2", "4/10")]
    assert [row["link tests"] for row in passing[3:8]] == ["10/10", *["8/10"] * 3, "10/10"]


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
