"""What a reading with no load can and cannot show. All scenes share one store."""

import shutil
from datetime import timedelta

import pytest

import fleetbench
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History, day, run_id
from tests.aggregator.rules.fleets import Fleet, Fleets

FLEETS = Fleets()
HEALTH = {
    "case_id": "health", "op": "health", "dtype": None, "out_dtype": None, "pipe": None,
    "m": None, "n": None, "k": None, "kernel_id": None, "ecc_corrected": None,
    "ecc_uncorrected": None, "input_digest": None, "output_digest": None,
}  # fmt: skip
MEMORY = {"case_id": "memory", "op": "memory", "dtype": None, "m": None, "n": None, "k": None}
LARGE = {"m": 8192, "n": 8192, "k": 8192, "top_clock_mhz": 1980.0}
IDLE = {"clock_mhz": 345.0, "power_w": 70.0, "top_clock_mhz": 1980.0, "pcie_gen": 1}
NIGHT = 76


def hours(*some, night=NIGHT):
    return [night + hour / 24 for hour in some]


def read(fleet, when, devices=0, **columns):
    fleet.add(devices, when, None, **HEALTH | columns)
    return fleet


def count(fleet, name, totals, devices=0, **columns):
    """A total at each full hour after the night's test."""
    for hour, total in enumerate(totals, 1):
        read(fleet, hours(hour), devices, **{name: total} | columns)
    return fleet


def port(gbps=400.0, downs=0, errors=0, symbols=0, name="mlx5_0/1"):
    lists = {"ports": name, "port_gbps": gbps, "port_downs": downs, "port_errors": errors}
    lists["port_symbol_errors"] = symbols
    return {"pci_bus_id": "0000:3b:00.0"} | {key: [value] for key, value in lists.items()}


def logged(*xids):
    times = [int(day(NIGHT).timestamp()) + at for at in range(len(xids))]
    return {"logged_events": [f"xid_{xid}" for xid in xids], "logged_times": times}


@FLEETS.expect(set())
def an_idle_card_is_sound_and_so_are_totals_that_stand_or_are_reset(fleet):
    links = {"pcie_width": 16, "max_pcie_gen": 5}
    totals = {"hw_thermal_s": 9.0, "power_brake_s": 4.0, "nvlink_recoveries": 5}
    fleet.add(range(3), NIGHT, pcie_gen=5, **links | totals)
    read(fleet, hours(1, 2, 3), 0, throttle_reasons=["hw_slowdown"], **links | IDLE | totals)
    fleet.add(1, NIGHT + 1, status="busy", burn_s=60.0, **links | IDLE | LARGE | totals)
    read(fleet, hours(1), 2, **dict.fromkeys(totals, 1))
    count(fleet, "sw_thermal_s", [0.0, 0.9, 20.0], 3)
    count(fleet, "nvlink_crc_errors", [10**6, 10**6 + 3], 4)
    fleet.add(5, NIGHT, status="busy", fabric_state="not started")  # it has no NVLinks
    fleet.add(6, NIGHT, vendor="amd", **links)
    read(fleet, hours(1), 6, vendor="amd", pcie_width=1)


@FLEETS.expect(
    {
        (0, "fail", "replace", "remap_failed"),
        (1, "fail", "inspect", "pcie_width"),
        (2, "fail", "reset", "remap_pending"),
        (3, "fail", "inspect", "power_brake"),
        (4, "fail", "configure", "power_limit"),
        (5, "fail", "inspect", "nvlinks"),
        (6, "fail", "inspect", "vanished"),
    }
)
def a_reading_fails_a_card_whether_it_is_an_operation_or_on_a_busy_row(fleet):
    fleet.add(range(1, 8), NIGHT, pcie_width=16, nvlinks=18, default_power_limit_w=700.0)
    read(fleet, hours(1), 0, remap_failed=True)
    read(fleet, hours(1), 1, pcie_width=4)
    fleet.add(2, NIGHT + 1, status="busy", remap_pending=True)
    read(fleet, hours(1), 3, throttle_reasons=["hw_slowdown", "hw_power_brake"])
    read(fleet, hours(1), 4, power_limit_w=300.0)
    fleet.add(5, NIGHT + 1, status="busy", nvlinks=17)
    read(fleet, hours(1), 6, status="lost", reason_code="device_gone")


