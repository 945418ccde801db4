import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.hostlist import compress, expand, split


def names(text):
    return " ".join(name for item in split(text) for name in expand(item))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("gpu[8-11]", "gpu8 gpu9 gpu10 gpu11"),
        ("gpu[08-10,3],login", "gpu08 gpu09 gpu10 gpu3 login"),
        ("r[1-2]n[1,3].ib", "r1n1.ib r1n3.ib r2n1.ib r2n3.ib"),
        (" a, b\nc\t,", "a b c"),
        ("gpu[a-c,e],x[", "gpu[a-c,e] x["),
        ("gpu[3-1]", ""),
    ],
)
def test_a_hostlist_stands_for_its_names(text, wanted):
    assert names(text) == wanted


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 9)), min_size=1), st.integers(1, 4))
def test_ranges_give_each_number_at_its_width(spans, width):
    listed = ",".join(f"{first:0{width}}-{first + more:0{width}}" for first, more in spans)
    wanted = [f"n{first + step:0{width}}" for first, more in spans for step in range(more + 1)]
    assert names(f"n[{listed}]").split() == wanted


def test_a_huge_one_is_refused_at_once():
    with pytest.raises(InputError, match="over 1,000,000 names"):
        expand("n[0-999999999999]-[0-9]")


def test_names_are_compressed_as_slurm_prints_them():
    given = ["gpu10", "login", "gpu8", "gpu9", "r2n07.ib", "gpu3", "r2n08.ib", "cpu1"]
    assert compress(given) == ["cpu1", "gpu[3,8-10]", "login", "r2n[07-08].ib"]


@given(st.sets(st.text("n-0129", min_size=1, max_size=4)))
def test_a_compressed_list_stands_for_the_same_names(given):
    assert sorted(name for item in compress(given) for name in expand(item)) == sorted(given)
