"""A finding ends only on evidence, and only a result that shows a fault raises one."""

from datetime import timedelta

import numpy as np
import pytest

import fleetbench
from tests.aggregator.history import History, day
from tests.aggregator.rules.fleets import Fleets
from tests.scripted import cluster_fixture  # noqa: F401

FLEETS = Fleets()
gives = FLEETS.expect
GONE = {"status": "lost", "reason_code": "device_gone"}
HUNG, MISSING = ("fail", "failure", "reset"), ("fail", "missing", "inspect")


def slot(number):
    return {"pci_bus_id": f"0000:0{number}:00.0"}


def lacking(fleet, night, *numbers):
    """Placeholders, as `--expect` adds them."""
    fleet.add(numbers, night, sku=None, node=f"{fleet.name}-0", **GONE)


@gives([(0, *HUNG)])
def a_hang_and_then_no_answer(fleet):
    fleet.add(0, 0, status="timeout").add(0, 1, status="busy").add(0, 2, status="pending")
    fleet.add(0, 3, status="lost", reason_code="node_gone").add(0, 4, case_id="another")


@gives([])
def a_hang_and_then_a_pass_with_a_new_kernel(fleet):
    fleet.add(0, 0, status="timeout").add(0, 1, status="busy").add(0, 2, kernel_id="k2")


@gives([(0, "fail", "intermittent", "inspect")])
def hangs_now_and_then_between_many_runs_of_another_case(fleet):
    fleet.add(0, range(6)).add(0, [0, 2, 4], status="timeout").add(0, range(6, 30), case_id="gate")


@gives([(0, *HUNG), (1, *HUNG)])
def a_process_that_cannot_be_killed(fleet):
    fleet.add(0, 0, status="lost", reason_code="unkillable", reason="in any words")
    fleet.add(1, 0, status="lost", reason="an earlier case's process cannot be killed; reset it")


@gives([(0, *HUNG), (1, *HUNG), (2, "fail", "failure", "configure")])
def a_driver_that_does_not_start_and_a_package_that_is_lacking(fleet):
    fleet.add(0, [0, 1], status="error", reason_code="driver")
    words = "an NVIDIA GPU is on the PCI bus, but NVML does not list it; get nvidia-smi to work"
    fleet.add(1, [0, 1], status="error", reason=words)
    fleet.add(2, [0, 1], status="error", reason="PyCUDA is not installed; install it")


@gives([])
def a_package_that_is_lacking_and_then_a_pass_of_any_case(fleet):
    fleet.add(0, range(3), status="error", reason_code="setup").add(0, 3, case_id="another")


@gives([(1, *MISSING)])
def a_gpu_that_is_gone_and_then_no_answer(fleet):
    fleet.add([0, 1], range(2)).add(1, 1, **GONE).add([0, 1], 2, status="pending")
    fleet.add([0, 1], 3, status="lost", reason_code="node_gone").add(1, 4, status="busy")


@gives([(1, *MISSING), (2, *MISSING)])
def a_gpu_that_goes_in_the_middle_of_a_run(fleet):
    later = {"case_id": "another", "measured_at": day(0) + timedelta(hours=1)}
    fleet.add(range(3), 0).add(1, 0, **GONE, **later)
    words = "the device was not there when the run was resumed"
    fleet.add(2, 0, status="lost", reason=words, **later)


@gives([(9, *MISSING)])
def an_expected_gpu_and_later_runs_that_expect_nothing(fleet):
    fleet.add(0, range(4), **slot(0)).add(1, 0, **slot(1))
    lacking(fleet, 0, 9)
    fleet.add(2, [2, 3], **slot(1))  # a swap adds no card


@gives([(9, *MISSING)])
def two_expected_gpus_of_which_one_arrives(fleet):
    fleet.add(0, range(2), **slot(0)).add(1, 1, **slot(1))
    lacking(fleet, 0, 8, 9)


@gives([])
def an_expected_gpu_that_arrives(fleet):
    fleet.add(0, range(2), **slot(0)).add(1, 1, **slot(1))
    lacking(fleet, 0, 9)


@gives([])
def an_expected_gpu_of_a_file_that_is_then_corrected(fleet):
    fleet.add(0, 0).add(0, 1, node_is_whole=True)
    lacking(fleet, 0, 9)


@gives([])
def an_imported_timeout_and_then_a_pass_of_ours(fleet):
    fleet.add([0, 7], 0, status="timeout", source="superbench", case_id="theirs").add([0, 1], 1)


@gives([(7, *HUNG)])
def an_imported_timeout_on_a_node_that_we_have_passed_only_in_part(fleet):
    fleet.add(7, 0, status="timeout", source="superbench", case_id="theirs")
    fleet.add(0, 1).add(1, 1, status="busy")