@FLEETS.expect(
    {
        (0, "fail", "inspect", "heat"),
        (1, "fail", "inspect", "clock"),
        (2, "fail", "reset", "xid_119"),
        (3, "fail", "inspect", "pcie_gen"),
        (4, "fail", "inspect", "pcie_width"),
        (5, "fail", "reset", "error"),
        (6, "fail", "inspect", "vanished"),
        (7, "warn", "inspect", "hot_burn"),
    }
)
def clean_readings_end_nothing_that_takes_load(fleet):
    sound = {"pcie_width": 16, "pcie_gen": 5, "max_pcie_gen": 5, "recovery_action": "none"}
    fleet.add(range(8), NIGHT - 1, **sound)
    fleet.add(0, NIGHT, throttle_reasons=["hw_thermal"])
    fleet.add(1, NIGHT, **LARGE, clock_mhz=500.0, power_w=200.0)
    fleet.add(2, NIGHT, **logged(119))
    fleet.add(3, NIGHT, pcie_gen=3).add(4, NIGHT, pcie_width=4)
    fleet.add(5, NIGHT, status="error", reason_code="driver")
    fleet.add(6, NIGHT, status="lost", reason_code="device_gone")
    fleet.add(7, NIGHT, burn_s=60.0, throttle_reasons=["sw_thermal"], temperature_c=88.0)
    read(fleet, hours(*range(1, 20)), range(8), **sound)
    fleet.add([0, 1, 2, 3, 4, 6, 7], NIGHT + 1, status="busy", burn_s=60.0, **sound | LARGE)


@FLEETS.expect(set())
def a_state_that_needs_no_load_ends_when_it_reads_clean(fleet):
    fleet.add(0, NIGHT, remap_pending=True, nvlinks=18)
    count(fleet, "nvlinks", [17, 18], remap_pending=False)
    count(fleet, "pcie_width", [4, 16], 1)


@FLEETS.expect(
    {
        (0, "fail", "inspect", "heat"),
        (1, "fail", "inspect", "power_brake"),
        (2, "warn", "inspect", "hot_job"),
        (3, "warn", "inspect", "hot_job"),
        (4, "fail", "inspect", "pcie_replays"),
        (5, "warn", "retest", "ecc_corrected"),
        (6, "fail", "inspect", "heat"),
    }
)
def growth_shows_what_a_job_went_through_until_a_test_sees_none(fleet):
    count(fleet, "hw_thermal_s", [3.0, 3.0, 3.0, 3.5, 3.5, 3.5, 3.5], 0)
    count(fleet, "power_brake_s", [0.0, 0.02], 1)
    count(fleet, "sw_thermal_s", [0.0, 3000.0, 3000.0], 2)
    count(fleet, "throttle_reasons", [[], ["sw_thermal"], [], []], 3, temperature_c=88.0)
    count(fleet, "pcie_replays_since_load", [0, 6000], 4)
    count(fleet, "ecc_corrected_lifetime", [0, 50_000], 5)
    fleet.add(6, NIGHT, hw_thermal_s=0.0).add(6, NIGHT + 1, hw_thermal_s=2.0)
    count(fleet, "hw_thermal_s", [0.0, 2.0], 7).add(7, NIGHT + 1, hw_thermal_s=2.0)
    fleet.add(8, NIGHT, sw_thermal_s=0.0).add(8, hours(1), sw_thermal_s=99.0, burn_s=600.0)


@FLEETS.expect({(0, "fail", "inspect", "xid_79"), (2, "fail", "reset", "xid_48")})
def an_xid_between_two_readings_outlasts_a_reboot_and_ends_with_a_memory_test(fleet):
    for device in (0, 1):
        read(fleet, hours(1, 2, 3), device, **logged(13))
        read(fleet, hours(4, 5, 6), device, **logged(13, 79))
    read(fleet, hours(7, 8, 9), 0, **logged())
    fleet.add(1, hours(7), **MEMORY)  # in a container, which cannot read the log
    read(fleet, hours(8, 9, 10), 1, **logged(13, 79))
    fleet.add(2, NIGHT, status="busy", **logged(48))


@FLEETS.expect({(0, "fail", "reset", "ecc"), (1, "fail", "replace", "ecc")})
def errors_in_two_hours_of_one_day_have_not_recurred(fleet):
    count(fleet, "ecc_uncorrected_lifetime", [0, 1, 2, 3], range(2))
    read(fleet, hours(50), 1, ecc_uncorrected_lifetime=4)


