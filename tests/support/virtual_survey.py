"""A survey flown over real photographs, scored against what the detector finds in the stills.

Each photograph lies on the ground, 1280 px wide at 8 cm a pixel. A 640×384 camera crosses it in
overlapping lanes at 15 m/s and 5 frames a second, so most objects are seen on two passes. The
detector sees the same scale both ways.
"""

from collections import Counter
from itertools import count

import cv2
import numpy as np

from edge.bundle import load_bundle
from edge.camera.source import Capture
from edge.detector import Detector
from edge.manifest import InputConvention
from edge.profile import CameraSettings, Profile
from edge.survey import Surveyor
from tests.support import world
from tests.support.geo_trials import listening, tell

METRES, WINDOW, HEIGHT = 0.08, np.array([640, 384]), 60.0
STRIDE, LANE, PERIOD = 37.3, 230, 0.2
DRIFT_SECONDS = 60
PEOPLE = ("pedestrian", "people", "person")


def detectors():
    bundle = load_bundle()
    return Detector(bundle), Detector(bundle.changed(input=InputConvention(long_side=640)))


def _objects_in(still, detector):
    """Boxes, and whether each is a person. Two names for one thing count once."""
    found = detector(still)
    person = np.isin(np.array(detector.labels)[found.class_ids], PEOPLE)
    sized = np.c_[found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]]
    sized[:, 0] += person * 5000
    kept = np.array(cv2.dnn.NMSBoxes(sized.tolist(), found.scores.tolist(), 0, 0.65), int)
    return found.xyxy[kept], person[kept]


def _fly(still, detector, gps_error, random):
    """Where each reported object lies in the still, and whether it is a person."""
    hfov = np.degrees(2 * np.arctan(WINDOW[0] / 2 * METRES / HEIGHT))
    camera = CameraSettings(hfov=hfov)
    telemetry, steps = listening(camera), count()
    surveyor = Surveyor(Profile(camera=camera), detector.labels, 640, telemetry.pose_at)
    atlas, error, spots = surveyor.atlas, random.normal(0, gps_error, 2), {}
    memory = np.exp(-PERIOD / DRIFT_SECONDS)
    xs = np.arange(-160, still.shape[1] + 160, STRIDE)
    route = []
    for lane, y in enumerate(np.arange(110, still.shape[0] + 100, LANE)):
        ahead = xs[::-1] if lane % 2 else xs
        route += [(x, y) for x in ahead] + [(ahead[-1], y + d) for d in np.arange(30, LANE, 30)]
    for (x, y), step in zip(route, steps, strict=False):
        time = step * PERIOD
        error = error * memory + random.normal(0, gps_error * np.sqrt(1 - memory**2), 2)
        position = np.array([*(np.array([-y, x]) * METRES + error), -HEIGHT])
        tell(telemetry, world.pose_messages(time, position), time)
        shift = np.c_[np.eye(2), WINDOW / 2 - (x, y)]
        frame = cv2.warpAffine(still, shift, tuple(WINDOW), borderValue=(114,) * 3)
        before = atlas.objects["place"][:2000].copy()
        ids = surveyor.observe(Capture(frame, step, time), detector(frame)).ids
        for each in ids[(atlas.objects["place"][ids] != before[ids]).any(axis=1)]:
            north, east = world.to_metres(atlas.objects["place"][each]) - error
            spots[each] = east / METRES, -north / METRES
    ids = np.array(sorted(spots), int)
    person = np.isin(np.array(atlas.kinds.names)[atlas.objects["kind"][ids]], PEOPLE)
    return np.reshape([spots[each] for each in ids], (-1, 2)), person


def survey(paths, gps_error=0.0):
    """Counts of objects: in the stills, missed, reported twice, and reported but in no still."""
    (whole, flying), totals, random = detectors(), Counter(), np.random.default_rng(0)
    for path in paths:
        still = cv2.imread(str(path))
        still = cv2.resize(still, None, None, *[1280 / still.shape[1]] * 2, cv2.INTER_AREA)
        boxes, is_person = _objects_in(still, whole)
        spots, said_person = _fly(still, flying, gps_error, random)
        offsets = np.abs(spots[None] - (boxes[:, None, :2] + boxes[:, None, 2:]) / 2)
        # A report belongs to an object if it lies within its box.
        gaps = (offsets / ((boxes[:, 2:] - boxes[:, :2]) / 2)[:, None]).max(axis=2)
        gaps[(is_person[:, None] != said_person) | ~(gaps <= 1)] = np.inf
        found, used, twice = set(), set(), set()
        pairs = sorted(
            zip(*np.nonzero(np.isfinite(gaps)), strict=True), key=lambda pair: gaps[pair]
        )
        for box, spot in pairs:
            if box not in found and spot not in used:
                found.add(box)
                used.add(spot)
        for box, spot in pairs:
            if spot not in used:
                twice.add(box)
                used.add(spot)
        totals.update(
            objects=len(boxes),
            missed=len(boxes) - len(found),
            twice=len(twice),
            other=len(spots) - len(used),
        )
    return totals
