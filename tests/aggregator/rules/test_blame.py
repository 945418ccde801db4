"""Who is blamed when the library's results are wrong. Each fleet has an architecture of its own."""

import pytest

from tests.aggregator.rules.fleets import Fleets

FLEETS = Fleets()
gives = FLEETS.expect


def run(fleet, devices, night, library="ok", ours="ok", version="hipblaslt 1.0"):
    fleet.add(devices, night, arch=fleet.name, status=ours)
    fleet.add(
        devices, night, arch=fleet.name, status=library, impl="hipblaslt", library_version=version
    )


@gives({("configure", "library")})
def the_library_is_wrong_on_every_card(fleet):
    run(fleet, range(4), 0, "wrong")


@gives({("configure", "library")})
def and_then_a_release_mends_it(fleet):
    run(fleet, range(2), 0, "wrong")
    run(fleet, range(2), 1, version="hipblaslt 1.1")


@gives({("configure", "library")})
def one_node_tries_a_release_that_is_wrong(fleet):
    run(fleet, range(16), [0, 1])
    run(fleet, range(4), 1, "wrong", version="hipblaslt 1.1")


@gives({("retest", "wrong_result")})
def it_is_wrong_on_the_only_card(fleet):
    run(fleet, 0, 0, "wrong")


@gives({("replace", "wrong_result")})
def it_is_wrong_on_most_cards(fleet):
    run(fleet, range(4), 0)
    run(fleet, range(3), 0, "wrong")


@gives({("replace", "wrong_result")})
def it_was_wrong_on_one_card_before_an_upgrade(fleet):
    run(fleet, range(4), 0)
    run(fleet, 0, 0, "wrong")
    run(fleet, range(4), 1, version="hipblaslt 1.1")


@gives({("replace", "wrong_result")})
def both_are_wrong(fleet):
    run(fleet, range(2), 0, "wrong", "wrong")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return FLEETS.judge(tmp_path_factory.mktemp("blame"), noise=0)


@FLEETS.each()
def test_the_blame_when(found, name, expected):
    assert {(row["action"], row["cause_code"]) for row in found[name]} == expected


def test_the_library_is_named(found):
    causes = [row["cause"] for row in found["the_library_is_wrong_on_every_card"]]
    assert len(causes) == 4
    assert causes[0].startswith("hipblaslt 1.0 is the suspect: all 4 ")
