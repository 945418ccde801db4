"""tests/services has the rest, under a real Slurm."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.agent import slurm_gpus
from fleetbench.agent.slurm_gpus import SlurmWatch, count_in, given_away, indices_in
from fleetbench.schemas.device import Node
from tests.standin import card

CARDS = [card("A100", at) for at in range(4)]
ALL = [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("state", "gres", "used", "own", "taken"),
    [
        ("idle", "gpu:4", "gpu:0", (), []),
        ("idle", "gpu:a100:4(S:0-1)", "gpu:a100:0(IDX:N/A),shard:0", (), []),
        ("mixed", "gpu:a100:4(S:0-1)", "gpu:a100:3(IDX:0,2-3)", (), [0, 2, 3]),
        ("mixed", "gpu:4", "gpu:(null):2(IDX:1-2)", (1,), [2]),
        ("mixed", "gpu:4", "gpu:1", (), ALL),  # no indices
        ("mixed", "gpu:1g.10gb:28", "gpu:1g.10gb:1(IDX:9)", (), ALL),
        ("mixed", "gpu:4,shard:16", "gpu:0(IDX:N/A),shard:(null):2(2/4,0/4,0/4,0/4)", (), ALL),
        ("allocated", "(null)", "(null)", (), ALL),
        ("drained", "(null)", "(null)", (), []),
    ],
)
def test_which_cards_are_other_jobs(state, gres, used, own, taken):
    found = given_away(CARDS, state, gres, used, "7" if own else None, frozenset(own))
    assert [each.index for each in found] == taken


def test_a_card_is_taken_by_either_numbering(tmp_path, monkeypatch):
    (folder := tmp_path / CARDS[3].pci_bus_id).mkdir()
    (folder / "information").write_text("Model: \t A100\nDevice Minor: \t 0\n")
    monkeypatch.setattr(slurm_gpus, "_NVIDIA_CARDS", tmp_path)
    assert given_away(CARDS, "mixed", "gpu:4", "gpu:1(IDX:0)") == [CARDS[0], CARDS[3]]


@given(
    st.dictionaries(
        st.sampled_from(["a100", "1g.10gb", "(null)", "3090"]), st.sets(st.integers(0, 63))
    )
)
def test_counts_and_indices_of_any_list(kinds):
    listed = (
        f"gpu:{kind}:{len(some)}(IDX:{','.join(map(str, sorted(some))) or 'N/A'})"
        for kind, some in kinds.items()
    )
    gres = ",".join(["nic:2(IDX:0-1)", *listed, "gpumem:no_consume:80"])
    assert count_in(gres) == sum(map(len, kinds.values()))
    assert indices_in(gres) == set().union(*kinds.values())


@pytest.mark.parametrize("has_daemon", [True, False])
def test_if_slurm_does_not_answer_its_own_nodes_are_left_alone(tmp_path, monkeypatch, has_daemon):
    (tmp_path / "sinfo").write_text("#!/bin/sh\necho Unable to contact slurm >&2; exit 1\n")
    (tmp_path / "sinfo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(slurm_gpus, "_has_daemon", lambda _: has_daemon)
    watch = SlurmWatch(Node("n1", tuple(CARDS)), lambda: None)
    reason = watch.why_taken(CARDS[0])
    watch.close()
    assert ("Unable to contact" in (reason or "")) is has_daemon
