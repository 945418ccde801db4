"""The peers that come with PyTorch, launched on fleetbench's own buffers."""

# ruff: noqa: N803 (Triton spells its compile-time constants in capitals)

import os
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import NamedTuple

os.environ["DISABLE_MMA_V3"] = "1"  # holds Triton to mma.sync on Hopper

import torch
import triton
import triton.language as tl

from fleetbench.agent.backends.base import Enqueue
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.schemas.case import Case
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.gemm import Gemm


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int


_LARGE = [
    Tiling(128, 256, 64, 8, 3),
    Tiling(128, 256, 64, 8, 4),
    Tiling(256, 128, 64, 8, 3),
    Tiling(128, 256, 32, 8, 4),
    Tiling(128, 128, 64, 4, 3),
    Tiling(128, 128, 32, 4, 4),
    Tiling(64, 128, 64, 4, 4),
    Tiling(128, 64, 64, 4, 4),
]
_TORCH_TYPES = {DType.BF16: torch.bfloat16, DType.FP16: torch.float16, DType.FP32: torch.float32}


def versions() -> str:
    return f"PyTorch {torch.__version__}, Triton {triton.__version__}"


def tilings_for(case: Gemm) -> list[Tiling]:
    m, n, _ = case.size
    if min(m, n) > 64:
        return _LARGE
    narrow = max(16, min(m, n))
    others = [(32, 128, 4, 6), (32, 256, 4, 4), (64, 64, 4, 6), (64, 128, 4, 5), (64, 256, 4, 3)]
    others += [(128, 64, 4, 5), (128, 128, 4, 4)]
    return [
        Tiling(narrow, wide, *rest) if n < m else Tiling(wide, narrow, *rest)
        for wide, *rest in others
    ]


@triton.jit
def _product(
    left,
    right,
    addend,
    out,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    K_MAJOR: tl.constexpr,
    BETA: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """out = left * right transposed + BETA * addend. Only its rows may be ragged."""
    down: tl.constexpr = (M + ROWS - 1) // ROWS
    across: tl.constexpr = N // COLUMNS
    tile, batch = tl.program_id(0), tl.program_id(1)
    row, column = tl.swizzle2d(tile // across, tile % across, down, across, 8)
    rows = row * ROWS + tl.arange(0, ROWS)[:, None]
    if M % ROWS != 0:
        rows = tl.minimum(rows, M - 1)  # the last row is then computed more than once
    columns = column * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    depths = tl.arange(0, DEPTH)
    if K_MAJOR:
        from_left = left + batch * M * K + rows * K + depths[None, :]
        from_right = right + batch * N * K + columns * K + depths[:, None]
    else:
        from_left = left + batch * M * K + rows + depths[None, :] * M
        from_right = right + batch * N * K + columns + depths[:, None] * N
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(0, K, DEPTH):
        sums = tl.dot(tl.load(from_left), tl.load(from_right), sums)
        from_left += DEPTH * (1 if K_MAJOR else M)
        from_right += DEPTH * (1 if K_MAJOR else N)
    places = batch * M * N + rows * N + columns
    if BETA != 0:
        sums += BETA * tl.load(addend + places)
    tl.store(out + places, sums)


def _constants(case: Gemm, tiling: Tiling) -> dict[str, object]:
    """The kernel is row-major, and so computes the transposed product, as ours do."""
    return {
        **dict(zip("NMK", case.size, strict=True)),
        **{"K_MAJOR": case.layout.a_is_k_major, "BETA": case.beta},
        **{"ROWS": tiling.rows, "COLUMNS": tiling.columns, "DEPTH": tiling.depth},
        **{"num_warps": tiling.warps, "num_stages": tiling.stages},
    }


def compile_triton(case: Gemm, tiling: Tiling) -> None:
    types = [_TORCH_TYPES[dtype] for dtype in (*[case.dtype] * 2, *[case.out_dtype] * 2)]
    ptx = _product.warmup(*types, grid=(1,), **_constants(case, tiling)).asm["ptx"]
    if "mma.sync" not in ptx or "wgmma" in ptx:
        raise RuntimeError("this Triton does not keep to mma.sync")


def triton_mma_sync(
    session: GpuSession, case: Gemm, tiling: Tiling, at: Mapping[str, int]
) -> Enqueue:
    """For a 16-bit case in layout tn or nt."""
    compile_triton(case, tiling)
    b, a, c, d = (matrices(case, name if name in at else "d", at) for name in "bacd")
    tiles = triton.cdiv(case.size.n, tiling.rows) * (case.size.m // tiling.columns)
    kernel, constants = _product[tiles, case.batch], _constants(case, tiling)

    def launch() -> None:
        with torch.cuda.stream(
            torch.cuda.ExternalStream(session.stream) if session.stream else None
        ):
            kernel(b, a, c, d, **constants)

    return launch


def graph_of_products(case: Gemm, copies: Sequence[Mapping[str, int]], turns: int) -> Enqueue:
    """PyTorch's own graph of `torch.mm`, through the copies of a case in layout tn."""
    operands = [[matrices(case, name, at)[0] for name in "abd"] for at in copies]

    def multiply() -> None:
        for a, b, d in operands * turns:
            torch.mm(b, a.T, out=d)

    multiply()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        multiply()
    return graph.replay


def matrices(case: Gemm, name: str, at: Mapping[str, int]) -> torch.Tensor:
    operand = case.operands[name]
    data = _tensor(at[name], operand.nbytes, "|u1").view(_TORCH_TYPES[operand.dtype])
    return data.view(operand.batch, operand.rows, operand.leading)


def fused_adam(case: Case, at: Mapping[str, int], scalars: Scalars) -> Enqueue:
    """It updates in place, so it gets copies of the state."""
    parameter, gradient, mean, variance = (
        _tensor(at[name], case.elements or 0, "<f4").clone()
        for name in ("parameter", "gradient", "mean", "variance")
    )
    parameter.grad = gradient
    betas = (scalars.beta1, scalars.beta2)
    optimizer = torch.optim.Adam([parameter], scalars.rate, betas, scalars.epsilon, fused=True)
    step = torch.zeros((), device="cuda")
    optimizer.state[parameter] = {"step": step, "exp_avg": mean, "exp_avg_sq": variance}
    return optimizer.step


def _tensor(address: int, elements: int, type_code: str) -> torch.Tensor:
    interface = {"data": (address, False), "shape": (elements,), "typestr": type_code, "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
