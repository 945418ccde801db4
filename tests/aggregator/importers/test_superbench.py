import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fleetbench
from fleetbench.aggregator.importers.superbench.keys import DEFAULT_SHAPE
from fleetbench.aggregator.importers.superbench.parse import parse_summary
from fleetbench.plumbing.errors import InputError

OPTIONS = {"sku": "NVIDIA A100-SXM4-80GB", "measured_at": "2024-06-30 12:00"}
FP16 = "gemm-fp16-16384x16384x16384"


def lines(**nodes):
    return "".join(json.dumps({"node": node} | keys) + "\n" for node, keys in nodes.items())


def flops(*rates, metric="fp16_tc_flops", benchmark="gemm-flops"):
    return {f"{benchmark}/{metric}:{gpu}": rate for gpu, rate in enumerate(rates)}


def test_old_and_current_names_are_one_case_in_tflops(load):
    load(lines(old=flops(156000, metric="FP16_TC"), new=flops(312000)), **OPTIONS)
    assert load.rows("device_id, sku, case_id, pipe, impl, source, tflops, pct_of_peak") == [
        ("new/index:0", "A100-SXM4-80GB", FP16, "matrix", "cutlass", "superbench", 312, 100),
        ("old/index:0", "A100-SXM4-80GB", FP16, "matrix", "cutlass", "superbench", 156, 50),
    ]


@pytest.mark.parametrize(
    ("key", "row"),
    [
        ("gemm-flops/fp16_flops", ("gemm-fp16-vector-16384x16384x16384", "cutlass", 0.2)),
        ("gemm-flops/INT8_TC:0", ("gemm-int8-16384x16384x16384", "cutlass", 0.2)),
        ("gemm-flops/fp16_xdlops_flops:0", (FP16, "rocblas", 0.2)),
        ("gemm-flops:small/fp16_tc_flops:0", (f"{FP16}+small", "cutlass", 0.2)),
        ("cublaslt-gemm/fp8e4m3_0_1_2_3_flops:0", ("gemm-fp8_e4m3-1x2x3", "cublaslt", 200)),
        ("cublaslt-gemm/fp16_1_2_3_flops:0", ("gemm-fp16-1x2x3", "cublaslt", 200)),
        ("hipblaslt-gemm/bf16_4_1_2_3_flops", ("gemm-bf16-1x2x3-batch4", "hipblaslt", 200)),
    ],
)
def test_a_key_names_its_case_library_and_unit(load, key, row):
    load(lines(a={key: 200}), **OPTIONS, shape="16384x16384x16384")
    assert load.rows("case_id, impl, tflops") == [row]


def test_return_codes_become_statuses_and_only_ok_has_a_rate(load):
    keys = flops(1000, 1000) | flops(0, 32, 33, 34, 124, 7, 0, metric="return_code")
    (file,) = load(lines(a=keys), **OPTIONS).files
    statuses = ["ok", "error", "error", "unsupported", "timeout", "error", "ok"]
    rows = load.rows("device_id, status, tflops")
    assert [row[1:] for row in rows] == list(zip(statuses, [1, *[None] * 5, 1], strict=True))
    assert file.not_ok == 4


def test_a_benchmark_that_failed_everywhere_still_has_rows(load):
    load(lines(a={"gemm-flops/return_code": 124, "cublaslt-gemm/return_code": 32}), **OPTIONS)
    assert load.rows("impl, status") == [("cublaslt", "error"), ("cutlass", "timeout")]


def test_a_return_code_with_no_gpu_is_the_whole_nodes(load):
    load(lines(a=flops(1, 1) | {"gemm-flops/return_code": 124}), **OPTIONS)
    assert load.rows("status") == [("timeout",)] * 2


def test_a_figure_that_is_no_rate_is_an_error(load):
    load(lines(a=flops(0, -1, None, float("nan"), float("inf"))), **OPTIONS)
    assert load.rows("status, tflops") == [("error", None)] * 5


