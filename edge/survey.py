"""What becomes of one frame's boxes: they are tracked, located and entered in the atlas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Array, Frame
from edge.camera.source import Capture
from edge.detections import Detections
from edge.geo.locate import Fixes, Locator, View
from edge.geo.pose import Lack, Pose
from edge.laps import Laps
from edge.motion import CameraMotion
from edge.profile import Profile
from edge.tracking.atlas import Atlas
from edge.tracking.kinds import Kinds
from edge.tracking.thumbnails import keep_thumbnails
from edge.tracking.tracker import Tracker

PERSON_METRES = 0.6  # from above
BLACK_LEVEL, BLACK_SHARE = 24, 0.998


@dataclass(frozen=True, eq=False)
class Sight:
    """One frame's outcome. It holds no pixels, so other threads may keep it."""

    time: float  # of the exposure, on the monotonic clock
    shape: tuple[int, ...]
    ids: Array  # in the atlas
    found: Detections  # with settled scores, and kinds for classes
    view: View | Lack
    black: bool
    coarsest: float  # the metres a pixel at which a person can still be found
    pose: Pose | Lack = Lack.TELEMETRY
    motion: Array | None = None  # from the last frame's pixels to this one's

    @property
    def lack(self) -> Lack:
        return self.view if isinstance(self.view, Lack) else Lack.NOTHING

    @property
    def too_high(self) -> bool:
        """Even the nearest ground in the middle of the picture is too coarse."""
        if isinstance(self.view, Lack):
            return False
        middle = np.array([0.5, 1]) * self.shape[1::-1] * [[1, 0], [1, 0.5], [1, 1]]
        return bool(np.fmin.reduce(self.view.locate(middle).metres_per_pixel) > self.coarsest)


class Surveyor:
    def __init__(
        self,
        profile: Profile,
        labels: Sequence[str],
        input_side: int,
        pose_at: Callable[[float], Pose | Lack],
        laps: Laps | None = None,
    ) -> None:
        """`input_side` is the long side of the picture that the detector is given."""
        kinds, self._laps = Kinds(labels), laps or Laps()
        self.atlas = Atlas(kinds, profile.tracking.revisit_m)
        self._tracker, self._motion = Tracker(kinds, profile.tracking), CameraMotion()
        self._locator, self._pose_at = Locator(profile.camera, profile.geo), pose_at
        self._delay = profile.camera.delay_ms / 1000
        self._input_side, self._person_pixels = input_side, profile.alerts.person_pixels

    def observe(self, capture: Capture, found: Detections) -> Sight:
        frame = capture.frame
        return self.follow(
            found, capture.time - self._delay, frame.shape[:2], self._motion(frame), frame
        )

    def follow(
        self,
        found: Detections,
        time: float,
        shape: tuple[int, ...],
        motion: Array | None,
        frame: Frame | None = None,
    ) -> Sight:
        """`time` is the exposure's. A replay may have no `frame`."""
        tracks = self._tracker.update(found, time, motion)
        self._laps.mark("tracking")
        pose = self._pose_at(time)
        view = self._locator.view(pose, shape)
        if isinstance(view, Lack):
            fixes, source = Fixes.unknown(len(tracks.ids)), 0
        else:
            fixes, source = view.locate((tracks.xyxy[:, :2] + tracks.xyxy[:, 2:]) / 2), view.source
        self._laps.mark("geolocation")
        ids = self.atlas.update(tracks, fixes, source, time, shape)
        if frame is not None:
            keep_thumbnails(self.atlas, frame, ids, tracks.xyxy)
        coarsest = PERSON_METRES / self._person_pixels * min(self._input_side / max(shape), 1)
        settled = Detections(tracks.xyxy, tracks.scores, tracks.kinds)
        black = frame is not None and is_black(frame)
        self._laps.mark("tracking")
        return Sight(time, shape, ids, settled, view, black, coarsest, pose, motion)


def is_black(frame: Frame) -> bool:
    sample = frame[::24, ::24, :3]
    allowed = (1 - BLACK_SHARE) * sample.size
    # One row settles it for nearly every picture.
    return all(np.count_nonzero(each >= BLACK_LEVEL) < allowed for each in (sample[0], sample))
