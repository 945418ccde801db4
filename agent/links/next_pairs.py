"""Which nodes to pair next, so that the rules can tell a bad node from a bad route or a split.

It is told which pairs were good and bad, and judges none. Nodes that are joined by good pairs form
a group, and a node that has passed with nobody is a suspect.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

Node = TypeVar("Node", bound=Hashable)

_ENOUGH_TRIES = 2  # one bad try may be chance
_MOST_FELLOW_SUSPECTS = 3  # a node's two neighbours in the ring, and one more


def next_pairs(
    ready: Sequence[Node], good: Collection[tuple[Node, Node]], bad: Collection[tuple[Node, Node]]
) -> list[tuple[Node, Node]]:
    """No node is in two. `ready` are the nodes that can be had. Empty once nothing is in doubt."""
    return _Round(ready, good, bad).choose()


class _Round(Generic[Node]):
    def __init__(
        self,
        ready: Sequence[Node],
        good: Collection[tuple[Node, Node]],
        bad: Collection[tuple[Node, Node]],
    ) -> None:
        self._ready, self._free, self._bad = ready, set(ready), bad
        self._met = Counter(map(frozenset, (*good, *bad)))
        self._failed_with: defaultdict[Node, list[Node]] = defaultdict(list)
        for one, other in bad:
            self._failed_with[one].append(other)
            self._failed_with[other].append(one)
        self._group_of: dict[Node, list[Node]] = {node: [node] for pair in good for node in pair}
        for pair in good:
            self._join(*pair)
        self._suspects = [node for node in ready if node not in self._group_of]
        self._chosen: list[tuple[Node, Node]] = []

    def choose(self) -> list[tuple[Node, Node]]:
        repeats = [pair for pair in self._bad if self._is_lone_route(*pair)]
        if self._bad:
            self._join_groups()
        for suspect in self._suspects:
            self._try_with_groups(suspect)
        # Suspects that pass together are a group of their own, cut off from the others.
        fellows = [node for node in self._suspects if self._needs_fellow(node)]
        for suspect in fellows:
            self._pair([suspect], fellows)
        for one, other in repeats:
            self._pair([one], [other], met=1)
        return self._chosen

    def _join_groups(self) -> None:
        """Groups that are paired now count as one for the rest of the round, as most will be."""
        for failures in range(_ENOUGH_TRIES):
            for firsts in itertools.combinations([group[0] for group in self._groups()], 2):
                one, other = (self._group_of[node] for node in firsts)
                is_open = one is not other and self._failures(one, other) == failures
                if is_open and self._pair(one, other) and not failures:
                    self._join(*firsts)

    def _try_with_groups(self, suspect: Node) -> None:
        groups = self._groups()
        unmet = [group for group in groups if not self._failures([suspect], group)]
        if not unmet and self._failures([suspect], self._group_of) < _ENOUGH_TRIES:
            unmet = groups
        self._pair([suspect], list(itertools.chain(*unmet)))

    def _needs_fellow(self, suspect: Node) -> bool:
        fellows = sum(node not in self._group_of for node in self._failed_with[suspect])
        return fellows < _MOST_FELLOW_SUSPECTS

    def _is_lone_route(self, one: Node, other: Node) -> bool:
        """Whether only trying the same pair again can say more."""
        if one in self._group_of:
            return self._group_of[one] is self._group_of.get(other)
        return len(self._ready) == 2

    def _pair(self, these: Iterable[Node], those: Collection[Node], met: int = 0) -> bool:
        """Chooses the first two that are free, and have met so often."""
        for one in filter(self._free.__contains__, these):
            for other in filter(self._free.__contains__, those):
                if one != other and self._met[frozenset((one, other))] == met:
                    self._free -= {one, other}
                    self._chosen.append((one, other))
                    return True
        return False

    def _failures(self, these: Iterable[Node], those: Collection[Node]) -> int:
        return sum(other in those for one in these for other in self._failed_with[one])

    def _groups(self) -> list[list[Node]]:
        """The largest first."""
        distinct = {id(group): group for group in self._group_of.values()}
        return sorted(distinct.values(), key=len, reverse=True)

    def _join(self, one: Node, other: Node) -> None:
        small, large = sorted((self._group_of[one], self._group_of[other]), key=len)
        if small is not large:
            large += small
            self._group_of.update(dict.fromkeys(small, large))
