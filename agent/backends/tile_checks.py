"""The host's side of kernels/portable/tile_check.cuh: its buffer, and who is to blame."""

import numpy as np

from fleetbench.agent.backends.base import Mismatches, Session
from fleetbench.kernels.families.base import CheckLayout

_LOG = np.dtype(
    [(name, "u4") for name in ("launches", "last_launch", "recording_unit", "mismatching_unit")]
)
_NUMBER_OFFSET_AT = 8  # in `struct Totals`, which comes first and begins as a log does


class TileChecks:
    def __init__(self, session: Session, layout: CheckLayout, address: int) -> None:
        self._session, self._layout, self._address = session, layout, address
        self.number_offset_at = address + _NUMBER_OFFSET_AT

    def clear(self) -> None:
        self._session.fill(self._address, self._layout.nbytes, 0)

    def mismatches(self, launches: int) -> Mismatches:
        """What the logs say, after so many launches."""
        logs = self._session.read(self._address, _LOG, self._layout.log_bytes // _LOG.itemsize)
        tiles = logs[1:][logs[1:]["launches"] > 0]
        # Where most launches disagree with the first, it is the first that erred.
        is_outvoted = tiles["launches"] > launches // 2
        units = np.where(is_outvoted, tiles["recording_unit"], tiles["mismatching_unit"])
        only_the_first = len(tiles) and (tiles["launches"] == launches - 1).all()
        erred = 1 if only_the_first else int(logs[0]["launches"])
        return Mismatches(erred, launches, tuple(np.unique(units).tolist()))