@gives([(0, "fail", "health", "inspect"), (1, "fail", "health", "inspect")])
def sensors_that_can_no_longer_be_read(fleet):
    fleet.add(0, 0, pcie_width=4).add(1, 0, throttle_reasons=["hw_thermal"])
    fleet.add([0, 1], 1, throttle_reasons=None)


@gives([(0, "fail", "corruption", "retest")])
def a_wrong_result_of_a_borrowed_kernel(fleet):
    fleet.add(0, 0, status="wrong", borrowed=True).add(0, 1, borrowed=True)


@gives([(0, "fail", "reference", "retest")])
def memory_at_a_twentieth_of_its_bandwidth(fleet):
    sizeless = dict.fromkeys(("m", "n", "k"))
    fleet.add(0, 0, op="memory", case_id="memory", pct_of_peak=5.0, **sizeless)


@gives([(device, "warn", "peer", "retest") for device in range(8) for _ in range(3)])
def a_sweep_in_which_one_case_in_a_hundred_dips(fleet):
    for case in range(300):
        fleet.add(range(8), 0, case_id=f"case{case}")
        if case < 24:
            fleet.add(case % 8, 0, 85, case_id=f"case{case}")


@gives([(0, "fail", "history", "retest")])
def a_collapse_after_a_night_that_was_low_by_noise(fleet):
    fleet.add(0, range(8)).add(0, 8, 98.9).add(0, 9, 55)


@gives([])
def a_card_that_moves_to_a_warmer_slot(fleet):
    for case in "abc":
        fleet.add(range(8), range(20), case_id=case, **slot(1))
        fleet.add(0, range(8, 20), 98.1, case_id=case, temperature_c=68.0, **slot(2))


@gives([(0, "fail", "history", "retest")])
def a_card_that_slows_long_after_a_move(fleet):
    fleet.add(0, range(8), **slot(1)).add(0, range(8, 15), 97, **slot(2)).add(0, 15, 93, **slot(2))


@gives([(0, "fail", "peer", "retest")])
def a_card_that_falls_behind_its_peers_with_a_move(fleet):
    fleet.add(range(8), range(9), **slot(1)).add(0, 8, 92, **slot(2))


@gives([(device, "warn", "health", "configure") for device in range(4)])
def a_site_that_caps_every_card(fleet):
    fleet.add(range(4), range(6), default_power_limit_w=700.0)
    for device in range(4):
        fleet.add(device, [6, 7], 88 + device, power_limit_w=500.0, default_power_limit_w=700.0)


@gives([(d, *found) for d in range(4) for found in (
    ("fail", "fleet", "configure"), ("warn", "health", "configure")
)])  # fmt: skip
def a_cap_that_is_too_small_to_explain_the_loss(fleet):
    fleet.add(range(4), range(6)).add(range(4), 6, 70, power_limit_w=650.0)


@gives([(0, "fail", "history", "inspect")])
def months_of_warming(fleet):
    for night in range(60):
        heat = {"temperature_c": 64 + night * 0.35, "clock_mhz": 1400.0 - night}
        fleet.add(0, night, 100 - night / 14, **heat)


@gives([(0, "fail", "history", "retest")])
def slow_in_one_case_alone(fleet):
    for case in ("bf16", "fp16", "fp8"):
        fleet.add(0, range(6), case_id=case)
    fleet.add(0, 5, 60, case_id="fp8")


@gives([(0, "fail", "history", "retest")])
def a_library_that_chooses_another_algorithm(fleet):
    fleet.add(0, range(6), impl="cublaslt", algorithm="a")
    fleet.add(0, 6, 90, impl="cublaslt", algorithm="b")


@gives([(0, "fail", "corruption", "replace"), (2, "fail", "corruption", "replace")])
def a_wrong_card_under_another_id(fleet):
    fleet.add(0, 0, status="wrong", **slot(0)).add(1, 1, source="csv", **slot(0))
    fleet.add(2, 0, status="wrong", serial="S", **slot(2)).add(3, 1, serial="S", **slot(2))


@gives([])
def a_wrong_spare_that_is_swapped_back(fleet):
    fleet.add(0, [0, 2], serial="A", **slot(0)).add(1, 1, status="wrong", serial="B", **slot(0))


@gives([(0, *HUNG)])
def a_hang_in_a_run_that_is_resumed_after_a_pass(fleet):
    fleet.add(0, 1, measured_at=day(0) + timedelta(hours=1))
    fleet.add(0, 0, status="timeout", measured_at=day(0) + timedelta(hours=2))


@gives([(0, *HUNG), (1, "fail", "history", "retest"), (1, "fail", "peer", "retest")])
def an_import_after_a_fault_that_we_found(fleet):
    fleet.add([0, 1], range(6)).add(0, 6, status="timeout").add(1, 6, 70)
    fleet.add([0, 1], 7, source="csv")


