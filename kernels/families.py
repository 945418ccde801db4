"""The kernel families. Each is one source file; an instance is one configuration of it.

A family's fields are its compile-time constants. It knows which values the source accepts, what
they cost in shared memory, and how to launch the result.
"""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from fleetbench.kernels.launch import Launch, Struct, TensorMap
from fleetbench.kernels.operands import Operand, Scalars, ceil_div, operands_of
from fleetbench.schemas.case import Case, Layout
from fleetbench.schemas.dtypes import DType

Addresses = Mapping[str, int]
Defines = dict[str, int | str]


@dataclass(frozen=True)
class Config(ABC):
    family: ClassVar[str]
    """The name of the source file, and of the kernel in it."""
    choices: ClassVar[dict[str, tuple[int, ...]]]
    """The values of each field that `kernels tune` tries."""

    @abstractmethod
    def is_valid(self, dtype: DType) -> bool:
        """Whether the source can be compiled with these values."""

    @abstractmethod
    def launch(self, case: Case, at: Addresses, scalars: Scalars, units: int) -> Launch:
        """The launch for operands at the given addresses, on a device with `units` SMs."""

    def shared_bytes(self, dtype: DType) -> int:
        return 0

    def lacks(self, case: Case) -> str | None:
        """Why this family cannot run the case, if it cannot."""
        return None

    def defines(self, case: Case) -> Defines:
        return {name.upper(): value for name, value in dataclasses.asdict(self).items()}

    def neighbours(self) -> Iterator[Self]:
        """Configurations that differ from this one in one field, then those that differ in two."""
        for count in (1, 2):
            for names in itertools.combinations(self.choices, count):
                others = [[v for v in self.choices[n] if v != getattr(self, n)] for n in names]
                for values in itertools.product(*others):
                    yield dataclasses.replace(self, **dict(zip(names, values, strict=True)))

    def changes_from(self, other: "Config") -> str:
        return " ".join(part for part in str(self).split() if part not in str(other).split())

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in dataclasses.asdict(self).items())


@dataclass(frozen=True)
class _Gemm(Config):
    """Our kernels are row-major and BLAS is column-major, so they compute the transposed product:
    a kernel's A and m are the case's B and N, and the other way round."""

    tile_m: int
    tile_n: int
    group: int

    @abstractmethod
    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        """The rows, columns and depth of which a shape must be multiples to have no edges."""

    def lacks(self, case: Case) -> str | None:
        if case.layout is not Layout.TN and case.dtype.bits != 16:
            return f"the matrix pipe takes {case.dtype} in layout tn only"
        return None

    def defines(self, case: Case) -> Defines:
        extents = (case.size.n, case.size.m, case.size.k)
        remainders = map(int.__mod__, extents, self._whole(case.dtype))
        return super().defines(case) | {
            "IN_TYPE": case.dtype.name,
            "IN_BITS": case.dtype.bits,
            "ACC_TYPE": case.acc_dtype.name,
            "OUT_TYPE": case.out_dtype.name,
            "A_K_MAJOR": int(case.layout.b_is_k_major),
            "B_K_MAJOR": int(case.layout.a_is_k_major),
            "USE_C": int(case.beta != 0),
            "RAGGED": int(any(remainders)),
        }

    def _tiles(self, case: Case) -> int:
        rows, columns, _ = self._whole(case.dtype)
        return ceil_div(case.size.n, rows) * ceil_div(case.size.m, columns) * case.batch

    @staticmethod
    def _arguments(case: Case, at: Addresses, scalars: Scalars) -> Struct:
        """`struct Gemm` of gemm.cuh."""
        operands = operands_of(case)
        code = {DType.FP64: "d", DType.INT32: "i"}.get(case.acc_dtype, "f")
        convert = int if code == "i" else float
        return Struct(
            f"4Q3q4i2{code}",
            (
                *(at["b"], at["a"], at.get("c", 0), at["d"]),
                *(operands[name].pitch for name in "bad"),
                *(case.size.n, case.size.m, case.size.k, case.batch),
                *(convert(scalars.alpha), convert(scalars.beta)),
            ),
        )


