"""The kernels of the SYCL back end, and their launches. A pointer's layout is "P"."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

from fleetbench.kernels.kernel import digest_of, tokens
from fleetbench.kernels.launch import Launch, separate_arguments
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars, ceil_div
from fleetbench.schemas.ops.gemm import Gemm

# The type in OpenCL C and in Python's `struct`, and how many of it fill 64 bytes.
REALS = {DType.FP32: ("float", "f", 16), DType.FP64: ("double", "d", 8)}
# Both slabs take 32 KiB in fp64, which is all the local memory that OpenCL promises.
_TILE, _TILE_K, _ITEM_N = 64, 32, 8


@dataclass(frozen=True)
class Source:
    """A file of OpenCL C, and the constants that specialise it."""

    name: str
    defines: tuple[tuple[str, int | str], ...] = ()

    @property
    def text(self) -> str:
        return (resources.files(__package__) / f"{self.name}.cl").read_text()

    @property
    def options(self) -> str:
        return " ".join(f"-D{name}={value}" for name, value in self.defines)

    @property
    def id(self) -> str:
        return f"sycl_{self.name}-{digest_of(tokens(self.text), self.defines)}"


def gemm(case: Gemm) -> Source:
    real, _, width = REALS[case.dtype]
    defines: dict[str, int | str] = {
        "REAL": real,
        "WIDTH": width,
        "TILE": _TILE,
        "TILE_K": _TILE_K,
        "ITEM_N": _ITEM_N,
        "A_K_MAJOR": int(case.layout.a_is_k_major),
        "B_K_MAJOR": int(case.layout.b_is_k_major),
    }
    return Source("gemm", tuple(defines.items()))


def gemm_launch(case: Gemm, at: Mapping[str, int], scalars: Scalars) -> Launch:
    _, real, width = REALS[case.dtype]
    pitches = (case.operands[name].leading for name in "abd")
    arguments = separate_arguments(
        f"PPPPqqqqqq{real}{real}",
        *(at["a"], at["b"], at.get("c", at["d"]), at["d"]),
        *(*case.size, *pitches, scalars.alpha, scalars.beta),
    )
    tiles = ceil_div(case.size.m, _TILE) * ceil_div(case.size.n, _TILE) * case.batch
    return Launch(tiles, (_TILE // width) * (_TILE // _ITEM_N), 0, arguments)
