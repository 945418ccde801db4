"""An absent tool skips a test on a developer's machine, and fails it in CI."""

import pytest

from tests import tools


@pytest.fixture
def bare_machine(monkeypatch):
    monkeypatch.setattr(tools, "find", lambda what: None)


def test_an_absent_tool_is_a_skip_that_names_it_and_the_cure(bare_machine, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    with pytest.raises(pytest.skip.Exception, match="needs the HIP compiler; `make tools`"):
        tools.need("hip")


def test_in_ci_an_absent_tool_is_a_failure(bare_machine, monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        tools.need("sycl")
    assert raised.type is pytest.fail.Exception
