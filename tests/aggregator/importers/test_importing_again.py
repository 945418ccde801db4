import pytest

import fleetbench
from fleetbench.aggregator.render.formats import Format, render
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History

UUID = "GPU-8b266249-36d9-4c1e-9f0a-0123456789ab"
GIVEN = {"sku": "L4", "shape": "8x8x8"}


def sheet(*rows):
    lines = (f"2024-{day},{node},{gpu},bf16,{rate}" for day, node, gpu, rate in rows)
    return "\n".join(["measured_at,node,device_id,dtype,tflops", *lines])


def test_nothing_is_added_again_after_a_prune_and_nothing_new_is_lost(load):
    days = [f"{month:02}-{day:02}" for month in range(1, 5) for day in range(1, 29)]
    rows = [(day, "n1", gpu, 50) for day in days for gpu in (0, 1)]
    load(sheet(*rows), **GIVEN)
    assert fleetbench.prune("90d", load.store).removed
    assert load(sheet(*rows), **GIVEN).added == 0
    with pytest.raises(InputError, match="has another result"):
        load(sheet(*((*row[:3], 40) for row in rows[60:62])), **GIVEN)
    late = [("02-10 12:00", "n1", 0, 20), ("02-10", "n2", 0, 50), ("01-01 00:00", "n1", 0, 49)]
    assert load(sheet(*rows, *late), **GIVEN).added == 3

    for file in load.store.glob("results/**/*.parquet"):  # which undoes the imports
        file.unlink()
    load(sheet(("06-01", "n9", 0, 50)), **GIVEN)
    assert load(sheet(*rows), **GIVEN).added == len(rows)


def test_an_export_of_our_own_runs_adds_nothing_after_a_prune(load):
    past = History(load.store).add(range(2), 0)
    past.save()
    (file,) = load.store.glob("results/*.parquet")
    rows = fleetbench.query("FROM results", load.store)
    file.rename(file.with_name(f"{rows[0]['run_id']}.pruned-00001.parquet"))
    rows[1]["device_id"] = "GPU-whose-row-was-pruned"
    assert load(render(rows, rows.columns, Format.CSV)).added == 0


@pytest.mark.parametrize("are_together", [True, False])
def test_letter_case_makes_no_second_device(load, are_together):
    first = [("06-01", "GPU-01", 0, 50), ("06-01", "GPU-01", UUID.upper(), 50)]
    second = [("06-02", "gpu-01", 0, 50), ("06-02", "gpu-01", UUID[4:], 50)]
    for rows in [first + second] if are_together else [first, second]:
        load(sheet(*rows), **GIVEN)
    assert load.rows("DISTINCT node, device_id") == [("GPU-01", "GPU-01/index:0"), ("GPU-01", UUID)]
    assert load(sheet(*first, *second).lower(), **GIVEN).added == 0


def test_the_spelling_of_our_own_runs_is_kept(load):
    History(load.store).add(0, 0, node="Gpu-01", device_id=UUID).save()
    load(sheet(("06-01", "GPU-01", UUID.lower(), 50), ("06-01", "gpu-01", 1, 50)), **GIVEN)
    assert load.rows("DISTINCT node, device_id") == [("Gpu-01", UUID), ("Gpu-01", "Gpu-01/index:1")]
