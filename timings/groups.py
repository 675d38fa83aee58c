"""The groups of workloads. A module of them has the dicts SMALL and LARGE, as `workloads` has."""

import argparse
import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

MODULES = ("workloads", "fields", "fluids", "models")

Member = tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]


@dataclass(frozen=True)
class Group:
    module: str
    size: str
    members: dict[str, Member]

    @property
    def title(self) -> str:
        return self.size.upper() + ("" if self.module == MODULES[0] else f" in {self.module}")


def _all() -> Iterator[Group]:
    for module in filter(find_spec, MODULES):
        for size in ("small", "large"):
            yield Group(module, size, getattr(importlib.import_module(module), size.upper(), {}))


def choose(parser: argparse.ArgumentParser, names: Sequence[str]) -> list[Group]:
    """What the names select, each a module, a size or a workload. No names select everything."""
    groups, chosen = list(_all()), []
    known = dict.fromkeys(name for g in groups for name in (g.module, g.size, *g.members))
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(known)}")
    for group in groups:
        is_whole = not names or group.module in names or group.size in names
        if members := {k: v for k, v in group.members.items() if is_whole or k in names}:
            chosen.append(Group(group.module, group.size, members))
    return chosen
