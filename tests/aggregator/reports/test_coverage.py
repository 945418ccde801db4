import pytest

import fleetbench
from fleetbench.plumbing.errors import InputError
from tests.aggregator.made_up import BF16, FP64, gpu, ok, outcome, record

DAY_S = 86400


def judge(folder, run=None, max_age_s=7 * DAY_S):
    return fleetbench.coverage(folder, run=run, max_age=max_age_s)


@pytest.mark.parametrize("status", ["wrong", "timeout", "error", "lost", "pending", "busy"])
def test_any_status_but_ok_and_unsupported_is_a_finding(tmp_path, status):
    record(tmp_path, (gpu(index=0), ok(250.0)), (gpu(index=1), outcome(status, "why")))
    found = judge(tmp_path)
    assert not found.ok
    assert [(f.status, f.devices[0].device_id) for f in found.findings] == [(status, "GPU-n1-1")]


def test_unsupported_is_no_finding_unless_nothing_was_measured(tmp_path):
    record(tmp_path, (gpu(work=(BF16, FP64)), ok(250.0), outcome("unsupported")))
    assert judge(tmp_path, "latest").ok
    record(tmp_path, (gpu(work=[FP64]), outcome("unsupported", "no fp64 here")))
    found = judge(tmp_path, "latest")
    assert (found.ok, found.findings) == (False, ())
    assert found.nothing_measured == "every case is unsupported (no fp64 here)"


def test_an_empty_store_is_a_finding(tmp_path):
    assert not judge(tmp_path).ok


@pytest.mark.parametrize("run", [None, "latest"])
def test_busy_is_a_finding_only_without_a_recent_verified_result(tmp_path, run):
    record(tmp_path, (gpu(index=1, work=[FP64]), ok(9.0, days_ago=3)))
    record(tmp_path, (gpu(index=0), ok(250.0)), (gpu(index=1), outcome("busy", "held")))
    lenient, strict = judge(tmp_path, run), judge(tmp_path, run, 2 * DAY_S)
    assert (lenient.ok, len(lenient.excused)) == (True, 1)
    assert (strict.ok, strict.excused) == (False, ())


def test_findings_are_grouped_by_reason_with_wrong_results_first(tmp_path):
    both, hung = (BF16, FP64), outcome("timeout", "hung")
    record(
        tmp_path,
        (gpu(node="n2", work=both), hung, hung),
        (gpu(node="n1", work=both), hung, outcome("wrong", "1 element differs")),
    )
    wrong, timeout = judge(tmp_path).findings
    assert (wrong.status, wrong.devices[0].cases) == ("wrong", ((FP64.id, "fleetbench"),))
    assert [(device.node, len(device.cases)) for device in timeout.devices] == [
        ("n1", 1),
        ("n2", 2),
    ]


def test_a_damaged_file_is_a_finding(tmp_path):
    record(tmp_path, (gpu(), ok(250.0)))
    (tmp_path / "results" / "stray.parquet").write_bytes(b"not Parquet")
    with pytest.warns(UserWarning, match="stray.parquet: it is not readable"):
        found = judge(tmp_path)
    assert (found.ok, found.coverage[0]["verified"], len(found.damaged)) == (False, 1, 1)


def test_a_run_is_found_by_id_by_tag_or_as_the_latest(tmp_path):
    ids = [
        record(tmp_path, (gpu(), ok(250.0)), tag=tag).run_id for tag in ("o'clock", "o'clock", "b")
    ]
    assert [judge(tmp_path, name).run_id for name in (ids[0], "o'clock", "latest")] == ids
    with pytest.raises(InputError, match="no run has the id or tag 'c'"):
        judge(tmp_path, "c")
