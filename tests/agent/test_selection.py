import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.agent.selection import Selection
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.device import Node
from tests.agent.harness import plan_for
from tests.standin import card

FLEET = [
    Node("head", ()),
    Node("rack1-a", (card("A100", 0, "a"), card("A100", 1, "a"))),
    Node("rack1-b", (card("L4", 0, "b"),)),
    Node("Rack2-c", (card("L40S", 0, "c"),)),
]


def chosen(**choices):
    return " ".join(t.device_id[4:] for t in plan_for(FLEET, "bf16", **choices))


@pytest.mark.parametrize(
    ("choices", "wanted"),
    [
        ({"all_nodes": True}, "a-0 a-1 b-0 c-0"),
        ({"nodes": ["rack1-*"]}, "a-0 a-1 b-0"),
        ({"nodes": "RACK2-C"}, "c-0"),
        ({"nodes": ["head", "rack1-b"]}, "b-0"),
        ({"skus": ["l4"]}, "b-0"),
        ({"skus": ["NVIDIA L40S", "A100*"]}, "a-0 a-1 c-0"),
        ({"gpus": ["GPU-a-1"]}, "a-1"),
        ({"all_nodes": True, "exclude": ["rack1-b", "GPU-a-0"]}, "a-1 c-0"),
        ({"nodes": ["rack1-?"], "skus": ["L4*"]}, "b-0"),
    ],
)
def test_a_device_must_pass_every_kind_of_choice(choices, wanted):
    assert chosen(**choices) == wanted


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (
            {"nodes": ["rack1-a", "rak2-c"]},
            "--node 'rak2-c' matches no node; did you mean 'Rack2-c'",
        ),
        ({"skus": ["A100"]}, "matches no SKU; did you mean 'A100-SXM4-80GB'"),
        ({"gpus": ["7"]}, "--gpu '7' matches no device; known: GPU-a-0, GPU-a-1"),
        ({"exclude": ["rack9*"]}, "--exclude 'rack9\\*' matches no node or device"),
        ({"nodes": ["head"]}, "no device is left after --node"),
        ({"nodes": ["rack1-a"], "skus": ["L4"]}, "no device is left after --node and --sku"),
        ({"exclude": ["*"]}, "no device is left after --exclude"),
    ],
)
def test_a_choice_that_matches_nothing_is_refused(choices, message):
    with pytest.raises(InputError, match=message):
        chosen(**choices)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_names_may_have_comments_and_any_line_ending(tmp_path, encoding):
    path = tmp_path / "nodes.txt"
    path.write_bytes("rack1-b  # new fan\r\n\r\n# rack1-a\r\n rack2-*".encode(encoding))
    assert chosen(nodes=[f"@{path}"]) == "b-0 c-0"


def test_an_empty_file_excludes_nothing_and_never_chooses_everything(tmp_path):
    (path := tmp_path / "none.txt").write_text("# none today\n")
    assert chosen(exclude=[f"@{path}"]) == "a-0 a-1 b-0 c-0"
    with pytest.raises(InputError, match="lists nothing"):
        Selection(nodes=[f"@{path}"])


def test_a_missing_file_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="cannot read --node file"):
        Selection(nodes=[f"@{tmp_path}/absent"])


@given(st.text("ab[]*?!-.()", min_size=1))
def test_any_name_chooses_its_own_node_alone(name):
    nodes = [Node(name, (card("L4"),)), Node("other", (card("L4", 1),))]
    assert [target.node.name for target in plan_for(nodes, "bf16", nodes=[name])] == [name]


RACK = [Node(f"gpu{n}", (card("L4", 0, str(n)), card("L4", 1, str(n)))) for n in range(1, 21)]


def nodes_of(**choices):
    return sorted({int(target.node.name[3:]) for target in plan_for(RACK, "bf16", **choices)})


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("gpu[1-16]", range(1, 17)),
        ("GPU[2,19-20],gpu5", [2, 5, 19, 20]),
        ("gpu3\ngpu4 gpu5", [3, 4, 5]),
        ("gpu[12]", [12]),
        ("gpu[34]", [3, 4]),  # there is no gpu34, so it is a glob
        ("gpu[0-9]", range(1, 10)),
        ("gpu[1-2]?", range(10, 21)),
        ("gpu1[!0-7]", [18, 19]),
    ],
)
def test_hostlists_lists_and_globs_choose_and_exclude_alike(pattern, wanted):
    assert nodes_of(nodes=[pattern]) == list(wanted)
    assert nodes_of(exclude=[pattern]) == [n for n in range(1, 21) if n not in wanted]


@pytest.mark.parametrize("pattern", ["gpu[21-36]", "gpu1,gpu21", ","])
def test_a_hostlist_of_absent_nodes_is_not_taken_for_a_glob(pattern):
    with pytest.raises(InputError, match="matches no node"):
        nodes_of(nodes=[pattern])


@pytest.mark.parametrize(
    ("gpu", "wanted"),
    [
        ("1", "a-1"),
        ("0-1", "a-0 a-1 b-0 c-0"),
        ("rack1-b/0,rack1-a/1", "a-1 b-0"),
        ("0000:02:00.0", "a-1"),
        ("00000000:02:00.0", "a-1"),
        ("rack1-b/01:00.0", "b-0"),
        ("gpu-c", "c-0"),
    ],
)
def test_a_gpu_is_named_by_its_index_its_address_or_the_start_of_its_id(gpu, wanted):
    assert chosen(gpus=[gpu]) == wanted


def test_a_start_that_fits_several_ids_is_refused():
    with pytest.raises(InputError, match="'gpu-a' fits 2 devices: GPU-a-0, GPU-a-1"):
        chosen(gpus=["GPU-a"])
