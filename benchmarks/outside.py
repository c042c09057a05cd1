"""Time outside the network with 100 objects, beside Ultralytics' pre- and postprocessing alone.

    python -m benchmarks.outside CROWDED_IMAGE [OBJECTS]

The real flight loop gets 1080p frames that pan over the image, 30 a second. Its link's thread is
counted too. The peer is untrained, so it has no boxes to postprocess.
"""

import sys
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from benchmarks.speed import peer
from edge import Detector
from edge.bench.record import Trial
from edge.bench.rig import Rig
from edge.camera.source import Capture
from edge.images import read_image
from edge.laps import STAGES
from edge.profile import Profile
from edge.sim.drone import SimulatedDrone
from edge.sim.scene import make_scene
from edge.stopping import Stop

RATE, ROUNDS, PAN_STEPS = 30, 8, 30
HOST_STAGES = [each for each in STAGES if each not in ("capture", "upload", "engine")]


class Pan:
    def __init__(self, image: np.ndarray) -> None:
        wide = cv2.resize(image, (1920 + 4 * PAN_STEPS, 1080))
        there = [wide[:, 4 * step : 4 * step + 1920].copy() for step in range(PAN_STEPS)]
        self.frames, self._number = there + there[-2:0:-1], 0

    def newest(self, timeout: float = 0) -> Capture:
        time.sleep(-time.monotonic() % (1 / RATE))
        self._number += 1
        return Capture(self.frames[self._number % len(self.frames)], self._number, time.monotonic())


def open_rig(source: Pan, objects: int, stack: ExitStack) -> Rig:
    every = Detector(min_score=0.01)
    scores = np.concatenate([every(each).scores for each in source.frames[:PAN_STEPS]])
    detector = Detector(min_score=float(np.sort(scores)[-min(objects * PAN_STEPS, len(scores))]))
    trial = Trial(name="Skyspot", engine=str(detector), start_up_s=0)
    rig = Rig(trial, Profile(), detector, SimulatedDrone(make_scene(0)), stack)
    while not rig.last or rig.last.sight.lack:
        rig.fly(source, Stop(0.5), timed=False)
    return rig


def main(image: Path, objects: int) -> None:
    source, theirs = Pan(read_image(image)), []
    yolo = peer("yolo26n", "int8", source.frames)
    with ExitStack() as stack:
        rig = open_rig(source, objects, stack)
        for _ in range(ROUNDS):
            rig.fly(source, Stop(1), timed=True)
            for _ in range(RATE // 2):
                speed = yolo(source.newest().number)[0].speed
                theirs.append(speed["preprocess"] + speed["postprocess"])
    frames = rig.trial.frames
    ours = {name: np.median([each.stages[name] for each in frames]) * 1000 for name in HOST_STAGES}
    ours["link's thread"] = rig.trial.link_cpu_s / len(frames) * 1000
    print(f"{np.mean([each.objects for each in frames]):.0f} boxes a frame")
    print(", ".join(f"{name} {ms:.2f}" for name, ms in ours.items()))
    total, peer_ms = sum(ours.values()), np.median(theirs)
    print(f"Skyspot {total:.2f} ms, Ultralytics {peer_ms:.2f} ms: {total / peer_ms:.0%} of theirs")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if sys.argv[2:] else 100)
