"""The order that reads and writes impose: after a write, and a write after a read."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable

Access = tuple[Collection[Hashable], Collection[Hashable]]  # what is read, and what is written


def must_follow(accesses: Iterable[Access]) -> list[set[int]]:
    """For each access, the places of the earlier ones that it depends on directly."""
    writer: dict[Hashable, int] = {}
    readers: dict[Hashable, set[int]] = defaultdict(set)
    found = []
    for place, (reads, writes) in enumerate(accesses):
        found.append({writer[item] for item in (*reads, *writes) if item in writer})
        for item in reads:
            readers[item].add(place)
        for item in writes:
            found[-1] |= readers.pop(item, set()) - {place}
            writer[item] = place
    return found
