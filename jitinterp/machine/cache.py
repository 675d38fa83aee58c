"""The disk cache: one file of machine code for each key.

A file is `sha256(key + code)` followed by the code. It appears by an atomic rename, so writers
need no lock, and one that does not match its checksum is a miss and gets written again. A cache
that cannot be read or written costs time and nothing else.

Reading a file renews its modification time, and the oldest files go when the cache is nearly full.
Deleting needs no lock either: a reader keeps the file that it has opened, and any other has a miss.
"""

import hashlib
import os
import re
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from .. import settings

_DIGEST_BYTES = 32
_BLOCK_BYTES = 4096  # a file takes whole blocks of the disk
_TRIMS_PER_FILLING = 128
_TRIMMED_SHARE = 0.9  # of the limit, which leaves room for the writes until the next trim
_STALE_DRAFT_SECONDS = 3600

# The folder may be one that holds other things too.
_OUR_CODE = re.compile(r"[0-9a-f]{40}\.code")
_OUR_DRAFT = re.compile(r"[0-9a-f]{40}\.\w+\.part")


def read(key: str) -> bytes | None:
    try:
        with _path(key).open("rb") as file:
            # The content will be executed, so another user's file is not trusted.
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None
            digest, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    if digest != _digest(key, code):
        return None
    with suppress(OSError):
        os.utime(_path(key))
    return code


def write(key: str, code: bytes) -> None:
    path, digest, limit = _path(key), _digest(key, code), settings.cache_bytes()
    # Other users trust root's files alone, such as those made while an image is built.
    mode = 0o755 if hasattr(os, "geteuid") and os.geteuid() == 0 else 0o700
    draft = path.with_name(f"{key}.{os.urandom(8).hex()}.part")
    with suppress(OSError):
        path.parent.mkdir(mode=mode, parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode & 0o666)) as file:
                file.write(digest + code)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    # Listing the folder is slow, so a write does it with a chance in proportion to its size.
    # The checksum serves as the random number, so that processes need share no counter.
    roll = int.from_bytes(digest[:4]) / 2**32
    if roll * limit < _TRIMS_PER_FILLING * _on_disk(len(digest) + len(code)):
        _trim(path.parent, int(_TRIMMED_SHARE * limit))


def _trim(folder: Path, room: int) -> None:
    """Keep the most recently used files that fit, and remove the drafts of dead writers."""
    files: list[tuple[float, int, str]] = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # another process may be trimming too
                if _OUR_CODE.fullmatch(entry.name):
                    status = entry.stat(follow_symlinks=False)
                    files.append((status.st_mtime, _on_disk(status.st_size), entry.path))
                elif _OUR_DRAFT.fullmatch(entry.name):
                    if time.time() - entry.stat().st_mtime > _STALE_DRAFT_SECONDS:
                        os.unlink(entry.path)
    for _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0:
            with suppress(OSError):
                os.unlink(path)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def _path(key: str) -> Path:
    return settings.cache_dir() / f"{key}.code"


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
