"""Frames in, detections out."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, repeat
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Frame
from edge.bundle import Bundle, load_bundle
from edge.detections import Detections
from edge.errors import UserError
from edge.inference.backend import open_backend
from edge.labels import map_labels
from edge.laps import Laps
from edge.voting.over_time import HEARD_SHARE, RecentFrames
from edge.voting.panel import Panel, Turn
from edge.voting.views import parse_views
from edge.voting.vote import MAX_VOTERS, Ballot, Poll, check_rule, vote_twice

Model = Bundle | Path | str | None

MAX_FRAMES_VOTING = 30


class Detector:
    """`Detector()(bgr_frame)` finds objects with the shipped model on the fastest back end.

    `precision` is INT8 if the bundle's passed the accuracy gate and the processor suits it.
    `min_score` defaults to the bundle's working threshold.
    The views in `tta` vote by `vote`; several models then vote by `model_vote`.
    With `over_time`, each frame gets one view in rotation, and that many frames vote.
    Any thread may call; calls take turns.
    """

    def __init__(
        self,
        model: Model | Sequence[Model] = None,
        *,
        backend: str = "auto",
        precision: str | None = None,
        min_score: float | None = None,
        tta: str | Sequence[str] | None = None,
        vote: str = "affirmative",
        model_vote: str = "affirmative",
        over_time: int = 0,
    ) -> None:
        models = (
            (model or [None])
            if isinstance(model, Sequence) and not isinstance(model, str)
            else [model]
        )
        bundles = [each if isinstance(each, Bundle) else load_bundle(each) for each in models]
        views = parse_views(tta)
        self.views = list(views.values())
        self.bundle, self.labels = bundles[0], _joint_labels(bundles)
        self.min_score = self.bundle.manifest.threshold if min_score is None else min_score
        self.vote, self.model_vote, self._over_time = (
            check_rule(vote),
            check_rule(model_vote),
            over_time,
        )
        self.voter_names = tuple(
            f"{number}:{name}" if bundles[1:] else name
            for number in range(1, len(bundles) + 1)
            for name in views
        )
        if not 0 <= self.min_score <= 1:
            raise UserError(f"The lowest score must be from 0 to 1, not {self.min_score}.")
        if len(self.voter_names) > MAX_VOTERS:
            raise UserError(
                f"{len(self.voter_names)} views × models would vote, "
                f"and the limit is {MAX_VOTERS}. Use fewer."
            )
        if over_time not in (0, *range(2, MAX_FRAMES_VOTING + 1)):
            raise UserError(
                f"From 2 to {MAX_FRAMES_VOTING} frames can vote over time, not {over_time}."
            )

        self.laps = Laps()
        voting = over_time or len(self.voter_names) > 1
        self.panels = [
            Panel(
                each,
                open_backend(each, backend, precision),
                self.views,
                self.labels,
                index * len(views) if voting else None,
            )
            for index, each in enumerate(bundles)
        ]
        self.backend = self.panels[0].backend
        for panel in self.panels:
            panel.backend.laps = self.laps
        self.shed(len(views))
        self._turn = threading.RLock()
        self.forget()

    def shed(self, views: int) -> None:
        """Use only the first `views` of the views, to save time."""
        self.views_in_use = min(max(views, 1), len(self.views))
        indices = range(self.views_in_use)
        self._rota: Iterator[Sequence[int]] = (
            cycle([[each] for each in indices]) if self._over_time else repeat(indices)
        )

    def accept_any_frame_shape(self) -> None:
        """For flight: a frame that has no engine of its own goes, smaller, through another's."""
        for panel in self.panels:
            panel.backend.any_shape = True

    def forget(self) -> None:
        """Start afresh for another video: earlier frames vote no more."""
        self._recent = (
            RecentFrames(self._over_time, self.vote, self.min_score) if self._over_time else None
        )

    def __call__(self, frame: Frame) -> Detections:
        (found,) = self.stream([frame])
        self.laps.mark("voting")
        return found

    def stream(self, frames: Iterable[Frame]) -> Iterator[Detections]:
        """Detections for each frame. On a GPU, the next frame uploads while this one runs."""
        if self._over_time:
            return map(self._with_recent_frames, frames)
        return (self.count(poll, self.min_score) for poll in self.polls(frames, self.min_score))

    def _with_recent_frames(self, frame: Frame) -> Detections:
        frame, floor = _checked(frame), self.min_score * HEARD_SHARE
        with self._turn:
            assert self._recent
            (poll,) = self.polls([frame], floor)
            return self._recent.vote(frame, Ballot(self.count(poll, floor), poll[0][0].region))

    def polls(self, frames: Iterable[Frame], min_score: float) -> Iterator[Poll]:
        """Each frame's ballots, before any vote."""
        turns = ((_checked(frame), next(self._rota)) for frame in frames)
        feeds = _shared(turns, len(self.panels))
        results = zip(
            *(
                panel.ballots(feed, min_score)
                for panel, feed in zip(self.panels, feeds, strict=True)
            ),
            strict=True,
        )
        while True:
            with self._turn:
                poll = next(results, None)
            if poll is None:
                return
            yield list(poll)

    def count(self, poll: Poll, min_score: float) -> Detections:
        """Views vote within each model, and then the models vote."""

        classes = [panel.classes for panel in self.panels]
        return vote_twice(poll, classes, self.vote, self.model_vote, min_score)

    def __str__(self) -> str:
        engines = " and ".join(
            f"{each.backend.precision.upper()} on {each.backend.name}" for each in self.panels
        )
        voters = f", {len(self.voter_names)} voters" * (len(self.voter_names) > 1)
        return engines + voters + f", over {self._over_time} frames" * bool(self._over_time)

    def close(self) -> None:
        for panel in self.panels:
            panel.backend.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _shared(turns: Iterator[Turn], count: int) -> list[Iterator[Turn]]:
    """Like itertools.tee, which would hold on to dozens of frames."""
    queues: list[deque[Turn]] = [deque() for _ in range(count)]

    def feed(own: deque[Turn]) -> Iterator[Turn]:
        while own or (turn := next(turns, None)) is not None:
            for queue in queues if not own else ():
                queue.append(turn)  # type: ignore[arg-type]
            yield own.popleft()

    return list(map(feed, queues))


def _joint_labels(bundles: Sequence[Bundle]) -> tuple[str, ...]:
    """The first model's classes, and then those that only later models know."""
    labels = bundles[0].manifest.labels
    for own in (each.manifest.labels for each in bundles[1:]):
        labels += tuple(
            name for name, place in zip(own, map_labels(own, labels), strict=True) if place < 0
        )
    return labels


def _checked(frame: Frame) -> Frame:
    if not isinstance(frame, np.ndarray):
        raise UserError(
            f"A frame must be a NumPy array, not {type(frame).__name__}. "
            "Read images with cv2.imread."
        )
    channels = frame.shape[2] if frame.ndim == 3 else 1
    if (
        frame.dtype != np.uint8
        or frame.ndim not in (2, 3)
        or channels not in (1, 3, 4)
        or not frame.size
    ):
        raise UserError(
            "A frame must be uint8 and height × width × BGR, BGRx or grey, "
            f"not {frame.dtype} of shape {frame.shape}."
        )
    return cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) if channels == 1 else frame
