"""Reads the inputs that a command line names, and writes results."""

import ast
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array

from ..files.atomic import replacing
from ..files.storage import load
from ..plan import Workspace

_UNREADABLE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


class UsageError(Exception):
    """Its message is all that the user needs to see."""


class Inputs(NamedTuple):
    positional: list[Any]
    named: dict[str, Any]
    from_archives: set[str]  # these names may go unused

    def matched(self, names: Sequence[str], *, takes_any: bool = False) -> dict[str, Any]:
        """The named inputs that are among `names`."""
        unknown = [] if takes_any else [name for name in self.named if name not in names]
        if wrong := [name for name in unknown if name not in self.from_archives]:
            raise UsageError(f"there is no input {wrong[0]!r}: the inputs are {', '.join(names)}")
        return {name: value for name, value in self.named.items() if name not in unknown}


def read_inputs(words: Sequence[str]) -> Inputs:
    """Each word is a .npy or .npz file, a saved workspace or a number, and may start with `name=`.

    Any other input takes the place of a workspace's blob of the same name.
    """
    found = Inputs([], {}, set())
    blobs: dict[str, Any] = {}
    for word in words:
        name, _, source = ("", "", word) if os.path.isfile(word) else word.partition("=")
        name, source = (name, source) if source else ("", word)
        value = _read(source)
        if isinstance(value, Workspace):
            if name and name not in value:
                raise UsageError(f"{source} has no blob {name!r}")
            if name:
                _add_named(found.named, name, value[name])
            else:
                for key, item in value.items():
                    _add_named(blobs, key, item)
            continue
        if isinstance(value, dict) and name:
            if name not in value and len(value) != 1:
                raise UsageError(
                    f"{source} has no array {name!r}, but {', '.join(value) or 'none'}"
                )
            value = value[name] if name in value else next(iter(value.values()))
        for key, item in value.items() if isinstance(value, dict) else [(name, value)]:
            if not key or (not name and re.fullmatch(r"arr_\d+", key)):
                found.positional.append(item)
            else:
                _add_named(found.named, key, item)
                found.from_archives.update([] if name else [key])
    found.from_archives.update(blobs.keys() - found.named.keys())
    return found._replace(named=blobs | found.named)


def _add_named(named: dict[str, Any], name: str, value: Any) -> None:
    if name in named:
        raise UsageError(f"the input {name!r} is given twice")
    named[name] = value


def _read(source: str) -> Any:
    if not os.path.exists(source):
        for convert in (int, float, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError):
                if type(number := convert(source)) in (bool, int, float, complex):
                    return number
        raise UsageError(f"{source!r} is neither a file nor a number such as 3, 0.5 or True")
    with open(source, "rb") as file:
        start = file.read(6)
        if start.startswith(b"\x89JIT"):
            if not isinstance(content := load(source), Workspace):
                raise UsageError(f"{source} holds a {type(content).__name__}, not a Workspace")
            return content
        if not start.startswith((b"\x93NUMPY", b"PK")):
            raise UsageError(f"{source} is not a .npy file, a .npz file or a saved workspace")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return _native(loaded)
            return {name: _member(loaded, name) for name in loaded.files}
        except _UNREADABLE as error:
            raise UsageError(f"cannot read {source}: {error}") from None


def _member(archive: Mapping[str, Any], name: str) -> Array:
    try:
        array = archive[name]
    except _UNREADABLE as error:
        raise ValueError(f"its array {name!r}: {error}") from None
    if not isinstance(array, np.ndarray):  # NumPy gives the bytes of any other zip file's members
        raise ValueError(f"its member {name!r} is not a .npy file")
    return _native(array)


def _native(array: Array) -> Array:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def check_results_path(path: Path, count: int) -> None:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise UsageError(f"results go to a .npy or a .npz file, not to {path}")
    if path.suffix.lower() == ".npy" and count != 1:
        raise UsageError(f"{path} can hold one array, but there are {count}: use .npz")


def write_results(results: Mapping[str, Any], path: Path | None) -> None:
    arrays = {name: np.asarray(value) for name, value in results.items()}
    if path is None:
        for name, array in arrays.items():
            text = np.array2string(array, separator=", ", floatmode="unique")
            gap = "\n" if "\n" in text else " "
            sys.stdout.write(f"{name}: {array.dtype}{list(array.shape)} ={gap}{text}\n")
        return
    if objects := [name for name, array in arrays.items() if array.dtype.hasobject]:
        raise UsageError(f"{objects[0]} is not an array of numbers, so {path} cannot hold it")
    check_results_path(path, len(arrays))
    with replacing(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, next(iter(arrays.values())))
            return
        with zipfile.ZipFile(file, "w") as archive:  # np.savez has names of its own, such as `file`
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
