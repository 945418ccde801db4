import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.skus import Catalogue, Sku
from tests.cases import adam, gemm

SHEET = "sku,driver_name,bf16,fp8\nGH200,NVIDIA GH200 480GB,989.4,\n"
GH200 = Sku("GH200", {"bf16": 989.4})


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("skus") / "mine.csv"

    def run(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Catalogue(path)

    return run


@pytest.mark.parametrize(
    ("driver_name", "sku"),
    [
        ("NVIDIA L4", "L4"),
        ("NVIDIA L40", "L40"),
        ("NVIDIA L40S", "L40S"),
        ("NVIDIA A10", "A10"),
        (" nvidia  a100-sxm4-80gb", "A100-SXM4-80GB"),
        ("AMD Radeon RX 9070", "RX-9070"),
        ("AMD Radeon RX 9070 XT", "RX-9070-XT"),
        ("RX 9070 XT", "RX-9070-XT"),
        ("Radeon rx9070xt", "RX-9070-XT"),
        ("NVIDIA T4G", "T4G"),
        ("Tesla V100S-PCIE-32GB", "V100S"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX-PRO-6000-Server"),
        ("AI PRO R9700", "AI-PRO-R9700"),
        ("A100 80GB SXM4", "A100-SXM4-80GB"),
    ],
)
def test_names_match_whole_in_any_case_and_spacing(driver_name, sku):
    assert Catalogue().identify(driver_name).name == sku


@pytest.mark.parametrize("name", ["NVIDIA L40G", "NVIDIA L", "NVIDIA H200 MIG 1g.18gb"])
def test_an_unknown_card_keeps_its_name_and_has_no_peak(name):
    assert Catalogue().identify(name) == Sku(name)


def test_a_sku_is_found_by_its_own_name_too_with_its_vendor_and_architecture():
    sku = Catalogue().identify("rx-9070-xt")
    assert (sku.name, sku.vendor, sku.arch) == ("RX-9070-XT", "amd", "gfx1201")
    assert {"L4", sku.name} < Catalogue().names()


def test_the_peak_is_dense_and_follows_the_pipe_and_the_operation():
    a100 = Catalogue().identify("NVIDIA A100-SXM4-80GB")
    assert a100.peak(gemm("bf16", "8x8x8")) == 312
    assert a100.peak(gemm("fp64", "8x8x8", "matrix")) == 19.5
    assert a100.peak(gemm("fp64", "8x8x8", "vector")) == 9.7
    assert a100.peak(adam(8)) == 2039
    assert a100.peak(gemm("fp8_e4m3", "8x8x8")) is None
    assert a100.peak(gemm("fp16", "8x8x8", "vector")) is None


def test_a_file_adds_rows_and_replaces_others(read):
    catalogue = read(SHEET + "L4-capped,NVIDIA L4,100,\n")
    assert catalogue.identify("NVIDIA GH200 480GB") == GH200
    assert catalogue.identify("NVIDIA L4") == Sku("L4-capped", {"bf16": 100})
    assert catalogue.identify("NVIDIA L40").name == "L40"


@pytest.mark.parametrize(
    "content",
    [
        SHEET.encode("utf-8-sig"),
        SHEET.replace(",", "\t").encode("utf-16"),
        SHEET.replace("\n", "\r\n"),
        SHEET.replace("sku,driver_name,bf16", "SKU, Driver Name, BF16"),
        SHEET.replace(",", ";").replace(".", ","),
        "Our cards,,,\n\n" + SHEET + ",,,\n",
        SHEET.replace("fp8", "remarks").replace("4,\n", '4,"rack 4, top"\n'),
        SHEET + SHEET.splitlines()[1],
        SHEET.replace("480GB", "480GB\N{ZERO WIDTH SPACE}"),
    ],
    ids=[
        "bom",
        "utf-16",
        "crlf",
        "headings",
        "semicolons",
        "title",
        "remarks",
        "row twice",
        "pasted",
    ],
)
def test_a_file_reads_the_same_however_a_spreadsheet_saved_it(read, content):
    assert read(content).identify("NVIDIA GH200 480GB") == GH200


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHEET.replace("bf16", "bf61"), "'bf61'; did you mean 'bf16'"),
        (SHEET.replace("sku", "model"), "line 1: the header has no column named sku"),
        (SHEET.replace("fp8", "BF16"), r"line 1, column 3 \(bf16\): two columns have this name"),
        (SHEET.replace("989.4", "nan"), "line 2: bf16 must be a plain number"),
        (SHEET.replace("989.4", "0"), "line 2: bf16 must be a plain number"),
        (SHEET.replace("989.4,", "1,978.9,5"), "line 2: 5 cells under 4 headings"),
        (SHEET.replace(",", ";").replace("989.4", "1.979"), "line 2: bf16 '1.979' is ambiguous"),
        (SHEET.replace("480GB", "480\N{ZERO WIDTH SPACE}GB"), "line 2: driver_name .* invisible"),
        (SHEET.replace("989.4", '"1,979"'), "line 2: bf16 '1,979' is ambiguous"),
        (SHEET + "GH200,nvidia gh200 480gb,1,", "line 3: .* is listed twice"),
        (SHEET + "Total,,989.4,", "line 3: driver_name is empty"),
        (SHEET.splitlines()[0], "lists no SKU"),
        ("", "has no header"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_broken_file_gets_one_line_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"^.*mine\.csv.*{message}.*\Z"):
        read(content)


@given(st.floats(1e-3, 1e6))
def test_any_figure_reads_back(read, peak):
    sku = read(SHEET.replace("989.4", repr(peak))).identify("NVIDIA GH200 480GB")
    assert sku.peaks == {"bf16": peak}


@given(st.integers(0, len(SHEET)), st.binary(max_size=4) | st.sampled_from([b'"', b",", b"\0"]))
def test_damaged_bytes_never_end_in_another_exception(read, place, junk):
    with contextlib.suppress(InputError):
        catalogue = read(SHEET.encode()[:place] + junk + SHEET.encode()[place + 1 :])
        assert catalogue.identify("NVIDIA L4").name == "L4"
