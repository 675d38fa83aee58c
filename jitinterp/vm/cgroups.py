"""The CPU quotas of Linux's control groups, by which a container is held to a share of the cores.

Such a process still sees every core, and threads beyond its quota only get it throttled.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def cpu_quotas(process: Path = Path("/proc/self")) -> Iterator[int]:
    """In CPUs, rounded up, for the process's group and each one above it that has a quota."""
    for folder in _folders(process):
        with suppress(ValueError):  # "max" is no number, and stands for no quota
            words = _read(folder / "cpu.max").split() or [
                _read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")
            ]
            quota, period = map(int, words)
            if quota > 0 and period > 0:
                yield -(-quota // period)


def _folders(process: Path) -> Iterator[Path]:
    groups = {}  # by the type of file system: `cgroup` is version 1
    for names, group in re.findall(r"^\d+:([^:\n]*):(.*)$", _read(process / "cgroup"), re.M):
        if not names or "cpu" in names.split(","):
            groups["cgroup" if names else "cgroup2"] = PurePosixPath(group)
    mounts = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for root, place, kind, options in re.findall(mounts, _read(process / "mountinfo"), re.M):
        if kind in groups and (kind == "cgroup2" or "cpu" in options.split(",")):
            # A container may have just its own part of the tree mounted.
            with suppress(ValueError):
                inside = groups[kind].relative_to(_unescaped(root))
                yield from (Path(_unescaped(place), part) for part in (inside, *inside.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
