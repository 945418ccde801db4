"""Arguments that name things: a file or folder, or one name, several or none."""

from collections.abc import Iterable
from os import PathLike

Location = str | PathLike[str]
Names = str | Iterable[str] | None


def as_names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
