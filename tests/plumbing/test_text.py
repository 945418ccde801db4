import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.plumbing.errors import InputError, describe
from fleetbench.plumbing.text import format_bytes, parse_duration, read_text

UNITS = {"": 1, "s": 1, "m": 60, " H": 3600, "d": 86400}


@given(st.integers(0, 10**6), st.sampled_from(list(UNITS)))
def test_a_duration_is_a_number_of_its_unit(count, unit):
    assert parse_duration(f"{count}.5{unit}", "wait") == (count + 0.5) * UNITS[unit]


@pytest.mark.parametrize("value", ["", "-1s", "10 minutes", "1h30m", "5ms", "nan", "inf", True])
def test_what_is_no_duration_is_refused_with_examples(value):
    with pytest.raises(InputError, match=r"^wait .* such as 90s"):
        parse_duration(value, "wait")


def test_a_folder_is_no_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read suite file .*: Is a directory"):
        read_text(tmp_path, "suite file")


def test_sizes_take_the_largest_unit_that_they_fill():
    sizes = [format_bytes(count) for count in (2**20 - 1, 3 * 2**29, 2**50)]
    assert sizes == ["1,048,575 bytes", "1.5 GiB", "1,024.0 TiB"]


@given(st.text())
def test_any_error_is_described_in_one_line(text):
    assert len(describe(OSError(text)).splitlines()) == 1


def test_the_modules_that_nodes_load_do_not_need_webencodings():
    code = "import sys; sys.modules['webencodings'] = None; import fleetbench.agent.supervisor; "
    code += "from fleetbench.schemas.skus import Catalogue; print('L4' in Catalogue().names())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"
