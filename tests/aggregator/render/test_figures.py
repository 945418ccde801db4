import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.aggregator.render.figures import with_ranges, wording


def test_each_figure_gets_its_range():
    texts = ["hot: 9 °C, was 60 °C; 1,200 MHz", "hot: 85 °C, was 60 °C; 980.5 MHz"]
    assert wording(texts[0]) == wording(texts[1])
    assert with_ranges(texts) == "hot: 9 to 85 °C, was 60 °C; 980.5 to 1,200 MHz"


@pytest.mark.parametrize(
    "text", ["Xid {}", "on SM {}", "gpu{}", "0000:{}:00.0", "driver 580.{}.04", "gemm-{}-tn", "x{}"]
)
def test_a_number_in_a_name_is_no_figure(text):
    assert wording(text.format(48)) != wording(text.format(79))


@given(st.text("0123456789.,:- ax", max_size=20))
def test_one_text_stays_as_it_is(text):
    assert with_ranges([text, text]) == text
