"""Reading and writing files so that a failure loses nothing."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from edge.errors import UserError

if sys.platform != "win32":
    import fcntl


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path`, synced to disk, if the block succeeds."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def mark_as_being_written(file: IO[bytes], wait: bool = False) -> None:
    """Until the file is closed, or its process dies."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def is_being_written(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def cache_folder() -> Path:
    """Where engines and compiled models are kept. All of it can be rebuilt."""
    if chosen := os.environ.get("SKYSPOT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyspot"


class UniqueStems:
    """File names for one folder that differ even where the file system ignores case."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def __call__(self, wanted: str) -> str:
        stem = wanted
        while (key := stem.casefold()) in self._uses:
            self._uses[key] += 1
            stem = f"{wanted}-{self._uses[key]}"
        self._uses[key] = 1
        return stem
