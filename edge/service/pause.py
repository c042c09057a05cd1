"""Lending the processor to `skyspot bench` while the vehicle is known to be disarmed.

The request is a lock on a file, so it ends with the process that made it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.files import is_being_written, mark_as_being_written
from edge.service.status import socket_path

PART = "bench"


def _request() -> Path:
    return socket_path().with_suffix(".pause")


@contextmanager
def asking_for_a_pause() -> Iterator[None]:
    with _request().open("wb") as file:
        mark_as_being_written(file, wait=True)
        yield


def is_pause_wanted() -> bool:
    return is_being_written(_request())