@dataclass(frozen=True)
class Wgmma(_Gemm):
    family = "gemm_wgmma"
    choices: ClassVar = {
        "tile_m": (128, 256),
        "tile_n": (128, 192, 256),
        "group": (4, 8, 16),
        "stages": (3, 4, 5, 6),
        "cluster_m": (1, 2),
        "cluster_n": (1, 2),
        "store_buffers": (1, 2, 4),
        "held_boxes": (0, 2, 4, 5),
    }

    stages: int
    cluster_m: int
    cluster_n: int
    store_buffers: int
    held_boxes: int

    def is_valid(self, dtype: DType) -> bool:
        return (
            self.tile_m in (128, 256)
            and self.tile_n in (64, 128, 192, 256)
            and self.tile_m * self.tile_n // 256 + 16 * self.held_boxes <= 208  # registers
            and self.cluster_m * self.cluster_n <= 2
            and self.stages >= 2
        )

    def shared_bytes(self, dtype: DType) -> int:
        ring = self.stages * ((self.tile_m + self.tile_n) * 128 + 16)
        return ring + 8 * self.store_buffers * 16 * 128

    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        return self.tile_m * self.cluster_m, self.tile_n * self.cluster_n, 1

    def launch(self, case: Case, at: Addresses, scalars: Scalars, units: int) -> Launch:
        operands = operands_of(case)
        cluster = self.cluster_m * self.cluster_n
        # No more clusters than it takes to finish in the fewest waves. Equal waves stay in step,
        # and so share more of their operands in L2.
        tiles = self._tiles(case)
        clusters = ceil_div(tiles, ceil_div(tiles, units // cluster))
        a_rows = (self.tile_m if case.layout.b_is_k_major else 64) // self.cluster_n
        b_rows = (self.tile_n if case.layout.a_is_k_major else 64) // self.cluster_m
        return Launch(
            blocks=clusters * cluster,
            threads=3 * 128,
            shared_bytes=self.shared_bytes(case.dtype),
            arguments=(
                self._map(operands["b"], at["b"], a_rows),
                self._map(operands["a"], at["a"], b_rows),
                self._map(operands["d"], at["d"], 16),
                self._arguments(case, at, scalars),
            ),
        )

    @staticmethod
    def _map(operand: Operand, address: int, box_rows: int) -> TensorMap:
        element_bytes = operand.dtype.bits // 8
        return TensorMap(
            address,
            element_bytes,
            sizes=(operand.columns, operand.rows, operand.batch),
            strides=(operand.pitch, operand.rows * operand.pitch),
            box=(128 // element_bytes, box_rows, 1),
        )


@dataclass(frozen=True)
class Mma(_Gemm):
    family = "gemm_mma"
    choices: ClassVar = {
        "tile_m": (64, 128, 256),
        "tile_n": (64, 128, 256),
        "group": (4, 8, 16),
        "k_bytes": (64, 128),
        "warps_m": (2, 4),
        "warps_n": (2, 4),
        "stages": (3, 4, 5),
    }

    k_bytes: int
    warps_m: int
    warps_n: int
    stages: int

    @property
    def _threads(self) -> int:
        return 32 * self.warps_m * self.warps_n

    def is_valid(self, dtype: DType) -> bool:
        is_fp64 = dtype is DType.FP64
        registers = self.tile_m * self.tile_n // self._threads * (2 if is_fp64 else 1)
        return (
            {self.tile_m, self.tile_n} <= {64, 128, 256}
            and {self.warps_m, self.warps_n} <= {1, 2, 4}
            and self.k_bytes in ((128,) if is_fp64 else (64, 128))
            and 128 <= self._threads <= min(self.tile_m, self.tile_n) * self.k_bytes // 16
            and registers <= (128 if self._threads <= 256 else 64)
            and self.stages >= 2
        )

    def shared_bytes(self, dtype: DType) -> int:
        return self.stages * (self.tile_m + self.tile_n) * self.k_bytes

    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.k_bytes * 8 // dtype.bits

    def launch(self, case: Case, at: Addresses, scalars: Scalars, units: int) -> Launch:
        arguments = (self._arguments(case, at, scalars),)
        return Launch(self._tiles(case), self._threads, self.shared_bytes(case.dtype), arguments)


@dataclass(frozen=True)
class Vector(_Gemm):
    family = "gemm_vector"
    choices: ClassVar = {
        "tile_m": (64, 128, 256),
        "tile_n": (64, 128, 256),
        "group": (4, 8, 16),
        "tile_k": (8, 16, 32),
        "thread_m": (8, 16),
        "thread_n": (8, 16),
        "blocks_per_unit": (1, 2),
    }

    tile_k: int
    thread_m: int
    thread_n: int
    blocks_per_unit: int

    @property
    def _threads(self) -> int:
        return (self.tile_m // self.thread_m) * (self.tile_n // self.thread_n)

    def is_valid(self, dtype: DType) -> bool:
        run = 128 // dtype.bits
        registers = self.thread_m * self.thread_n * dtype.bits // 32
        return (
            {self.tile_m, self.tile_n} <= {64, 128, 256}
            and {self.thread_m, self.thread_n} <= {8, 16}
            and self.tile_k in (8, 16, 32)
            and self.tile_n >= 8 * self.thread_n
            and max(self.tile_m, self.tile_n) // run <= self._threads
            and self._threads <= min(self.tile_m, self.tile_n) * self.tile_k // run
            and 2 * registers <= min(256, 65536 // (self._threads * self.blocks_per_unit))
        )

    def lacks(self, case: Case) -> str | None:
        if case.out_dtype is not case.dtype:
            return f"the vector pipe gives {case.dtype} output only"
        return None

    def shared_bytes(self, dtype: DType) -> int:
        return 2 * self.tile_k * ((self.tile_m + self.tile_n) * dtype.bits // 8 + 32)

    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k

    def launch(self, case: Case, at: Addresses, scalars: Scalars, units: int) -> Launch:
        arguments = (self._arguments(case, at, scalars),)
        return Launch(self._tiles(case), self._threads, self.shared_bytes(case.dtype), arguments)


@dataclass(frozen=True)
class Adam(Config):
    family = "adam"
    choices: ClassVar = {"unroll": (1, 2, 4, 8), "threads": (128, 256, 512)}

    unroll: int
    threads: int

    def is_valid(self, dtype: DType) -> bool:
        return (
            self.unroll in self.choices["unroll"]
            and self.threads % 32 == 0
            and self.threads <= min(1024, 2048 // self.unroll)
        )

    def launch(self, case: Case, at: Addresses, scalars: Scalars, units: int) -> Launch:
        elements = case.elements or 0
        numbers = (scalars.rate, scalars.beta1, scalars.beta2, scalars.epsilon)
        adam = Struct("7Qq4f", (*(at[name] for name in operands_of(case)), elements, *numbers))
        return Launch(ceil_div(elements, 4 * self.threads * self.unroll), self.threads, 0, (adam,))


FAMILIES: dict[str, type[Config]] = {kind.family: kind for kind in (Wgmma, Mma, Vector, Adam)}


def audit_launch(output: int, verified: int, count: int, nbytes: int, poison: int) -> Launch:
    """The launch of audit.cu."""
    chunks = nbytes // 16
    values = (
        ("Q", output),
        ("Q", verified),
        ("Q", count),
        ("q", chunks),
        ("I", poison * 0x01010101),
    )
    return Launch(ceil_div(chunks, 256), 256, 0, tuple(Struct(c, (v,)) for c, v in values))
