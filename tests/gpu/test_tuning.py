"""The configurations that the tuner may try are right, not only the defaults."""

import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetbench.kernels.compile.compilers import compiler_for
from fleetbench.kernels.kernel import choose
from fleetbench.plumbing.errors import UnsupportedError
from tests.cases import gemm
from tests.gpu.card import ARCH, ON_CARD

pytestmark = ON_CARD


@pytest.mark.parametrize(
    ("types", "pipe", "layout", "kernel_arch"),
    [
        ("fp16", "matrix", "nt", None),
        ("int8", "matrix", "tn", None),
        ("fp64", "matrix", "tn", None),
        ("fp16", "matrix", "tt", "sm_80"),
        ("fp32", "vector", "nn", None),
    ],
)
def test_large_sample_of_neighbouring_configurations(verified, types, pipe, layout, kernel_arch):
    case = gemm(types, "777x531x421", pipe, layout=layout, iterations=1)
    case = dataclasses.replace(case, kernel_arch=kernel_arch)
    try:
        default = choose(case, ARCH)
    except UnsupportedError as error:
        pytest.skip(str(error))
    admitted = [c for c in default.config.neighbours() if default.arch.admits(c, case.dtype)]
    sample = random.Random(case.id).sample(admitted, min(16, len(admitted)))
    tunings = [{default.shape_key: config} for config in sample]
    build = compiler_for(ARCH).build
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda tuning: build(choose(case, ARCH, tuning).program), tunings))
    codes = {verified(case, tuning).code for tuning in tunings}
    assert len(codes) == len(sample) > 3
    assert default.id not in {code.kernel_id for code in codes}
