"""The compiled kernel of the link tests, and a peer copy between two emulated cards."""

import pytest

from fleetbench.agent.backends.hip import driver, kfd
from fleetbench.agent.ops.links import PeerCopyProcedure
from fleetbench.schemas.ops.links import PeerCopy
from fleetbench.schemas.result import Route
from tests import link_data
from tests.agent.backends import amdgpu
from tests.emulator.driver import StandInHip

_DONE = (StandInHip.hipError_t.hipSuccess,)


class TwoCards(StandInHip):
    """It knows whose each allocation is, and refuses a copy that names the wrong card."""

    def __init__(self, flipped_bits):
        super().__init__()
        self.device, self.owners, self.peers, self.flipped_bits = 0, {}, set(), flipped_bits

    def hipGetDeviceCount(self):
        return *_DONE, 2

    def hipGetDeviceProperties(self, ordinal):
        status, card = super().hipGetDeviceProperties(0)
        card.pciBusID += ordinal
        return status, card

    def hipSetDevice(self, ordinal):
        self.device = ordinal
        return _DONE

    def hipMalloc(self, nbytes):
        status, address = super().hipMalloc(nbytes)
        self.owners[address] = self.device
        return status, address

    def hipDeviceCanAccessPeer(self, device, peer):
        return *_DONE, 1

    def hipExtGetLinkTypeAndHopCount(self, device, peer):
        return *_DONE, 2, 2

    def hipDeviceEnablePeerAccess(self, peer, flags):
        self.peers.add((self.device, peer))
        return _DONE

    def hipDeviceDisablePeerAccess(self, peer):
        self.peers.remove((self.device, peer))
        return _DONE

    def hipMemcpyPeerAsync(self, target, peer, source, device, nbytes, stream):
        assert (self.owners[source], self.owners[target]) == (device, peer)
        assert device == self.device
        assert (device, peer) in self.peers
        self.hipMemcpyDtoD(target, source, nbytes)
        self.memory.view(target, nbytes)[-1] ^= self.flipped_bits
        return _DONE


@pytest.mark.parametrize("data", link_data.SAMPLES)
def test_the_kernel_writes_and_checks_the_data(session, data):
    link_data.check_kernel(session, data)


@pytest.mark.parametrize(("flipped_bits", "status"), [(0, "ok"), (128, "wrong")])
def test_a_peer_copy_is_verified(navi4, monkeypatch, flipped_bits, status):
    amdgpu.plug(kfd.ROOT, index=1)
    monkeypatch.setattr(driver, "hip", TwoCards(flipped_bits))
    own = dict(enumerate(map(navi4.open_endpoint, navi4.discover())))
    copy = PeerCopyProcedure(PeerCopy(link_bytes=4096, iterations=1), ["a", "b"], own, b"")
    with copy.cleanup:
        list(copy.launches())
        assert copy.outcome(0).status == status
    assert copy.paths()[0, 1] == Route("pcie", "2 hops")
    assert driver.hip.peers == set()
