import pytest

import fleetbench
from fleetbench.aggregator.render.compare import report
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History, run_id

pytestmark = pytest.mark.slow


def compare(past, before=0, after=1):
    compared = fleetbench.compare(run_id(before), run_id(after), past.save(), all_pairs=True)
    return compared, [row["verdict"] for row in compared.pairs]


def test_each_device_is_paired_with_itself(tmp_path):
    past = History(tmp_path)
    for device in range(10):
        past.add(device, [0, 1], 50 + 10 * device)
    compared, verdicts = compare(past)
    assert (compared.ok, set(verdicts), compared.cases[0]["pairs"]) == (True, {"same"}, 10)


def test_every_kind_of_change_has_its_verdict(tmp_path):
    past = History(tmp_path).add(range(10), [0, 1]).add(0, 1, 90).add(1, 1, 110)
    past.add(2, 1, status="wrong").add(3, 0, status="timeout").add(4, 1, 50, kernel_id="k2")
    past.add(5, 1, status="busy").add(6, 1, status="lost").add(10, 0).add(11, 1)
    compared, _ = compare(past)
    assert {
        row["device_id"]: (row["verdict"], row["is_regression"]) for row in compared.devices
    } == {
        "GPU-0x": ("slower", True),
        "GPU-1x": ("faster", False),
        "GPU-2x": ("failed", True),
        "GPU-3x": ("recovered", False),
        "GPU-4x": ("incomparable", False),
        "GPU-5x": ("unmeasured", False),
        "GPU-6x": ("gone", True),
        "GPU-10x": ("gone", True),
        "GPU-11x": ("new", False),
    }


def test_an_upgrade_that_slows_all_is_a_regression_and_is_named(tmp_path):
    past = History(tmp_path, noise=0.005).add(range(16), 0)
    compared, verdicts = compare(past.add(range(16), 1, 97, driver_version="580"))
    assert (compared.ok, set(verdicts)) == (False, {"slower"})
    assert compared.cases[0]["changed"] == ["driver: 580, was 570"]


def test_nodes_left_out_of_a_trial_are_listed_and_are_no_regression(tmp_path):
    compared, verdicts = compare(History(tmp_path).add(range(8), 0).add(range(4), 1))
    assert (compared.ok, verdicts.count("gone")) == (True, 4)


def test_a_noisy_device_gets_a_wide_limit(tmp_path):
    past = History(tmp_path, noise=0.03).add(0, range(10)).add(0, 10, 93)
    assert compare(past, 9, 10)[0].ok


def test_runs_with_nothing_in_common_do_not_pass(tmp_path):
    assert not compare(History(tmp_path).add(0, 0).add(4, 1))[0].ok
    with pytest.raises(InputError, match="two different runs"):
        fleetbench.compare("latest", run_id(1), tmp_path)


def test_half_a_fleet_at_half_speed_is_slower(tmp_path):
    past = History(tmp_path, noise=0.003).add(range(64), [0, 1]).add(range(0, 64, 2), 1, 50)
    assert compare(past)[1].count("slower") == 32


def test_a_warm_room_and_one_dip_among_many_cases_are_no_regression(tmp_path):
    past = History(tmp_path)
    for case in "abcde":
        past.add(range(8), [0, 1], case_id=case).add(
            range(4), 1, 97.5, case_id=case, temperature_c=67.0
        )
    compared, verdicts = compare(past.add(6, 1, 92, case_id="a"))
    assert (compared.ok, verdicts.count("slower")) == (True, 1)


def test_a_canary_is_one_line_about_the_rest(tmp_path):
    compared, _ = compare(History(tmp_path).add(range(16), 0).add(range(4), 1))
    lines = [line.text for line in report(compared)]
    assert "Not in the later run: 12 devices." in lines
    assert "GPU-" not in "".join(lines)
