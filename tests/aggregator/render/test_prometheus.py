import re
import subprocess
from pathlib import Path

import pytest

from fleetbench import prometheus
from fleetbench.plumbing.errors import InputError
from tests.aggregator.made_up import gpu, ok, outcome, record
from tests.tools import need

HOSTILE = 'n"} 1\nfake{a="\\'
pytestmark = pytest.mark.filterwarnings("ignore:skipped ")


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    healthy = [(gpu(node=f"n{i}"), ok(250)) for i in range(8)]
    record(store, *healthy, (gpu(node=HOSTILE), ok(200)), (gpu(node="gone"), outcome("lost")))
    (store / "results/torn.parquet").write_bytes(b"PAR1")
    return prometheus(store)


def values(text, name, *labels):
    lines = (line for line in text.splitlines() if line.startswith(f"fleetbench_{name}"))
    return [float(line.split()[-1]) for line in lines if all(label in line for label in labels)]


@pytest.mark.slow
def test_promtool_accepts_it_whatever_a_node_is_called(text):
    command = [need("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert "\nfake" not in text


def test_it_holds_verdicts_coverage_regressions_and_damage(text):
    assert values(text, "nodes{") == [1, 1, 8]
    assert values(text, "node_verdict", 'node="gone"', 'verdict="incomplete"') == [1]
    assert values(text, "verified_ratio") == [0.9]
    assert values(text, "node_overdue") == values(text, "node_overdue", 'node="gone"') == [1]
    assert values(text, "coverage_devices", 'outcome="verified"') == [9]
    assert values(text, "median_rate", 'unit="TFLOP/s"') == [250]
    assert values(text, "regressions") == [0, 0, 0, 1]
    assert values(text, "device_change_ratio", 'kind="peer"') == [-0.2]
    assert values(text, "damaged_files") == [1]
    assert values(text, "last_run_timestamp_seconds")[0] > 1.7e9


def test_one_report_of_an_empty_store_says_that_nothing_ever_ran(tmp_path):
    text = prometheus(tmp_path, "coverage")
    assert values(text, "last_run_timestamp_seconds") == [0]
    assert "regression" not in text
    with pytest.raises(InputError, match="did you mean 'coverage'"):
        prometheus(tmp_path, "coverge")


def test_the_manual_lists_exactly_these_metrics(text):
    manual = (Path(__file__).parents[3] / "docs/html.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^\| `(fleetbench_\w+)`", manual) == re.findall(r"# TYPE (\w+)", text)
