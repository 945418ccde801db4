"""How a caller follows a run."""

from collections.abc import Sequence

from fleetbench.schemas.plan import Plan, Result


class Progress:
    """Override what you want to hear of. The arguments' types are provisional."""

    def message(self, text: str) -> None:
        """Something that the user should know, as one line."""

    def planned(self, run_id: str, plan: Plan) -> None:
        """The plan is stored, and work is about to start."""

    def advanced(self, results: Sequence[Result]) -> None:
        """Called at least once a second, with the results that are new, if any."""
