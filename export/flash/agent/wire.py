"""What passes between the desktop and the agent: lines of JSON, and raw bytes of a stated size."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

Message = dict[str, Any]

CHUNK = 1 << 16
GREETING = b"Skyspot's agent is listening\n"


class Lost(Exception):
    """The other end has gone."""


class Wire:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.incoming, self._outgoing = incoming, outgoing

    def write(self, data: bytes) -> None:
        try:
            self._outgoing.write(data)
            self._outgoing.flush()
        except OSError:
            raise Lost from None

    def send(self, **message: Any) -> None:
        self.write(json.dumps(message).encode() + b"\n")

    def receive(self) -> Message:
        if not (line := self.incoming.readline()).endswith(b"\n"):
            raise Lost
        return dict(json.loads(line))

    def read(self, size: int) -> Iterator[bytes]:
        for chunk in chunks(self.incoming, size):
            size -= len(chunk)
            yield chunk
        if size:
            raise Lost


def chunks(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size and (chunk := file.read(min(size, CHUNK))):
        size -= len(chunk)
        yield chunk


def hash_file(path: Path, size: int | None = None) -> str:
    """The SHA-256 of a file, or of its first `size` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for chunk in chunks(file, path.stat().st_size if size is None else size):
            digest.update(chunk)
    return digest.hexdigest()