@FLEETS.expect(
    {(0, "fail", "reset", "remap_pending"), (1, "fail", "inspect", "nvlinks")}
    | {(2, "fail", "reset", "ecc")}
)
def a_run_that_waited_for_its_node_is_later_than_the_readings_that_began_after_it(fleet):
    read(fleet, hours(1, 2, 3), range(2), remap_pending=False, nvlinks=18)
    count(fleet, "ecc_uncorrected_lifetime", [0, 1, 1], 2)
    count(fleet, "hw_thermal_s", [0.0, 5.0, 5.0], 3)
    fleet.add([2, 3], NIGHT - 1, ecc_uncorrected_lifetime=0, hw_thermal_s=0.0)
    late = {"measured_at": day(NIGHT) + timedelta(hours=4)}
    fleet.add(0, NIGHT, remap_pending=True, **late).add(1, NIGHT, nvlinks=17, **late)
    fleet.add(2, NIGHT, ecc_uncorrected_lifetime=1, **late).add(3, NIGHT, hw_thermal_s=5.0, **late)


@FLEETS.expect(
    {(0, "fail", "retest", "timeout"), (1, "fail", "reset", "timeout")}
    | {(2, "fail", "retest", "error")}
)
def only_readings_that_keep_hanging_take_a_node_out(fleet):
    count(fleet, "status", ["ok", "timeout"], 0)
    count(fleet, "status", ["timeout", "timeout"], 1)
    count(fleet, "status", ["error"] * 3, 2, reason_code="driver")
    count(fleet, "status", ["timeout", "ok"] * 4 + ["pending"], 3)
    count(fleet, "status", ["timeout"] * 2, 4).add(4, NIGHT + 1)


@FLEETS.expect(
    {
        (0, "fail", "inspect", "nvlink_recoveries"),
        (1, "warn", "inspect", "nvlink_crc"),
        (2, "fail", "inspect", "nvlink_crc"),
        (3, "warn", "inspect", "nvlink_replays"),
    }
)
def nvlink_errors(fleet):
    count(fleet, "nvlink_recoveries", [2, 3], 0)
    count(fleet, "nvlink_crc_errors", [0, 500], 1)
    count(fleet, "nvlink_crc_errors", [0, 10**6, 10**6 + 50], 2)
    count(fleet, "nvlink_replays", [0, 500], 3)


@FLEETS.expect(
    {
        (0, "fail", "inspect", "port_down"),
        (8, "fail", "inspect", "port_rate"),
        (16, "warn", "inspect", "port_flaps"),
        (24, "fail", "inspect", "port_flaps"),
        (32, "fail", "inspect", "port_errors"),
        (40, "fail", "inspect", "port_errors"),
        (48, "warn", "inspect", "port_down"),
        (57, "fail", "inspect", "port_down"),
    }
)
def ports_are_held_against_their_own_past(fleet):
    later = {
        0: [port(0.0)],
        8: [port(200.0)],
        16: [port(downs=1)],
        24: [port(downs=1), port(downs=2), port(downs=3)],
        32: [port(errors=1)],
        40: [port(symbols=500)],
        48: [{key: value if key == "pci_bus_id" else [] for key, value in port().items()}],
        64: [port(symbols=100, downs=None)],
        72: [port(0.0), port()],
        80: [port(name="ibp59s0/1")],
    }
    fleet.add([*later, 56], NIGHT, **port())
    for device, readings in later.items():
        for hour, reading in enumerate(readings, 1):
            read(fleet, hours(hour), device, **reading)
    fleet.add(57, NIGHT + 1, **port(0.0))  # the cable stayed out when the card was swapped


@FLEETS.expect(set())
def an_unused_port_is_normal(fleet):
    fleet.add(range(0, 32, 8), [NIGHT, NIGHT + 1], **port(0.0, downs=255))
    fleet.add(range(32, 64, 8), [NIGHT, NIGHT + 1], **port(100.0))


@FLEETS.expect({(0, "warn", "inspect", "port_down"), (8, "warn", "inspect", "port_rate")})
def a_port_that_nearly_all_like_nodes_use_warns_from_the_first_night(fleet):
    fleet.add(range(0, 80, 8), NIGHT, **port())
    fleet.add(0, NIGHT, **port(0.0)).add(8, NIGHT, **port(200.0))


@FLEETS.expect({(device, "warn", "configure", "port_down") for device in range(0, 32, 8)})
def a_port_that_most_nodes_lose_drains_none(fleet):
    read(fleet.add(range(0, 40, 8), NIGHT, **port()), hours(1), range(0, 32, 8), **port(0.0))


def freshness(fleet):
    fleet.add(0, NIGHT).add(8, 60)
    read(fleet, hours(*range(1, 30), night=78), [0, 8, 16])
    read(fleet, hours(31, night=78), 0, status="pending")


