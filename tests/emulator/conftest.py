import contextlib

import pytest

from tests.tools import need


def pytest_collect_file():
    need("hip")  # before any module here imports ROCm's bindings


@pytest.fixture
def card(navi4):
    (device,) = navi4.discover()
    assert not device.fault
    return device


@pytest.fixture
def session(navi4, card):
    with contextlib.closing(navi4.open(card)) as opened:
        yield opened
