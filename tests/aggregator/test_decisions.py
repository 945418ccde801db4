import pytest

import fleetbench
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History, run_id
from tests.aggregator.made_up import column, files

pytestmark = pytest.mark.slow


def found(store):
    return sorted((row["kind"], row["device_id"]) for row in fleetbench.regressions(store).rows)


def test_an_accepted_level_is_normal_until_it_falls_again_or_is_undone(tmp_path):
    past = History(tmp_path).add(range(8), range(10)).add(0, range(7, 10), 90)
    before = files(past.save())
    decision = fleetbench.accept("gpu-0", reason="it's air-cooled", by="ops", store=tmp_path)
    assert found(past.add(range(8), range(10, 12)).add(0, range(10, 12), 90).save()) == []
    assert found(past.add(0, 12, 86).save()) == [("history", "GPU-0x"), ("peer", "GPU-0x")]
    assert {path: data for path, data in files(tmp_path).items() if path in before} == before
    fleetbench.undo(decision.id, store=tmp_path)
    fallen = "SELECT round(expected_rate) FROM regressions WHERE kind = 'history'"
    assert column(tmp_path, fallen) == [100]
    record = "SELECT DISTINCT (decided_by, reason, in_force)::TEXT FROM decisions WHERE rate > 0"
    assert column(tmp_path, record) == ["(ops, 'it\\'s air-cooled', false)"]
    with pytest.raises(InputError, match="undone already"):
        fleetbench.undo(decision.id, store=tmp_path)


def test_corruption_stays_until_accepted_and_returns_if_it_happens_again(tmp_path):
    past = History(tmp_path).add(range(4), range(4)).add(0, 1, status="wrong")
    past.add(1, 2, output_digest="other").save()
    assert fleetbench.accept(node="n0", store=tmp_path).devices == 2
    assert found(tmp_path) == []
    past.add(0, 4, status="wrong").add(1, 4, output_digest="other").save()
    since = "SELECT since = measured_at FROM regressions WHERE kind = 'corruption'"
    assert column(tmp_path, since) == [True, True]


def test_accepting_a_move_leaves_a_card_that_fell_further(tmp_path):
    past = History(tmp_path).add(range(40), range(7))
    past.add(range(40), 7, 95, driver_version="580").add(3, 7, 80, driver_version="580").save()
    assert fleetbench.accept(sku="h100", store=tmp_path).devices == 40
    assert found(tmp_path) == [("history", "GPU-3x"), ("peer", "GPU-3x")]


def test_a_retired_device_is_not_expected_until_it_answers_again(tmp_path):
    past = History(tmp_path).add(range(2), 0).add(1, 0, status="wrong")
    past.add(0, 1).add(1, 1, status="lost", kernel_id=None).save()
    assert column(tmp_path, "SELECT state FROM devices ORDER BY device_id") == ["present", "absent"]
    fleetbench.retire("GPU-1x", store=tmp_path)
    assert (fleetbench.coverage(tmp_path).ok, found(tmp_path)) == (True, [])
    assert found(past.add(1, 99).save()) == [("corruption", "GPU-1x")]


def test_a_retired_run_is_kept_and_not_counted(tmp_path):
    History(tmp_path).add(0, range(6)).add(0, 6, 50).save()
    assert fleetbench.retire(run="latest", store=tmp_path).runs == 1
    assert found(tmp_path) == []
    assert column(tmp_path, "SELECT run_id FROM latest_results") == [run_id(5)]
    assert column(tmp_path, "SELECT run_id FROM runs WHERE retired") == [run_id(6)]


def test_a_damaged_decision_is_named_and_not_obeyed(tmp_path):
    History(tmp_path).add(0, 0, status="wrong").save()
    fleetbench.accept("GPU-0x", store=tmp_path)
    (path,) = tmp_path.glob("decisions/*")
    path.write_bytes(path.read_bytes().replace(b"accept", b"accepu", 1))
    with pytest.warns(fleetbench.DamageWarning, match=path.name):
        assert found(tmp_path) == [("corruption", "GPU-0x")]


@pytest.mark.parametrize(
    ("decide", "keywords", "message"),
    [
        (fleetbench.accept, {}, "name what to accept"),
        (fleetbench.accept, {"device": "GPU-0x"}, "GPU-0x has no finding of its own"),
        (fleetbench.accept, {"sku": "H10"}, "did you mean 'H100'|known: H100"),
        (fleetbench.retire, {"device": "GPU-"}, "fits 2 devices"),
        (fleetbench.retire, {"device": ["GPU-0x", "nothing"]}, "knows no device 'nothing'"),
        (fleetbench.retire, {"node": "n9"}, "knows no node 'n9'"),
        (fleetbench.retire, {"node": "n0", "reason": "\x1b[2J"}, "cannot be printed"),
        (fleetbench.undo, {"decision": "x"}, "no decision 'x'"),
    ],
)
def test_a_bad_decision_is_refused_and_writes_nothing(tmp_path, decide, keywords, message):
    before = files(History(tmp_path).add(range(2), 0).save())
    with pytest.raises(InputError, match=message):
        decide(**keywords, store=tmp_path)
    assert files(tmp_path) == before
