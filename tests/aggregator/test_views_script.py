import duckdb
import pytest

import fleetbench
from fleetbench.aggregator import user_query
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.steps import VIEWS
from fleetbench.aggregator.store.files import Store
from tests.aggregator.history import History
from tests.aggregator.made_up import BF16, FP64, gpu, ok, record


@pytest.mark.slow
@pytest.mark.parametrize("is_empty", [True, False])
def test_a_users_own_duckdb_gets_the_same_views(tmp_path, is_empty):
    store = tmp_path / "it's [here]"
    store.mkdir()
    (empty := tmp_path / "empty").mkdir()
    if not is_empty:
        History(store).add(range(4), range(7)).add([0, 1], 6, 80).save()
        record(store, (gpu(work=(BF16, FP64)), ok(1.0)), publish=False)
        fleetbench.accept("GPU-0x", store=store)
        (store / "results" / "damaged.parquet").write_bytes(b"PAR1")
    with duckdb.connect() as own, Database(Store(store)) as ours:
        own.execute(fleetbench.views(empty))
        own.execute(fleetbench.views(store))  # a second time refreshes
        for view in (view for view in VIEWS if view != "pairs"):
            sql = f"SELECT COLUMNS(lambda c: c <> 'age_days')::TEXT FROM {view} ORDER BY ALL"
            rows = own.execute(sql).fetchall()
            assert rows == [tuple(row.values()) for row in user_query.select(ours, sql)]
            assert bool(rows) != is_empty
