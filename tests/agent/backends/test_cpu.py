import pytest

from fleetbench.agent import backends
from fleetbench.agent.backends.base import Windows
from fleetbench.agent.measure.runner import run_case
from fleetbench.schemas.result import Status
from tests.cases import adam, case_id, gemm


def run(case):
    backend = backends.load("cpu")
    (device,) = backend.discover()
    session = backend.open(device)
    session.windows = Windows(0.001, 0.001)
    return run_case(session, device, case, {})


def test_the_cpu_is_one_device_named_for_its_model_and_cores():
    (device,) = backends.load("cpu").discover()
    assert device.id_on("head") == "head/cpu"
    assert "core" in device.name
    assert device.memory_bytes > 0


@pytest.mark.parametrize("shape", ["1x1x1", "1x300x7", "300x1x7", "20x30x8192"])
def test_extreme_shapes_are_verified(shape):
    outcome = run(gemm("fp32", shape, "vector"))
    assert outcome.status is Status.OK, outcome.reason
    assert outcome.code.library_version.startswith("numpy ")


@pytest.mark.parametrize(
    "case",
    [
        gemm("bf16", "8x8x8"),
        gemm("fp64", "8x8x8", "matrix"),
        gemm("fp32", "8x8x8", "vector", kernel_arch="sm_80"),
        adam(8),
    ],
    ids=case_id,
)
def test_what_blas_lacks_is_unsupported_and_not_simulated(case):
    outcome = run(case)
    assert outcome.status is Status.UNSUPPORTED
    assert outcome.reason.startswith("the CPU")
