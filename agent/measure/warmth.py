"""How much of its warm-up a case can save, thanks to the load of the case before.

The card needs little if that case ran at the power limit, and the break since then was short: the
card is as hot as it was, and the limit takes hold again within a tenth of a second.
"""

import math
import time

from fleetbench.schemas.case import Case
from fleetbench.schemas.result import Telemetry

SHORT_WARM_S = 0.2
_LONGEST_BREAK_S = 0.5
_SHORTEST_BREAK_S = 0.08  # after less, an H200 may begin its burst at the loaded clock
_AT_THE_LIMIT = 0.9  # of the power limit; a swinging clock keeps the mean a little under it


class Warmth:
    def __init__(self) -> None:
        self._at_limit_until = -math.inf

    def note(self, window: Telemetry, ended_at: float) -> None:
        """Takes the sensors' summary of a window that followed a warm-up."""
        power_w, limit_w = window.power_w, window.power_limit_w
        if power_w and limit_w and power_w >= _AT_THE_LIMIT * limit_w:
            self._at_limit_until = ended_at

    def end_break(self, case: Case, warm_s: float) -> float:
        """Waits until a burst may begin, and gives as much of `warm_s` as the card then needs."""
        break_s = time.monotonic() - self._at_limit_until
        if break_s < _SHORTEST_BREAK_S:
            time.sleep(_SHORTEST_BREAK_S - break_s)
        # A window of the user's length may hold part of a swing, and must always start alike.
        if break_s > _LONGEST_BREAK_S or case.iterations or case.burn_s:
            return warm_s
        return min(warm_s, SHORT_WARM_S)
