"""An argument that takes one name, several or none."""

from collections.abc import Iterable

Names = str | Iterable[str] | None


def as_names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
