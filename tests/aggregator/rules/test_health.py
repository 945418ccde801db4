"""The health rules, from stored readings. Those in tests/agent/backends start at the driver."""

from datetime import UTC, datetime, timedelta

import pytest

import fleetbench
from tests.aggregator.history import History
from tests.aggregator.rules.fleets import Fleet, Fleets

FLEETS = Fleets()
gives = FLEETS.expect
MEMORY = {"op": "memory", "case_id": "memory"}
STUCK = {"clock_mhz": 990.0, "top_clock_mhz": 1980.0, "power_w": 300.0, "window_s": 2.2}
STUCK |= {"m": 8192, "n": 8192, "k": 8192}


def logged(event, later_s=0):
    return {"logged_events": [event], "logged_times": [1_800_000_000 + later_s]}


@gives([])
def a_state_that_reads_clean_again(fleet):
    fleet.add(0, 0, remap_pending=True).add(0, 1, remap_pending=False).add(0, 2)


@gives([(0, "fail", "reset", "remap_pending")])
def a_state_that_can_no_longer_be_read(fleet):
    fleet.add(0, 0, remap_pending=True).add(0, 1)


@gives([(0, "fail", "reset", "ecc")])
def an_error_between_runs_and_a_reboot(fleet):
    fleet.add(0, 0, ecc_uncorrected_lifetime=4).add(0, [1, 2], ecc_uncorrected_lifetime=5)


@gives([])
def errors_from_long_before_the_first_run(fleet):
    fleet.add(0, [0, 1], ecc_uncorrected_lifetime=4, ecc_uncorrected_since_load=0)


@gives([(0, "fail", "replace", "ecc")])
def errors_in_two_runs(fleet):
    fleet.add(0, range(5)).add(0, [1, 3], ecc_uncorrected=1)


@gives([(1, "fail", "reset", "ecc")])
def a_memory_test_clears_an_event_unless_a_repair_is_pending(fleet):
    fleet.add([0, 1], 0, ecc_uncorrected=1).add([0, 1], 2, remap_pending=False)
    fleet.add(0, 1, op="memory", case_id="memory", remap_pending=False)
    fleet.add(1, 1, op="memory", case_id="memory", remap_pending=True)


@gives([(0, "fail", "reset", "ecc"), (1, "fail", "reset", "xid_119")])
def a_memory_test_does_not_clear_an_event_of_its_own_run(fleet):
    fleet.add(0, 0, ecc_uncorrected=1).add(1, 0, xids=[119])
    later = datetime.now(UTC) + timedelta(days=1)
    fleet.add([0, 1], 0, op="memory", case_id="memory", remap_pending=False, measured_at=later)


@gives([(0, "warn", "retest", "ecc_corrected")])
def corrected_errors_in_the_last_memory_test(fleet):
    fleet.add(0, 1, op="memory", case_id="memory", ecc_corrected=3)
    fleet.add(1, 0, op="memory", case_id="memory", ecc_corrected=3)
    fleet.add(1, 1, op="memory", case_id="memory", ecc_corrected=0)


@gives([(1, "fail", "reset", "xid_119")])
def a_logged_xid_counts_once(fleet):
    fleet.add([0, 1], [0, 2], logged_xids=[119]).add(1, 2, logged_xids=[119, 119])
    fleet.add([0, 1], 1, op="memory", case_id="memory", logged_xids=[119])


@gives([(0, "warn", "none", "xid_63"), (1, "warn", "none", "xid_999")])
def xids_that_fail_nothing(fleet):
    fleet.add(0, 0, xids=[63]).add(1, 0, xids=[999]).add(2, 0, xids=[13, 31, 43])


@gives([(0, "fail", "reset", "xid_31")])
def our_own_kernel_faults_on_one_card(fleet):
    fleet.add(range(4), [0, 1]).add(0, 0, status="error", xids=[31])


@gives([])
def our_own_kernel_faulted_on_two_cards(fleet):
    fleet.add(range(4), [0, 1]).add([0, 1], 0, status="error", xids=[31])


@gives([(0, "warn", "none", "xid_119"), (1, "warn", "none", "gpu_reset")])
def a_logged_event_on_a_card_that_works_again(fleet):
    fleet.add(0, 0, recovery_action="none", **logged("xid_119"))
    fleet.add(1, 0, **MEMORY, **logged("gpu_reset"))


