"""The disk cache: one file of machine code for each key.

A file is `sha256(key + code)` followed by the code. It appears by an atomic rename, so writers
need no lock, and one that does not match its checksum is a miss and gets written again. A cache
that cannot be read or written costs time and nothing else.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from .. import settings

_DIGEST_BYTES = 32


def read(key: str) -> bytes | None:
    try:
        with _path(key).open("rb") as file:
            # The content will be executed, so another user's file is not trusted.
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None
            digest, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return code if digest == _digest(key, code) else None


def write(key: str, code: bytes) -> None:
    path = _path(key)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_digest(key, code) + code)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)


def _path(key: str) -> Path:
    return settings.cache_dir() / f"{key}.code"


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
