import contextlib
import socket

import pytest

from fleetbench.agent.cluster import ClusterExecutor, executor
from fleetbench.plumbing.errors import InputError, RunError

PRIVATE = "a private Ray on this machine"


@pytest.fixture
def port():
    """A socket that is ours, and refuses connections until it is told to listen."""
    with contextlib.closing(socket.socket()) as port:
        port.bind(("127.0.0.1", 0))
        yield port


@pytest.fixture
def address(port):
    return f"127.0.0.1:{port.getsockname()[1]}"


def test_an_address_that_does_not_answer_is_never_a_reason_to_start_a_private_ray(
    address, monkeypatch
):
    with pytest.raises(RunError, match=f"no Ray cluster answers at {address}: Connection refused"):
        ClusterExecutor(address)
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(RunError, match="no Ray cluster answers"):
        ClusterExecutor(None)
    assert ClusterExecutor("local").description == PRIVATE


def test_a_port_that_is_not_rays_is_given_up_on(port, address, monkeypatch):
    port.listen()
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setattr(executor, "JOIN_S", 1)
    message = f"could not join the Ray cluster at {address}: .* did not answer"
    with pytest.raises(RunError, match=message), ClusterExecutor(address) as cluster:
        cluster.inventory(None)


def test_the_record_of_a_cluster_counts_only_while_it_answers(port, address, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "ray_current_cluster").write_text(address)
    assert ClusterExecutor(None).description == PRIVATE
    with pytest.raises(RunError, match="no Ray cluster is running"):
        ClusterExecutor("auto")
    port.listen()
    assert ClusterExecutor(None).description == f"the Ray cluster at {address}"


@pytest.mark.parametrize("given", ["", "head", "head:port", "head:99999", ":6379", "http://h:8265"])
def test_what_is_no_address_is_refused(given):
    with pytest.raises(InputError, match="HOST:PORT"):
        ClusterExecutor(given)