@gives([(0, "warn", "none", "xid_119")])
def a_logged_event_and_then_a_reset(fleet):
    fleet.add(0, 0, recovery_action="gpu_reset", **logged("xid_119"))
    fleet.add(0, 1, recovery_action="none", **logged("xid_119"))


@gives(
    [
        (0, "fail", "reset", "recovery"),
        (1, "fail", "reset", "ring_timeout"),
        (1, "fail", "retest", "error"),
        (2, "fail", "inspect", "xid_74"),
        (3, "fail", "reset", "xid_119"),
    ]
)
def logged_events_that_a_pass_does_not_answer(fleet):
    fleet.add(0, 0, recovery_action="gpu_reset", **logged("xid_119"))
    fleet.add(1, 0, **MEMORY, **logged("ring_timeout")).add(1, 0, status="error")
    fleet.add(2, 0, recovery_action="none", **logged("xid_74"))
    fleet.add(3, 0, recovery_action="none", xids=[119], **logged("xid_119"))


@gives([(1, "fail", "inspect", "xid_79")])
def the_same_xid_again_after_a_reboot(fleet):
    fleet.add([0, 1], 0, **logged("xid_79")).add([0, 1], 1, **MEMORY, **logged("xid_79"))
    fleet.add(0, 2, **logged("xid_79", 1)).add(1, 2, **logged("xid_79", 86400))


@gives([(xid, "fail", "reset", f"xid_{xid}") for xid in (110, 136, 155, 156, 158)])
def newer_xids(fleet):
    for xid in (110, 136, 154, 155, 156, 158):
        fleet.add(xid, 0, xids=[xid])


@gives([(0, "fail", "replace", "ecc_flood"), (1, "fail", "reset", "ecc_flood")])
def floods_of_corrected_errors(fleet):
    fleet.add(0, range(14), ecc_corrected=50_000).add(0, range(14), **MEMORY, ecc_corrected=50_000)
    fleet.add([1, 2], 0, ecc_corrected=5000).add([1, 2], 1).add(2, 1, **MEMORY)
    fleet.add(3, range(14), ecc_corrected=6)


@gives([(0, "warn", "none", "ecc_lifetime")])
def many_uncorrected_errors_in_a_life(fleet):
    fleet.add(0, 0, ecc_uncorrected_lifetime=478, ecc_uncorrected_since_load=0)


@gives([(1, "warn", "inspect", "pcie_replays"), (2, "fail", "inspect", "pcie_replays")])
def replays_are_counted_over_the_whole_case(fleet):
    for device, replays in enumerate((75, 85, 450)):
        fleet.add(device, 0, pcie_replays=replays, window_s=60.0, replay_window_s=300.0, pcie_gen=4)


@gives([(0, "warn", "inspect", "hot_burn")])
def heat_in_a_burn_ends_only_with_a_cool_burn(fleet):
    burn = {"case_id": "burn", "burn_s": 600.0}
    fleet.add([0, 1], 0, **burn, throttle_reasons=["sw_thermal"], temperature_c=87.0)
    fleet.add(0, 1).add(0, 2, **burn | {"burn_s": 5.0}).add(0, 3, **burn, throttle_reasons=None)
    fleet.add(1, 1, **burn).add(2, 0, **burn, throttle_reasons=["sw_thermal"], temperature_c=73.0)


@gives(
    [
        (0, "fail", "inspect", "clock"),
        (1, "fail", "configure", "clock_setting"),
        (2, "fail", "inspect", "heat"),
    ]
)
def clocks_far_under_both_limits(fleet):
    fleet.add(0, 0, **STUCK).add(1, 0, **STUCK, throttle_reasons=["application_clocks"])
    fleet.add(2, 0, **STUCK, throttle_reasons=["sw_thermal"])


@gives([])
def low_clocks_that_prove_nothing(fleet):
    changes = {"power_w": 690.0, "clock_mhz": 1900.0, "top_clock_mhz": None, "m": 64}
    for device, (name, value) in enumerate((*changes.items(), ("window_s", 0.1))):
        fleet.add(device, 0, **STUCK | {name: value})


