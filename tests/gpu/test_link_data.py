import pytest

from tests import link_data
from tests.gpu.card import ON_CARD


@ON_CARD
@pytest.mark.parametrize("data", link_data.SAMPLES)
def test_the_kernel_writes_and_checks_the_data(session, data):
    link_data.check_kernel(session, data)
