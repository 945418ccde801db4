"""The inputs of a case, with the outputs that they must give.

References are computed on the host, by NumPy in float64, and share no code with any kernel.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fleetbench.agent.measure.encoding import Values, encode
from fleetbench.agent.measure.pattern import Pattern
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Operand, Scalars

# Outputs and references start with different bytes, so that unwritten ones cannot compare equal.
# OUTPUT_POISON reads as NaN or a huge value in every output type. It also fills input padding.
OUTPUT_POISON = 0x7F
REFERENCE_POISON = 0xFE


def _flat_index(name: str, operand: Operand, row: int, column: int) -> str:
    return f"{name}[{row * operand.columns + column}]"


@dataclass(frozen=True)
class Problem:
    scalars: Scalars
    inputs: Mapping[str, Pattern]
    outputs: Mapping[str, Pattern]
    tolerance: float
    """The largest error allowed, as a share of |wanted| + `scale`. The exact pass allows none."""
    scale: float | Values = 1.0
    """The root mean square that outputs are expected to have, or each entry of their table."""
    locate: Callable[[str, Operand, int, int], str] = _flat_index
    """Names an output's element in an error. Rows are counted through the whole batch."""
    _encoded: dict[str, Pattern] = field(default_factory=dict, init=False)

    def encoded(self, name: str, dtype: DType) -> Pattern:
        """An input as the device's bits. It is kept, so it can be made before it is needed."""
        if name not in self._encoded:
            self._encoded[name] = self.inputs[name].of(encode(self.inputs[name].table, dtype))
        return self._encoded[name]
