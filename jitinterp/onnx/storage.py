"""Puts the arrays into a model, and writes it to a file."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from jitinterp_ir import Array

from ..files.atomic import replacing

MAX_EMBEDDED = 2**30  # bytes of arrays in the model's own file: protobuf stops at 2 GiB
_MIN_EXTERNAL = 1024  # shape inference needs the small arrays at hand
_ALIGNMENT = 4096  # lets a runtime map the data file


def _raw(array: Array) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().view(np.uint8).data


def embed(model: onnx.ModelProto, arrays: Sequence[Array]) -> None:
    for tensor, array in zip(model.graph.initializer, arrays, strict=True):
        tensor.raw_data = bytes(_raw(array))


def write(model: onnx.ModelProto, arrays: Sequence[Array], path: str | os.PathLike[str]) -> None:
    """Write the model, and then embed its arrays.

    A data file is named by its contents. So it never changes under the model that is being
    replaced, and the one rename of the model's file switches both.
    """
    path = Path(path)
    old = _data_files(path)
    if sum(array.nbytes for array in arrays) <= MAX_EMBEDDED:
        embed(model, arrays)
        with replacing(path) as file:
            file.write(model.SerializeToString())
    else:
        old.discard(_write_apart(model, arrays, path))
        embed(model, arrays)
    for stale in old:
        with suppress(OSError):
            stale.unlink()


def _write_apart(model: onnx.ModelProto, arrays: Sequence[Array], path: Path) -> Path:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.nbytes};".encode())
        digest.update(_raw(array))
    data = path.with_name(f"{path.name}.{digest.hexdigest()[:16]}.data")
    light, existed = onnx.ModelProto(), data.exists()
    light.CopyFrom(model)
    with replacing(data) as file:
        for tensor, array in zip(light.graph.initializer, arrays, strict=True):
            if array.nbytes < _MIN_EXTERNAL:
                tensor.raw_data = bytes(_raw(array))
                continue
            file.write(bytes(-file.tell() % _ALIGNMENT))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": data.name, "offset": file.tell(), "length": array.nbytes}
            for key, item in place.items():
                tensor.external_data.add(key=key, value=str(item))
            file.write(_raw(array))
    try:
        with replacing(path) as file:
            file.write(light.SerializeToString())
    except BaseException:
        if not existed:
            data.unlink(missing_ok=True)
        raise
    return data


def _data_files(path: Path) -> set[Path]:
    """The data file that an earlier export wrote for the model now at `path`, if any."""
    pattern = re.compile(re.escape(path.name) + r"\.[0-9a-f]{16}\.data")
    with suppress(OSError, DecodeError):
        if found := set(filter(pattern.fullmatch, os.listdir(path.parent))):
            tensors = onnx.ModelProto.FromString(path.read_bytes()).graph.initializer
            named = {entry.value for tensor in tensors for entry in tensor.external_data}
            return {path.with_name(name) for name in found & named}
    return set()
