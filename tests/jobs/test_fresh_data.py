"""Each run has data of its own, which all its GPUs share and its reproducing command repeats."""

import shlex

import pytest

import fleetbench
from fleetbench.cli import main
from fleetbench.schemas.suite import seeded_cases
from tests.aggregator.history import History

pytestmark = pytest.mark.slow

WORK = {"dtype": "bf16", "shape": "24x16x32"}
RUNS = """SELECT list(DISTINCT [case_id, seed::TEXT, input_digest]) AS data
    FROM results GROUP BY run_id ORDER BY min(measured_at)"""


def test_runs_differ_in_their_data_and_not_in_their_cases(stand_in, tmp_path):
    stand_in("L4,L4")
    for _ in range(2):
        fleetbench.run(backend="standin", store=tmp_path, **WORK)
    command = shlex.split(fleetbench.device("GPU-here-1", store=tmp_path).command)
    assert main([*command[1:], "--backend", "standin", "--store", str(tmp_path)]) == 0
    (first,), (second,), (repeated,) = (row["data"] for row in fleetbench.query(RUNS, tmp_path))
    assert first[0] == second[0] == "gemm-bf16-24x16x32-tn"
    assert first[1] != second[1]
    assert first[2] != second[2]
    assert repeated == second


def test_a_seed_that_the_user_chose_stays(tmp_path):
    suite = tmp_path / "suite.toml"
    suite.write_text('[[case]]\ndtype = "bf16"\nseed = 1\n[[case]]\ndtype = "fp16"\n')
    assert [case.seed for case in seeded_cases(99, suite, {})] == [1, 99]
    assert {case.seed for case in seeded_cases(99, "burn", {"seed": 7, "duration": 9})} == {7}


def test_a_wrong_result_is_reproduced_on_its_own_data_and_shows_its_units(tmp_path, capfd):
    past = History(tmp_path).add(0, range(20), seed=5)
    past.add(0, 1, status="wrong", seed=6, faulty_units=[17, 40])
    past.add(0, 2, status="wrong", seed=7, faulty_units=[17])
    dossier = fleetbench.device("GPU-0x", store=past.save())
    assert "--seed 7" in dossier.command
    assert [(row["unit_id"], row["runs"]) for row in dossier.faulty_units] == [(17, 2), (40, 1)]
    assert main(["report", "device", "GPU-0x", "--store", str(tmp_path)]) == 1
    assert "17    2 in 2 runs" in capfd.readouterr().out
