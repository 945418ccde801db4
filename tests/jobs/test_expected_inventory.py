import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.jobs.expected_inventory import Cards, Expected, line_of, read_expectation
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.skus import Catalogue
from tests.aggregator.made_up import gpu


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("expect") / "fleet.csv"

    def call(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_expectation(path, Catalogue())

    return call


def test_a_sheet_as_a_spreadsheet_saves_it(read):
    text = "Our fleet\r\n\r\nHost;GPU count;SKU;Rack;Labels\r\n"
    text += "N1;8,0;A100;r7;a=1, b = x y\r\n;;;;\r\nTotal;8"
    labels = {"rack": "r7", "a": "1", "b": "x y"}
    assert read(text, "utf-16") == {"n1": Expected("N1", [Cards(8, "A100")], labels)}


def test_a_node_may_have_a_line_for_each_sku(read):
    assert read("node,sku,gpus\nn1,L4,2\nn1,L40S,1")["n1"].cards == [
        Cards(2, "L4"),
        Cards(1, "L40S"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("node,gpus\n", "lists no node"),
        ("node,sku\nn1,L4", "no column is named gpus"),
        ("node,gpus\nn1,eight", r"line 2, column 2 \(gpus\): 'eight'"),
        ("node,gpus\nn1,-1", "not a count"),
        ("node,gpus\nn1,7.5", "not a count"),
        ("node,gpus\nn1,8000", "not a count"),
        ("node,gpus\nn1,", "not a count"),
        ("node,gpus\n,8", "not the name of one node"),
        ("node,gpus\nn[1-4],8", "not the name of one node"),
        ("node,gpus\nn\u200b1,8", "invisible"),
        ("node,gpus\nn1,8\nN1,8", "line 3.*listed twice"),
        ("node,gpus,serials\nn1,1,A B", "2 are listed for 1 GPU"),
        ("node,gpus,serials\nn1,1,A\nn1,1,A", "line 3.*listed twice"),
        ("node,gpus,labels\nn1,8,rack", "not KEY=VALUE"),
        ("node,gpus,sku,rack\nn1,1,L4,a\nn1,1,L40S,b", "two values"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("written", "model", "fits"),
    [
        ("a100", "A100", True),
        ("A100 80GB", "A100", True),
        ("NVIDIA A100-SXM4-80GB", "A100", True),
        ("A100*", "A100", True),
        ("A100-SXM4-40GB", "A100", False),
        ("A10", "A100", False),
        ("L4", "L40S", False),
        ("RX 9070 XT", "Navi4", True),
        ("RX 9070", "Navi4", False),
        ("Radeon RX9070XT", "Navi4", True),
        ("-", "A100", False),
    ],
)
def test_a_sku_is_matched_by_whole_words(written, model, fits):
    assert Cards(1, written).fits(gpu(model), Catalogue()) is fits


@given(
    st.dictionaries(
        st.from_regex(r"n[a-z0-9.-]{0,9}[0-9]", fullmatch=True),
        st.tuples(st.integers(0, 256), st.from_regex(r'r[a-z,;"\' ]{0,6}x', fullmatch=True)),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_what_is_written_is_read(read, nodes, delimiter):
    text = io.StringIO()
    rows = [("node", "gpus", "rack"), *((name, *rest) for name, rest in nodes.items())]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    found = read(text.getvalue())
    assert {name: (e.cards[0].count, e.labels["rack"]) for name, e in found.items()} == nodes


@pytest.mark.parametrize(
    "text",
    [
        "PARTITION|NODELIST|GRES\na|n[1-2]|gpu:h100:4(S:0-1)\nb|n1|gpu:h100:4(S:0-1)\nb|cpu|(null)",
        "NODELIST   GRES        \nn1,n2      gpu:h100:4,shard:h100:8\n",
    ],
)
def test_what_sinfo_prints(read, text):
    assert read(text) == {name: Expected(name, [Cards(4, "h100")]) for name in ("n1", "n2")}


@pytest.mark.parametrize(
    "text",
    [
        "n1,NVIDIA L4,23034 MiB\nn1,NVIDIA L4,23034 MiB\n",
        "n1: index, name, memory.total [MiB]\nn1: 0, NVIDIA L4, 22 GiB\nn1: 1, NVIDIA L4, 22 GiB",
        "n1, NVIDIA L4\nN1, NVIDIA\u00a0L4",
        "n1: GPU 0: NVIDIA L4 (UUID: GPU-1)\nn1: GPU 1: NVIDIA L4 (UUID: GPU-2)",
        "n1: Warning: Permanently added n1\nn1: count, name\nn1: 2, NVIDIA L4\nn1: 2, NVIDIA L4",
        "NVIDIA L4 nodes\nhost,name\nn1,NVIDIA L4\nn1,NVIDIA L4\nTotal,2",
        "\x1b[94mn1: \x1b[0mNVIDIA L4\0\nn1:\u00a0NVIDIA L4",
        "name, Host\nNVIDIA L4, n1\nNVIDIA L4, n1",
    ],
)
def test_what_nvidia_smi_prints_behind_each_nodes_name(read, text):
    assert read(text) == {"n1": Expected("n1", [Cards(2, "NVIDIA L4")])}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0, NVIDIA L4, 23034 MiB", "line 1: nvidia-smi names no node"),
        ("node,model,pieces\nn1,NVIDIA L4,8", "no column is named gpus"),
        ("node,name,pieces\nn1,NVIDIA L4,8", "line 2: 8 may be the number of GPUs in n1"),
        ("n1,NVIDIA L4,8\nn2,NVIDIA L4,8", "line 1: 8 may be the number of GPUs in n1"),
        (
            "n2: Failed to initialize NVML: Driver/library version mismatch\nn1: NVIDIA L4\n"
            "n3: No devices were found\npdsh@head: n4: ssh exited with exit code 255",
            "line 1: no GPU is listed for n2, n3, n4;",
        ),
        ("n1: NVIDIA L4\nn1: [GPU requires reset]", "line 2: this GPU of n1 has no name"),
        ("NODELIST GRES\nn1 gpu:nvidia_h1", "has no count, as when sinfo cuts it short"),
        ("NODELIST GRES\nn1 gpu:l4:2,gpu:l40", "has no count"),
        ("PARTITION AVAIL NODELIST\ngpu up n1", "there is no column GRES"),
    ],
)
def test_a_listing_that_does_not_say_enough_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "# NVIDIA A100 nodes, October\nnode,sku,gpus\nn1,NVIDIA A100-SXM4-80GB,8",
        "NVIDIA A100 nodes,,\nnode,sku,gpus\nn1,NVIDIA A100-SXM4-80GB,8",
        "node,name,gpus\nn1,NVIDIA A100-SXM4-80GB,8",
        "name,model,qty\nn1,NVIDIA A100-SXM4-80GB,8",
        "name,model,count\nn1,NVIDIA A100-SXM4-80GB,8",
        "node,name,sku,gpus\nn1,Big one,NVIDIA A100-SXM4-80GB,8",
    ],
)
def test_an_order_is_not_taken_for_a_listing(read, text):
    assert read(text)["n1"].cards == [Cards(8, "NVIDIA A100-SXM4-80GB")]


@pytest.mark.parametrize(
    ("gres", "cards"),
    [
        ("gpu:a100l:2(S:0-1)", [Cards(2, None)]),
        ("gpu:tesla:2", [Cards(2, None)]),
        ("gpu:a100_3g.20gb:1(S:0),gpu:a100_1g.5gb:2(S:0)", [Cards(3, None)]),
        (
            "gpu:nvidia_h100_80gb_hbm3:1,gpu:big:2",
            [Cards(1, "nvidia_h100_80gb_hbm3"), Cards(2, None)],
        ),
    ],
)
def test_a_type_that_is_the_sites_own_gives_only_a_count(read, gres, cards):
    assert read(f"NODELIST|GRES\nn1|{gres}")["n1"].cards == cards


def test_a_file_with_no_end_is_refused_by_its_size():
    with pytest.raises(InputError, match=r"over the limit of 32\.0 MiB"):
        read_expectation(Path("/dev/zero"), Catalogue())


def test_each_sku_of_a_node_has_its_own_requirements(read):
    labels = read("node,sku,gpus,TDP,ecc,rack\nn1,L4,2,72,on,r1\nn1,L40S,1,350,,r1")["n1"].labels
    labels["ray.io/node-id"] = "7"
    assert line_of(labels, "L4", Catalogue()) == {"tdp": "72", "ecc": "on", "rack": "r1"}
    assert line_of(labels, "L40S", Catalogue()) == {"tdp": "350", "rack": "r1"}


def test_lines_with_a_serial_each_add_up(read):
    found = read("node,sku,gpus,Serial\nn1,L4,1,A\nn1,L4,1,B\nn2,L4,8,CHASSIS")
    assert found["n1"] == Expected("n1", [Cards(2, "L4")], {"serials": "A B"})
    assert found["n2"].labels == {"serial": "CHASSIS"}
