"""How a case's operands lie in device memory."""

from dataclasses import dataclass

from fleetbench.schemas.case import Case, Op
from fleetbench.schemas.dtypes import DType

ROW_ALIGNMENT = 16  # bytes, as TMA and 16-byte loads need; BLAS calls the result `lda`
ADAM_ROW = 4092  # elements; Adam's flat arrays are made and checked as rows of this length


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@dataclass(frozen=True)
class Operand:
    """`batch` matrices of `rows` rows. Each row is contiguous, and padded to ROW_ALIGNMENT."""

    dtype: DType
    batch: int
    rows: int
    columns: int
    is_output: bool = False
    unused: int = 0
    """Elements at the end of the last row that are padding, not data."""

    @property
    def pitch(self) -> int:
        """Bytes from one row to the next."""
        return ceil_div(self.columns * self.dtype.bits, 8 * ROW_ALIGNMENT) * ROW_ALIGNMENT

    @property
    def nbytes(self) -> int:
        return self.batch * self.rows * self.pitch


@dataclass(frozen=True)
class Scalars:
    """A launch's run-time numbers: a GEMM's alpha and beta, or Adam's hyperparameters."""

    alpha: float = 1.0
    beta: float = 0.0
    rate: float = 0.0
    beta1: float = 0.0
    beta2: float = 0.0
    epsilon: float = 0.0


def operands_of(case: Case) -> dict[str, Operand]:
    """The operands of a planned case, by name. Outputs never overwrite inputs."""
    if case.op is Op.ADAM:
        return _adam_operands(case.elements or 0)
    # BLAS is column-major, so what lies in memory as a row here is a column there.
    m, n, k = case.size
    operands = {
        "a": Operand(case.dtype, case.batch, *((m, k) if case.layout.a_is_k_major else (k, m))),
        "b": Operand(case.dtype, case.batch, *((n, k) if case.layout.b_is_k_major else (k, n))),
        "d": Operand(case.out_dtype, case.batch, n, m, is_output=True),
    }
    if case.beta:
        operands["c"] = Operand(case.out_dtype, case.batch, n, m)
    return operands


def footprint(case: Case) -> int:
    """Bytes of device memory for one set of operands."""
    return sum(operand.nbytes for operand in operands_of(case).values())


def _adam_operands(elements: int) -> dict[str, Operand]:
    rows = ceil_div(elements, ADAM_ROW)
    names = (
        "parameter",
        "gradient",
        "mean",
        "variance",
        "new_parameter",
        "new_mean",
        "new_variance",
    )
    return {
        name: Operand(
            DType.FP32, 1, rows, ADAM_ROW, name.startswith("new_"), rows * ADAM_ROW - elements
        )
        for name in names
    }
