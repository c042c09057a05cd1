"""Following boxes from frame to frame.

Small boxes often move further than their own size, which leaves no overlap to match on. So the
camera's motion is taken out, and boxes are matched by distance in units of their size.
"""

from typing import NamedTuple

import numpy as np

from edge.arrays import Array
from edge.boxes import areas, intersection, overlapping_pairs
from edge.detections import Detections
from edge.profile import TrackingSettings
from edge.tracking.kinds import Kinds
from edge.tracking.matching import cheapest_pairs, near_pairs

# The columns of a track. VOTES has one for each kind.
PLACE, VELOCITY, VOTES = slice(0, 2), slice(2, 4), slice(10, None)
SIZE, HITS, BORN, SEEN, ID, KIND = range(4, 10)

SAME_OBJECT_IOU = 0.65
NESTED_IOU, NESTED_SHARE = 0.25, 0.62  # of the smaller box, within the larger
MIN_SIZE = 8.0  # pixels: the smallest boxes jitter by more than their size suggests
# Reaches, in sizes.
FIRST_REACH = 3.0  # until a track's velocity is known
REACH, REACH_PER_SECOND = 0.9, 1.5
MAX_SIZE_RATIO = 2.2
OTHER_KIND_COST, UNPROVEN_COST = 0.2, 0.3
MIN_GAIN = 0.3


class Tracks(NamedTuple):
    """The confirmed tracks that one frame shows, each with the detector's own box."""

    ids: Array
    xyxy: Array
    kinds: Array
    scores: Array  # the mean over the track
    evidence: Array  # the sum over the track
    born: Array


class Tracker:
    def __init__(self, kinds: Kinds, settings: TrackingSettings) -> None:
        self._kinds, self._settings = kinds, settings
        self._tracks = np.empty((0, VOTES.start + len(kinds.names)))
        self._time = -np.inf
        self._next_id = 1

    def update(self, found: Detections, time: float, motion: Array | None) -> Tracks:
        """`motion` takes the last frame's pixels to this one's; None if that is unknown."""
        found, nested = self._distinct(found)
        boxes, kinds = found.xyxy.astype(float), self._kinds.of_class[found.class_ids]
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        sizes = np.maximum(np.sqrt(np.abs(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))), MIN_SIZE)
        self._predict(time, motion)
        old, matched = self._match(centres, sizes, kinds, time, motion is not None)

        rows = np.full(len(found), -1)
        rows[matched] = old
        # A second box on an object may carry on a track, but starts none.
        kept = np.ones(len(found), bool)
        kept[np.where(rows[nested[1]] < 0, nested[1], nested[0])] = False
        kept |= rows >= 0
        found, rows, kinds = found[kept], rows[kept], kinds[kept]
        centres, sizes = centres[kept], sizes[kept]
        new = np.flatnonzero(rows < 0)
        rows[new] = len(self._tracks) + np.arange(len(new))
        tracks = np.concatenate([self._tracks, np.zeros((len(new), self._tracks.shape[1]))])
        seen = tracks[rows]
        seen[new, BORN], seen[new, SEEN], seen[new, PLACE] = time, time, centres[new]
        gain = np.maximum(1 / np.maximum(seen[:, HITS], 1), MIN_GAIN)
        gain /= np.maximum(time - seen[:, SEEN], 1e-3)
        seen[:, VELOCITY] += (centres - seen[:, PLACE]) * gain[:, None]
        seen[:, PLACE], seen[:, SIZE], seen[:, SEEN] = centres, sizes, time
        seen[:, HITS] += 1
        seen[np.arange(len(seen)), VOTES.start + kinds] += found.scores
        seen[:, KIND] = seen[:, VOTES].argmax(axis=1)
        proven = np.flatnonzero(seen[:, HITS] == self._settings.confirm_frames)
        seen[proven, ID] = self._next_id + np.arange(len(proven))
        self._next_id += len(proven)
        tracks[rows] = seen
        self._tracks, self._time = tracks, time

        confirmed = seen[:, ID] > 0
        shown = seen[confirmed]
        evidence = shown[:, VOTES].sum(axis=1)
        return Tracks(
            shown[:, ID].astype(int),
            found.xyxy[confirmed],
            shown[:, KIND].astype(int),
            evidence / shown[:, HITS],
            evidence,
            shown[:, BORN],
        )

    def _distinct(self, found: Detections) -> tuple[Detections, Array]:
        """Of a car's box and a van's on one object, the better stays. Also the pairs that nest."""
        better, worse, overlap = overlapping_pairs(found.xyxy, NESTED_IOU)
        person = self._kinds.is_person[self._kinds.of_class[found.class_ids]]
        keep = np.ones(len(found), bool)
        alike, first, second = (
            person[better] == person[worse],
            found.xyxy[better],
            found.xyxy[worse],
        )
        keep[worse[alike & (overlap > SAME_OBJECT_IOU)]] = False
        within = intersection(first, second) > NESTED_SHARE * np.minimum(
            areas(first), areas(second)
        )
        nested = np.array([better, worse])[:, alike & within & keep[better] & keep[worse]]
        return found[keep], np.cumsum(keep)[nested] - 1

    def _predict(self, time: float, motion: Array | None) -> None:
        # However slow the detector, what the last frame showed gets one more chance.
        since = min(time - self._settings.gap_s, self._time if time - self._time < 5 else time)
        tracks = self._tracks = self._tracks[self._tracks[:, SEEN] >= since]
        tracks[:, PLACE] += tracks[:, VELOCITY] * (time - self._time)
        if motion is not None:
            tracks[:, PLACE] = tracks[:, PLACE] @ motion[:, :2].T + motion[:, 2]
            tracks[:, VELOCITY] = tracks[:, VELOCITY] @ motion[:, :2].T
            tracks[:, SIZE] *= np.hypot(*motion[0, :2])

    def _match(
        self, centres: Array, sizes: Array, kinds: Array, time: float, steady: bool
    ) -> tuple[Array, Array]:
        tracks, is_person = self._tracks, self._kinds.is_person
        size, hits, kind = tracks[:, SIZE], tracks[:, HITS], tracks[:, KIND].astype(int)
        missed = self._time - tracks[:, SEEN]
        reach = np.minimum(REACH + REACH_PER_SECOND * (time - tracks[:, SEEN]), FIRST_REACH)
        reach[((hits == 1) & (missed == 0)) | (not steady)] = FIRST_REACH
        old, new, distances = near_pairs(tracks[:, PLACE], reach * size, centres)
        mismatch = np.abs(np.log(sizes[new] / size[old]))
        costs = distances / size[old] + mismatch + OTHER_KIND_COST * (kind[old] != kinds[new])
        costs += (UNPROVEN_COST * (tracks[:, ID] == 0) + UNPROVEN_COST * missed)[old]
        unlike = is_person[kind[old]] != is_person[kinds[new]]
        costs[unlike | (mismatch > np.log(MAX_SIZE_RATIO))] = np.inf
        return cheapest_pairs(old, new, costs)
