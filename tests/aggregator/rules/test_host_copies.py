"""Host copies are judged with room for a shared host's noise, and against their link."""

import numpy as np
import pytest

import fleetbench
from tests.aggregator.history import History, run_id
from tests.aggregator.rules.fleets import Fleets

FLEETS = Fleets()
gives = FLEETS.expect
COPY = {"op": "host-copy", "case_id": "host-copy-to-host", "m": None, "n": None, "k": None}
GEN5, GEN4 = (COPY | {"pcie_gen": generation, "pcie_width": 16} for generation in (5, 4))


@gives([])
def shared_hosts(fleet):
    rng = np.random.default_rng(0)
    fleet.add(range(16), range(10), 55, **GEN5)  # a quiet start promises nothing
    for device in range(16):
        for night in range(10, 24):
            fleet.add(device, night, rng.uniform(45, 55), **GEN5)


@gives([])
def a_second_night_that_is_busy_everywhere(fleet):
    fleet.add(range(8), 0, 55, **GEN5).add(range(8), 1, 46, **GEN5)


@gives([])
def like_cards_in_older_hosts(fleet):
    fleet.add(range(16), 0, 55, **GEN5).add(range(16, 24), 0, 26, **GEN4)


@gives([])
def hosts_that_copy_at_an_older_generations_rate(fleet):
    fleet.add(range(16), 0, 26.5, **GEN4).add(range(16, 25), 0, 12.3, **GEN4)


@gives([])
def a_card_that_moves_to_such_a_host(fleet):
    fleet.add(0, range(8), 26.5, **GEN4).add(0, range(8, 16), 12.3, **GEN4, node="elsewhere")


@gives([(1, "fail", "peer")])
def one_of_a_nodes_two_cards_at_half(fleet):
    fleet.add(0, 0, 26.5, **GEN4).add(1, 0, 13, **GEN4)


@gives([(3, "fail", "history"), (3, "fail", "peer")])
def one_card_halves(fleet):
    fleet.add(range(8), range(8), 55, **GEN5).add(3, 7, 27, **GEN5)


@gives([(0, "fail", "reference")])
def a_lone_card_far_under_its_link(fleet):
    fleet.add(0, 0, 6, **GEN4)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return FLEETS.judge(tmp_path_factory.mktemp("copies"), noise=0.003)


@FLEETS.each()
def test_findings(found, name, expected):
    rows = [row for row in found[name] if row["kind"] != "health"]
    assert sorted((row["device"], row["severity"], row["kind"]) for row in rows) == expected


@pytest.mark.parametrize(("rate", "is_ok"), [(46, True), (27, False)])
def test_compare_leaves_the_same_room(tmp_path, rate, is_ok):
    store = History(tmp_path).add(0, 0, 55, **GEN5).add(0, 1, rate, **GEN5).save()
    assert fleetbench.compare(run_id(0), run_id(1), store=store).ok is is_ok
