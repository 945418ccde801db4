"""What every back end must do. tests/gpu/test_contract.py holds a real card to the same."""

import contextlib
import dataclasses
import pickle

import numpy as np
import pytest

from fleetbench.agent import backends
from fleetbench.agent.backends.base import AUDIT_LOG, AUDIT_RECORD, Windows
from fleetbench.agent.measure.runner import run_case
from fleetbench.kernels.helpers import POISON_SPACING, audit_records
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.dtypes import INPUT_TYPES, Pipe
from fleetbench.schemas.result import Status, Telemetry
from tests import standin
from tests.cases import gemm
from tests.tools import need

SMALL = gemm("fp32", "40x24x9", "vector", iterations=1)


def verified(session, device, case):
    outcome = run_case(session, device, case, {})
    assert outcome.status is Status.OK, outcome.reason
    return outcome


class Contract:
    """Needs the fixtures `backend`, `device` and `session`."""

    def test_a_device_says_what_it_is_and_says_the_same_again(self, backend, device):
        assert all((device.name, device.vendor, device.memory_bytes, device.abilities))
        assert (device.fault, device.ordinal is None) == (None, False)
        again = pickle.loads(pickle.dumps(backend.discover()))  # as it crosses processes
        assert [found for found in again if found.id_on("n") == device.id_on("n")] == [device]

    def test_memory_is_aligned_and_each_byte_of_it_can_be_reached(self, session):
        wanted = np.random.default_rng(0).integers(0, 256, (4, 250), np.uint8)
        other, address = session.allocate(100), session.allocate(wanted.size)
        session.upload(address, wanted)
        session.fill(address + 3, 11, 0xAB)
        session.copy(address + 501, address + 1, 30)
        flat, got = wanted.reshape(-1), np.empty(999, np.uint8)
        flat[3:14] = 0xAB
        flat[501:531] = flat[1:31]
        session.download(address + 1, got)
        session.free(address), session.free(other)
        assert (address % 256, other % 256) == (0, 0)
        assert np.array_equal(got, flat[1:])

    def test_large_allocation_that_fails_names_its_size_and_spoils_nothing(self, session, device):
        with pytest.raises(RunError, match=r"needs .+ of device memory"):
            session.allocate(2**49)
        verified(session, device, SMALL)

    @pytest.mark.parametrize(
        ("dtype", "layout"),
        [
            ("fp32", "tn"),
            *(pytest.param("fp32", x, marks=pytest.mark.slow) for x in ("nn", "nt", "tt")),
            pytest.param("fp64", "nt", marks=pytest.mark.slow),
        ],
    )
    def test_a_ragged_batch_is_verified_and_timed(self, session, device, dtype, layout):
        options = {"batch": 2, "alpha": 0.5, "beta": -2, "layout": layout, "iterations": 1}
        outcome = verified(session, device, gemm(dtype, "67x45x19", "vector", **options))
        assert (outcome.rates.tflops > 0, outcome.rates.iterations) == (True, 1)
        assert outcome.code.kernel_id

    def test_a_case_has_the_same_inputs_as_anywhere_else(self, session, device):
        elsewhere = verified(standin.StandInSession(), standin.card("L4"), SMALL).evidence
        assert verified(session, device, SMALL).evidence.input_digest == elsewhere.input_digest

    def test_what_the_device_lacks_is_unsupported_with_a_reason(self, session, device):
        lacking = [dtype for dtype in INPUT_TYPES if (dtype, Pipe.MATRIX) not in device.abilities]
        assert lacking  # fp32, at least
        for dtype in lacking:
            outcome = run_case(session, device, gemm(dtype, "16x16x16"), {})
            assert (outcome.status, bool(outcome.reason)) == (Status.UNSUPPORTED, True)

    @pytest.fixture
    def audited(self, session):
        """Audits each of some outputs in one place. Gives the log and the bytes that were left."""

        def audit_each(outputs, poison=None):
            nbytes = len(outputs[0]) - 16  # what follows is no part of the output
            records_bytes = AUDIT_RECORD.itemsize * audit_records(nbytes)
            at, log = session.allocate(nbytes + 16), session.allocate(256 + records_bytes)
            session.fill(log, 256 + records_bytes, 0)
            audit, left = session.bind_audit(at, nbytes, log + 256, log, poison), []
            for output in outputs:
                session.upload(at, output)
                audit()
                left.append(session.read(at, output.dtype, len(output)))
            (found,) = session.read(log, AUDIT_LOG, 1).tolist()
            session.free(at), session.free(log)
            return found, np.array(left)

        return audit_each

    def test_the_audit_counts_each_launch_that_differs_from_the_first(self, audited):
        nbytes = 2**17 + 4800  # not a whole number of blocks
        outputs = np.tile(np.random.default_rng(0).integers(0, 256, nbytes + 16, np.uint8), (7, 1))
        for launch, flipped in enumerate(
            [[0], [], [7, 2**17 - 1, 2**17], [nbytes - 1], [nbytes]], 1
        ):
            outputs[launch, flipped] ^= 1
        (launches, last_launch), left = audited(outputs)
        assert (launches, last_launch) == (3, 4)
        assert np.array_equal(left, outputs)

    def test_the_audit_poisons_some_of_each_kib_and_in_time_all_of_it(self, audited):
        (launches, _), left = audited(np.zeros((POISON_SPACING, 4096 + 16), np.uint8), 0x7F)
        is_poison = left[:, :4096] == 0x7F
        assert (launches, left[:, 4096:].any()) == (0, False)
        assert is_poison.reshape(-1, 1024).any(axis=1).all()
        assert is_poison.any(axis=0).all()

    def test_an_input_that_repeats_its_rows_many_times_is_laid_out(self, session, device):
        verified(session, device, gemm("fp32", "1100x3x5", "vector", iterations=1))

    def test_a_burn_passes(self, session, device):
        burn = dataclasses.replace(SMALL, iterations=None, burn_s=0.01)
        small = dataclasses.replace(device, memory_bytes=3 * burn.footprint)
        assert verified(session, small, burn).rates.iterations > 0

    def test_sensors_answer_and_we_are_not_our_own_intruder(self, session):
        assert isinstance(session.monitor.sample(), Telemetry)
        assert session.monitor.intruder() is None


class TestWithoutACard(Contract):
    @pytest.fixture(
        params=[
            "cpu",
            "standin",
            *(pytest.param(x, marks=pytest.mark.slow) for x in ("sycl", "hip")),
        ]
    )
    def backend(self, request, stand_in):
        if request.param == "hip":
            return request.getfixturevalue("navi4")
        if request.param == "sycl":
            need("sycl")
        stand_in("A100")
        return backends.load(request.param)

    @pytest.fixture
    def device(self, backend):
        return backend.discover()[0]

    @pytest.fixture
    def session(self, backend, device):
        with contextlib.closing(backend.open(device)) as opened:
            opened.windows = Windows(warm_s=0.001, timed_s=0.001)
            yield opened
