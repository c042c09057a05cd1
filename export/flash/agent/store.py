"""The versions on the drone, and the links that choose among them.

`current` is what the service runs. While a version is on trial, `fallback` names the one that
worked, and whoever finds it with the lock free puts it back: the next flash, or the unit itself.
"""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge.errors import UserError
from edge.files import write_atomically
from export.flash.agent.wire import Message

FORMAT = 1
KEPT = 3
RECORD = "version.json"  # written once a version has proved itself
LOCK_SECONDS = 1.0  # the unit holds the lock for a moment as it starts


def sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runtimes, self._versions = folder / "runtimes", folder / "versions"
        self._current, self._fallback = folder / "current", folder / "fallback"
        self._mark = folder / "skyspot.json"
        if self._mark.exists():
            if json.loads(self._mark.read_text())["format"] > FORMAT:
                raise UserError(f"A newer Skyspot flashed {folder}. Upgrade this one.")
        elif folder.is_file() or any(
            map(os.path.lexists, (self.runtimes, self._versions, self._current, self._fallback))
        ):
            raise UserError(f"{folder} holds files that are not Skyspot's. Name another folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("a") as lock:
            deadline = time.monotonic() + LOCK_SECONDS
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise UserError(
                            "Another flash or rollback is under way. Wait for it to end; "
                            "one that has lost its connection gives up within two minutes."
                        ) from None
                    time.sleep(0.05)
            if not self._mark.exists():
                write_atomically(self._mark, json.dumps({"format": FORMAT}).encode())
            for each in self._versions, self.runtimes:
                each.mkdir(mode=0o700, exist_ok=True)  # profiles and keys are secrets
            sync(self.folder)
            sync(self.folder.parent)
            yield

    def path(self, number: int) -> Path:
        return self._versions / str(number)

    def _numbers(self) -> list[int]:
        return sorted(int(each.name) for each in self._versions.glob("*") if each.name.isdigit())

    def records(self) -> dict[int, Message]:
        records = {}
        for number in self._numbers():
            with suppress(FileNotFoundError, ValueError):  # a worn card must not bar a new flash
                records[number] = json.loads((self.path(number) / RECORD).read_text())
        return records

    @property
    def on_trial(self) -> bool:
        return self._fallback.is_symlink()

    @property
    def working(self) -> int:
        """The version that last proved itself, or 0."""
        link = self._fallback if self.on_trial else self._current
        return int(Path(os.readlink(link)).name) if link.is_symlink() else 0

    def begin(self) -> int:
        number = max(self._numbers(), default=0) + 1
        self.path(number).mkdir()
        return number

    def _point(self, link: Path, number: int) -> None:
        scratch = self.folder / ".link"
        scratch.unlink(missing_ok=True)
        scratch.symlink_to(self.path(number).relative_to(self.folder))
        scratch.replace(link)
        sync(self.folder)

    def try_out(self, number: int) -> None:
        for each in *self.path(number).rglob("*"), self.path(number), self._versions:
            sync(each)
        self._point(self._fallback, self.working)
        self._point(self._current, number)

    def keep(self, record: Message) -> None:
        path = self.path(record["number"])
        write_atomically(path / RECORD, json.dumps(record, indent=1).encode())
        sync(path)
        self._fallback.unlink()
        sync(self.folder)

    def restore(self) -> None:
        self._fallback.replace(self._current)
        sync(self.folder)

    def tidy(self) -> None:
        """Delete what failed, and all but the latest few that worked."""
        if self.on_trial:
            return
        records = self.records()
        previous = records.get(self.working, {}).get("previous")
        kept = {*list(records)[-KEPT:], self.working, previous}
        for number in set(self._numbers()) - kept:
            (self.path(number) / RECORD).unlink(missing_ok=True)
            shutil.rmtree(self.path(number))
        if self.working and self.working not in records:
            return  # any runtime may be its own
        used = {record["runtime"] for number, record in records.items() if number in kept}
        for runtime in self.runtimes.iterdir():
            if runtime.name not in used:
                shutil.rmtree(runtime)
