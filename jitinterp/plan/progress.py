"""Progress bars, one for each step that loops."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from .compiled import CompiledStep
from .execution import Observer


def bar_class() -> Any:
    try:
        from tqdm.auto import tqdm
    except ImportError:
        raise ImportError("progress bars need tqdm: pip install tqdm") from None
    return tqdm


class _Bars(Observer):
    """All entries of a step share its bar, so an inner loop does not make one for each."""

    def __init__(self, make_bar: Any) -> None:
        self._make_bar, self._lock = make_bar, Lock()
        self.bars: dict[CompiledStep, Any] = {}

    def enter(self, step: CompiledStep, depth: int) -> Any:
        if not step.is_endless and step.passes < 2:
            return None
        with self._lock:
            if step not in self.bars:
                total = None if step.is_endless else 0
                self.bars[step] = self._make_bar(desc=step.label, total=total, unit=" passes")
            if not step.is_endless:
                self.bars[step].total += step.passes
            return self.bars[step]

    def passed(self, token: Any) -> None:
        if token is not None:
            with self._lock:
                token.update()


@contextmanager
def progress_bars(make_bar: Any) -> Iterator[Observer]:
    bars = _Bars(make_bar)
    try:
        yield bars
    finally:
        for bar in bars.bars.values():
            bar.close()
