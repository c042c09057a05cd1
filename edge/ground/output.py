"""Saving to `--out`. The file is valid after every write, and earlier flights in it are kept."""

import math
import os
import time
from pathlib import Path

from edge.console import console
from edge.errors import UserError
from edge.files import read_text, write_atomically
from edge.ground.formats import FORMATS
from edge.ground.report import Report
from edge.ground.situation import Situation

SAVE_SECONDS = 1.0
SAVING_SHARE = 0.05  # of the time, so that a large file is rewritten less often


class ReportFile:
    """A .jsonl file gains a line at each change. The others hold each object's latest state."""

    def __init__(self, path: Path, situation: Situation) -> None:
        if path.suffix.lower() not in FORMATS:
            raise UserError(f"--out must end in one of {', '.join(FORMATS)}, not '{path.name}'.")
        self._path, self._situation = path.resolve(), situation
        self._format, self._is_log = FORMATS[path.suffix.lower()], path.suffix.lower() == ".jsonl"
        self._earlier = self._earlier_rows() if path.exists() else ""
        self._written: dict[int, Report] = {}
        self._revision, self._due = 0, -math.inf
        self._is_failing = False
        self._write([])

    def _earlier_rows(self) -> str:
        text, header, footer = read_text(self._path), self._format.header, self._format.footer
        if text and not (text.startswith(header or '{"time"') and text.endswith(footer or "\n")):
            raise UserError(
                f"{self._path} exists, and is not as `skyspot ground` left it. "
                "Choose another --out."
            )
        return "" if self._is_log else text.removeprefix(header).removesuffix(footer)

    def save_when_due(self) -> None:
        """A full disk, or a viewer that holds the file, must not end the search."""
        if (now := time.monotonic()) < self._due:
            return
        try:
            self._save(final=False)
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                console.print(f"Cannot save {self._path}: {error.strerror}. Retrying.", style="red")
            self._is_failing = True
        self._due = now + max(SAVE_SECONDS, (time.monotonic() - now) / SAVING_SHARE)

    def close(self) -> None:
        self._revision = 0
        self._save(final=True)

    def _save(self, final: bool) -> None:
        with self._situation.lock:
            revision = self._situation.revision
            # One that waits for its class name is touched again when that comes.
            reports = [
                find.report()
                for find in self._situation.changed_since(self._revision)
                if final or find.record.kind in find.drone.names
            ]
        if changed := [each for each in reports if self._written.get(each.track) != each]:
            self._write(changed)
        self._revision = revision

    def _write(self, changed: list[Report]) -> None:
        latest = {each.track: each for each in changed}
        if self._is_log:
            self._append(self._format.document(changed))
        else:
            reports = (self._written | latest).values()
            write_atomically(self._path, self._format.document(reports, self._earlier))
        self._written |= latest

    def _append(self, lines: bytes) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        size = self._path.stat().st_size
        try:
            with self._path.open("ab") as file:
                file.write(lines)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(self._path, size)  # no half line
            raise
