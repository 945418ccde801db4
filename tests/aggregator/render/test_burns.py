from hypothesis import given
from hypothesis import strategies as st

from fleetbench.aggregator.render.burns import burns, parts_of
from fleetbench.aggregator.reports.coverage import Report
from fleetbench.aggregator.rows import Rows


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=120))
def test_a_falling_trace_has_falling_parts_within_its_range(rates):
    parts = parts_of(sorted(rates, reverse=True))
    assert len(parts) == min(10, len(rates))
    assert parts == sorted(parts, reverse=True)
    assert min(rates) <= parts[-1] <= parts[0] <= max(rates)


def test_the_gpu_that_slowed_most_comes_first_with_its_heat():
    steady = {
        "node": "n1",
        "case_id": "gemm-bf16-8x8x8-tn-burn600",
        "impl": "fleetbench",
        "rate_trace": [600.0] * 120,
        "window_s": 600.0,
        "temperature_c": None,
        "throttle_reasons": None,
    }
    rows = Rows(steady | {"device_id": f"GPU-{index}"} for index in range(11))
    rows[9] |= {
        "rate_trace": [600.0] * 60 + [540.0] * 60,
        "temperature_c": 88.0,
        "throttle_reasons": ["sw_thermal"],
    }
    lines = [line.text.strip() for line in burns(Report("run", Rows(), (), (), None, {}, rows))]
    assert lines[1].startswith("n1  GPU-9")
    assert lines[2].split() == ["600.0"] * 5 + ["540.0"] * 5
    assert lines[3] == "-10.0% over 600 s; up to 88 C; throttled by sw_thermal"
    assert lines[-2].startswith("and 3 more burns")
