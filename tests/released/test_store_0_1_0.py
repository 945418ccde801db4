"""The store that release 0.1.0 wrote opens whole, and means what it did. Never write it anew.

Its rows come from the stand-in cards, and are no measurement of any GPU. After an import of three
T4s, each node of A100s had a run of its own, with two cases and an `--expect` file:

    n1  three sound GPUs
    n2  GPU 1 gave a wrong result, and the node was drained through Slurm
    n3  GPU 0 hung in one case, and GPU 1 was busy
    n4  one of its two GPUs was missing
    n5  GPU 0 gave a wrong result, which was accepted; then both GPUs passed a second run
"""

import fleetbench
from tests.released.stores import FOREVER, copy_of_store, values

store = copy_of_store("0.1.0")


def test_every_run_row_and_decision_is_there():
    assert values(
        "SELECT tag, finished, verified, failed, missing FROM runs ORDER BY started_at"
    ) == [
        ("imported", True, 3, 0, 0),
        ("sound", True, 6, 0, 0),
        ("wrong", True, 3, 1, 0),
        ("hang-and-busy", True, 1, 1, 2),
        ("one-missing", True, 2, 0, 2),
        ("to-accept", True, 3, 1, 0),
        ("after-accept", True, 4, 0, 0),
    ]
    assert values(
        "SELECT DISTINCT device_id, status FROM results WHERE tflops IS NULL ORDER BY 1"
    ) == [
        ("GPU-n2-1", "wrong"),
        ("GPU-n3-0", "timeout"),
        ("GPU-n3-1", "busy"),
        ("GPU-n5-0", "wrong"),
        ("n4/index:0", "lost"),
    ]
    assert values("SELECT action, device_id, in_force FROM decisions ORDER BY decided_at") == [
        ("accept", "GPU-n5-0", True),
        ("drain", "GPU-n2-1", True),
    ]


def test_its_sick_nodes_fail_and_its_sound_ones_pass():
    nodes = fleetbench.nodes(node="n*", max_age=FOREVER).rows
    verdicts = {row["node"]: row["verdict"] for row in nodes}
    assert verdicts == {"n1": "pass", "n2": "fail", "n3": "fail", "n4": "fail", "n5": "pass"}
    failing = values(
        "SELECT DISTINCT device_id, kind FROM findings WHERE severity = 'fail' ORDER BY 1"
    )
    assert failing == [
        ("GPU-n2-1", "corruption"),
        ("GPU-n3-0", "failure"),
        ("n4/index:0", "missing"),
    ]


def test_a_runs_report_reads_as_in_the_manuals_example():
    report = fleetbench.coverage(run="wrong", max_age=FOREVER)
    (finding,) = report.findings
    assert not report.ok
    assert (finding.status, [device.device_id for device in finding.devices]) == (
        "wrong",
        ["GPU-n2-1"],
    )
    assert finding.reason


def test_a_new_run_continues_its_history(stand_in, monkeypatch):
    stand_in("A100,A100,A100", "n1")
    monkeypatch.setenv("FLEETBENCH_NODE", "n1")
    assert fleetbench.run(dtype=["bf16", "fp32"], shape="64x64x64").ok
    results = "SELECT count(*) FROM results WHERE node = 'n1' GROUP BY device_id, case_id, impl"
    assert values(results) == [(2,)] * 6
