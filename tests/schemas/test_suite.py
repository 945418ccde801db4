import contextlib
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.case import Impl
from fleetbench.schemas.dtypes import INPUT_TYPES, DType
from fleetbench.schemas.ops.gemm import Gemm, Layout, Shape
from fleetbench.schemas.suite import cases

SUITE = """\
# Two sizes of each type, and the memory.
[[case]]
dtype = ["bf16", "fp16:fp32"]
shape = ["64x32x16", "8x8x8"]
layout = "nt"
alpha = 1.5

[[case]]
op = "adam"
elements = 1000
duration = "2m"
"""
IDS = [
    "gemm-bf16-64x32x16-nt-alpha1.5",
    "gemm-bf16-8x8x8-nt-alpha1.5",
    "gemm-fp16:fp32-64x32x16-nt-alpha1.5",
    "gemm-fp16:fp32-8x8x8-nt-alpha1.5",
    "adam-fp32-1000-burn120",
]
KEYS = ["op", "dtype", "pipe", "shape", "batch", "layout", "alpha", "beta", "elements"]
KEYS += ["iterations", "duration", "impl", "kernel_arch", "seed"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("suites") / "mine.toml"

    def run(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return cases(path, **options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        SUITE,
        SUITE.encode("utf-8-sig"),
        SUITE.encode("utf-16"),
        SUITE.replace("\n", "\r\n"),
        SUITE.upper(),
        SUITE.replace("64x32x16", " 64 \N{MULTIPLICATION SIGN} 32 x 16"),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "upper case", "spaced"],
)
def test_a_file_reads_the_same_however_it_was_saved(read, content):
    assert [case.id for case in read(content)] == IDS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SUITE.replace("layout", "layuot"), "case 1: unknown key 'layuot'; did you mean 'layout'"),
        (SUITE.replace("bf16", "bf61"), "case 1: unknown type 'bf61'; did you mean 'bf16'"),
        (SUITE.replace("[[case]]", "[[cases]]"), "unknown key 'cases'; did you mean 'case'"),
        (SUITE.replace("1000", "0"), "case 2: elements must be at least 1"),
        (SUITE.replace("1000", "true"), "case 2: elements must be a whole number"),
        (SUITE.replace("1.5", '"1.5"'), "alpha must be a number"),
        (SUITE.replace("1.5", "9" * 400), "alpha is too large"),
        (SUITE.replace("1.5", "9" * 5000), "not valid TOML"),
        (SUITE.replace("1.5", "[" * 5000), "not valid TOML"),
        (SUITE.replace('"nt"', "nt"), r"not valid TOML.*line 5"),
        (SUITE + 'shape = "8x8x8"', "case 2: shape applies to gemm, not to adam"),
        (SUITE + "ELEMENTS = 5", "'elements' is given twice"),
        ('dtype = "bf16"', r"belongs under a \[\[case\]\] heading"),
        ("[[case]]\ndtype = []", "dtype is an empty list"),
        ("[[case]]", "needs a dtype"),
        ("", r"holds no \[\[case\]\] table"),
        ("[[case]]\n# café".encode("cp1252"), "line 2: not UTF-8"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_broken_file_gets_one_line_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"^.*mine\.toml.*{message}.*\Z"):
        read(content)


words = ["bf16", "int8", "fp8_e4m3:fp32", "adam", "vector", "both", "8x8x8", "nn", "1s", "sm_80"]
scalars = st.sampled_from(words) | st.integers() | st.floats() | st.booleans() | st.text(max_size=5)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(KEYS), scalars | st.lists(scalars, max_size=2), max_size=2))
@example({"beta": 10**400})
def test_any_table_gives_cases_or_a_one_line_error(read, table):
    lines = [f"{key} = {json.dumps(value)}" for key, value in ({"dtype": "bf16"} | table).items()]
    try:
        answer = " ".join(case.id for case in read("\n".join(["[[case]]", *lines])))
    except InputError as error:
        answer = str(error)
    assert len(answer.splitlines()) == 1


@given(st.integers(0, len(SUITE)), st.binary(max_size=4))
def test_damaged_bytes_never_end_in_another_exception(read, place, junk):
    with contextlib.suppress(InputError):
        assert read(SUITE.encode()[:place] + junk + SUITE.encode()[place + 1 :])


def test_options_replace_a_suites_values_where_they_apply(read):
    found = read(SUITE, shape="4x4x4", elements=7, seed=3)
    assert [case.id for case in found] == [
        "gemm-bf16-4x4x4-nt-alpha1.5-seed3",
        "gemm-fp16:fp32-4x4x4-nt-alpha1.5-seed3",
        "adam-fp32-7-burn120-seed3",
    ]


def test_a_bad_option_is_not_blamed_on_the_file(read):
    with pytest.raises(InputError, match=r"^unknown layout"):
        read(SUITE, layout="xy")


def test_a_type_alone_gives_one_case_with_the_defaults():
    assert cases(dtype="FP8_E4M3", shape=None) == [Gemm(dtype=DType.FP8_E4M3, out_dtype=DType.BF16)]
    (case,) = cases(dtype="tf32", shape=Shape(1, 2, 3))
    assert (case.out_dtype, case.layout, case.shape) == (DType.FP32, Layout.TN, (1, 2, 3))


def test_both_sets_a_borrowed_kernel_beside_the_cards_own_library():
    ours, theirs = cases(dtype="bf16", impl="both", kernel_arch="SM_80")
    assert (ours.impl, ours.kernel_arch) == (Impl.FLEETBENCH, "sm_80")
    assert (theirs.impl, theirs.kernel_arch) == (Impl.VENDOR, None)


def test_standard_is_the_default_and_has_every_type_adam_and_the_library():
    standard = cases()
    assert standard == cases("Standard")
    assert {case.dtype for case in standard} >= set(INPUT_TYPES)
    assert {case.op for case in standard} == {"gemm", "adam", "memory", "host-copy", "alu"}
    assert {case.impl for case in standard} == set(Impl)


def test_quick_shares_its_history_with_standard():
    assert set(cases("quick")) < set(cases("standard"))


def test_a_burn_takes_its_duration_from_the_option():
    burns = cases("burn", duration="2h")
    assert sum(case.burn_s for case in burns) == 7200
    assert len({case.dtype for case in burns}) == 6
    assert "vector" in {case.pipe for case in burns}


def test_a_host_copy_goes_both_ways_unless_one_is_chosen():
    assert [case.id for case in cases(op="host-copy")] == [
        "host-copy-to-device",
        "host-copy-to-host",
    ]
    assert [case.id for case in cases(op="host-copy", direction="To-Host")] == ["host-copy-to-host"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suite": "quik"}, "did you mean 'quick'"),
        ({"suite": "no/such.toml"}, "cannot read suite file no/such.toml"),
        ({"suite": "quick", "dtype": "bf16"}, "not both"),
        ({"dtype": "bf16:fp16"}, "bf16 input gives bf16 or fp32 output"),
        ({"dtype": "int32"}, "unknown type"),
        ({"dtype": "bf16", "impl": "vendr"}, "did you mean 'vendor'"),
        ({"dtype": "bf16", "op": "adam"}, "adam runs in fp32"),
    ],
)
def test_a_bad_choice_of_work_names_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        cases(**options)


def test_a_suite_of_a_million_cases_is_refused_before_it_is_made():
    many = list(range(1, 101))
    with pytest.raises(InputError, match="1,000,000 cases, and a run takes at most 10,000"):
        cases(dtype="bf16", batch=many, seed=many, iterations=many)
