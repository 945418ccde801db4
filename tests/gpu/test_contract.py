import pytest

from tests.agent.backends.test_contract import Contract
from tests.gpu.card import BACKEND, CARD, ON_CARD

pytestmark = ON_CARD


class TestOnTheCard(Contract):
    @pytest.fixture
    def backend(self):
        return BACKEND

    @pytest.fixture
    def device(self):
        return CARD