def placeholders(fleet):
    """A search for devices hangs once: in a reading on one node, and in a test on the other."""
    read(fleet, hours(1), 0, sku=None, status="timeout")
    fleet.add(8, NIGHT, sku=None, status="timeout")
    read(fleet, hours(2), [1, 9])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    history = History(tmp_path_factory.mktemp("store"), noise=0)
    for name, (build, _) in FLEETS.items():
        build(Fleet(history, name))
    freshness(Fleet(history, "freshness"))
    placeholders(Fleet(history, "placeholders"))
    return history.save()


@pytest.fixture(scope="module")
def judged(store):
    with Database(Store(store)) as database:
        yield database


@FLEETS.each()
def test_findings(judged, name, expected):
    rows = judged.fetch("FROM open_findings WHERE sku = $name AND change_pct IS NULL", name=name)
    found = [
        (int(row["device_id"].split("/")[1]), row["severity"], row["action"], row["cause_code"])
        for row in rows
    ]
    assert sorted(found) == sorted(expected)


def test_a_finding_says_what_grew_in_how_long_and_names_its_port(judged):
    found = {(row["kind"], row["cause"]) for row in judged.fetch("FROM findings")}
    assert found >= {
        ("health", "the power brake was on for 0.02 s in 60 minutes"),
        ("health", "overheating: its hardware slowed it for 2 s in 24 hours"),
        ("link", "port mlx5_0/1, flaps: 3 in 3 hours"),
        ("link", "port mlx5_0/1 is down, and not at 400 Gb/s as before"),
        ("link", "port mlx5_0/1 is at 200, and not at 400 Gb/s as on most like nodes"),
    }


def test_a_reading_verifies_nothing_and_to_miss_one_is_no_gap(judged):
    rows = judged.fetch("FROM devices JOIN verdicts USING (device_id) WHERE sku = 'freshness'")
    assert {row["node"]: (row["last_verified_at"], row["stale"]) for row in rows} == {
        "freshness-0": (day(NIGHT), False),
        "freshness-1": (day(60), True),
        "freshness-2": (None, True),
    }
    assert "not_measured" not in {row["standing"] for row in rows}
    assert not judged.fetch("FROM coverage WHERE case_id = 'health'")
    (run,) = judged.fetch("FROM runs WHERE run_id = $id", id=run_id(*hours(29, night=78)))
    assert (run["verified"], run["read"]) == (0, 3)


def test_a_reading_ends_a_placeholder_only_if_a_reading_made_it(judged):
    rows = judged.fetch("FROM devices WHERE sku IS NULL")
    assert [row["device_id"] for row in rows] == ["placeholders/8"]


def test_a_report_gives_the_share_verified_and_the_overdue_nodes(store):
    judged = fleetbench.nodes(store, sku="freshness")
    assert [row["overdue"] for row in sorted(judged.rows, key=lambda row: row["node"])] == [0, 1, 1]
    assert judged.freshness.sentence() == (
        "Stale: 2 devices on freshness-2, freshness-1, overdue for a test. "
        "Verified within 7 days: 1 of 3 devices (33.3%)."
    )


def test_pruning_takes_the_readings_that_repeat_and_changes_no_finding(store, judged, tmp_path):
    pruned = shutil.copytree(store, tmp_path / "store")
    fleetbench.prune(f"{day(79):%Y-%m-%d}", pruned)
    with Database(Store(pruned)) as database:
        for view in ("findings", "devices"):
            sql = f"FROM {view} ORDER BY ALL"
            assert database.fetch(sql) == judged.fetch(sql)
        sql = "FROM results WHERE device_id = 'clean_readings_end_nothing_that_takes_load/7'"
        assert (len(judged.fetch(sql)), len(database.fetch(sql))) == (22, 5)


def test_pruning_only_health_leaves_tests_whole_and_open_to_questions(tmp_path):
    history = History(tmp_path)
    for hour in range(8):
        fleet = Fleet(history, "H100")
        if hour == 3:
            fleet.add(range(4), hours(hour))
        else:
            read(fleet, hours(hour), range(3))
            read(fleet, hours(hour), 3, remap_failed=hour > 4)
        history.save()
        (file,) = tmp_path.glob("results/?.parquet")
        file.rename(file.with_stem(run_id(*hours(hour))))
    pruned = fleetbench.prune("1d", tmp_path, only_health=True)
    assert (pruned.removed, pruned.kept) == (13, 19)
    assert fleetbench.prune("1d", tmp_path, only_health=True).removed == 0
    (found,) = fleetbench.findings(tmp_path).rows
    assert (found["cause_code"], found["since"]) == ("remap_failed", day(*hours(5)))
    assert fleetbench.coverage(tmp_path, run="latest").coverage[0]["verified"] == 4
    with pytest.raises(InputError, match="was pruned"):
        fleetbench.coverage(tmp_path, run=run_id(*hours(2)))
