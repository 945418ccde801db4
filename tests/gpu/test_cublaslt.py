import pytest

from fleetbench.agent.measure.runner import run_case
from fleetbench.schemas.case import Layout
from fleetbench.schemas.result import Status
from tests.cases import case_id, gemm
from tests.gpu.card import CARD

pytestmark = pytest.mark.gpu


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
    code = verified(case).code
    assert code.library_version.startswith("cublaslt ")
    assert code.algorithm


@pytest.mark.parametrize("case", [vendor("int4"), vendor("fp8_e5m2")], ids=case_id)
def test_what_the_library_lacks_is_unsupported(session, case):
    outcome = run_case(session, CARD, case, {})
    assert outcome.status is Status.UNSUPPORTED
    assert "cuBLASLt" in outcome.reason


def test_the_library_and_our_kernel_get_the_same_data(verified):
    ours = gemm("fp32", "512x512x512", "vector", iterations=2)
    theirs = vendor("fp32", pipe="vector")
    assert verified(ours).evidence.input_digest == verified(theirs).evidence.input_digest
