"""Replacing a file all at once."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

Path = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an exception.

    Until then, and after a failure, the old file is whole and nothing else is left behind. The
    new file has the old one's permissions. A symbolic link stays, and its target is replaced. A
    pipe or a device cannot be replaced, and is written to directly.
    """
    name = os.fspath(path)
    target = os.path.realpath(name)
    temporary = os.path.join(os.path.dirname(target), f".jitinterp-{os.urandom(8).hex()}.tmp")
    try:
        old = _status(name)
        if not os.path.basename(name) or (old and not stat.S_ISREG(old.st_mode)):
            with open(name, "wb") as file:
                yield file
            return
        if old and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
        mode = old.st_mode & 0o777 if old else 0o666
        try:
            with open(temporary, "xb", opener=lambda at, flags: os.open(at, flags, mode)) as file:
                yield file
                if not file.closed:
                    file.flush()
                    os.fsync(file.fileno())
            if old:
                _inherit(temporary, old)
            os.replace(temporary, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise
    except OSError as error:
        if error.errno is None or error.filename not in (None, temporary):
            raise
        raise OSError(error.errno, error.strerror, name) from None


def _status(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)
    except FileNotFoundError:
        return None


def _inherit(name: str, old: os.stat_result) -> None:
    """Copies the owner and the mode, as far as the user and the file system allow."""
    if hasattr(os, "chown"):
        for owner, group in [(-1, old.st_gid), (old.st_uid, -1)]:
            with contextlib.suppress(OSError):
                os.chown(name, owner, group)
    with contextlib.suppress(OSError):
        os.chmod(name, old.st_mode & 0o777)
