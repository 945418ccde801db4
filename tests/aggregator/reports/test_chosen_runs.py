"""`--run`, `compare` and the sheet ask the one judge about certain runs."""

from datetime import timedelta

import pytest

import fleetbench
from fleetbench.aggregator.render import acceptance, compare
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History, day, run_id

pytestmark = pytest.mark.slow

LINKS = {"pcie_gen": 5, "nvlinks": 12}


def verdicts(sheet):
    return {
        gpu["device_id"]: (gpu["verdict"], gpu["reason"]) for gpu in sheet.gpus if gpu["reason"]
    }


def regressed(compared):
    return {row["device_id"]: row["reason"] for row in compared.devices if row["is_regression"]}


def test_compare_names_what_an_upgrade_did_to_the_health_of_every_card(tmp_path):
    past = History(tmp_path).add(range(16), [0, 1], **LINKS).add(15, [0, 1], remap_pending=True)
    past.add(range(4), 1, xids=[119]).add(range(4, 8), 1, nvlinks=0).add(
        range(8, 12), 1, pcie_gen=4
    )
    compared = fleetbench.compare(run_id(0), run_id(1), past.save())
    causes = (
        "Xid 119: the GPU's firmware did not answer",
        "0 active NVLinks, and not 12 as before",
        "a PCIe link of generation 4, and not 5 as before",
    )
    assert regressed(compared) == {f"GPU-{gpu}x": causes[gpu // 4] for gpu in range(12)}
    text = " ".join(line.text for line in compare.report(compared))
    assert not compared.ok
    assert all(cause in text for cause in causes)


@pytest.mark.parametrize("nights", [2, 8])
def test_compare_finds_a_small_loss_in_every_case(tmp_path, nights):
    past = History(tmp_path)
    for case in "abcdef":
        past.add(range(8), range(nights), case_id=case).add(3, nights - 1, 98.4, case_id=case)
    compared = fleetbench.compare(run_id(nights - 2), "latest", past.save())
    assert list(regressed(compared)) == ["GPU-3x"]


@pytest.fixture(scope="module")
def run_by_node(tmp_path_factory):
    """Each node has a run of its own with each tag, and the first node's last is slow."""
    past = History(tmp_path_factory.mktemp("tags"))
    for night, tag in enumerate(("before", "after")):
        for node in range(3):
            own = f"{day(night) + timedelta(minutes=node):%Y%m%d-%H%M%S}-000000"
            past.add(range(4 * node, 4 * node + 4), night, tag=tag, run_id=own)
            if (tag, node) == ("after", 0):
                past.add(0, night, 80, tag=tag, run_id=own)
    return past.save()


def test_a_tag_stands_for_all_its_runs_and_says_which(run_by_node):
    judged = fleetbench.findings(run_by_node, run="after")
    assert ([row["device_id"] for row in judged.rows], judged.devices) == (["GPU-0x"], 12)
    assert judged.notes[0].startswith(f"The tag after stands for 3 runs: {run_id(1)}, ")
    compared = fleetbench.compare("before", "after", run_by_node)
    assert (list(regressed(compared)), compared.cases[0]["pairs"]) == (["GPU-0x"], 12)
    sheet = fleetbench.acceptance("after", run_by_node)
    assert "12 GPUs: 11 pass, 1 fail. The tag after stands for 3" in acceptance.conclusion(sheet)


def test_the_sheet_heeds_later_failures_warnings_and_what_was_accepted(tmp_path):
    card = {"sku": "A100-SXM4-80GB"}
    past = History(tmp_path).add(range(16), 0, tag="delivery", **card, **LINKS)
    past.add(range(4), 0, tag="delivery", **card, nvlinks=0).add(5, 0, 80, tag="delivery", **card)
    store = past.add(6, 1, status="wrong", case_id="burn", **card).save()
    warned = ("incomplete", "warning: 0 active NVLinks, and not 12")
    assert verdicts(fleetbench.acceptance("delivery", store)) == {
        **{f"GPU-{gpu}x": warned for gpu in range(4)},
        "GPU-5x": ("fail", "too slow (unexplained)"),
        "GPU-6x": ("fail", "it has failed since: wrong result"),
    }
    fleetbench.accept(node=["n0", "n1"], store=store)
    sheet = fleetbench.acceptance("delivery", store)
    assert sheet.ok
    assert sheet.gpus[0]["warnings"].startswith("its health finding was accepted on ")


def test_the_sheet_stops_on_a_card_far_under_a_weak_reference(tmp_path):
    card = {"sku": "L40S", "m": 8192, "n": 8192, "k": 8192}
    store = History(tmp_path).add(range(4), 0, 115, **card).save()
    found = set(verdicts(fleetbench.acceptance("latest", store)).values())
    assert {(verdict, "% slow, under the reference" in why) for verdict, why in found} == {
        ("incomplete", True)
    }


def test_a_pruned_run_gets_no_verdict_and_a_later_one_does(tmp_path):
    past = History(tmp_path).add(range(8), range(80), tag="nightly")
    store = past.add(0, 30, 80, tag="nightly").save()
    fleetbench.prune("20d", store)
    for ask in (
        lambda: fleetbench.acceptance(run_id(30), store),
        lambda: fleetbench.acceptance("nightly", store),
        lambda: fleetbench.compare(run_id(30), "latest", store),
        lambda: fleetbench.findings(store, run=run_id(60)),
    ):
        with pytest.raises(InputError, match="was pruned"):
            ask()
    assert fleetbench.compare(run_id(61), "latest", store).ok
    assert "Left out, as they were pruned" in fleetbench.findings(store, run="nightly").notes[1]