def test_what_a_node_lacks_is_a_gap(load):
    nodes = {"a": flops(1, 1), "b": flops(1, 1), "short": flops(1), "silent": {"mem-bw/h2d": 9}}
    load(lines(**nodes, single={"gemm-flops/fp16_tc_flops": 1}), **OPTIONS)
    gaps = [("short/index:1",), ("silent/index:0",), ("silent/index:1",)]
    assert load.rows("device_id", "WHERE status = 'lost'") == gaps


def test_repeats_are_runs_in_their_order(load):
    twice = flops(1000, benchmark="gemm-flops/0") | flops(2000, benchmark="gemm-flops/1")
    load(lines(a=twice, b=flops(3000)), **OPTIONS)
    assert [row[1:] for row in load.rows("measured_at, run_id, node, tflops")] == [
        ("20240630-120000-superbench", "a", 1),
        ("20240630-120000-superbench", "b", 3),
        ("20240630-120000-superbench-2", "a", 2),
    ]


def test_other_metrics_are_counted_and_named(load):
    others = {"mem-bw/h2d:0": 1, "mem-bw/h2d:1": [1], "cublaslt-gemm/fp4e2m1_0_1_1_1_flops": 1}
    (file,) = load(lines(a=flops(1) | others), **OPTIONS).files
    assert file.notes[0].startswith("left out 3 metrics")
    assert file.notes[0].endswith("(mem-bw, cublaslt-gemm)")


def test_a_copy_adds_nothing_and_a_grown_file_adds_its_new_nodes(load):
    first = lines(a=flops(1000, 2000))
    assert load(first, **OPTIONS).added == 2
    pretty = json.dumps([json.loads(first)], indent=2).replace("\n", "\r\n").encode("utf-16")
    assert load(pretty, **OPTIONS).stored_as is None
    assert load(first + first + lines(b=flops(1000, 2000)), **OPTIONS).added == 2
    assert len(load.rows("run_id")) == 4


FIGURES = st.lists(st.floats() | st.integers(-(10**25), 10**25), min_size=1, max_size=4)


@given(st.lists(FIGURES, min_size=1, max_size=4), st.sampled_from([None, 1]), st.booleans())
def test_figures_are_read_exactly_however_the_objects_lie_on_lines(nodes, indent, is_array):
    records = [{"node": f"n{place}"} | flops(*rates) for place, rates in enumerate(nodes)]
    pieces = [records] if is_array else records
    text = "".join(json.dumps(piece, indent=indent) + "\n" for piece in pieces)
    summary = parse_summary(text, "file", DEFAULT_SHAPE)
    assert list(summary.nodes) == [record["node"] for record in records]
    by_gpu = [each for node in summary.nodes.values() for each in node.values.values()]
    values = [value for each in by_gpu for value in each.values()]
    np.testing.assert_array_equal(values, [float(x) for rates in nodes for x in rates])


def test_other_figures_under_the_same_time_are_refused(load):
    load(lines(a=flops(1000)), **OPTIONS)
    with pytest.raises(InputError, match=r"line 2: the store .* another result of a/index:0"):
        load(lines(b=flops(1000), a=flops(900)), **OPTIONS)
    assert load(lines(a=flops(900)), **OPTIONS | {"measured_at": "2024-07-01"}).added == 1


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        (
            '{"node": "b", "gemm-flops/FP32:0": 1\n{"node": "c"}',
            "line 2, column 37: not valid JSON",
        ),
        ('{"node": "b", "gemm-flops/FP32:0": "x"}', "line 2, column 15: .* not a number"),
        ('{"gemm-flops/FP32:0": 1}', 'line 2: no "node"'),
        ("17", "line 2, column 1: not a node's"),
        (lines(a=flops(2)), "line 2: node 'a' has other results on line 1"),
        (lines(b=flops(1) | flops(2, metric="FP16_TC")), "line 2: two keys name the same"),
    ],
)
def test_a_broken_file_is_refused_with_the_place(load, second_line, message):
    with pytest.raises(InputError, match=message):
        load(lines(a=flops(1)) + second_line, **OPTIONS)
    assert not load.store.exists()


