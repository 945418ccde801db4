import json
import subprocess
import sys

import pytest

import fleetbench
from tests.aggregator.made_up import gpu, ok, record


def test_importing_the_package_loads_nothing_else():
    script = "import sys, fleetbench; print([m for m in sys.modules if 'fleetbench.' in m])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_every_public_name_loads_and_is_documented():
    assert all(getattr(fleetbench, name).__doc__ for name in fleetbench.__all__)
    assert not hasattr(fleetbench, "sumbit")


def test_run_stores_and_reports_in_silence(stand_in, tmp_path, capfd):
    stand_in("A100")
    report = fleetbench.run(dtype=["bf16", "int8"], shape="64x64x64", wait=5, store=tmp_path)
    assert report.ok
    assert [(row["verified"], row["unit"]) for row in report.coverage] == [
        (1, "TFLOP/s"),
        (1, "TOP/s"),
    ]
    assert report.notes[0].startswith("Speed is not judged yet")
    assert fleetbench.coverage(tmp_path, run="latest") == report
    assert [row["run_id"] for row in fleetbench.runs(tmp_path)] == [report.run_id]
    settings = json.loads((tmp_path / "runs" / report.run_id / "settings.json").read_text())
    assert (settings["wait_s"], settings["arguments"]["shape"]) == (5, "64x64x64")
    assert capfd.readouterr() == ("", "")


def test_an_interrupt_goes_on_to_the_caller_with_what_had_arrived(stand_in):
    stand_in("A100", faults="0:fp16=hang")

    class Impatient(fleetbench.Progress):
        def advanced(self, results):
            if results:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        fleetbench.run(dtype=["bf16", "fp16"], shape="64x64x64", progress=Impatient())
    assert [row["verified"] for row in caught.value.report.coverage] == [1, 0]


def test_a_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(fleetbench.InputError, match="did you mean 'dtype'"):
        fleetbench.submit(all_nodes=True, dtypes="bf16")


def test_a_damaged_file_is_a_warning(tmp_path):
    record(tmp_path, (gpu(), ok(1.0)))
    (tmp_path / "results" / "torn.parquet").write_bytes(b"PAR1")
    with pytest.warns(fleetbench.DamageWarning, match="torn.parquet"):
        assert fleetbench.query("SELECT count(*) AS n FROM results", store=tmp_path) == [{"n": 1}]
