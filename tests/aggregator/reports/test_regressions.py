"""Each scenario is a SKU of its own in one store, since the views take a while to compute."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import fleetbench
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History, day

SCENARIOS = {}
LIBRARY = {"impl": "cublaslt", "kernel_id": "cublaslt"}
WRONG = {"status": "wrong", "reason": "1 element differs"}


class Scenario:
    def __init__(self, history, name):
        self._history, self._name = history, name

    def add(self, devices, days, rate=100.0, **columns):
        for device in [devices] if isinstance(devices, int) else devices:
            own = {"sku": self._name, "arch": self._name, "device_id": f"{self._name}/{device}"}
            self._history.add(device, days, rate, **own | columns)
        return self


def scenario(*expected):
    """Expects exactly these (kind, device, cause_code)."""

    def register(build):
        SCENARIOS[build.__name__] = build, expected
        return build

    return register


@scenario()
def a_steady_fleet(past):
    for device, rate in enumerate(np.random.default_rng(1).normal(100, 1.5, 40)):
        past.add(device, range(12), rate)


@scenario(("history", 0, "unexplained"))
def a_step_of_3_percent(past):
    past.add(0, range(5)).add(0, 5, 97)


@scenario(("history", 0, "unexplained"))
def a_step_50_runs_later(past):
    past.add(0, range(5)).add(0, range(5, 56), 97)


@scenario(("history", 0, "unexplained"))
def a_drift(past):
    for number in range(55):
        past.add(0, number, 100 - 0.1 * max(0, number - 4))


@scenario()
def a_recovery(past):
    past.add(0, range(12)).add(0, range(6, 11), 90)


@scenario(("history", 0, "unexplained"))
def half_a_recovery(past):
    past.add(0, range(8)).add(0, 8, 95).add(0, 9, 98.5)


@scenario(("history", 0, "unexplained"))
def a_gain_that_is_lost_again(past):
    past.add(0, range(30)).add(0, range(8, 16), 110)


@scenario()
def one_lucky_result(past):
    past.add(0, range(12)).add(0, 7, 110)


@scenario(("history", 0, "unexplained"))
def a_collapse_from_the_second_run_on(past):
    past.add(0, 0).add(0, range(1, 12), 60)


@scenario(("history", 0, "unexplained"))
def busy_tonight(past):
    past.add(0, range(6)).add(0, 6, 90).add(0, 7, status="busy", kernel_id=None)


@scenario(("history", 7, "unexplained"))
def one_of_a_large_cohort(past):
    for device, rate in enumerate(np.random.default_rng(2).normal(100, 1.5, 200)):
        past.add(device, range(20), 100 if device == 7 else rate)
    past.add(7, range(6, 20), 97)


@scenario(("history", 0, "unexplained"), ("peer", 0, "unexplained"), ("fleet", None, "kernel"))
def a_new_kernel_that_one_device_has_not_run(past):
    past.add(range(6), range(7)).add(0, 6, 80).add(range(1, 6), 7, 50, kernel_id="k2")


@scenario(("history", 0, "kernel"), ("history", 1, "kernel"))
def unlike_results(past):
    past.add(range(4), range(6)).add(0, 6, 50, kernel_id="k2").add(1, 6, 50, method_version=2)
    past.add(2, 6, 50, source="csv").add(3, 6, 50, case_id="other")


@scenario(("corruption", 1, "wrong_result"))
def a_borrowed_kernel(past):
    past.add(0, range(6), borrowed=True).add(0, 6, 50, borrowed=True)
    past.add(1, 0, borrowed=True, **WRONG)


@scenario(("peer", 3, "heat"))
def a_first_run(past):
    past.add(range(8), 0).add(3, 0, 90, temperature_c=85.0, clock_mhz=1250.0)


@scenario(*(("peer", device, "unexplained") for device in range(6, 30)))
def a_slow_delivery_that_outnumbers_the_rest(past):
    past.add(range(6), range(20)).add(range(6, 30), range(5, 20), 90)


@scenario(("fleet", None, "driver"))
def a_new_driver_on_some_nodes(past):
    past.add(range(60), range(10)).add(range(12), range(7, 10), 92, driver_version="580")


@scenario(("fleet", None, "compiler"))
def a_whole_sku_on_two_drivers(past):
    for devices, driver in ((range(40), "570"), (range(40, 50), "560")):
        past.add(devices, range(7), driver_version=driver, compiler_version="nvrtc 12")
        past.add(devices, 7, 96, driver_version=driver, compiler_version="nvrtc 13")


@scenario(("fleet", None, "driver"))
def a_move_on_the_second_night(past):
    past.add(range(8), 0).add(range(8), 1, 94, driver_version="580")


@scenario(("fleet", None, "heat"), ("history", 5, "heat"), ("peer", 5, "unexplained"))
def a_move_and_a_card_that_fell_further(past):
    hot = {"temperature_c": 80.0, "clock_mhz": 1330.0}
    past.add(range(80), range(7)).add(range(80), 7, 95, **hot).add(5, 7, 80, **hot)


CAUSES = {
    "heat": {"throttle_reasons": ["sw_thermal"]},
    "power_limit": {"power_limit_w": 400.0, "clock_mhz": 1200.0},
    "power_brake": {"throttle_reasons": ["hw_power_brake"], "clock_mhz": 1200.0},
    "clock": {"clock_mhz": 1260.0},
    "driver": {"driver_version": "580"},
    "ecc": {"ecc_corrected": 12},
}


@scenario(*(("history", device, code) for device, code in enumerate(CAUSES)))
def each_cause(past):
    for device, (code, columns) in enumerate(CAUSES.items()):
        past.add(device, range(6), case_id=code).add(device, 6, 90, case_id=code, **columns)


@scenario(("history", 0, "unexplained"))
def a_driver_that_changed_after_the_slowdown(past):
    past.add(0, range(6)).add(0, 6, 90).add(0, 7, 90, driver_version="580")


@scenario(("history", 0, "library"))
def the_library_alone(past):
    past.add(0, range(7)).add(0, range(6), **LIBRARY).add(0, 6, 90, **LIBRARY)


@scenario(("corruption", 0, "wrong_result"))
def a_wrong_result_long_ago(past):
    past.add(range(2), range(8)).add(0, 2, **WRONG)


@scenario(("corruption", 2, "digest"))
def a_digest_that_was_outvoted_once(past):
    past.add(range(3), range(4)).add(2, 1, output_digest="other")


@scenario(("corruption", 0, "digest"))
def a_device_that_outvotes_nobody_by_running_often(past):
    past.add(0, range(9), output_digest="other").add([1, 2], 0)


@scenario()
def digests_with_no_majority_or_of_other_work(past):
    past.add(0, 0, case_id="two").add(1, 0, case_id="two", output_digest="other")
    past.add([0, 1], 0, case_id="tie").add([2, 3], 0, case_id="tie", output_digest="other")
    past.add(range(3), 0).add(3, 0, algorithm="b", output_digest="other")
    past.add(4, 0, input_digest="b", output_digest="other")


@scenario(*(("corruption", device, "fleetbench") for device in range(3)))
def every_card_fails_our_kernel_alone(past):
    past.add(range(3), 0, **WRONG).add(range(3), 0, **LIBRARY)


@scenario(*(("corruption", device, "wrong_result") for device in range(2)))
def most_cards_fail_our_kernel(past):
    past.add(range(2), 0, **WRONG).add(2, 0).add(range(3), 0, **LIBRARY)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    history = History(tmp_path_factory.mktemp("past"))
    for name, (build, _) in SCENARIOS.items():
        build(Scenario(history, name))
    return fleetbench.regressions(history.save())


def rows_of(judged, build):
    return [row for row in judged.rows if row["sku"] == build.__name__]


@pytest.mark.parametrize("name", SCENARIOS)
def test_what_is_found_in(judged, name):
    build, expected = SCENARIOS[name]
    found = [
        (row["kind"], row["device_id"] and int(row["device_id"].split("/")[1]), row["cause_code"])
        for row in rows_of(judged, build)
    ]
    assert sorted(found, key=str) == sorted(expected, key=str)


def test_a_lasting_slowdown_keeps_its_size_and_the_date_it_began(judged):
    (row,) = rows_of(judged, a_step_50_runs_later)
    assert (row["since"], row["change_pct"]) == (day(5), pytest.approx(-3, abs=0.4))


def test_a_finding_shows_the_age_of_its_result(judged):
    (row,) = rows_of(judged, busy_tonight)
    age_days = (datetime.now(UTC) - day(6)) / timedelta(days=1)
    assert (row["measured_at"], row["age_days"]) == (day(6), pytest.approx(age_days, abs=0.1))


def test_a_move_names_its_nodes_and_what_changed(judged):
    (row,) = rows_of(judged, a_new_driver_on_some_nodes)
    assert (row["devices"], row["nodes"], row["since"]) == (12, ["n0", "n1", "n2"], day(7))
    assert (row["cause"], round(row["change_pct"])) == ("driver: 580, was 570", -8)


def test_causes_quote_their_figures(judged):
    causes = {row["cause_code"]: row["cause"] for row in rows_of(judged, each_cause)}
    assert causes["power_limit"] == (
        "lower power limit: 400 W, was 700 W; low clock: 1,200 MHz, was 1,400 MHz"
    )
    assert rows_of(judged, a_first_run)[0]["cause"].startswith("running hot: 85 °C, peers 60 °C")


def test_corruption_comes_first_and_then_the_largest_fall(judged):
    keys = [(row["kind"] != "corruption", row["change_pct"] or 0) for row in judged.rows]
    assert keys == sorted(keys)
    assert not judged.ok


def test_too_little_data_is_said(tmp_path):
    judged = fleetbench.regressions(History(tmp_path).add(0, 0).add(0, 1, 50).save())
    assert judged.rows == []
    assert [note.partition(":")[0] for note in judged.notes] == ["Speed is not judged yet"]


def test_a_store_with_no_verified_result_does_not_pass(tmp_path):
    assert not fleetbench.regressions(History(tmp_path).add(0, 0, status="busy").save()).ok


def test_peers_are_split_by_a_label_or_the_power_limit(tmp_path):
    past = History(tmp_path).add(range(12), 0, labels=[("cooling", "water")])
    store = past.add(range(12, 16), 0, 85, labels=[("cooling", "air")], power_limit_w=500.0).save()
    assert len(fleetbench.regressions(store).rows) == 4
    assert fleetbench.regressions(store, peer_by="cooling").ok
    assert fleetbench.regressions(store, peer_by=["power_limit"]).ok
    with pytest.raises(InputError, match="did you mean 'cooling'"):
        fleetbench.regressions(store, peer_by="coling")


def test_noisy_series_seldom_raise_a_finding_and_a_fall_of_30_percent_is_found(tmp_path):
    past, rates = History(tmp_path, noise=0), np.random.default_rng(3).normal(100, 3, (200, 10))
    for device, own in enumerate(rates):
        for count in range(6, 11):  # the sequence as it stood after each run
            name = f"{device} {count}"
            for number in range(count):
                past.add(0, number, own[number], sku=name, device_id=name)
        for number, rate in enumerate([*own[:9], 0.7 * own[9]]):
            past.add(0, number, rate, sku=f"{device} slowed", device_id=f"{device} slowed")
    found = [row["sku"].split() for row in fleetbench.regressions(past.save()).rows]
    assert len({device for device, what in found if what != "slowed"}) <= 0.02 * len(rates)
    assert len({device for device, what in found if what == "slowed"}) == len(rates)
