"""The configurations that the rule may choose for a shape, each with a case that tries it hard."""

import dataclasses
import random

from fleetbench.kernels.families.wgmma import Wgmma
from fleetbench.kernels.kernel import choose
from fleetbench.schemas.dtypes import Pipe
from fleetbench.schemas.ops.gemm import Layout, Shape
from tests.cases import gemm

_TYPES = ["bf16", "fp16", "fp16:fp32", "fp8_e4m3", "fp8_e5m2:fp32", "int8"]


def pinned(kernel):
    """The tuning that makes a card run this very kernel."""
    return {kernel.tuning_key: kernel.config}


def every_tiling(card_arch, kernel_arch=None, seed=0):
    """A kernel for each tiling. Its type, layout, ragged shape and number of parts are drawn."""
    rng = random.Random(seed)
    first = choose(gemm("fp16", "1x1x1", kernel_arch=kernel_arch), card_arch)
    cases = [gemm(types, "1x1x1", kernel_arch=kernel_arch) for types in _TYPES]
    cases = [case for case in cases if (case.dtype, Pipe.MATRIX) in first.arch.hardware]
    for config in first.config.valid_variants(first.case.dtype, first.arch.shared_bytes):
        case = rng.choice(cases)
        splits = rng.choice([1, 1, 2, 3, 7]) if config.can_split else 1
        rows, columns, _ = config._whole(case.dtype)
        m, n = (rng.randrange(8, 3 * extent) for extent in (columns, rows))
        has_c = rng.random() < 0.5
        case = dataclasses.replace(
            case,
            shape=Shape(m if rng.random() < 0.5 else m // 8 * 8, n, rng.randrange(500, 1100)),
            layout=rng.choice(list(Layout)) if case.dtype.bits == 16 else Layout.TN,
            batch=2,
            alpha=3 if has_c else 1,
            beta=-2 if has_c else 0,
            iterations=3,
        )
        config = dataclasses.replace(config, splits=splits)
        if isinstance(config, Wgmma) and not config.has_registers_for(case):
            case = dataclasses.replace(case, shape=case.shape._replace(m=m // 8 * 8), beta=0)
        yield dataclasses.replace(choose(case, card_arch), config=config)


def every_split_in_cluster(card_arch, seed=0):
    """Each of wgmma's split tilings again, in a cluster of a drawn size."""
    rng = random.Random(seed)
    for kernel in every_tiling(card_arch):
        if isinstance(kernel.config, Wgmma) and kernel.config.splits > 1:
            most = 8 // (kernel.config.cluster_m * kernel.config.cluster_n)
            splits = rng.choice([count for count in (2, 3, 4, 5, 6, 8) if count <= most])
            config = dataclasses.replace(kernel.config, splits=splits, split_in_cluster=1)
            yield dataclasses.replace(kernel, config=config)