@gives([(0, "fail", "inspect", "clock")])
def a_low_clock_ends_only_when_a_large_product_shows_it(fleet):
    fleet.add([0, 1], 0, **STUCK).add(0, 1, **STUCK | {"power_w": None})
    fleet.add(0, 2, **STUCK | {"m": 64, "clock_mhz": 1980.0, "case_id": "small"})
    fleet.add(1, 1, **STUCK | {"power_w": 690.0})


@gives([])
def a_host_that_has_always_had_ecc_off(fleet):
    fleet.add(range(24), 0, ecc_enabled=True).add(range(24, 28), 0, ecc_enabled=False)


@gives([(device, "warn", "configure", "ecc_mode") for device in (0, 16)])
def ecc_off_unlike_its_node_or_its_past(fleet):
    fleet.add(range(17), 0, ecc_enabled=True).add(0, 0, ecc_enabled=False)
    fleet.add(16, 1, ecc_enabled=False)


@gives([(24, "warn", "configure", "ecc_mode")])
def one_host_of_many_with_ecc_off(fleet):
    fleet.add(range(24), 0, ecc_enabled=True).add(24, 0, ecc_enabled=False)


@gives([(0, "fail", "reset", "fabric")])
def a_fabric_matters_to_a_card_with_nvlinks(fleet):
    fleet.add(0, 0, fabric_state="in progress", nvlinks=18).add(1, 0, fabric_state="in progress")
    fleet.add(2, 0, fabric_state="in progress", nvlinks=18).add(2, 1, fabric_state="ready")


@gives([(device, "warn", "configure", "power_limit") for device in range(3)])
def a_cap_on_every_card(fleet):
    fleet.add(range(3), 0, power_limit_w=500.0, default_power_limit_w=700.0)


@gives([(0, "fail", "replace", "remap_failed")])
def several_faults_are_one_row(fleet):
    fleet.add(0, 0, remap_failed=True, ecc_uncorrected=2, pcie_width=4)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return FLEETS.judge(tmp_path_factory.mktemp("fleets"), noise=0)


@FLEETS.each()
def test_what_is_found_in(found, name, expected):
    names = ("device", "severity", "action", "cause_code")
    assert sorted(tuple(row[each] for each in names) for row in found[name]) == expected


def test_one_row_names_every_fault(found):
    (row,) = found["several_faults_are_one_row"]
    assert row["cause"].split("; ") == [
        "a faulty memory row could not be remapped",
        "uncorrected ECC errors: 2",
        "a PCIe link of x4, and not x8",
    ]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (a_logged_event_on_a_card_that_works_again, "not answer, logged at 2027-01-15 08:00 UTC"),
        (clocks_far_under_both_limits, "stuck: 990 of 1,980 MHz under load, at 300 of 700 W"),
    ],
)
def test_a_cause_says(found, build, words):
    assert any(words in row["cause"] for row in found[build.__name__])


@pytest.mark.slow
def test_pruning_changes_none_of_them(tmp_path):
    past = History(tmp_path, noise=0)
    for name, (build, _) in FLEETS.items():
        build(Fleet(past, name))
    # Later nights on which no sensor answers make the telling results old ones.
    silent = dict.fromkeys(("throttle_reasons", "ecc_corrected", "ecc_uncorrected"))
    for row in fleetbench.query("SELECT DISTINCT device_id, node, sku FROM results", past.save()):
        past.add(0, range(20, 60), **row, **silent)
    before = fleetbench.findings(past.save()).rows
    assert fleetbench.prune("1d", tmp_path).removed
    assert list(fleetbench.findings(tmp_path).rows) == list(before)


def codes(past):
    return [row["cause_code"] for row in fleetbench.findings(past.save()).rows]


def test_an_accepted_event_is_cleared_until_it_recurs(tmp_path):
    past = History(tmp_path).add(0, 0, xids=[79], ecc_uncorrected=1)
    assert len(fleetbench.accept("GPU-0x", store=past.save()).cleared) == 2
    assert codes(past.add(0, 1)) == []
    assert codes(past.add(0, 2, xids=[79])) == ["xid_79"]


def test_an_accepted_state_is_cleared_until_it_changes(tmp_path):
    past = History(tmp_path).add(range(1, 4), range(3), pcie_width=16).add(0, 0, pcie_width=8)
    fleetbench.accept("GPU-0x", store=past.save())
    assert codes(past.add(0, 1, pcie_width=8)) == []
    assert codes(past.add(0, 2, pcie_width=4)) == ["pcie_width"]
