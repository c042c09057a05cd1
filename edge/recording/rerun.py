"""Replaying whole logs, and saying how the results compare with the flight's."""

import os
import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edge.console import progress_bar
from edge.detector import Detector
from edge.errors import UserError
from edge.recording.flight_file import FlightFile
from edge.recording.moments import read_header
from edge.recording.reader import LogReader
from edge.recording.redetect import settings_for
from edge.recording.replay import Replay, profile_of
from edge.recording.summary import FlightSummary, objects_of
from edge.recording.topics import CAMERA

BATCH = 100  # entries
# Another processor's mathematics may differ in the last digits. This is a millimetre of latitude.
SAME_WITHIN = 1e-8


@dataclass(frozen=True)
class Rerun:
    flown: FlightSummary
    replayed: FlightSummary
    same_boxes: int
    same_tracks: int
    missing: int  # frames of the flight that the log lacks, or lacks an image of

    @property
    def is_identical(self) -> bool:
        return self.same_boxes == self.same_tracks == self.replayed.frames and self._same_objects()

    def _same_objects(self) -> bool:
        flown, replayed = (
            np.sort(each.objects(), order=["first", "id"]) for each in (self.flown, self.replayed)
        )
        # A log that was cut off can end between a frame and its objects.
        if not self.flown.log.is_finished:
            keys = [each["id"] + 1j * each["last"] for each in (flown, replayed)]
            _, ours, theirs = np.intersect1d(*keys, return_indices=True)
            flown, replayed = flown[ours], replayed[theirs]
        return len(flown) == len(replayed) and all(
            np.allclose(flown[name], replayed[name], within, SAME_WITHIN, equal_nan=True)
            for name, within in {
                "id": 0,
                "kind": 0,
                "score": 0,
                "place": 0,
                "error_m": 1e-6,
            }.items()
        )

    def figures(self) -> dict[str, Any]:
        return {
            "file": self.flown.log.path.name,
            "frames": self.replayed.frames,
            "missing_frames": self.missing,
            "frames_with_same_boxes": self.same_boxes,
            "frames_with_same_tracks": self.same_tracks,
            "identical": self.is_identical,
            "damaged": self.flown.log.damaged,
        }

    def __str__(self) -> str:
        text = f"{self.flown.log.path.name}: {self.replayed.frames} frames"
        text += f" ({self.missing} more flew)" * bool(self.missing)
        if self.is_identical:
            return f"{text}, with the flight's own results."
        return (
            f"{text}. The results differ: {self.same_boxes} frames have the flight's boxes, "
            f"and {self.same_tracks} its tracks."
        )


def class_counts(flights: Sequence[FlightSummary]) -> Counter[str]:
    return Counter(each.report.label for each in objects_of(flights))


def rerun(
    path: Path,
    settings: dict[tuple[str, str], Any],
    changes: dict[str, Any] | None,
    folder: Path | None,
) -> Rerun:
    """With `changes` to the detector's options, even none, the detector runs."""
    header = read_header(LogReader(path))
    profile = profile_of(header, path, settings)
    if (elevation := profile.geo.elevation) and not os.path.isfile(elevation):
        raise UserError(f"{path.name} needs {elevation}. Give that file with --elevation.")
    with ExitStack() as stack:
        detector = None
        if changes is not None:
            _check_has_images(path)
            chosen = settings_for(header, profile.detector, changes)
            profile = profile.model_copy(update={"detector": chosen})
            detector = stack.enter_context(Detector(**chosen.model_dump()))
        replay = Replay(path, header, profile, detector, sheds="tta" not in (changes or ()))
        entries, replayed, copy = replay.entries(), FlightSummary(replay.log), None
        bar = stack.enter_context(progress_bar())
        task = bar.add_task(f"Replaying {path.name}", total=path.stat().st_size)
        while batch := list(islice(entries, BATCH)):
            replayed.take(batch)
            bar.update(task, completed=replay.log.bytes_read)
            if folder and not copy:
                first, clock = batch.pop(0), LogReader(path).final_clock()
                copy = stack.enter_context(
                    closing(FlightFile(folder, secrets.randbits(24), first, clock))
                )
            if copy:
                copy.append(batch)
    return Rerun(replay.flown, replayed, replay.same_boxes, replay.same_tracks, replay.missing)


def _check_has_images(path: Path) -> None:
    if not any(entry.topic is CAMERA for entry in LogReader(path)):
        raise UserError(
            f"{path.name} holds no frames to detect on. Fly with --record-frames jpeg, "
            "or replay its logged boxes by leaving out --detect and the model options."
        )
