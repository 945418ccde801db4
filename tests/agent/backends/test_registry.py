import pytest

from fleetbench.agent import backends
from fleetbench.plumbing.errors import InputError, RunError


def test_the_environment_plugs_a_back_end_in(stand_in):
    stand_in("A100,L4")
    assert [device.arch for device in backends.load("standin").discover()] == ["sm_80", "sm_89"]


def test_an_entry_point_plugs_a_back_end_in(tmp_path, monkeypatch):
    info = tmp_path / "acme-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fleetbench.backends]\nacme = acme:Backend\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert backends.registered()["acme"] == "acme:Backend"


def test_a_misspelt_back_end_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'cuda'"):
        backends.load("cdua")


def test_a_plug_in_that_cannot_be_imported_is_named(monkeypatch):
    monkeypatch.setenv("FLEETBENCH_BACKENDS", "acme=no_such_module:Backend")
    with pytest.raises(RunError, match=r"acme cannot be loaded.*no_such_module"):
        backends.load("acme")
