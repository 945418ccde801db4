import os
import re
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fleetbench.aggregator.importers import loading
from fleetbench.aggregator.importers.base import MAX_BYTES, Contents, Measurement
from fleetbench.aggregator.store import parquet
from fleetbench.api.import_results import import_results
from fleetbench.plumbing.errors import InputError
from tests.aggregator.made_up import files

HEADER = "measured_at,device_id,sku,dtype,m,n,k,tflops\n"


def days(*numbers):
    return HEADER + "".join(f"2024-06-{day:02},GPU-a,L4,bf16,8,8,8,50\n" for day in numbers)


def test_overlapping_files_become_one_sealed_file_with_each_result_once(load):
    imported = load(days(1, 2), days(2, 3))
    assert [(file.added, file.known) for file in imported.files] == [(2, 0), (1, 1)]
    ((path, data),) = files(load.store).items()
    assert str(path) == imported.stored_as
    assert parquet.verify_seal(data)
    assert len(load.rows("run_id")) == 3


def test_the_manuals_importer_needs_only_its_two_functions(load, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    importer = types.SimpleNamespace(Contents=Contents, Measurement=Measurement)
    exec(re.search(r"(?s)def matches.*?(?=```)", manual)[0], vars(importer))
    monkeypatch.setattr(loading, "IMPORTERS", [importer, *loading.IMPORTERS])
    log, given = "burn-log\nn1 0 15.15\nn1 1 24.24\n", {"sku": "L4", "measured_at": "2024-06-01"}
    assert [load(log, **given).added for _ in range(2)] == [2, 0]
    assert load.rows("source, device_id, case_id, round(pct_of_peak)") == [
        ("burn-log", "n1/index:0", "gemm-fp32-vector-8192x8192x8192", 50),
        ("burn-log", "n1/index:1", "gemm-fp32-vector-8192x8192x8192", 80),
    ]


def test_imports_at_the_same_moment_store_each_result_once(load, tmp_path):
    (path := tmp_path / "days.csv").write_text(days(1, 2))
    with ThreadPoolExecutor() as pool:
        added = pool.map(lambda _: import_results(path, load.store).added, range(3))
    assert sorted(added) == [0, 0, 2]


def test_a_file_past_the_size_limit_is_refused(load, tmp_path):
    (path := tmp_path / "huge.csv").write_text(HEADER)
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"at most 512\.0 MiB"):
        import_results(path, load.store)


def test_a_small_file_that_stands_for_too_many_results_is_refused(load):
    text = "".join(f'{{"node": "n{i}", "gemm-flops/FP32:9999": 1}}\n' for i in range(201))
    with pytest.raises(InputError, match="at most 2,000,000 results"):
        load(text, sku="L4", measured_at="2024-06-30")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"PK\x03\x04..", "save it as CSV"), (b"a\n\xe9", "line 2: not UTF-8")],
)
def test_what_is_not_text_is_named(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)
