"""Opening a zip that may be a decompression bomb."""

import io
import struct
import zipfile
from typing import BinaryIO

MAX_BYTES = 2 << 30  # ONNX's own limit for one graph
MAX_RATIO, ANY_RATIO_BYTES = 100, 64 << 20
MAX_PIXELS = 1 << 26
PNG_SIZE = struct.Struct(">16xII")


class TooLarge(Exception):
    """Its message completes "it ..."."""


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    size, archive = file.seek(0, io.SEEK_END), zipfile.ZipFile(file)
    unpacked = sum(entry.file_size for entry in archive.infolist())
    if unpacked > MAX_BYTES:
        raise TooLarge("unpacks to more than 2 GiB")
    if unpacked > max(MAX_RATIO * size, ANY_RATIO_BYTES):
        raise TooLarge(f"unpacks to more than {MAX_RATIO} times its size")
    # Python cannot unpack the other methods a piece at a time.
    if {each.compress_type for each in archive.infolist()} - {
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    }:
        raise zipfile.BadZipFile("only deflate is supported")
    return archive


def read_member(archive: zipfile.ZipFile, name: str, limit: int = MAX_BYTES) -> bytes:
    """No more is unpacked than the zip declares. Zips and PNGs within it are checked too."""
    entry = archive.getinfo(name)
    if entry.file_size > limit:
        raise TooLarge(f"has a {name} of more than {limit >> 20} MiB")
    with archive.open(entry) as member:
        content = member.read(entry.file_size + 1)
    if name.endswith(".npz"):
        open_zip(io.BytesIO(content))
    elif content.startswith(b"\x89PNG") and len(content) >= PNG_SIZE.size:
        width, height = PNG_SIZE.unpack_from(content)
        if width * height > MAX_PIXELS:
            raise TooLarge(f"has a picture of {width}×{height}")
    return content
