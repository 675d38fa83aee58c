"""The environment variables. Each is read when it is needed, not at import."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

DEBUG_STAGES = ("trace", "passes", "bytecode", "kernels", "native")
DEFAULT_CACHE_MB = 256


def _is_on(value: str) -> bool:
    return value.strip().lower() not in ("", "0", "false", "no", "off")


def disabled() -> bool:
    return _is_on(os.environ.get("JITINTERP_DISABLE", ""))


def reports_at_exit() -> bool:
    return _is_on(os.environ.get("JITINTERP_REPORT", ""))


def cache_dir() -> Path:
    if chosen := os.environ.get("JITINTERP_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "jitinterp"


def cache_bytes() -> int:
    """The size limit of the disk cache. A value that is not a size is ignored."""
    with suppress(ValueError, OverflowError):
        if (megabytes := float(os.environ.get("JITINTERP_CACHE_MB", ""))) >= 0:
            return int(megabytes * 2**20)
    return DEFAULT_CACHE_MB * 2**20


def debug(stage: str, title: str, text: Callable[[], object]) -> None:
    """Print one stage of the pipeline to stderr, if JITINTERP_DEBUG asks for it."""
    value = os.environ.get("JITINTERP_DEBUG", "")
    if not _is_on(value):
        return
    named = {word.strip() for word in value.lower().split(",")} & set(DEBUG_STAGES)
    if stage in (named or DEBUG_STAGES):
        print(f"== {stage}: {title} ==\n{text()}", file=sys.stderr)
