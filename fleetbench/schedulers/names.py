"""A node may have its domain in the store and none in the scheduler, or the other way round."""

from collections import Counter, defaultdict
from collections.abc import Collection


def match(ours: Collection[str], theirs: Collection[str]) -> dict[str, str]:
    """Their name for each of ours. A name that could mean two nodes, on either side, has none."""
    exact = {name: name for name in ours if name in theirs}
    by_host: defaultdict[str, list[str]] = defaultdict(list)
    for name in theirs:
        if name not in exact:
            by_host[_host(name)].append(name)
    near = {
        name: [other for other in by_host[_host(name)] if _may_be_one(name, other)]
        for name in ours
        if name not in exact
    }
    claims = Counter(other for others in near.values() for other in others)
    return exact | {
        name: others[0]
        for name, others in near.items()
        if len(others) == 1 and claims[others[0]] == 1
    }


def _host(name: str) -> str:
    return name.casefold().partition(".")[0]


def _may_be_one(name: str, other: str) -> bool:
    return name.casefold() == other.casefold() or "." not in name or "." not in other