def test_the_options_that_the_file_lacks_are_asked_for(load):
    with pytest.raises(InputError, match="give --sku NAME and --measured-at TIME"):
        load(lines(a=flops(1)))


@pytest.mark.parametrize(
    ("codes", "figures", "wanted"),
    [
        ((0, 32, 0, 0), (19, 12, 18), [19, "error", 12, 18]),
        ((0, 32, 0), (19, 5, 18), [19, "error", 18]),  # it failed after giving its figure
        ((0, 32, 0, 32, 0), (19, 5, 12, 18), [19, "error", "lost", "error", 18]),
        ((0, 0, 0), (19, 12), ["lost"] * 3),
    ],
)
def test_a_figure_is_never_put_on_the_wrong_gpu(load, codes, figures, wanted):
    keys = flops(*codes, metric="return_code") | flops(*(1000 * figure for figure in figures))
    load(lines(a=keys), **OPTIONS)
    assert [rate or status for _, status, rate in load.rows("device_id, status, tflops")] == wanted


def test_a_nodes_own_summary_takes_its_name_from_the_option(load):
    summary = json.dumps(flops(1000, 2000), indent=2)
    with pytest.raises(InputError, match="give --node NAME"):
        load(summary, **OPTIONS)
    load(summary, **OPTIONS, node="n1")
    assert load.rows("device_id, tflops") == [("n1/index:0", 1), ("n1/index:1", 2)]


def test_a_failed_library_has_the_sku_and_counts_until_the_next_run(load):
    load(lines(a=flops(1000) | {"cublaslt-gemm/return_code:0": 32}), **OPTIONS)
    assert load.rows("DISTINCT sku") == [("A100-SXM4-80GB",)]
    failures = "SELECT impl FROM findings WHERE kind = 'failure'"
    assert fleetbench.query(failures, load.store) == [{"impl": "cublaslt"}]
    load(lines(a=flops(1000)), **OPTIONS | {"measured_at": "2024-07-01"})
    assert fleetbench.query(failures, load.store) == []


def test_autotuned_keys_are_explained_and_leave_no_false_gap(load):
    tuned = {"cublaslt-gemm/50_0_64_64_64_flops:0": 9, "cublaslt-gemm/return_code:0": 0}
    with pytest.raises(InputError, match="autotuned keys have a number where their type"):
        load(lines(a=tuned), **OPTIONS)
    (file,) = load(lines(a=flops(1000) | tuned), **OPTIONS).files
    assert (load.rows("status"), "autotuned" in file.notes[1]) == ([("ok",)], True)


def test_the_shape_on_amd_is_asked_for(load):
    with pytest.raises(InputError, match=r"7680x8192x8192 .* give --shape"):
        load(lines(a=flops(1000, metric="fp16_xdlops_flops")), **OPTIONS)


def test_a_diagnosis_of_all_nodes_is_read(load):
    key = "gemm-flops/fp16_tc_flops"
    nodes = [
        {"index": "n1", "diagnosis/accept": True, f"{key}:0": 280_000, f"{key}:1": 200_000},
        {"index": "n2", "diagnosis/accept": False, f"{key}:0": 281_000, f"{key}:1": "N/A"},
    ]
    load(json.dumps(nodes, indent=4), sku="A100-SXM4-80GB", measured_at="2025-06-30")
    assert load.rows("device_id, status, tflops") == [
        ("n1/index:0", "ok", 280),
        ("n1/index:1", "ok", 200),
        ("n2/index:0", "ok", 281),
        ("n2/index:1", "lost", None),
    ]


def test_a_diagnosis_that_holds_deviations_is_refused(load):
    node = {"index": "n1", "Category": "GEMM", "gemm-flops/fp16_tc_flops:0": -0.28}
    with pytest.raises(InputError, match="make it with --output-all"):
        load(json.dumps(node), sku="L4", measured_at="2025-06-30")