@gives([(device, "fail", "fleet", "configure") for device in range(8)])
def a_fleet_that_slows_on_its_second_night(fleet):
    fleet.add(range(8), 0).add(range(8), range(1, 12), 85, driver_version="580")


@gives([(device, "fail", "fleet", "configure") for device in range(8)])
def a_fleet_that_slows_on_its_third_night(fleet):
    fleet.add(range(8), range(2)).add(range(8), [2, 3], 85, driver_version="580")


@gives([(0, "fail", "history", "inspect")])
def a_lone_card_that_turns_erratic(fleet):
    for night, rate in enumerate((100, 100.1, 100, 100.1, 80, 60, 85, 65, 75, 70, 85, 85)):
        fleet.add(0, night, rate)


@gives([(device, "fail", "fleet", "inspect") for device in range(3)])
def slow_cards_that_alone_run_a_new_kernel(fleet):
    fleet.add(range(16), range(7)).add(range(3), 6, 80).add(range(3), [7, 8], 80, kernel_id="k2")


@gives([(0, "fail", "peer", "retest")])
def a_card_that_was_always_slow_and_alone_runs_a_new_kernel(fleet):
    fleet.add(range(8), range(4)).add(0, range(4), 70).add(0, 4, 70, kernel_id="k2")


@gives([(0, "fail", "history", "retest")])
def a_warm_card_that_is_retested_alone(fleet):
    fleet.add(range(8), range(7)).add(0, [6, 7], 96, temperature_c=69.0)


@gives([(device, "fail", "fleet", "inspect") for device in range(4)])
def slow_cards_whose_node_is_renamed(fleet):
    fleet.add(range(4), range(6)).add(range(4), 6, 91).add(range(4), 7, 91, node="renamed")


@gives([(device, "warn", "health", "configure") for device in range(4)])
def a_cap_on_half_of_the_cards(fleet):
    fleet.add(range(8), range(6)).add(range(4), 6, 88, power_limit_w=500.0)


@gives([(device, "warn", "peer", "configure") for device in range(4, 20)])
def a_canary_that_gains(fleet):
    fleet.add(range(20), range(6)).add(range(4), 5, 110, driver_version="580")


@gives([(0, "warn", "history", "retest")])
def a_chance_dip_and_then_passes_of_other_cases(fleet):
    for number, case in enumerate("abcdefgh"):
        fleet.add(0, range(7 if number < 3 else 8), case_id=case)
    fleet.add(0, 6, 95, case_id="a")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return FLEETS.judge(tmp_path_factory.mktemp("fleets"), noise=0)


@FLEETS.each()
def test_what_is_found_in(found, name, expected):
    names = ("device", "severity", "kind", "action")
    assert sorted(tuple(row[each] for each in names) for row in found[name]) == expected


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (a_driver_that_does_not_start_and_a_package_that_is_lacking, "reboot the node"),
        (a_card_that_falls_behind_its_peers_with_a_move, "after a move from a_card"),
        (months_of_warming, "running hot: 85 °C, was 65 °C"),
        (slow_in_one_case_alone, "in 1 of its 3 cases, and the other cases are normal"),
        (a_library_that_chooses_another_algorithm, "the library chose another algorithm: b, was a"),
    ],
)
def test_a_cause_says(found, build, words):
    assert words in found[build.__name__][0]["cause"]


@pytest.mark.slow
def test_a_sweep_with_chance_dips_fails_no_card_on_any_night(tmp_path):
    """Some cases dip twice or more, and each dip takes its case under the reference rate."""
    past, rng = History(tmp_path, noise=0.002), np.random.default_rng(0)
    card = {"sku": "H100-SXM", "m": 8192, "n": 8192, "k": 8192}
    for (gpu, case, night), lot in np.ndenumerate(rng.random((4, 600, 8))):
        is_dip = lot < 0.008 or (case == gpu and night in (3, 6, 7))
        past.add(gpu, night, 570 if is_dip else 690, case_id=f"case{case}", **card)
    rows = fleetbench.findings(past.save()).rows
    assert {(row["severity"], row["kind"]) for row in rows} == {
        ("warn", kind) for kind in ("history", "peer", "reference", "intermittent")
    }


@pytest.mark.slow
def test_a_retired_placeholder_counts_again_when_a_card_is_lacking_again(cluster, tmp_path):
    (order := tmp_path / "order.csv").write_text("node,gpus\nn1,2")
    cluster.has(n1="A100")
    cluster.submit(expect=order)
    assert not cluster.submit().ok
    fleetbench.retire("n1/index:0")
    assert cluster.submit().ok
    assert not cluster.submit(expect=order).ok
    order.write_text("node,gpus\nn1,1")
    assert cluster.submit(expect=order).ok
