import dataclasses

import pytest

import fleetbench
from fleetbench.agent.planning import assign
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.result import Telemetry
from tests import standin
from tests.aggregator.made_up import ADAM, gpu, ok, outcome, record

SHAPES = [f"8192x{tokens}x8192" for tokens in (2048, 16, 512)]
WORK = fleetbench.cases(dtype="bf16", pipe="matrix", shape=SHAPES, name="=out")


def drawing(tflops, watts=500.0):
    return dataclasses.replace(ok(tflops), telemetry=Telemetry(power_w=watts))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skus")
    h100 = gpu("H100", work=[*WORK, ADAM])
    record(
        folder,
        (h100, drawing(700), drawing(40), drawing(600), ok(gb_per_s=3015.0)),
        (gpu("L4", node="n2", work=WORK), drawing(60, 70.0), ok(4.0), outcome("unsupported")),
    )
    record(folder, (gpu("H100", work=WORK), *[outcome("busy")] * 3))
    return folder


def test_cases_are_in_numeric_order_with_every_figure(store):
    decode, middle, prefill, adam = fleetbench.skus(store, sku="H100*")
    assert [row["case_id"].split("x")[1] for row in (decode, middle, prefill)] == [
        "16",
        "512",
        "2048",
    ]
    seconds = 2 * 8192 * 16 * 8192 / 40e12
    gb_per_s = 2 * (8192 * 8192 + 2 * 8192 * 16) / seconds / 1e9
    assert (decode["launch_us"], decode["gb_per_s"]) == pytest.approx((1e6 * seconds, gb_per_s))
    assert decode["pct_of_roofline"] == pytest.approx(100 * gb_per_s / 3350)
    assert (decode["bound"], decode["rate_per_w"], decode["case_name"]) == ("memory", 0.08, "=out")
    assert (prefill["bound"], prefill["pct_of_roofline"]) == ("compute", prefill["pct_of_peak"])
    assert (adam["bound"], adam["gb_per_s"], round(adam["pct_of_roofline"])) == ("memory", 3015, 90)


def test_the_table_has_a_line_for_each_case_and_a_column_for_each_sku(store, capfd):
    assert main(["report", "skus", "--store", str(store)]) == 0
    header, decode, middle, *_ = map(str.split, capfd.readouterr().out.splitlines())
    assert header == ["name", "case", "H100-SXM", "L4", "unit"]
    assert decode == ["=out", "bf16-8192x16x8192-tn", "40.00", "75%m", "4.000", "84%m", "TFLOP/s"]
    assert middle[-2] == "-"


def test_coverage_holds_a_memory_bound_case_against_the_memory(store, capfd):
    main(["report", "coverage", "--sku", "L4", "--store", str(store)])
    peaks = [line.split("TFLOP/s")[1].strip() for line in capfd.readouterr().out.splitlines()[2:4]]
    assert peaks == ["84% mem", "50%"]


def test_the_llm_suite_names_its_layers_and_fits_the_smallest_card():
    l4 = dataclasses.replace(gpu("L4"), device=standin.card("L4", memory_bytes=22 * 2**30))
    (planned,) = assign([l4], fleetbench.cases("llm"))
    assert (len(planned.cases), len({case.name for case in planned.cases})) == (32, 8)


def test_a_name_is_text_and_no_part_of_the_id():
    (named,), (plain,) = (fleetbench.cases(dtype="bf16", name=name) for name in ("a", None))
    assert named.id == plain.id
    with pytest.raises(InputError, match="name must be one line of text"):
        fleetbench.cases(dtype="bf16", name="a\nb")
