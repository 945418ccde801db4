from hypothesis import given
from hypothesis import strategies as st

from tests.covering import cover, covering

TRAIT_SETS = st.lists(st.frozensets(st.integers(0, 12)), max_size=20)


@given(TRAIT_SETS, TRAIT_SETS)
def test_what_is_chosen_has_every_trait_and_nothing_is_chosen_in_vain(values, given):
    chosen = cover(values, set, given)
    assert chosen[: len(given)] == given
    assert set().union(*chosen) == set().union(*values, *given)
    assert all(chosen[at].difference(*chosen[:at]) for at in range(len(given), len(chosen)))


def test_the_others_are_left_to_the_whole_matrix():
    parameters = covering(["a", "ab", "c"], set)
    is_left = [any(mark.name == "matrix" for mark in each.marks) for each in parameters]
    assert is_left == [True, False, False]
