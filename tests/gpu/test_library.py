"""The vendor's library: cuBLASLt or hipBLASLt."""

import dataclasses
import itertools

import numpy as np
import pytest

from fleetbench.agent.backends import library
from fleetbench.agent.measure import timing
from fleetbench.agent.measure.runner import run_case
from fleetbench.schemas.ops.gemm import Layout
from fleetbench.schemas.result import Status
from tests.cases import case_id, gemm
from tests.gpu.card import CARD, IS_AMD, ON_CARD

pytestmark = ON_CARD


def vendor(dtype, shape="512x512x512", pipe="matrix", **options):
    return gemm(dtype, shape, pipe, impl="vendor", iterations=2, **options)


@pytest.mark.parametrize(
    "case",
    [
        *map(vendor, ["bf16", "fp16", "fp16:fp32", "tf32", "fp8_e4m3", "int8", "fp64"]),
        *(vendor(dtype, pipe="vector") for dtype in ("fp32", "fp64")),
        *(vendor("fp16", "333x517x301", layout=x, batch=2, alpha=0.5, beta=-2) for x in Layout),
    ],
    ids=case_id,
)
def test_the_library_passes_the_same_verification(verified, case):
    if (case.dtype, case.pipe) not in CARD.abilities:
        pytest.skip("the card lacks this type")
    if IS_AMD and case.dtype == "fp64":
        pytest.skip("hipBLASLt does not list fp64")
    code = verified(case).code
    assert code.library_version.startswith(f"{CARD.vendor_impl} ")
    assert code.algorithm


@pytest.mark.parametrize("dtype", ["int4"] if IS_AMD else ["int4", "fp8_e5m2"])
def test_what_the_library_lacks_is_unsupported(session, dtype):
    outcome = run_case(session, CARD, vendor(dtype), {})
    assert outcome.status is Status.UNSUPPORTED
    assert CARD.vendor_impl in outcome.reason.lower()


def test_the_library_and_our_kernel_get_the_same_data(verified):
    ours = gemm("fp32", "512x512x512", "vector", iterations=2)
    theirs = vendor("fp32", pipe="vector")
    assert verified(ours).evidence.input_digest == verified(theirs).evidence.input_digest


@pytest.mark.parametrize(
    "case",
    [
        vendor("bf16", "256x16x65536"),
        vendor("fp16:fp32", "64x64x32768", beta=1),
        vendor("fp8_e4m3", "4096x16x14336"),
        vendor("tf32", "1472x475x8832"),
        vendor("fp32", "100x30x20000", "vector"),
        vendor("fp64", "96x96x16384"),
    ],
    ids=case_id,
)
def test_no_algorithm_that_splits_k_makes_a_sound_card_wrong(verified, monkeypatch, case):
    if (case.dtype, case.pipe) not in CARD.abilities or (IS_AMD and case.dtype == "fp64"):
        pytest.skip("the card or its library lacks this type")
    for rank in range(library.CANDIDATES):
        monkeypatch.setattr(library, "fastest_first", lambda _, each, at=rank: [at % len(each)])
        verified(dataclasses.replace(case, iterations=300, audit=True))


@pytest.mark.parametrize("audit", [False, True], ids=["warm-up", "window"])
def test_a_bit_flipped_after_one_launch_of_the_library_is_wrong(session, monkeypatch, audit):
    bind, launches = library.LibraryGemm.bind, itertools.count()

    def bind_with_a_flip(code, at, scalars):
        sound = bind(code, at, scalars)

        def launch():
            sound()
            if next(launches) == (250 if audit else 2):
                session.upload(at["d"], session.read(at["d"], np.dtype("u1"), 1) ^ 1)

        return launch

    monkeypatch.setattr(library.LibraryGemm, "bind", bind_with_a_flip)
    monkeypatch.setattr(library.LibraryGemm, "record", lambda *_: None)
    monkeypatch.setattr(timing, "_BURST_S", 1e-4)
    case = dataclasses.replace(vendor("bf16"), iterations=300, audit=audit)
    assert run_case(session, CARD, case, {}).reason.startswith("1 of ")
