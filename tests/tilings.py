"""The configurations that the rule may choose for a shape, each with a case that tries it hard."""

import dataclasses
import random

from fleetbench.kernels.architectures import Ability, for_card
from fleetbench.kernels.families.wgmma import Wgmma
from fleetbench.kernels.kernel import choose
from fleetbench.schemas.dtypes import Pipe
from fleetbench.schemas.ops.gemm import Layout, Shape
from tests.cases import gemm

_NARROW = ("bf16", "fp16", "fp16:fp32", "fp8_e4m3", "fp8_e5m2:fp32", "int8")
_WIDE = [("fp64", Pipe.MATRIX), *((dtype, Pipe.VECTOR) for dtype in ("fp32", "fp64", "fp16"))]


def pinned(kernel):
    """The tuning that makes a card run this very kernel."""
    return {kernel.shape_key: kernel.config}


def every_tiling(card_arch, kernel_arch=None, seed=0, types=_NARROW, pipe=Pipe.MATRIX):
    """A kernel for each tiling. Its type, layout, ragged shape and number of parts are drawn."""
    rng, arch = random.Random(seed), for_card(kernel_arch or card_arch)
    cases = [gemm(each, "1x1x1", pipe, kernel_arch=kernel_arch) for each in types]
    cases = [case for case in cases if Ability.needed_by(case) in arch.configs]
    if not cases:
        return
    default = choose(cases[0], card_arch).config
    for config in default.valid_variants(cases[0].dtype, arch.shared_bytes):
        case = rng.choice(cases)
        splits = rng.choice([1, 1, 2, 3, 7]) if config.can_split(case.dtype) else 1
        rows, columns, _ = config._whole(case.dtype)
        m, n = (rng.randrange(8, 3 * extent) for extent in (columns, rows))
        has_layouts = case.dtype.bits == 16 or pipe is Pipe.VECTOR
        has_c = rng.random() < 0.5
        case = dataclasses.replace(
            case,
            shape=Shape(m if rng.random() < 0.5 else m // 8 * 8, n, rng.randrange(500, 1100)),
            layout=rng.choice(list(Layout)) if has_layouts else Layout.TN,
            batch=2,
            alpha=3 if has_c else 1,
            beta=-2 if has_c else 0,
            iterations=3,
        )
        config = dataclasses.replace(config, splits=splits)
        if isinstance(config, Wgmma) and not config.has_registers_for(case):
            case = dataclasses.replace(case, shape=case.shape._replace(m=m // 8 * 8), beta=0)
        yield dataclasses.replace(choose(case, card_arch), config=config)


def every_wide_tiling(card_arch, kernel_arch=None, seed=0):
    """Those of fp64 and of the vector pipe, which have tilings of their own."""
    for dtype, pipe in _WIDE:
        yield from every_tiling(card_arch, kernel_arch, seed, [dtype], pipe)


def every_split_in_cluster(card_arch, seed=0):
    """Each of wgmma's split tilings again, in a cluster of a drawn size."""
    rng = random.Random(seed)
    for kernel in every_tiling(card_arch):
        if isinstance(kernel.config, Wgmma) and kernel.config.splits > 1:
            most = 8 // (kernel.config.cluster_m * kernel.config.cluster_n)
            splits = rng.choice([count for count in (2, 3, 4, 5, 6, 8) if count <= most])
            config = dataclasses.replace(kernel.config, splits=splits, split_in_cluster=1)
            yield dataclasses.replace(kernel, config=config)
