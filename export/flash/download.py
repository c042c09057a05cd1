"""Bringing flights to the desktop. A file gets its name only once its hash is right."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from edge.console import progress_bar
from edge.errors import UserError
from edge.recording.folder import list_flights, parse_name
from edge.ssh import Target
from export.flash.agent.wire import Message, hash_file
from export.flash.session import FLIGHTS, Session, connect, working_version

REWRITTEN_BYTES = 4096  # a growing flight's ending is written over


class Download:
    def __init__(self, session: Session, folder: str, flight: Message, out: Path) -> None:
        if (parsed := parse_name(flight["name"])) is None or "/" in flight["name"]:
            raise UserError(f"The drone lists {flight['name']!r}, which is not a flight's name.")
        self.number, self.start, self._run = parsed
        self.flight, self.path = flight, out / flight["name"]
        self._session, self._remote = session, posixpath.join(folder, flight["name"])

    @property
    def is_here(self) -> bool:
        if not self.path.is_file():
            return False
        found = self.path.stat()
        # FAT keeps times to two seconds.
        is_as_old = abs(found.st_mtime - self.flight["changed"]) <= 2
        return found.st_size == self.flight["bytes"] and is_as_old

    @property
    def would_lose_data(self) -> bool:
        limit = self.flight["bytes"] + REWRITTEN_BYTES
        return self.path.is_file() and self.path.stat().st_size > limit

    def fetch(self) -> None:
        """Carry on from a download that was cut, or from an earlier copy of a growing flight."""
        part = self.path.with_name(f".{self.path.name}.part")
        part.parent.mkdir(parents=True, exist_ok=True)
        if self.path.is_file() and not part.exists():
            shutil.copyfile(self.path, part)
        part.touch()
        held = max(part.stat().st_size - REWRITTEN_BYTES, 0)
        with part.open("rb+") as file, progress_bar() as bar:
            task = bar.add_task(self.path.name, total=self.flight["bytes"])

            def receive(message: Message) -> None:
                if "start" in message:
                    file.truncate(file.seek(message["start"]))
                else:
                    file.writelines(self._session.wire.read(message["chunk"]))
                bar.update(task, completed=file.tell())

            sent = self._session.call(
                "send", receive, path=self._remote, held=held, sha256=hash_file(part, held)
            )
            file.flush()
            os.fsync(file.fileno())
        if hash_file(part) != sent["sha256"]:
            part.unlink()
            raise UserError(f"{self.path.name} does not match the drone's hash. Run this again.")
        os.utime(part, (self.flight["changed"],) * 2)
        part.replace(self.path)
        self._drop_undated_copy()

    def _drop_undated_copy(self) -> None:
        """A flight is renamed once GPS gives the date, and holds all that it held before."""
        for each in list_flights(self.path.parent) if self.start else ():
            is_same = (each.number, each.start, each.run) == (self.number, None, self._run)
            if is_same and each.size <= self.flight["bytes"] + REWRITTEN_BYTES:
                each.path.unlink()

    def free(self) -> bool:
        """Delete the drone's copy, if it matches what is now on this disk."""
        if self.path.is_symlink():
            return False
        # If the drone can see this file, its folder is ours, and the copy is the only one.
        with tempfile.NamedTemporaryFile(dir=self.path.parent, prefix=".") as witness:
            os.fsync(witness.fileno())  # which commits the download's new name too
            answer = self._session.call(
                "delete",
                path=self._remote,
                sha256=hash_file(self.path),
                witness=Path(witness.name).name,
            )
        return bool(answer["deleted"])


def collect(
    target: Target, folder: str | None, numbers: Sequence[int], out: Path, fetch: bool, free: bool
) -> Message:
    """Each flight, with what became of it."""
    with connect(target) as session:
        if folder is None:
            drone = session.call("survey")
            folder = working_version(drone).get("flights", f"{drone['folder']}/{FLIGHTS}")
        elif target.host is None:
            folder = os.path.abspath(os.path.expanduser(folder))
        report = session.call("flights", folder=folder)
        every = [Download(session, report["folder"], each, out) for each in report["flights"]]
        if unknown := set(numbers) - {each.number for each in every}:
            raise UserError(f"There is no flight {min(unknown)}. See which there are with --list.")
        chosen = [each for each in every if not numbers or each.number in numbers]
        for each in reversed(chosen):  # the crew is waiting for the newest
            each.flight["state"] = _handle(each, fetch, free)
        room = session.call("flights", folder=folder)["free"] if free else report["free"]
    return report | {"flights": [each.flight for each in chosen], "free": room}


def _handle(download: Download, fetch: bool, free: bool) -> str:
    if download.would_lose_data:
        return "shorter than the copy here, kept"
    state = "already here" if download.is_here else "downloaded" if fetch else "not downloaded"
    if state == "downloaded":
        download.fetch()
    if download.flight["recording"]:
        return f"{state}, still recording"
    if free:
        return f"{state}, freed" if download.free() else "differs from the copy here, kept"
    return state
