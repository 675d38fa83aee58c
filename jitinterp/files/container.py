"""The bytes of a file: a header, a message, the elements of its tensors, and a checksum."""

import io
import os
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from jitinterp_ir import Array

from ..errors import FormatError
from . import limits, tensors
from .atomic import Path, replacing
from .limits import require, within
from .schema.container_pb2 import Container

MAGIC = b"\x89JIT\r\n\x1a\n"  # as PNG's, it does not survive a transfer as text
VERSION = 1
HEADER = struct.Struct("<8sIIQQ")  # magic, version, the message's CRC, its length, the file's
TRAILER = struct.Struct("<I")  # the CRC of all before it
ALIGNMENT = 16

_UPGRADE = "upgrade jitinterp to read it"
_DAMAGED = "it is damaged: its checksum does not match"


class Contents:
    """A message, and an array for each of its tensors."""

    def __init__(self) -> None:
        self.message = Container()
        self.arrays: list[Array] = []
        self._places: dict[int, int] = {}

    def add_tensor(self, array: Array) -> int:
        """The array's position in the table. It is not copied, and is stored only once."""
        if id(array) not in self._places:
            self.message.tensors.add(dtype=tensors.dtype_number(array.dtype), shape=array.shape)
            self._places[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._places[id(array)]

    def tensor(self, place: int) -> Array:
        require(place < len(self.arrays), f"it refers to tensor {place}, which it lacks")
        return self.arrays[place]


def write(contents: Contents, path: Path) -> None:
    within(contents.message.ByteSize(), limits.MESSAGE_BYTES, "bytes in the message")
    message = contents.message.SerializeToString(deterministic=True)
    gaps, length = _layout(contents.message, len(message))

    def pieces() -> Iterator[bytes | memoryview]:
        yield HEADER.pack(MAGIC, VERSION, zlib.crc32(message), len(message), length)
        yield message
        for gap, array in zip(gaps, contents.arrays, strict=True):
            yield bytes(gap)
            yield from tensors.stored_bytes(array)

    with replacing(path) as file:
        _write_checked(file, pieces())


def _write_checked(file: BinaryIO, pieces: Iterable[bytes | memoryview]) -> None:
    checksum = 0
    for piece in pieces:
        file.write(piece)
        checksum = zlib.crc32(piece, checksum)
    file.write(TRAILER.pack(checksum))


def _layout(message: Container, message_length: int) -> tuple[list[int], int]:
    """The padding before each tensor, and the length of the file."""
    within(len(message.tensors), limits.TENSORS, "tensors")
    gaps, end = [], HEADER.size + message_length
    for tensor in message.tensors:
        gaps.append(-end % ALIGNMENT)
        end += gaps[-1] + tensors.byte_count(tensor)
    return gaps, end + TRAILER.size


def read(path: Path) -> Contents:
    """Its arrays are read-only, and together no larger than the file."""
    with open(path, "rb") as opened:
        header = opened.read(HEADER.size)
        checksum, message_length, length = _read_header(header)
        file = opened if opened.seekable() else io.BytesIO(header + opened.read())
        actual = file.seek(0, os.SEEK_END)
        require(actual >= length, f"it is cut short: it has {actual:,} of {length:,} bytes")
        require(actual == length, f"it has {actual - length:,} bytes after its end")
        require(HEADER.size + message_length < length, "it is damaged: its lengths do not agree")
        within(message_length, limits.MESSAGE_BYTES, "bytes in the message")

        file.seek(HEADER.size)
        source, contents = _Source(file, zlib.crc32(header)), Contents()
        message = source.take(message_length)
        require(zlib.crc32(message) == checksum, _DAMAGED)
        _parse(message, contents.message)
        gaps, needed = _layout(contents.message, message_length)
        require(needed == length, f"its tensors need a file of {needed:,} bytes, not {length:,}")
        for gap, tensor in zip(gaps, contents.message.tensors, strict=True):
            source.take(gap)
            contents.arrays.append(source.array(tuple(tensor.shape), tensor.dtype))
        require(file.read(TRAILER.size) == TRAILER.pack(source.checksum), _DAMAGED)
    for array in contents.arrays:
        valid = array.dtype != bool or array.view(np.uint8).max(initial=0) <= 1
        require(valid, "it has a bool that is neither 0 nor 1")
    return contents


def _read_header(header: bytes) -> tuple[int, int, int]:
    require(header, "it is empty")
    if not MAGIC.startswith(header[: len(MAGIC)]):
        hint = ": parse() reads the text form" if header.lstrip().startswith(b"graph") else ""
        raise FormatError(f"it is not a jitinterp file{hint}")
    require(len(header) == HEADER.size, "it is cut short, inside its header")
    _, version, checksum, message_length, length = HEADER.unpack(header)
    require(version, "it is damaged: its format version is 0")
    require(version <= VERSION, f"its format version, {version}, is too new: {_UPGRADE}")
    return checksum, message_length, length


def _parse(data: bytes, message: Container) -> None:
    try:
        message.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise FormatError("its message is ill-formed, or nested too deeply") from None
    size = message.ByteSize()
    message.DiscardUnknownFields()
    require(message.ByteSize() == size, f"it has a field that is too new: {_UPGRADE}")
    require(message.WhichOneof("content"), "it has no content")


class _Source:
    """Reads on, and keeps the checksum of what it has read."""

    def __init__(self, file: io.BufferedIOBase, checksum: int) -> None:
        self.file, self.checksum = file, checksum

    def take(self, count: int) -> bytes:
        data = self.file.read(count)
        self.checksum = zlib.crc32(data, self.checksum)
        return data

    def array(self, shape: tuple[int, ...], dtype: int) -> Array:
        array = np.empty(shape, tensors.dtype_of(dtype))
        for chunk in tensors.chunks(array):
            memory = chunk.view(np.uint8).data
            require(self.file.readinto(memory) == len(memory), "it was cut short while being read")
            self.checksum = zlib.crc32(memory, self.checksum)
        if sys.byteorder == "big":
            array.byteswap(inplace=True)
        array.flags.writeable = False
        return array
